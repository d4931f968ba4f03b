"""The people known in a data folder: finding the one whom an operator names, and linking identities."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from coralbot.domain import Person, Timestamp, UserError
from coralbot.domain.accounts import Group, IdentityLinks
from coralbot.domain.erasures import MarkerInput, MarkerKind, in_tenant, text_marker_inputs
from coralbot.domain.text import printable
from coralbot.domain.values import GIT_HOST
from coralbot.operations.status import each_tenant
from coralbot.storage import personal_data
from coralbot.storage.data_folder import DataFolder, Tenant
from coralbot.storage.graph.erasure import is_ordinary_word
from coralbot.storage.graph.people import people_last_seen
from coralbot.storage.people_file import PeopleFile

NO_HOST = "imported"
"""The host that an operator writes for history that has none."""

_BY_ID = re.compile(r"(?P<host>.*)#(?P<id>[0-9]{1,19})")


@dataclass(frozen=True)
class PersonQuery:
    """A person as an operator names them: `LOGIN`, `HOST:LOGIN` or `HOST#ID`."""

    login: str = ""
    host: str | None = None
    id: int | None = None

    @classmethod
    def parse(cls, text: str) -> "PersonQuery":
        text = text.strip().lower()
        if by_id := _BY_ID.fullmatch(text):
            return cls(host=_host(by_id["host"]), id=int(by_id["id"]))
        host, has_host, login = text.rpartition(":")
        if not (login := login.removeprefix("@")) or not text.isprintable():
            raise UserError(f"{text!r} is not a login. Write LOGIN, HOST:LOGIN or HOST#ID.")
        return cls(login, _host(host) if has_host else None)

    @property
    def person(self) -> Person:
        is_git_address = self.host is None and "@" in self.login
        return Person(self.login, GIT_HOST if is_git_address else self.host or "", self.id)


def _host(written: str) -> str:
    return "" if written == NO_HOST else written


def address_of(person: Person) -> str:
    """Return the unambiguous `PersonQuery` text for a person."""
    host = person.host or NO_HOST
    return f"{host}:{person.login}" if person.id is None else f"{host}#{person.id}"


def label_of(person: Person) -> str:
    """Return the address of a person, with their login if the address has only an id."""
    has_both = person.id is not None and person.login
    return f"{address_of(person)} ({person.login})" if has_both else address_of(person)


@dataclass(eq=False)
class Identity:
    """One account or git address.

    `person` is as last seen, `logins` are all it had, in lower case, and `tenants` are display names.
    """

    person: Person
    seen_at: Timestamp = -1
    logins: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    tenants: set[str] = field(default_factory=set)

    def __str__(self) -> str:
        former = sorted(self.logins - {self.person.login.lower()})
        text = label_of(self.person)
        if former:
            text += f", formerly {', '.join(former)}"
        return f"{text}, in {', '.join(sorted(self.tenants))}" if self.tenants else text

    def matches(self, query: PersonQuery) -> bool:
        if query.host not in (None, self.person.host.lower()):
            return False
        return query.login in self.logins if query.id is None else query.id == self.person.id


class UnknownPerson(UserError):
    """No person with that name is stored."""


class Directory:
    """All identities in a data folder, except those marked as erased, even if the erasure is unfinished."""

    def __init__(self, data: DataFolder) -> None:
        people_file = PeopleFile(data.root)
        self._erased, self._links = people_file.erased, people_file.links
        self._tenant_names = data.display_names()
        self.identities: dict[str, Identity] = {}
        # For each account's key, the (tenant, key) of each login without an id that a graph joins to it.
        self.joined: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
        for tenant in each_tenant(data):
            self._add_tenant(tenant)
        for key, login, at in personal_data.people_in_state(data):
            self._add(_person_of(key, login), at)
        for group in self._links.groups:
            for person in group:
                self._add(person, 0)

    def _add_tenant(self, tenant: Tenant) -> None:
        nodes = tenant.graph.nodes
        with tenant.graph.snapshot():
            for person, at in people_last_seen(tenant.graph).items():
                self._add(person, at, tenant.name)
                node = nodes.find_identity(person) if person.id is None else None
                if node and (account := nodes.identity(node, Person)).id is not None:
                    self.joined[account.key].add((tenant.name, person.key))

    def _add(self, person: Person, at: Timestamp, tenant: str = "") -> None:
        if self._erased.covers(person, tenant):
            return
        identity = self.identities.setdefault(person.key, Identity(person))
        identity.logins |= {person.login.lower()} - {""}
        identity.names |= {person.name} - {""}
        identity.tenants |= {self._tenant_names.full(tenant)} - {""}
        if person.login and at > identity.seen_at:
            identity.person, identity.seen_at = person, at

    def matches(self, text: str) -> list[Identity]:
        """Return the identities that the text names, or raise `UnknownPerson`."""
        query = PersonQuery.parse(text)
        if found := [each for each in self.identities.values() if each.matches(query)]:
            return sorted(found, key=lambda each: each.person.key)
        elsewhere = [each for each in self.identities.values() if query.login in each.logins]
        raise UnknownPerson(
            f"Nobody is known as {text}. That login belongs to:\n{identity_lines(elsewhere)}"
            if elsewhere
            else f"Nobody is known as {text}. An account that has only set a preference is held by its id "
            "alone: write HOST#ID, as in github.com#1001."
        )

    def find(self, text: str) -> list[Identity]:
        """Return all identities of one person. Equal logins on two hosts are two people, unless linked."""
        people = {frozenset(self._expand({each.person.key})): each for each in self.matches(text)}
        largest = [keys for keys in people if not any(keys < other for other in people)]
        if len(largest) > 1:
            choices = identity_lines(people[keys] for keys in largest)
            raise UserError(f"{text} can mean several people. Name one as it is written here:\n{choices}")
        return [self.identities[key] for key in sorted(largest[0])]

    def holders(self, bare: Person) -> set[str]:
        """Return the keys of those whom a login without an id could mean."""
        return {
            key
            for key, each in self.identities.items()
            if bare.login.lower() in each.logins and key != bare.key
            if each.person.host != GIT_HOST and bare.host.lower() in ("", each.person.host.lower())
        }

    def _expand(self, keys: set[str]) -> set[str]:
        """Return the keys, those linked to them, and the logins without an id that can mean nobody else."""
        grown = {linked for key in keys for linked in self._links.keys_of(key) if linked in self.identities}
        for bare in [bare for key in grown for bare in bare_forms(self.identities[key])]:
            if bare.key in self.identities and self.holders(bare) <= grown:
                grown.add(bare.key)
        return keys if grown == keys else self._expand(grown)


def bare_forms(identity: Identity) -> list[Person]:
    """Return the ways in which history without ids may write an identity: with its host, then without."""
    hosts = [] if identity.person.host == GIT_HOST else dict.fromkeys([identity.person.host, ""])
    return [Person(login, host) for host in hosts for login in sorted(identity.logins)]


def identity_lines(identities: Iterable[Identity]) -> str:
    """Return one indented line for each identity, safe to print on a terminal."""
    return "\n".join(f"  {printable(str(each), '?')}" for each in identities)


def _person_of(key: str, login: str) -> Person:
    by_id = _BY_ID.fullmatch(key)
    if by_id and "@" not in by_id["host"]:
        return Person(login, by_id["host"], int(by_id["id"]))
    host, _, name = key.partition("@")
    return Person(name, host)


@dataclass(frozen=True)
class DataSubject:
    """A person to export or erase. `ordinary` logins are common words, matched in text only after "@"."""

    identities: list[Identity]
    markers: list[MarkerInput]
    ordinary: list[str]


def subject_of(
    identities: list[Identity], directory: Directory, data: DataFolder, is_every_use: bool
) -> DataSubject:
    """Return the markers that cover one person's identities, logins and full names."""
    logins = sorted({login for each in identities for login in each.logins})
    ordinary = [
        login
        for login in logins
        if not is_every_use and is_ordinary_word(login, (tenant.graph.db for tenant in each_tenant(data)))
    ]
    # A single given name is too many people's.
    full_names = {name for each in identities for name in each.names if len(name.split()) > 1}
    markers = _identity_markers(identities, directory)
    markers += [
        marker for name in (*logins, *full_names) for marker in text_marker_inputs(name, name in ordinary)
    ]
    return DataSubject(identities, markers, ordinary)


