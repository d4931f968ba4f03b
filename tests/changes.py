"""Small changes for tests: start from a valid one and alter what matters."""

from coralbot.domain import DAY, Change, Comment, Person, Repo, Review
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
