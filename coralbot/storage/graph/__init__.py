"""graph.db: one tenant's socio-technical graph, which is written and read as domain values."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import msgspec
from sqlite_utils import Database

from coralbot.domain import LATEST_TIME, Change, Repo, Timestamp, WorkItem
from coralbot.domain.accounts import AccountRules, RepoRules
from coralbot.domain.labels import Term
from coralbot.domain.redaction import redacted_item, redacted_repo_rules
from coralbot.domain.relations import NodeKind, Relation, file_name_words
from coralbot.storage.database import AMONG, open_database, to_json, transaction
from coralbot.storage.graph.edges import IncomingEdges, edge_list_key, unpack_edge
from coralbot.storage.graph.erasure import redact, without_erased
from coralbot.storage.graph.links import follow_links
from coralbot.storage.graph.nodes import UNKNOWN, Nodes
from coralbot.storage.graph.rules import GraphRules, read_rules, write_rules
from coralbot.storage.graph.schema import migrations
from coralbot.storage.graph.writer import GraphWriter, graph_writer, read_changes, read_work_item
from coralbot.storage.people_file import NO_PEOPLE_FILE, PeopleFile

if TYPE_CHECKING:
    from coralbot.storage.graph.change_cache import ChangeCache

PAGE_CACHE_KIB = 131_072
SERVING_CACHE_KIB = 8_192
IMPORT_CACHE_KIB = 1_048_576
MAX_REDRAWN_AT_ONCE = 2_000

_decode_change = msgspec.json.Decoder(Change).decode


@dataclass(frozen=True)
class Graph:
    """One tenant's graph. Every write leaves out erased people, and gives linked identities one node.

    Give it changes as the forge gave them. They are read back with the account and branch rules applied.
    """

    db: Database
    people_file: PeopleFile = NO_PEOPLE_FILE
    tenant: str = ""

    @classmethod
    def open(
        cls, path: Path | None = None, people_file: PeopleFile = NO_PEOPLE_FILE, tenant: str = ""
    ) -> Self:
        """Open or create a graph. With no path, it is empty and in memory."""
        db = open_database(path, migrations)
        db.execute(f"PRAGMA cache_size = -{PAGE_CACHE_KIB}")
        graph = cls(db, people_file, tenant)
        graph.redraw_stale()
        return graph

    def redraw_stale(self) -> None:
        """Draw again the edges that a migration marked as out of date."""
        while self.db.execute("SELECT 1 FROM stale").fetchone():
            with graph_writer(self.db) as writer:
                writer.redraw_stale(MAX_REDRAWN_AT_ONCE)

    @cached_property
    def id(self) -> str:
        """A random id, by which a backfill knows whether this is still the graph that it filled."""
        return str(self.db.execute("SELECT id FROM graph_id").fetchone()[0])

    @cached_property
    def nodes(self) -> Nodes:
        return Nodes(self.db, self.people_file)

    @cached_property
    def incoming(self) -> IncomingEdges:
        return IncomingEdges(self.db)

    @cached_property
    def change_cache(self) -> "ChangeCache":
        # Only ranking pays for importing NumPy.
        from coralbot.storage.graph.change_cache import ChangeCache

        return ChangeCache(self.db)

    def prepare_for_serving(self) -> None:
        """Shrink the page cache: a worker has one for each tenant, and the system's cache is as fast."""
        self.db.execute(f"PRAGMA cache_size = -{SERVING_CACHE_KIB}")

    def prepare_for_import(self) -> None:
        """Enlarge the page cache, since a page that spills to a long write-ahead log is slow to find."""
        self.db.execute(f"PRAGMA cache_size = -{IMPORT_CACHE_KIB}")

    def put_changes(
        self, changes: Iterable[Change], progress: Callable[[int], object] = lambda _: None
    ) -> None:
        """Store each change's whole state, all or nothing. A state older than the stored one is ignored."""
        with self._writer() as writer:
            writer.put_changes(without_erased(changes, self.db, self.people_file, self.tenant), progress)

    def put_work_items(self, items: Iterable[WorkItem]) -> None:
        """Store the work items that a stored change leads to. Store the changes first."""
        with self._writer() as writer:
            erased = self.people_file.erased
            for item in items:
                if not erased.are_named_in(item.key) or self.has_work_item(item.key):
                    writer.update_work_item(redacted_item(item, erased, self.tenant))

    def redact(self, before_writing: Callable[[], object]) -> int:
        """Remove all erased people. Return how many changes and work items were rewritten."""
        with self._writer():
            return redact(self.db, self.people_file.erased, self.tenant, before_writing)

    def follow_links(self) -> bool:
        """Apply the current identity links, as every other write does. Return whether any edges moved."""
        with transaction(self.db):
            return follow_links(self.db, self.people_file.links)

    def use_account_rules(self, rules: AccountRules) -> None:
        """Apply these rules from now on, and to stored history. It only reads if they are in use already."""
        if read_rules(self.db).accounts != rules:
            with transaction(self.db):
                self._replace_rules(replace(read_rules(self.db), accounts=rules))

    def use_repo_rules(self, repo: Repo | None, rules: RepoRules) -> None:
        """Apply a repository's rules from now on, and to its stored history.

        It only reads if nothing changes. With no repository, they are for all that have none of their own.
        """
        rules = redacted_repo_rules(rules, self.people_file.erased)
        if read_rules(self.db).of_repo(self.nodes.find_identity(repo) if repo else UNKNOWN) == rules:
            return
        with transaction(self.db):
            stored = read_rules(self.db)
            if repo is None:
                self._replace_rules(replace(stored, default=rules))
            else:
                node = self.nodes.put_identity(repo, seen_at=0)
                self._replace_rules(replace(stored, by_repo={**stored.by_repo, node: rules}))

    def _replace_rules(self, new: GraphRules) -> None:
        """Store new rules and redraw the changes that they affect. Call it inside a transaction."""
        old, affected = read_rules(self.db), {}
        sql = "SELECT node, record FROM nodes CROSS JOIN changes ON node = id WHERE kind = ? AND scope = ?"
        for (repo,) in self.db.execute("SELECT id FROM nodes WHERE kind = ?", (NodeKind.REPO,)).fetchall():
            if old.accounts == new.accounts and old.of_repo(repo) == new.of_repo(repo):
                continue
            for node, record in self.db.execute(sql, (NodeKind.CHANGE, repo)):
                change = _decode_change(record)
                if old.applied(change, repo) != new.applied(change, repo):
                    affected[node] = change
        write_rules(self.db, new)
        with graph_writer(self.db) as writer:
            writer.rewrite(affected)

    def put_repo(self, repo: Repo, seen_at: Timestamp) -> None:
        """Store a repository's name and visibility. An out-of-date record can only make it private."""
        with transaction(self.db):
            node = self.nodes.put_identity(repo, seen_at)
            if repo.is_private:
                self.nodes.mark_as_private(node)

    def remove_repo(self, repo: Repo) -> None:
        """Remove a repository, its changes, and the nodes that only they used."""
        with self._writer() as writer:
            write_rules(self.db, read_rules(self.db).without_repo(self.nodes.find_identity(repo)))
            writer.remove_repo(repo)

    @contextmanager
    def _writer(self) -> Iterator[GraphWriter]:
        with transaction(self.db):
            with graph_writer(self.db) as writer:
                yield writer
            follow_links(self.db, self.people_file.links)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Make the reads in the block see one state of the graph, whatever other processes write."""
        with self.db.atomic():
            yield

    def count_changes(self) -> int:
        return self.db.table("changes").count

    def has_work_item(self, key: str) -> bool:
        return bool(self.nodes.find(NodeKind.WORK_ITEM, 0, key.lower()))

    def work_item(self, key: str) -> WorkItem | None:
        """Return a work item as it was last read, or None if it never was."""
        return read_work_item(self.db.conn, self.nodes.find(NodeKind.WORK_ITEM, 0, key.lower()))

    def work_items(self) -> Iterator[WorkItem]:
        rows = self.db.execute("SELECT record FROM work_items ORDER BY node")
        return (msgspec.json.decode(record, type=WorkItem) for (record,) in rows)

    def changes(self, before: Timestamp = LATEST_TIME, limit: int = -1) -> list[Change]:
        """The newest `limit` changes created before the time, oldest first."""
        newest_first = "WHERE created_at < ? ORDER BY created_at DESC, node DESC LIMIT ?"
        return list(self._read_changes(newest_first, before, limit))[::-1]

    def iter_changes(self) -> Iterator[Change]:
        """Every change, oldest first, one at a time."""
        return self._read_changes("ORDER BY created_at, node")

    def changes_between(self, since: Timestamp, until: Timestamp) -> Iterator[Change]:
        """The changes created from `since` and before `until`, oldest first, one at a time."""
        clauses = "WHERE created_at >= ? AND created_at < ? ORDER BY created_at, node"
        return self._read_changes(clauses, since, until)

    def count_changes_since(self, since: Timestamp, limit: int) -> int:
        sql = "SELECT count(*) FROM (SELECT 1 FROM changes WHERE created_at >= ? LIMIT ?)"
        return int(self.db.execute(sql, (since, limit)).fetchone()[0])

    def stored_changes(self) -> Iterator[Change]:
        """Every change as the forge gave it, with no rule applied, oldest first."""
        rows = self.db.execute("SELECT record FROM changes ORDER BY created_at, node")
        return (_decode_change(record) for (record,) in rows)

    def _read_changes(self, clauses: str, *values: object) -> Iterator[Change]:
        sql = f"SELECT record, scope FROM changes CROSS JOIN nodes ON id = node {clauses}"
        rules = read_rules(self.db)
        return (rules.applied(_decode_change(record), repo) for record, repo in self.db.execute(sql, values))

    def change(self, repo: Repo, number: int) -> Change | None:
        """Return a pull request as it was last stored."""
        return self.change_at(self.nodes.find(NodeKind.CHANGE, self.nodes.find_identity(repo), str(number)))

    def change_without_rules(self, repo: Repo, number: int) -> Change | None:
        """Like `change`, but with none of the operator's rules applied, so that it can be stored again."""
        node = self.nodes.find(NodeKind.CHANGE, self.nodes.find_identity(repo), str(number))
        return read_changes(self.db.conn, [node]).get(node)

    def change_at(self, node: int) -> Change | None:
        return next(self._read_changes("WHERE node = ?", node), None)

    def changes_at(self, nodes: Iterable[int]) -> Iterator[tuple[int, Change]]:
        """Each of these nodes with its change, one at a time."""
        ordered = sorted(nodes)
        changes = self._read_changes(f"WHERE node {AMONG} ORDER BY node", to_json(ordered))
        return zip(ordered, changes, strict=True)

    def revisions(self, nodes: Iterable[int]) -> dict[int, int]:
        """A number for each of these changes, which is never used again once the change is rewritten."""
        sql = f"SELECT node, revision FROM digests WHERE node {AMONG}"
        return dict(self.db.execute(sql, (to_json(sorted(nodes)),)))

    def label_names(self, repo: Repo) -> list[str]:
        sql = "SELECT name FROM label_descriptions WHERE repo = ? ORDER BY name"
        return [name for (name,) in self.db.execute(sql, (self.nodes.find_identity(repo),))]

    def put_label_descriptions(self, repo: Repo, labels: Iterable[Term]) -> None:
        """Replace the repository's labels with these."""
        with transaction(self.db):
            node = self.nodes.put_identity(repo, seen_at=0)
            self.db.execute("DELETE FROM label_descriptions WHERE repo = ?", (node,))
            erased = self.people_file.erased
            kept = [label for label in labels if not erased.are_named_in(label.name)]
            rows = [(node, label.name, erased.blanked(label.definition)) for label in kept]
            sql = "REPLACE INTO label_descriptions (repo, name, description) VALUES (?, ?, ?)"
            self.db.conn.executemany(sql, rows)

    def label_descriptions(self) -> list[Term]:
        sql = (
            "SELECT DISTINCT name, description FROM label_descriptions WHERE description != '' ORDER BY 1, 2"
        )
        return [Term(name, description) for name, description in self.db.execute(sql)]

    def file_words(self) -> Iterator[tuple[int, int, int, Timestamp]]:
        """Yield the edges from files to the words of their names, dated at each file's first change."""
        for file, path in self.db.execute("SELECT id, name FROM nodes WHERE kind = ?", (NodeKind.FILE,)):
            at = self.incoming.first_time(edge_list_key(file, Relation.CHANGES))
            words = self.nodes.find_each(NodeKind.WORD, 0, file_name_words(path))
            yield from ((file, Relation.FILE_WORD, word, at) for word in words if word)

    def describe(self) -> set[tuple[object, ...]]:
        """Every node and edge by name and not by id, so that two graphs can be compared."""
        rows = self.db.execute("SELECT id, kind, scope, name FROM nodes").fetchall()
        names = {node: name for node, _, _, name in rows}
        labels = {node: (NodeKind(kind).name, names.get(scope, ""), name) for node, kind, scope, name in rows}
        stored = self.db.execute("SELECT source, packed FROM edges")
        edges = [(source, *unpack_edge(edge)) for source, packed in stored for edge in array("q", packed)]
        edges += self.file_words()
        renames = self.db.execute("SELECT old, new, opened_at FROM renames")
        return {
            *labels.values(),
            *((labels[source], Relation(how).name, labels[target], at) for source, how, target, at in edges),
            *((labels[old], "RENAMED_TO", labels[new], at) for old, new, at in renames),
        }
