"""A generated history, for the demo and the tests. It describes no real project and no real people."""

import math
import random
import time
from dataclasses import replace

from coralbot.domain import DAY, HOUR, Change, Comment, Label, Person, Repo, Review, Timestamp, WorkItem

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
KINDS = {
    "Cache": "kind/performance",
    "Speed up": "kind/performance",
    "Validate": "bug",
    "Retry": "bug",
    "Simplify": "kind/cleanup",
    "Log": "observability",
    "Document": "documentation",
}
LABEL_DESCRIPTIONS = {
    **{f"area/{area}": f"The code for {', '.join(topics)}" for area, topics in AREAS.items()},
    "kind/performance": "Makes something faster, as by a cache",
    "bug": "Mends a fault, or guards against one",
    "kind/cleanup": "Makes the code simpler and changes no behaviour",
    "observability": "Logs and metrics",
    "documentation": "Explains how something works",
    "lgtm": "A reviewer has approved",
    "needs-rebase": "Conflicts with the main branch",
}
FEEDBACK_BY_FILE_COUNT = {1: 0.1, 2: 0.45, 3: 0.9}
TEAM_SIZE = 4
BUSY_REPOS = {"billing": "example/payments", "shipping": "example/logistics"}
SOLE_REVIEWERS = {"shipping": Person("dev-5")}


def generate_history(count: int = 600, seed: int = 0, end: Timestamp = 1_700_000_000) -> list[Change]:
    """Generate closed changes, oldest first, up to `end`. Each area has a team that mostly reviews it."""
    # Two generators, so that a change to the labels leaves who reviews what as it is.
    rng, label_rng = random.Random(seed), random.Random(f"labels {seed}")
    people = [Person(f"dev-{number}") for number in range(1, TEAM_SIZE * len(AREAS) + 1)]
    teams = {area: people[place :: len(AREAS)] for place, area in enumerate(AREAS)}
    changes = []
    for number in range(1, count + 1):
        area = rng.choice(list(AREAS))
        author = rng.choice(teams[area] if rng.random() < 0.7 else people)
        created_at = end - DAY - (count - number) * 8 * HOUR - rng.randrange(4 * HOUR)
        reviewers = _pick_reviewers(rng, author, teams[area], people)
        change = _change(rng, number, created_at, area, author, reviewers)
        changes.append(_with_labels_and_code(label_rng, change, area))
    return changes


def generate_busy_history(end: Timestamp, days: int = 90, per_weekday: int = 7) -> list[Change]:
    """Generate three repositories' changes, with some slow reviews and an area that has one reviewer.

    The last reviews and merges are dated after `end`.
    """
    rng = random.Random("busy")
    weekdays = [day for day in range(end // DAY - days, end // DAY + 1) if time.gmtime(day * DAY).tm_wday < 5]
    times = sorted(day * DAY + rng.randrange(8 * HOUR, 18 * HOUR) for day in weekdays * per_weekday)
    times = [at for at in times if at < end]
    return [_rescheduled(rng, *each) for each in zip(generate_history(len(times)), times, strict=True)]


def _rescheduled(rng: random.Random, change: Change, opened: Timestamp) -> Change:
    area, wait = change.files[0].split("/")[1], 60 + int(rng.lognormvariate(math.log(10 * HOUR), 1.4))
    sole = SOLE_REVIEWERS.get(area)
    reviewers = [sole] if sole and sole != change.author else list(change.reviewers)
    # Someone from another team stands in now and then, whom no history could predict.
    stand_in = Person(f"dev-{rng.randint(1, TEAM_SIZE * len(AREAS))}")
    if not sole and stand_in != change.author and rng.random() < 0.2:
        reviewers = [stand_in]
    reviews = [Review(each, opened + wait * turn, "approved") for turn, each in enumerate(reviewers, 1)]
    return replace(
        change,
        repo=Repo(BUSY_REPOS.get(area, REPO.name)),
        created_at=opened,
        closed_at=reviews[-1].at + rng.randrange(60, 3 * HOUR),
        reviews=tuple(reviews),
        comments=tuple(Comment(reviewers[0], opened + wait - 30, inline=True) for _ in change.comments),
        labels=tuple(replace(each, at=opened + 60) for each in change.labels if each.user == change.author),
    )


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
    title = f"{rng.choice(VERBS)} {topic} look-ups"
    file_count = rng.randint(1, 3)
    rng.randint(0, 1)  # Tests rely on each seed's sequence of draws, this spare one included.
    return Change(
        repo=REPO,
        number=number,
        created_at=created_at,
        title=title,
        body=f"Generated sample. Each {topic} waited for its {other}."
        + (f"\n\nFixes #{issue}" if is_linked else ""),
        author=author,
        closed_at=created_at + 21 * HOUR,
        is_merged=True,
        files=tuple(files[:file_count]),
        reviews=tuple(reviews),
        work_items=(WorkItem(f"{REPO.name}#{issue}"),) if is_linked else (),
    )


def _with_labels_and_code(rng: random.Random, change: Change, area: str) -> Change:
    """Add labels, a diff and feedback. Some labels are missed, and larger changes draw more feedback."""
    verb = next(verb for verb in VERBS if change.title.startswith(verb))
    review, opened = change.reviews[0], change.created_at
    chances = {
        Label(f"area/{area}", opened + 60, change.author): 0.96,
        Label(KINDS[verb], opened + 60, change.author): 0.93,
        Label("needs-rebase", opened + HOUR, review.user): 0.05,
        Label("lgtm", review.at + 60, review.user): 0.8,
    }
    feedback = FEEDBACK_BY_FILE_COUNT[len(change.files)] * (0.3 if verb == "Document" else 1)
    return replace(
        change,
        labels=tuple(label for label, chance in chances.items() if rng.random() < chance),
        comments=(Comment(review.user, review.at - 60, inline=True),) if rng.random() < feedback else (),
        diff="".join(_diff(path, *rng.sample(AREAS[area], 2)) for path in change.files),
    )


def _diff(path: str, topic: str, other: str) -> str:
    return f"""\
diff --git a/{path} b/{path}
--- a/{path}
+++ b/{path}
@@ -1,2 +1,3 @@
 def find_{topic}(key):
-    return load_{topic}(key)
+    {other} = load_{other}(key)
+    return {other}.{topic}
"""