def _identity_markers(identities: list[Identity], directory: Directory) -> list[MarkerInput]:
    keys = {each.person.key for each in identities}
    markers: list[MarkerInput] = [(MarkerKind.KEY, key) for key in keys]
    markers += [(MarkerKind.KEY, in_tenant(*joined)) for key in keys for joined in directory.joined[key]]
    for each in identities:
        markers += [
            (MarkerKind.KEY, bare.key) for bare in bare_forms(each) if directory.holders(bare) <= keys
        ]
        if each.person.id is None and each.person.host != GIT_HOST and not directory.holders(each.person):
            markers.append((MarkerKind.HOLDER, each.person.key))
    return markers


def link_identities(data: DataFolder, texts: Sequence[str]) -> Group:
    """Link the named identities, with any that are already linked to them, and return the group."""
    directory, links = Directory(data), PeopleFile(data.root).links
    keys = []
    for text in texts:
        found, named = directory.find(text), directory.matches(text)
        joined = {key for each in found for _, key in directory.joined[each.person.key]}
        # A login that only looks like theirs is left out, unless it is named or a graph already uses it.
        meant = joined | {each.person.key for each in named}
        keys += [key for each in found if (key := each.person.key) in meant or links.group_of(key)]
    people = [directory.identities[key].person for key in dict.fromkeys(keys)]
    if len(people) < 2:
        raise UserError(f"All of these are {label_of(people[0])}. Name two identities or more.")
    if bot := next((person for person in people if person.is_bot), None):
        raise UserError(f"{label_of(bot)} is a bot, and only people can be linked.")
    with PeopleFile(data.root).editing() as entries:
        earlier = [person for key in keys for person in IdentityLinks(entries.links).group_of(key)]
        group = tuple({person.key: person for person in (*earlier, *people)}.values())
        entries.links = [*(each for each in entries.links if each[0] not in earlier), group]
    return group


def unlink_identity(data: DataFolder, text: str) -> Group:
    """Unlink an identity, with its logins in history without ids, and return those that were removed."""
    directory, links = Directory(data), PeopleFile(data.root).links
    named = [each for each in directory.matches(text) if links.group_of(each.person.key)]
    if not named:
        raise UserError(f"{text} is linked to nobody. `coralbot people list` shows the links.")
    if len(chosen := [each for each in named if each.person.id is not None] or named) > 1:
        raise UserError(f"{text} can mean several. Name one as it is written here:\n{identity_lines(chosen)}")
    key = chosen[0].person.key
    leaving = tuple(
        person
        for person in links.group_of(key)
        if person.key == key or (person.id is None and directory.holders(person) == {key})
    )
    with PeopleFile(data.root).editing() as entries:
        rest = (tuple(person for person in group if person not in leaving) for group in entries.links)
        entries.links = [group for group in rest if len(group) > 1]
    return leaving


def redraw(data: DataFolder) -> list[str]:
    """Apply the links to every graph now, and return the tenants whose graphs changed."""
    return [tenant.name for tenant in each_tenant(data) if tenant.graph.follow_links()]
