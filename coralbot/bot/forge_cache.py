"""What the forge says of people and of a repository's files, kept for a few minutes."""

import logging
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, cast

from cachetools import TTLCache

from coralbot.config.repo_file import SETTINGS_PATHS
from coralbot.domain import Account, Change, Person, PullRequest, Repo, Timestamp, WorkItem
from coralbot.domain.accounts import AccountRules
from coralbot.forges import codeowners
from coralbot.forges.errors import TeamHidden
from coralbot.forges.protocol import Forge

log = logging.getLogger(__name__)

CACHE_SECONDS = 600
MAX_CACHE_ENTRIES = 20_000

_Value = TypeVar("_Value")


class ForgeCache:
    """A cache of one tenant's forge. Entries age by `now`, which the handler sets for each event."""

    def __init__(self, forge: Forge, rules: AccountRules) -> None:
        self.now: Timestamp = 0
        self._forge = forge
        self._rules = rules
        self._co_authors: tuple[Change, list[Person]] | None = None
        self._times_forgotten = 0
        self._entries: TTLCache[tuple[str, Hashable], Any] = TTLCache(
            MAX_CACHE_ENTRIES, CACHE_SECONDS, lambda: self.now
        )

    def forget(self, repo: Repo | None) -> None:
        self._times_forgotten += 1
        for key in [key for key in self._entries if repo is None or key[0] == repo.key]:
            self._entries.pop(key, None)

    def cached(self, repo: Repo, name: Hashable, fetch: Callable[[], _Value]) -> _Value:
        if (repo.key, name) in self._entries:
            return cast(_Value, self._entries[repo.key, name])
        with self._fetching() as fetched:
            fetched[repo.key, name] = fetch()
        return cast(_Value, fetched[repo.key, name])

    @contextmanager
    def _fetching(self) -> Iterator[dict[tuple[str, Hashable], object]]:
        """Cache the entries that the block fetches, unless another job hears of a change meanwhile."""
        fetched, times_forgotten = dict[tuple[str, Hashable], object](), self._times_forgotten
        yield fetched
        if self._times_forgotten == times_forgotten:
            self._entries.update(fetched)

    def _prefetch(
        self, repo: Repo, fetches: Mapping[Hashable, Callable[[], object]], *also: Callable[[], object]
    ) -> None:
        """Fetch the entries that are missing, in one round trip with any other calls."""
        missing = {name: fetch for name, fetch in fetches.items() if (repo.key, name) not in self._entries}
        with self._fetching() as fetched:
            values = self._forge.together(*missing.values(), *also)[: len(missing)]
            fetched.update({(repo.key, name): value for name, value in zip(missing, values, strict=True)})

    def prefetch_files(self, pull: PullRequest, work_items: Sequence[str]) -> list[WorkItem]:
        """Fetch the settings file and the code owners in one round trip with these work items."""
        repo, branch, items = pull.change.repo, pull.change.base_branch, list[WorkItem]()
        fetches: dict[Hashable, Callable[[], object]] = {}
        # Otherwise the settings are known, and say whether code owners matter.
        if (repo.key, "settings file") not in self._entries and not pull.change.is_draft:
            fetches["settings file"] = partial(self._read_settings_file, repo)
            fetches["owners", branch] = partial(self._read_code_owners, repo, branch)
        also = [lambda: items.extend(self._forge.work_items(*work_items))] if work_items else []
        self._prefetch(repo, fetches, *also)
        return items

    def prefetch_members(self, pull: PullRequest, owners: Sequence[str], has_code_owners: bool) -> None:
        """Fetch the people behind these names, and whether code owners must approve, in one round trip."""
        repo = pull.change.repo
        fetches: dict[Hashable, Callable[[], object]] = {
            ("members", owner.casefold()): partial(self._read_members, repo, owner) for owner in owners
        }
        if has_code_owners:
            rule = partial(self._forge.requires_code_owners, pull)
            fetches["required owners", pull.change.base_branch] = rule
        self._prefetch(repo, fetches)

    def prefetch_accounts(
        self, repo: Repo, people: Sequence[Person], spares: Iterable[Person], needs_statuses: bool
    ) -> None:
        """Fetch accounts and statuses in one round trip. If one is needed, it covers the spares too."""

        def unknown(some: Iterable[Person]) -> list[Person]:
            return [person for person in some if (repo.key, ("account", person.key)) not in self._entries]

        if not unknown(people):
            return
        asked = unknown([*people, *spares])
        no_status = [each for each in asked if needs_statuses and ("", each.key) not in self._entries]
        with self._fetching() as fetched:
            accounts, busy = self._forge.together(
                partial(self._read_accounts, repo, asked), partial(self._forge.busy, no_status)
            )
            for person, account in zip(asked, accounts, strict=True):
                fetched[repo.key, ("account", person.key)] = account
                # A status is found by login, so that of a renamed account must be asked for again.
                if account and person in no_status and account.person.login.lower() == person.login.lower():
                    fetched["", account.person.key] = person.key in busy

    def settings_file(self, repo: Repo) -> tuple[str, bytes] | None:
        """The path and content of the repository's settings file."""
        return self.cached(repo, "settings file", lambda: self._read_settings_file(repo))

    def _read_settings_file(self, repo: Repo) -> tuple[str, bytes] | None:
        return self._forge.read_file(repo, SETTINGS_PATHS[self._forge.kind])

    def account(self, repo: Repo, person: Person) -> Account | None:
        account = self.cached(repo, ("account", person.key), lambda: self._read_accounts(repo, [person])[0])
        if account:
            # Imported history asks by login, and the same person is later asked for by id.
            self.cached(repo, ("account", account.person.key), lambda: account)
        return account

    def _read_accounts(self, repo: Repo, people: Sequence[Person]) -> list[Account | None]:
        accounts = self._forge.accounts(repo, people)
        return [each and replace(each, person=self._rules.person(each.person)) for each in accounts]

    def members(self, repo: Repo, owner: str) -> list[Person] | TeamHidden:
        """The people behind an owner or a pool's member, or why they are not known."""
        return self.cached(repo, ("members", owner.casefold()), lambda: self._read_members(repo, owner))

    def _read_members(self, repo: Repo, owner: str) -> list[Person] | TeamHidden:
        try:
            return [self._rules.person(each) for each in self._forge.members(repo, owner)]
        except TeamHidden as hidden:
            log.warning("%s: nobody is named for %r: %s", repo.name, owner, hidden)
            return hidden

    def co_authors(self, pull: PullRequest) -> list[Person]:
        """The pull request's co-authors, read once for each event, since any push can add one."""
        if self._co_authors is None or self._co_authors[0] is not pull.change:
            self._co_authors = pull.change, self._forge.co_authors(pull)
        return self._co_authors[1]

    def requires_code_owners(self, pull: PullRequest) -> bool:
        name = "required owners", pull.change.base_branch
        return self.cached(pull.change.repo, name, lambda: self._forge.requires_code_owners(pull))

    def busy(self, people: Sequence[Person]) -> set[str]:
        """The keys of those whose status is busy. A status is cached under no repository."""
        if unknown := [person for person in people if ("", person.key) not in self._entries]:
            busy = self._forge.busy(unknown)
            self._entries.update({("", person.key): person.key in busy for person in unknown})
        return {person.key for person in people if self._entries.get(("", person.key))}

    def code_owners(self, repo: Repo, branch: str) -> codeowners.CodeOwners:
        return self.cached(repo, ("owners", branch), lambda: self._read_code_owners(repo, branch))

    def _read_code_owners(self, repo: Repo, branch: str) -> codeowners.CodeOwners:
        found = self._forge.read_file(repo, codeowners.PATHS[self._forge.kind], branch or None)
        owners = codeowners.read_codeowners(found[1] if found else b"", self._forge.kind)
        if owners.problem:
            log.warning("%s: %s, so it is not used.", repo.name, owners.problem)
        return owners
