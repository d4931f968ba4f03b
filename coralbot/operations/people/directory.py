"""Who is known in a data folder, and whom an operator means by a login."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field

from coralbot.domain import Person, Timestamp, UserError
from coralbot.domain.erasures import MarkerInput, MarkerKind, in_tenant, text_marker_inputs
from coralbot.domain.values import GIT_HOST
from coralbot.storage import personal_data
from coralbot.storage.data_folder import DataFolder, Tenant
from coralbot.storage.graph.erasure import is_ordinary_word
from coralbot.storage.graph.people import people_last_seen
from coralbot.storage.people_file import PeopleFile

NO_HOST = "imported"
"""How an operator writes the host of history that names none."""

_BY_ID = re.compile(r"(?P<host>.*)#(?P<id>[0-9]{1,19})")


@dataclass(frozen=True)
class PersonQuery:
    """`LOGIN`, `HOST:LOGIN` or `HOST#ID`."""

    login: str = ""
    host: str | None = None
    id: int | None = None

    @classmethod
    def read(cls, text: str) -> "PersonQuery":
        text = text.strip().lower()
        if by_id := _BY_ID.fullmatch(text):
            return cls(host=_host(by_id["host"]), id=int(by_id["id"]))
        host, has_host, login = text.rpartition(":")
        if not (login := login.removeprefix("@")) or not text.isprintable():
            raise UserError(f"{text!r} is no login. Write LOGIN, HOST:LOGIN or HOST#ID.")
        return cls(login, _host(host) if has_host else None)

    @property
    def person(self) -> Person:
        return Person(
            self.login, GIT_HOST if self.host is None and "@" in self.login else self.host or "", self.id
        )


def _host(written: str) -> str:
    return "" if written == NO_HOST else written


def address_of(person: Person) -> str:
    """As `PersonQuery` reads it, and never ambiguous."""
    host = person.host or NO_HOST
    return f"{host}:{person.login}" if person.id is None else f"{host}#{person.id}"


def label_of(person: Person) -> str:
    has_both = person.id is not None and person.login
    return f"{address_of(person)} ({person.login})" if has_both else address_of(person)


@dataclass(eq=False)
class Identity:
    """One `Person.key`. `person` is as last seen, and `logins` are all that it has had, in lower case."""

    person: Person
    seen_at: Timestamp = -1
    logins: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    tenants: set[str] = field(default_factory=set)

    def __str__(self) -> str:
        former = sorted(self.logins - {self.person.login.lower()})
        notes = [f"formerly {', '.join(former)}"] * bool(former)
        notes += [f"in {', '.join(sorted(self.tenants))}"] * bool(self.tenants)
        return ", ".join([label_of(self.person), *notes])

    def is_meant_by(self, wanted: PersonQuery) -> bool:
        if wanted.host not in (None, self.person.host.lower()):
            return False
        return wanted.login in self.logins if wanted.id is None else wanted.id == self.person.id


class UnknownPerson(UserError):
    """Nobody is held under that name."""


def each_tenant(data: DataFolder) -> Iterator[Tenant]:
    """Each is closed in turn, since hundreds would use up the process's files."""
    for name in data.tenant_names():
        with closing(data.tenant(name)) as tenant:
            yield tenant


