"""Who is a bot, and which mentions in one history are of the same person, repository or change."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

from coralbot.domain import Change, Person, Repo

_RESERVED_FOR_BOTS = re.compile(r".+\[bot\]|(?:project|group)_\d+_bot(?:\d*|_\w+)", re.IGNORECASE)

Named = TypeVar("Named", Person, Repo)


def is_bot_login(login: str) -> bool:
    """By the forges' reserved patterns alone: people have "bot" in their names too."""
    return _RESERVED_FOR_BOTS.fullmatch(login) is not None


def reconcile(changes: list[Change]) -> list[Change]:
    """Each change once, in its first place: the state with the later `updated_at`, else the later one."""
    latest: dict[tuple[str, int], Change] = {}
    for change in _unify(changes):
        key = (change.repo.key, change.number)
        if key not in latest or (change.updated_at or 0) >= (latest[key].updated_at or 0):
            latest[key] = change
    return list(latest.values())


def _unify(changes: list[Change]) -> list[Change]:
    """Spread each id and bot flag that is given anywhere in a history to the mentions that lack it."""
    repos = _with_known_ids({change.repo for change in changes})
    people = _with_known_ids({person for change in changes for person in _people(change)})
    bots = {person.key for person in people.values() if person.is_bot}
    people = {old: replace(new, is_bot=new.key in bots) for old, new in people.items()}
    if all(old == new for old, new in [*repos.items(), *people.items()]):
        return changes
    return [_renamed(change, repos[change.repo], people) for change in changes]


def _with_known_ids(mentions: Iterable[Named]) -> dict[Named, Named]:
    """A name that has had two ids has changed hands, so a mention of the name alone gets neither."""
    names = {mention: replace(mention, id=None).key for mention in mentions}
    ids: dict[str, set[int]] = {name: set() for name in names.values()}
    for mention, name in names.items():
        if mention.id is not None:
            ids[name].add(mention.id)
    return {
        mention: replace(mention, id=min(ids[name])) if len(ids[name]) == 1 else mention
        for mention, name in names.items()
    }


def _people(change: Change) -> Iterator[Person]:
    if change.author:
        yield change.author
    yield from (review.user for review in change.reviews)
    yield from (comment.user for comment in change.comments)
    yield from (label.user for label in change.labels if label.user)


def _renamed(change: Change, repo: Repo, people: dict[Person, Person]) -> Change:
    return replace(
        change,
        repo=repo,
        author=change.author and people[change.author],
        reviews=tuple(replace(review, user=people[review.user]) for review in change.reviews),
        comments=tuple(replace(comment, user=people[comment.user]) for comment in change.comments),
        labels=tuple(replace(label, user=label.user and people[label.user]) for label in change.labels),
    )
