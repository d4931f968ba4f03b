"""Who is who: bots and coding agents, linked identities, and ignored branches."""

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from fnmatch import translate
from functools import cached_property, lru_cache
from hashlib import sha256

from coralbot.domain.values import GIT_HOST, Change, Comment, Person, Review

Group = tuple[Person, ...]
"""The identities that an operator has declared to be one person's."""


def name_matches(name: str, *patterns: str) -> bool:
    """Whether the name matches any of the patterns, in any letter case.

    Only * is special, since names such as "[Type] Bug" are common.
    """
    return bool(patterns and _compiled(patterns).match(name.casefold()))


@lru_cache(maxsize=4_096)
def _compiled(patterns: tuple[str, ...]) -> re.Pattern[str]:
    escaped = (re.sub(r"[\[?]", r"[\g<0>]", pattern.casefold()) for pattern in patterns)
    return re.compile("|".join(map(translate, escaped)))


@dataclass(frozen=True, slots=True)
class RepoRules:
    """What one repository's settings say about its history: ignored branches, and whether outsiders count."""

    base: tuple[str, ...] = ()
    head: tuple[str, ...] = ()
    counts_outsiders: bool = False

    def applied(self, change: Change) -> Change:
        """Return the change marked if it is ignored, and without the acts of outsiders who do not count."""
        acts: list[Review | Comment] = [*change.reviews, *change.comments]
        if not self.counts_outsiders and any(act.is_by_outsider for act in acts):
            reviews = tuple(each for each in change.reviews if not each.is_by_outsider)
            comments = tuple(each for each in change.comments if not each.is_by_outsider)
            change = replace(change, reviews=reviews, comments=comments)
        return replace(change, is_ignored=True) if self.covers(change) else change

    def covers(self, change: Change) -> bool:
        """Return whether a change is ignored, as any from the default branch is.

        An unknown branch matches no pattern, not even *.
        """
        branches = (change.base_branch, self.base), (change.head_branch, self.head)
        return change.is_from_default_branch or any(
            name and name_matches(name, *patterns) for name, patterns in branches
        )


# GitHub's private addresses are ID+LOGIN@users.noreply.github.com.
_ID_PREFIX = re.compile(r"^\d+\+")


@dataclass(frozen=True, slots=True)
class AccountRules:
    """Patterns of logins. Both kinds of account are bots, but an agent's pull requests are real work."""

    bots: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()

    def person(self, person: Person) -> Person:
        """The person, marked as a bot if a pattern matches."""
        return replace(person, is_bot=True) if self._is_unmarked_bot(person) else person

    def applied(self, change: Change) -> Change:
        """The change with its bots marked, and an agent replaced as author by the first human assignee."""
        if any(map(self._is_unmarked_bot, change.people)):
            change = change.with_people(self.person)
        if change.author is None or not _matches(change.author, self.agents):
            return change
        assignee = next((person for person in change.assignees if not person.is_bot), None)
        # Only a member can assign a pull request, so an assigned one is not an outsider's.
        return replace(change, author=assignee, is_by_outsider=change.is_by_outsider and assignee is None)

    def _is_unmarked_bot(self, person: Person) -> bool:
        return not person.is_bot and _matches(person, self.bots + self.agents)


def _matches(person: Person, patterns: tuple[str, ...]) -> bool:
    """Match a person's login. A git clone has none, so the name and the part before the @ count too."""
    if person.host != GIT_HOST:
        return name_matches(person.login, *patterns)
    mailbox = _ID_PREFIX.sub("", person.login.partition("@")[0])
    return any(name and name_matches(name, *patterns) for name in (person.login, mailbox, person.name))


class IdentityLinks:
    """The groups of linked identities. It is false while nobody is linked."""

    def __init__(self, groups: Iterable[Group] = ()) -> None:
        self.groups = tuple(groups)
        self._by_key = {person.key: group for group in self.groups for person in group}

    def __bool__(self) -> bool:
        return bool(self.groups)

    @cached_property
    def digest(self) -> str:
        return sha256(repr(self.groups).encode()).hexdigest() if self else ""

    def group_of(self, key: str) -> Group:
        return self._by_key.get(key, ())

    def keys_of(self, key: str) -> list[str]:
        """The key itself, and those that are linked to it."""
        return [person.key for person in self.group_of(key)] or [key]

    def account_on(self, host: str, person: Person) -> Person:
        """Return the identity by which this forge knows the person."""
        group = self.group_of(person.key)
        is_forge_account = person.id is not None and person.host.lower() == host.lower()
        return person if is_forge_account or not group else primary_identity(group, [host.lower()])


def primary_identity(group: Group, hosts: Container[str]) -> Person:
    """Choose a group's main identity: a forge account, else a login, else an address. First linked wins."""

    def rank(person: Person) -> tuple[bool, ...]:
        is_forge_account = person.host.lower() in hosts and person.host not in ("", GIT_HOST)
        return not is_forge_account, person.host != "", person.id is None, person.host == GIT_HOST

    return min(group, key=rank)
