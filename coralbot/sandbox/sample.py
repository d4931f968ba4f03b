"""A generated history, for the demo and the tests. It describes no real project and no real people."""

import random

from coralbot.domain import DAY, Change, Comment, Person, Repo, Review, Timestamp, WorkItem

REPO = Repo("example/shop")

AREAS = {
    "auth": ("token", "session", "login", "password", "scope"),
    "billing": ("invoice", "refund", "tax", "currency", "ledger"),
    "catalog": ("product", "price", "stock", "variant", "image"),
    "search": ("index", "query", "ranking", "facet", "synonym"),
    "shipping": ("parcel", "carrier", "address", "tracking", "customs"),
    "storefront": ("cart", "checkout", "banner", "theme", "locale"),
}
VERBS = ("Cache", "Validate", "Retry", "Simplify", "Log", "Speed up", "Document")
TEAM_SIZE = 4
HOUR = 3_600


def generate_history(count: int = 600, seed: int = 0, end: Timestamp = 1_800_000_000) -> list[Change]:
    """Closed changes, oldest first and all over by `end`. Each area has a team that mostly reviews it."""
    rng = random.Random(seed)
    people = [Person(f"dev-{number}") for number in range(1, TEAM_SIZE * len(AREAS) + 1)]
    teams = {area: people[place :: len(AREAS)] for place, area in enumerate(AREAS)}
    changes = []
    for number in range(1, count + 1):
        area = rng.choice(list(AREAS))
        author = rng.choice(teams[area] if rng.random() < 0.7 else people)
        created_at = end - DAY - (count - number) * 8 * HOUR - rng.randrange(4 * HOUR)
        reviewers = _pick_reviewers(rng, author, teams[area], people)
        changes.append(_change(rng, number, created_at, area, author, reviewers))
    return changes


def _pick_reviewers(
    rng: random.Random, author: Person, team: list[Person], everyone: list[Person]
) -> list[Person]:
    peers = [person for person in team if person != author]
    chosen = rng.choices(peers, weights=[0.45**place for place in range(len(peers))], k=rng.choice((1, 1, 2)))
    if rng.random() < 0.1:
        chosen.append(rng.choice([person for person in everyone if person != author]))
    return list(dict.fromkeys(chosen))


def _change(
    rng: random.Random, number: int, created_at: Timestamp, area: str, author: Person, reviewers: list[Person]
) -> Change:
    topic, other = rng.sample(AREAS[area], 2)
    files = [f"src/{area}/{topic}.py", f"tests/{area}/test_{topic}.py", f"src/{area}/{other}.py"]
    reviews = [
        Review(person, created_at + rng.randrange(HOUR, 20 * HOUR), "approved") for person in reviewers
    ]
    issue = 10_000 + 10 * list(AREAS).index(area) + rng.randrange(10)
    is_linked = rng.random() < 0.3
    return Change(
        repo=REPO,
        number=number,
        created_at=created_at,
        title=f"{rng.choice(VERBS)} {topic} look-ups",
        body=f"Generated sample. Each {topic} waited for its {other}."
        + (f"\n\nFixes #{issue}" if is_linked else ""),
        author=author,
        closed_at=created_at + 21 * HOUR,
        is_merged=True,
        files=tuple(files[: rng.randint(1, 3)]),
        reviews=tuple(reviews),
        comments=tuple(
            Comment(review.user, review.at - 60, inline=True) for review in reviews[: rng.randint(0, 1)]
        ),
        work_items=(WorkItem(f"{REPO.name}#{issue}"),) if is_linked else (),
    )