class Directory:
    """It leaves out those who are marked as erased, even where their erasure was cut short."""

    def __init__(self, data: DataFolder) -> None:
        people_file = PeopleFile(data.root)
        self._erased, self._links = people_file.erased, people_file.links
        self.identities: dict[str, Identity] = {}
        # Where a graph takes a login without an id for an account: by the account's key, tenants and keys.
        self.joined: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
        for tenant in each_tenant(data):
            self._read(tenant)
        for key, login, at in personal_data.people_in_state(data):
            self._see(_person_of(key, login), at)
        for group in self._links.groups:
            for person in group:
                self._see(person, 0)

    def _read(self, tenant: Tenant) -> None:
        nodes = tenant.graph.nodes
        with tenant.graph.snapshot():
            for person, at in people_last_seen(tenant.graph).items():
                self._see(person, at, tenant.name)
                node = nodes.find_identity(person) if person.id is None else None
                if node and (account := nodes.identity(node, Person)).id is not None:
                    self.joined[account.key].add((tenant.name, person.key))

    def _see(self, person: Person, at: Timestamp, tenant: str = "") -> None:
        if self._erased.covers(person, tenant):
            return
        identity = self.identities.setdefault(person.key, Identity(person))
        identity.logins |= {person.login.lower()} - {""}
        identity.names |= {person.name} - {""}
        identity.tenants |= {tenant} - {""}
        if person.login and at > identity.seen_at:
            identity.person, identity.seen_at = person, at

    def matches(self, text: str) -> list[Identity]:
        wanted = PersonQuery.read(text)
        if found := [each for each in self.identities.values() if each.is_meant_by(wanted)]:
            return sorted(found, key=lambda each: each.person.key)
        elsewhere = [each for each in self.identities.values() if wanted.login in each.logins]
        raise UnknownPerson(
            f"Nobody is known as {text}. That login belongs to:\n{listed(elsewhere)}"
            if elsewhere
            else f"Nobody is known as {text}. An account that has only set a preference is held by its id "
            "alone: write HOST#ID, as in github.com#1001."
        )

    def find(self, text: str) -> list[Identity]:
        """All the identities of one person. Equal logins on two hosts are two people, unless linked."""
        people = {frozenset(self._whole({each.person.key})): each for each in self.matches(text)}
        largest = [keys for keys in people if not any(keys < other for other in people)]
        if len(largest) > 1:
            choices = listed(people[keys] for keys in largest)
            raise UserError(f"{text} can mean several people. Name one as it is written here:\n{choices}")
        return [self.identities[key] for key in sorted(largest[0])]

    def holders(self, bare: Person) -> set[str]:
        """The keys of those whom a login without an id could mean."""
        return {
            key
            for key, each in self.identities.items()
            if bare.login.lower() in each.logins and key != bare.key
            if each.person.host != GIT_HOST and bare.host.lower() in ("", each.person.host.lower())
        }

    def _whole(self, keys: set[str]) -> set[str]:
        """With all that is linked, and the logins without an id that can mean nobody else."""
        grown = {linked for key in keys for linked in self._links.keys_of(key) if linked in self.identities}
        for bare in [bare for key in grown for bare in bare_forms(self.identities[key])]:
            if bare.key in self.identities and self.holders(bare) <= grown:
                grown.add(bare.key)
        return keys if grown == keys else self._whole(grown)


def bare_forms(identity: Identity) -> list[Person]:
    """How history without ids may write them: with their host first, and then without."""
    hosts = [] if identity.person.host == GIT_HOST else dict.fromkeys([identity.person.host, ""])
    return [Person(login, host) for host in hosts for login in sorted(identity.logins)]


def listed(identities: Iterable[Identity]) -> str:
    """Logins come from other people, and must not steer the terminal."""
    lines = ("".join(c if c.isprintable() else "?" for c in str(each)) for each in identities)
    return "\n".join(f"  {line}" for line in lines)


def _person_of(key: str, login: str) -> Person:
    by_id = _BY_ID.fullmatch(key)
    if by_id and "@" not in by_id["host"]:
        return Person(login, by_id["host"], int(by_id["id"]))
    host, _, name = key.partition("@")
    return Person(name, host)


@dataclass(frozen=True)
class DataSubject:
    """`ordinary` are the logins that count in a text only after an "@"."""

    identities: list[Identity]
    marks: list[MarkerInput]
    ordinary: list[str]


def subject_of(
    identities: list[Identity], directory: Directory, data: DataFolder, is_every_use: bool
) -> DataSubject:
    logins = sorted({login for each in identities for login in each.logins})
    ordinary = [
        login
        for login in logins
        if not is_every_use and is_ordinary_word(login, (tenant.graph.db for tenant in each_tenant(data)))
    ]
    # A single given name is too many people's.
    full_names = {name for each in identities for name in each.names if len(name.split()) > 1}
    marks = _identity_marks(identities, directory)
    marks += [mark for name in (*logins, *full_names) for mark in text_marker_inputs(name, name in ordinary)]
    return DataSubject(identities, marks, ordinary)


def _identity_marks(identities: list[Identity], directory: Directory) -> list[MarkerInput]:
    keys = {each.person.key for each in identities}
    marks: list[MarkerInput] = [(MarkerKind.KEY, key) for key in keys]
    marks += [(MarkerKind.KEY, in_tenant(*joined)) for key in keys for joined in directory.joined[key]]
    for each in identities:
        marks += [(MarkerKind.KEY, bare.key) for bare in bare_forms(each) if directory.holders(bare) <= keys]
        if each.person.id is None and each.person.host != GIT_HOST and not directory.holders(each.person):
            marks.append((MarkerKind.HOLDER, each.person.key))
    return marks
