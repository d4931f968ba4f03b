"""Finding and adding nodes, and deciding who is who."""

from typing import TypeVar

import msgspec
from sqlite_utils import Database

from coralbot.domain import Person, Repo, Timestamp
from coralbot.domain.relations import NodeKind
from coralbot.domain.values import GIT_HOST, identity_key
from coralbot.storage.database import to_json
from coralbot.storage.people_file import NO_PEOPLE_FILE, PeopleFile

UNKNOWN = 0
"""Stands for a node that the graph does not hold. It has no edges."""

Identity = TypeVar("Identity", Person, Repo)


class Nodes:
    """The graph's nodes, and the people and repositories that they stand for."""

    def __init__(self, db: Database, people_file: PeopleFile = NO_PEOPLE_FILE) -> None:
        self._execute = db.conn.execute
        self._people_file = people_file

    def find(self, kind: NodeKind, scope: int, name: str) -> int:
        sql = "SELECT id FROM nodes WHERE kind = ? AND scope = ? AND name = ?"
        row = self._execute(sql, (int(kind), scope, name)).fetchone()
        return int(row[0]) if row else UNKNOWN

    def find_each(self, kind: NodeKind, scope: int, names: list[str]) -> list[int]:
        """Return the node of each name. A path that names an erased person finds its redacted node."""
        erased = self._people_file.erased if kind in (NodeKind.FILE, NodeKind.FOLDER) else None
        if erased and erased.are_named_in("\n".join(names)):
            names = [erased.blanked(name) for name in names]
        sql = """SELECT (SELECT id FROM nodes WHERE kind = ? AND scope = ? AND name = value)
                 FROM json_each(?)"""
        return [node or UNKNOWN for (node,) in self._execute(sql, (int(kind), scope, to_json(names)))]

    def add(self, kind: NodeKind, scope: int, name: str) -> int:
        sql = "INSERT INTO nodes (kind, scope, name) VALUES (?, ?, ?)"
        return int(self._execute(sql, (int(kind), scope, name)).lastrowid or UNKNOWN)

    def find_identity(self, identity: Person | Repo) -> int:
        """Return a person's or repository's node. One with no id matches the forge account of its name."""
        identity = self._primary(identity)
        kind, name = _kind_and_name(identity)
        if node := self.find(kind, 0, identity.key):
            return node
        host = identity.host.lower()
        if identity.id is not None:
            # A clone's names are no forge's names.
            hosts = [] if host == GIT_HOST else [host, ""]
            return max(
                (self.find(kind, 0, identity_key(each, None, name)) for each in hosts), default=UNKNOWN
            )
        holders = self._execute(
            """SELECT node FROM known_as CROSS JOIN nodes ON id = node
               WHERE known_as.name = ? AND kind = ? AND ? IN (host, '') AND host != ?""",
            (name, kind, host, GIT_HOST),
        ).fetchall()
        # A name that has changed hands could mean either holder.
        return int(holders[0][0]) if len(holders) == 1 else UNKNOWN

    def put_identity(self, identity: Person | Repo, seen_at: Timestamp) -> int:
        """Store an identity and return its node. A record with an id wins, and then the later one."""
        if (primary := self._primary(identity)).key != identity.key:
            identity, seen_at = primary, 0
        kind, name = _kind_and_name(identity)
        node = self.find_identity(identity) or self.add(kind, 0, identity.key)
        if identity.id is not None:
            self._execute("UPDATE nodes SET name = ?1 WHERE id = ?2 AND name != ?1", (identity.key, node))
            self._execute(
                "INSERT OR IGNORE INTO known_as (node, host, name) VALUES (?, ?, ?)",
                (node, identity.host.lower(), name),
            )
        self._execute(
            """INSERT INTO identities (node, seen_at, record) VALUES (?, ?, ?) ON CONFLICT DO UPDATE
               SET seen_at = excluded.seen_at, record = excluded.record
               WHERE json_extract(record, '$.is_bot') IS NOT 1
                 AND (json_extract(excluded.record, '$.id') IS NOT NULL, excluded.seen_at)
                  >= (json_extract(record, '$.id') IS NOT NULL, seen_at)""",
            (node, seen_at, to_json(identity)),
        )
        return node

    def _primary(self, identity: Person | Repo) -> Person | Repo:
        """Return the identity whose node this one shares through a link, or else itself."""
        if isinstance(identity, Repo):
            return identity
        row = self._execute("SELECT head FROM links WHERE key = ?", (identity.key,)).fetchone()
        return msgspec.json.decode(row[0], type=Person) if row else identity

    def mark_as_bot(self, person: Person) -> None:
        """Mark an account as a bot permanently, even in history that took it for a human."""
        sql = "UPDATE identities SET record = json_set(record, '$.is_bot', json('true')) WHERE node = ?"
        self._execute(sql, (self.find_identity(person),))

    def mark_as_private(self, repo: int) -> None:
        """Mark a repository as private, however new its record is: clocks differ between sources."""
        sql = "UPDATE identities SET record = json_set(record, '$.is_private', json('true')) WHERE node = ?"
        self._execute(sql, (repo,))

    def identity(self, node: int, shape: type[Identity]) -> Identity:
        (record,) = self._execute("SELECT record FROM identities WHERE node = ?", (node,)).fetchone()
        return msgspec.json.decode(record, type=shape)

    def identities(self, shape: type[Identity]) -> list[Identity]:
        kind = NodeKind.PERSON if shape is Person else NodeKind.REPO
        rows = self._execute("SELECT record FROM nodes JOIN identities ON node = id WHERE kind = ?", (kind,))
        return [msgspec.json.decode(record, type=shape) for (record,) in rows]


def _kind_and_name(identity: Person | Repo) -> tuple[NodeKind, str]:
    if isinstance(identity, Person):
        return NodeKind.PERSON, identity.login.lower()
    return NodeKind.REPO, identity.name.lower()
