"""Identities that an operator has declared to be one person's."""

from collections.abc import Container, Iterable
from functools import cached_property
from hashlib import sha256

from coralbot.domain.values import GIT_HOST, Person

Group = tuple[Person, ...]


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
