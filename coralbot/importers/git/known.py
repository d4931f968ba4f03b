"""Matching a clone to the clones that were imported before it, so that it overwrites none of their data."""

from collections import defaultdict
from dataclasses import replace

from coralbot.domain import Change, Repo
from coralbot.domain.values import GIT_HOST
from coralbot.importers.git.clone import Clone
from coralbot.storage.graph import Graph


class KnownClones:
    """The changes from clones that are in the graph, or came earlier in the same import."""

    def __init__(self, graph: Graph | None) -> None:
        self._graph = graph
        stored = graph.nodes.identities(Repo) if graph else []
        self._repos = {repo.key: repo for repo in stored if repo.host == GIT_HOST}
        self._added: defaultdict[str, dict[int, Change]] = defaultdict(dict)

    def add(self, clone: Clone, changes: list[Change]) -> list[Change]:
        """The clone's changes, as they are to be stored."""
        is_shallow, host = bool(clone.shallow_commits()), clone.origin_host()
        repo = self._find_repo(changes, host, is_shallow) or self._new_repo(changes[0].repo, host)
        changes = [_moved_to(repo, change) for change in changes]
        if is_shallow or clone.is_partial():
            changes = [_more_complete(change, self._change(repo, change.number)) for change in changes]
        self._repos[repo.key] = repo
        self._added[repo.key] |= {change.number: change for change in changes}
        return changes

    def _find_repo(self, changes: list[Change], host: str, is_shallow: bool) -> Repo | None:
        """Find a known repository by origin, or by name and history, since a host can have several names.

        A repository with no id was stored before origins were recorded.
        """
        own = changes[0].repo
        if own.key in self._repos:
            # The stored name may have the host in front.
            return self._repos[own.key] if host else own
        for repo in self._named(own.name):
            pairs = [(new, old) for new in changes if (old := self._change(repo, new.number))]
            if _is_one_history(pairs) if pairs else is_shallow and repo.id is None:
                return repo
        return None

    def _new_repo(self, repo: Repo, host: str) -> Repo:
        """Name a new repository. A name that is taken gets its host in front."""
        return replace(repo, name=f"{host}/{repo.name}") if host and self._named(repo.name) else repo

    def _named(self, name: str) -> list[Repo]:
        return [repo for repo in self._repos.values() if repo.name.lower() == name.lower()]

    def _change(self, repo: Repo, number: int) -> Change | None:
        return self._added[repo.key].get(number) or (
            self._graph.change(repo, number) if self._graph else None
        )


def _is_one_history(pairs: list[tuple[Change, Change]]) -> bool:
    """Whether changes paired by number are from one repository. Forks share only their first changes."""
    shares = any((new.created_at, new.files) == (old.created_at, old.files) for new, old in pairs)
    diverges = any(new.created_at != old.created_at and new.title != old.title for new, old in pairs)
    return shares and not diverges


def _moved_to(repo: Repo, change: Change) -> Change:
    """Move a change to another repository, along with the keys of its own issues."""
    if change.repo == repo:
        return change
    own = f"{change.repo.name}#"
    items = [
        replace(item, key=f"{repo.name}#{item.key.removeprefix(own)}") if item.key.startswith(own) else item
        for item in change.work_items
    ]
    return replace(change, repo=repo, work_items=tuple(items))


def _more_complete(new: Change, old: Change | None) -> Change:
    """The new state, unless an incomplete clone has read less of the change than is known."""
    if old is None:
        return new
    is_same_commit = (new.created_at, new.closed_at, new.files) == (old.created_at, old.closed_at, old.files)
    is_complete = all(now >= before for now, before in zip(_counts(new), _counts(old), strict=True))
    return new if is_same_commit and is_complete else old


def _counts(change: Change) -> tuple[int, int, int]:
    """Its renames, its reviews, and those of the reviews whose reviewer's address was found."""
    with_address = [review for review in change.reviews if "@" in review.user.login]
    return len(change.renames), len(change.reviews), len(with_address)
