"""Small changes for tests: start from a valid one and alter what matters."""

import random
from dataclasses import replace

from coralbot.domain import DAY, Change, Comment, Person, Repo, Request, Review
from coralbot.storage.graph import Graph

START = 1_700_000_000
API = Repo("acme/api")


def day(days):
    return START + int(days * DAY)


def change(number, *, on=None, author="dev-1", reviewers=(), commenters=(), **fields):
    """Opened on day `on` (by default its number), and reviewed an hour later."""
    opened = day(number if on is None else on)
    given = {
        "repo": API,
        "title": "Cache token look-ups",
        "files": ("auth/tokens.py",),
        "reviews": tuple(Review(person(user), opened + 3_600) for user in reviewers),
        "comments": tuple(Comment(person(user), opened + 1_800) for user in commenters),
    }
    return Change(number=number, created_at=opened, author=person(author), **given | fields)


def person(user):
    return Person(user) if isinstance(user, str) else user


def graph_of(changes):
    graph = Graph.open()
    graph.put_changes(changes)
    return graph


def with_details(history, seed=0):
    """Add requests, declines, citations, mentions, branches and lines. Some citations are of the future."""
    rng, people = random.Random(seed), list(dict.fromkeys(one.author for one in history))

    def detailed(one):
        asked, declining, mentioned = rng.choices(people, k=3)
        at = one.created_at + rng.randrange(2 * DAY)
        return replace(
            one,
            body=f"{one.body} See #{rng.choice(history).number}, @{mentioned.login}",
            requests=(Request(asked, at), Request(declining, at, None, at + rng.randrange(DAY), declining)),
            base_branch=rng.choice(["main", "main", "release", "feature"]),
            head_branch=rng.choice(["feature", "fix"]),
            additions=rng.randrange(500),
            deletions=rng.randrange(50),
        )

    return list(map(detailed, history))
