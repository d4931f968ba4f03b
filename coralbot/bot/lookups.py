"""What the forge says of people and of a repository's files, kept for a few minutes."""

import logging
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar, cast

from cachetools import TTLCache

from coralbot.domain import Account, Person, Repo, Timestamp
from coralbot.forges import codeowners
from coralbot.forges.protocol import Forge

log = logging.getLogger(__name__)

KEPT_SECONDS = 600
MOST_KEPT = 20_000

_Value = TypeVar("_Value")


class Lookups:
    """Entries age by `now`, which the handler sets for each event."""

    def __init__(self, forge: Forge) -> None:
        self.now: Timestamp = 0
        self._forge = forge
        self._kept: TTLCache[tuple[str, Hashable], Any] = TTLCache(MOST_KEPT, KEPT_SECONDS, lambda: self.now)

    def forget(self, repo: Repo | None) -> None:
        for key in [key for key in self._kept if repo is None or key[0] == repo.key]:
            self._kept.pop(key, None)

    def cached(self, repo: Repo, name: Hashable, fetch: Callable[[], _Value]) -> _Value:
        if (repo.key, name) not in self._kept:
            self._kept[repo.key, name] = fetch()
        return cast(_Value, self._kept[repo.key, name])

    def account(self, repo: Repo, person: Person) -> Account | None:
        account = self.cached(repo, ("account", person.key), lambda: self._forge.account(repo, person))
        if account:
            # Imported history asks by login, and the same person is later asked for by id.
            self.cached(repo, ("account", account.person.key), lambda: account)
        return account

    def members(self, repo: Repo, owner: str) -> list[Person]:
        return self.cached(repo, ("members", owner.casefold()), lambda: self._forge.members(repo, owner))

    def busy(self, people: Sequence[Person]) -> set[str]:
        """A status belongs to no repository."""
        if unknown := [person for person in people if ("", person.key) not in self._kept]:
            busy = self._forge.busy(unknown)
            self._kept.update({("", person.key): person.key in busy for person in unknown})
        return {person.key for person in people if self._kept.get(("", person.key))}

    def code_owners(self, repo: Repo, branch: str) -> codeowners.CodeOwners:
        return self.cached(repo, ("owners", branch), lambda: self._read_code_owners(repo, branch))

    def _read_code_owners(self, repo: Repo, branch: str) -> codeowners.CodeOwners:
        found = self._forge.read_file(repo, codeowners.PATHS[self._forge.kind], branch or None)
        owners = codeowners.read_codeowners(found[1] if found else b"", self._forge.kind)
        if owners.problem:
            log.warning("%s: %s, so it is not used.", repo.name, owners.problem)
        return owners
