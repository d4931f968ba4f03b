"""Reading a history file, and deciding which mentions in it are of the same person, repository or change."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from coralbot.domain import Change, Person, Repo
from coralbot.domain.values import GIT_HOST
from coralbot.importers.json_lines import read_json_lines
from coralbot.importers.records import ChangeRecord, to_change

Named = TypeVar("Named", Person, Repo)


def read_history(path: Path) -> list[Change]:
    """Read the file's changes in order, each once. Any error is a UserError that names the line."""
    return reconcile(read_json_lines(path, ChangeRecord, to_change))


def reconcile(changes: list[Change]) -> list[Change]:
    """Remove duplicate changes, keeping the first position and the most recently updated state."""
    latest: dict[tuple[str, int], Change] = {}
    for change in _unify(changes):
        key = (change.repo.key, change.number)
        if key not in latest or (change.updated_at or 0) >= (latest[key].updated_at or 0):
            latest[key] = change
    return list(latest.values())


def _unify(changes: list[Change]) -> list[Change]:
    """Spread each id and bot flag that is given anywhere in a history to the mentions that lack it."""
    repos = _with_known_ids({change.repo for change in changes})
    people = _with_known_ids({person for change in changes for person in change.people})
    bots = {person.key for person in people.values() if person.is_bot}
    people = {old: replace(new, is_bot=new.key in bots) for old, new in people.items()}
    if all(old == new for old, new in [*repos.items(), *people.items()]):
        return changes
    return [replace(change.with_people(people.__getitem__), repo=repos[change.repo]) for change in changes]


def _with_known_ids(mentions: set[Named]) -> dict[Named, Named]:
    """Add the id to each mention of a name that has only ever had one id."""
    accounts: dict[str, set[tuple[str, int]]] = defaultdict(set)
    for mention in mentions:
        if mention.id is not None and mention.host != GIT_HOST:
            for host in (mention.host, ""):
                accounts[replace(mention, host=host, id=None).key].add((mention.host, mention.id))

    def known(mention: Named) -> Named:
        if len(holders := accounts[mention.key]) != 1:
            return mention
        ((host, number),) = holders
        return replace(mention, host=host, id=number)

    return {mention: known(mention) for mention in mentions}
