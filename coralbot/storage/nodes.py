"""Finding and adding nodes, and deciding who is who."""

from typing import TypeVar

import msgspec
from sqlite_utils import Database

from coralbot.domain import Person, Repo, Timestamp
from coralbot.domain.relations import Kind
from coralbot.domain.values import identity_key

UNKNOWN = 0
"""Stands for a node that the graph does not hold. It has no edges."""

Identity = TypeVar("Identity", Person, Repo)


class Nodes:
    def __init__(self, db: Database) -> None:
        self._execute = db.conn.execute

    def find(self, kind: Kind, scope: int, name: str) -> int:
        sql = "SELECT id FROM nodes WHERE kind = ? AND scope = ? AND name = ?"
        row = self._execute(sql, (kind, scope, name)).fetchone()
        return int(row[0]) if row else UNKNOWN

    def add(self, kind: Kind, scope: int, name: str) -> int:
        sql = "INSERT INTO nodes (kind, scope, name) VALUES (?, ?, ?)"
        return int(self._execute(sql, (kind, scope, name)).lastrowid or UNKNOWN)

    def find_identity(self, identity: Person | Repo) -> int:
        """History that has only names is the same as the tenant's forge accounts of those names."""
        kind, name = _kind_and_name(identity)
        if node := self.find(kind, 0, identity.key):
            return node
        if identity.id is not None:
            return self.find(kind, 0, identity_key("", None, name))
        if identity.host:
            return UNKNOWN
        row = self._execute(
            """SELECT node FROM identities CROSS JOIN nodes ON id = node
               WHERE identities.name = ? AND kind = ? AND json_extract(record, '$.id') IS NOT NULL
               ORDER BY seen_at DESC""",
            (name, kind),
        ).fetchone()
        return int(row[0]) if row else UNKNOWN

    def put_identity(self, identity: Person | Repo, seen_at: Timestamp) -> int:
        """The identity's node. A record with an id beats one without, and then the later sighting wins."""
        kind, name = _kind_and_name(identity)
        node = self.find_identity(identity) or self.add(kind, 0, identity.key)
        if identity.id is not None:
            self._execute("UPDATE nodes SET name = ?1 WHERE id = ?2 AND name != ?1", (identity.key, node))
        self._execute(
            """INSERT INTO identities VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE
               SET name = excluded.name, seen_at = excluded.seen_at, record = excluded.record
               WHERE (json_extract(excluded.record, '$.id') IS NOT NULL, excluded.seen_at)
                  >= (json_extract(record, '$.id') IS NOT NULL, seen_at)""",
            (node, name, seen_at, msgspec.json.encode(identity).decode()),
        )
        return node

    def identity(self, node: int, shape: type[Identity]) -> Identity:
        (record,) = self._execute("SELECT record FROM identities WHERE node = ?", (node,)).fetchone()
        return msgspec.json.decode(record, type=shape)

    def identities(self, shape: type[Identity]) -> list[Identity]:
        kind = Kind.PERSON if shape is Person else Kind.REPO
        rows = self._execute("SELECT record FROM nodes JOIN identities ON node = id WHERE kind = ?", (kind,))
        return [msgspec.json.decode(record, type=shape) for (record,) in rows]


def _kind_and_name(identity: Person | Repo) -> tuple[Kind, str]:
    if isinstance(identity, Person):
        return Kind.PERSON, identity.login.lower()
    return Kind.REPO, identity.name.lower()
