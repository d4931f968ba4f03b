"""Bringing nodes and edges in line with the latest state of changes and work items."""

import struct
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache

import msgspec
from sqlite_utils import Database

from coralbot.domain import Change, Repo, Timestamp, WorkItem
from coralbot.domain.relations import (
    TARGET_KIND,
    Kind,
    Relation,
    file_name_words,
    participation,
    scope_of,
    touched_names,
)
from coralbot.domain.words import sentences, words
from coralbot.storage.nodes import Nodes

Edge = tuple[int, int, int, Timestamp]


class GraphWriter:
    """Lives for one transaction, and ends with `finish`."""

    def __init__(self, db: Database) -> None:
        self._db = db.conn
        self._nodes = Nodes(db)
        self._node = cache(self._find_or_add)
        self._files: set[int] = set()
        self._maybe_orphans: set[int] = set()

    def put_changes(self, changes: Iterable[Change], progress: Callable[[int], object]) -> None:
        # Ids follow time, so that nothing computed from the past depends on what came later.
        ordered = sorted(changes, key=lambda change: (change.created_at, change.repo.key, change.number))
        people = self._put_people(ordered)
        for change in ordered:
            self._put_change(change, people)
            progress(1)

    def put_work_item(self, item: WorkItem) -> None:
        if item.updated_at is None:
            return
        node = self._node(Kind.WORK_ITEM, 0, item.key.lower())
        record = msgspec.json.encode(item).decode()
        if not self._is_news("work_items", node, item.updated_at, record):
            return
        self._db.execute("REPLACE INTO work_items VALUES (?, ?, ?)", (node, item.updated_at, record))
        # Only from its last edit on is this text known to have stood.
        at = item.updated_at
        edges: set[Edge] = {
            (node, Relation.ITEM_WORD, self._node(Kind.WORD, 0, word), at)
            for sentence in _sentences_of(item)
            for word in sentence
        }
        if item.parent:
            edges.add((node, Relation.PARENT_OF, self._node(Kind.WORK_ITEM, 0, item.parent.lower()), at))
        self._replace_edges(node, edges)

    def remove_repo(self, repo: Repo) -> None:
        node = self._nodes.find_identity(repo)
        sql = "DELETE FROM nodes WHERE kind = ? AND scope = ? RETURNING id"
        for (change,) in self._db.execute(sql, (Kind.CHANGE, node)).fetchall():
            self._db.execute("DELETE FROM changes WHERE node = ?", (change,))
            self._replace_edges(change, set())
        for table, column in (
            ("nodes", "id"),
            ("identities", "node"),
            ("known_as", "node"),
            ("label_descriptions", "repo"),
        ):
            self._db.execute(f"DELETE FROM {table} WHERE {column} = ?", (node,))

    def finish(self) -> None:
        self._drop_orphans()
        # A file's words date from its first change.
        self._db.executemany(
            f"""UPDATE edges SET at = first
                FROM (SELECT min(at) AS first FROM edges WHERE target = ?1 AND relation = {Relation.CHANGES})
                WHERE source = ?1 AND at != first""",
            [(file,) for file in self._files],
        )

    def _put_people(self, changes: list[Change]) -> dict[str, int]:
        acts = [
            (at, person, _seen_at(change)) for change in changes for _, person, at in participation(change)
        ]
        last_seen = {
            person.key: (person, seen_at) for _, person, seen_at in sorted(acts, key=lambda act: act[2])
        }
        keys = dict.fromkeys(key for _, key in sorted((at, person.key) for at, person, _ in acts))
        people = {key: self._nodes.put_identity(*last_seen[key]) for key in keys}
        for bot in {person for change in changes for person in change.people if person.is_bot}:
            self._nodes.mark_as_bot(bot)
        # A stale state may name someone whom the current one does not.
        self._maybe_orphans.update(people.values())
        return people

    def _put_change(self, change: Change, people: dict[str, int]) -> None:
        repo = self._nodes.put_identity(change.repo, _seen_at(change))
        node = self._node(Kind.CHANGE, repo, str(change.number))
        change = self._with_stored_diff(change, node)
        record = msgspec.json.encode(change).decode()
        # Work items have their own times, so even a stale state may bring news of one.
        for item in change.work_items:
            self.put_work_item(item)
            self._maybe_orphans.add(self._node(Kind.WORK_ITEM, 0, item.key.lower()))
        if not self._is_news("changes", node, change.updated_at, record):
            return
        edges, text = set(), []
        if not change.is_by_bot:
            edges = self._edges_of(change, node, repo, people)
            for sentence in _sentences_of(change):
                text += [*(self._node(Kind.WORD, 0, word) for word in sentence), 0]
        times = change.created_at, change.closed_at, change.updated_at
        sizes = len(set(change.files)), len(set(words(change.title)))
        row = node, repo, *times, *sizes, struct.pack(f"<{len(text)}i", *text), record
        self._db.execute("REPLACE INTO changes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        self._replace_edges(node, edges)

    def _with_stored_diff(self, change: Change, node: int) -> Change:
        """A backfill reads neither diffs nor renames, and must not wipe those of the same state."""
        if change.diff or change.renames:
            return change
        sql = "SELECT record FROM changes WHERE node = ? AND updated_at = ?"
        if not (row := self._db.execute(sql, (node, change.updated_at)).fetchone()):
            return change
        stored = msgspec.json.decode(row[0], type=Change)
        old_paths = {old for old, _ in stored.renames}
        if set(change.files) | old_paths != set(stored.files):
            return change
        files = stored.files if old_paths else change.files
        return replace(change, diff=stored.diff, renames=stored.renames, files=files)

    def _edges_of(self, change: Change, node: int, repo: int, people: dict[str, int]) -> set[Edge]:
        edges: set[Edge] = {(node, Relation.CONTAINS.value, repo, change.created_at)}
        edges.update((node, how.value, people[person.key], at) for how, person, at in participation(change))
        for relation, names in touched_names(change).items():
            kind, scope, number = TARGET_KIND[relation], scope_of(relation, repo), relation.value
            edges.update([(node, number, self._node(kind, scope, name), change.created_at) for name in names])
        return edges

    def _is_news(self, table: str, node: int, updated_at: Timestamp | None, record: str) -> bool:
        row = self._db.execute(f"SELECT updated_at, record FROM {table} WHERE node = ?", (node,)).fetchone()
        return row is None or ((updated_at or 0) >= (row[0] or 0) and record != row[1])

    def _find_or_add(self, kind: Kind, scope: int, name: str) -> int:
        node = self._nodes.find(kind, scope, name)
        if not node:
            node = self._nodes.add(kind, scope, name)
            if kind is Kind.FILE:
                named = [self._node(Kind.WORD, 0, word) for word in file_name_words(name)]
                self._replace_edges(node, {(node, Relation.FILE_WORD.value, word, 0) for word in named})
        if kind is Kind.FILE:
            self._files.add(node)
        return node

    def _replace_edges(self, source: int, edges: set[Edge]) -> None:
        stored = set(self._db.execute("SELECT * FROM edges WHERE source = ?", (source,)))
        if gone := stored - edges:
            self._db.executemany(
                "DELETE FROM edges WHERE (source, relation, target, at) = (?, ?, ?, ?)", gone
            )
            self._maybe_orphans.update(target for _, _, target, _ in gone)
            self._files.update(target for _, relation, target, _ in gone if relation == Relation.CHANGES)
        self._db.executemany("INSERT INTO edges VALUES (?, ?, ?, ?)", sorted(edges - stored))

    def _drop_orphans(self) -> None:
        """Remove what no edge points to any more. A repository stays: it may hold only bots' changes."""
        while self._maybe_orphans:
            node = self._maybe_orphans.pop()
            dropped = self._db.execute(
                """DELETE FROM nodes WHERE id = ?1 AND kind != ?2
                   AND NOT EXISTS (SELECT 1 FROM edges WHERE target = ?1)""",
                (node, Kind.REPO),
            )
            if dropped.rowcount:
                for table in ("identities", "known_as", "work_items"):
                    self._db.execute(f"DELETE FROM {table} WHERE node = ?", (node,))
                self._replace_edges(node, set())


def _seen_at(change: Change) -> Timestamp:
    return change.updated_at or change.created_at


def _sentences_of(written: Change | WorkItem) -> list[list[str]]:
    return [words(written.title), *sentences(written.body)]
