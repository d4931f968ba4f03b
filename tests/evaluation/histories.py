"""Small histories, written with times in days."""

from coralbot.domain import DAY, Change, Person, Repo, Review, Suggestion
from coralbot.evaluation.metrics import Prediction

START = 20_000 * DAY


def dev(number):
    return Person(f"dev-{number}")


def at(day):
    return START + round(day * DAY)


def change(day, *reviewers, files=("a.py",), author=0, repo="acme/api", reviewed=None, **fields):
    """Reviewed at once, unless `reviewed` gives another day."""
    reviews = tuple(Review(dev(number), at(day if reviewed is None else reviewed)) for number in reviewers)
    fields = {"number": at(day), "reviews": reviews, **fields}
    author = dev(author) if isinstance(author, int) else author
    return Change(Repo(repo), created_at=at(day), author=author, files=tuple(files), **fields)


def prediction(tested, ranking):
    """`ranking` maps people's numbers to probabilities, or just lists them."""
    probabilities = ranking if isinstance(ranking, dict) else dict.fromkeys(ranking, 0.1)
    return Prediction(tested, [Suggestion(dev(n), p, "reviewed here") for n, p in probabilities.items()])
