"""Bringing nodes and edges in line with the latest state of changes and work items."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from sqlite3 import Connection

import msgspec
from sqlite_utils import Database

from coralbot.domain import LATEST_TIME, Change, Participant, Person, Repo, Request, Timestamp, WorkItem
from coralbot.domain.relations import (
    TARGET_KIND,
    NodeKind,
    Relation,
    lines_changed,
    participation,
    prompted_reviews,
    requests_and_declines,
    scope_of,
    touched_names,
)
from coralbot.domain.words import sentences, words
from coralbot.storage.database import AMONG, to_json, transaction
from coralbot.storage.graph.edges import (
    RELATION_BITS,
    TIME_BITS,
    IncomingEdges,
    edge_list_key,
    edge_of,
    source_of,
    unpack_edge,
)
from coralbot.storage.graph.nodes import Nodes
from coralbot.storage.graph.rules import read_rules


def with_stored_facts(change: Change, stored: Change) -> Change:
    """Keep what is stored wherever the new state says less. A backfill or a history file often does."""
    known_labels = {label.name: label for label in stored.labels}
    known_people = {item.key.lower(): item.people for item in stored.work_items}
    prompted = {review.user.key: 0 for review in stored.reviews if review.is_prompted}
    return replace(
        _with_stored_diff(change, stored).with_prompted(prompted),
        labels=tuple(
            label if label.at or label.user else known_labels.get(label.name, label)
            for label in change.labels
        ),
        work_items=tuple(
            replace(item, people=item.people or known_people.get(item.key.lower(), ()))
            for item in change.work_items
        ),
        requests=_requests(change.requests, stored.requests),
        additions=stored.additions if change.additions is None else change.additions,
        deletions=stored.deletions if change.deletions is None else change.deletions,
        ready_at=change.ready_at or stored.ready_at,
    )


def _with_stored_diff(change: Change, stored: Change) -> Change:
    """Keep the stored diff and renames of the same state, since a backfill reads neither."""
    if change.diff or change.renames or change.updated_at is None or change.updated_at != stored.updated_at:
        return change
    old_paths = {old for old, _ in stored.renames}
    if set(change.files) | old_paths != set(stored.files):
        return change
    files = stored.files if old_paths else change.files
    return replace(change, diff=stored.diff, renames=stored.renames, files=files)


def _requests(new: tuple[Request, ...], stored: tuple[Request, ...]) -> tuple[Request, ...]:
    # Where the bot has an ordinary account, a backfill with a person's token takes it for a person.
    bots = {request.by.key: request.by for request in stored if request.by and request.by.is_bot}
    new = tuple(replace(each, by=each.by and bots.get(each.by.key, each.by)) for each in new)
    return stored if set(new) <= set(stored) else new


def with_stored_participants(item: WorkItem, stored: WorkItem | None) -> WorkItem:
    """Keep everyone who ever took part, from the earliest time known. A blank item has nobody."""
    if stored is None or item.is_blank:
        return item
    earliest: dict[str, Participant] = {}
    for each in (*stored.participants, *item.participants):
        earliest[each.user.key] = Participant(each.user, min(each.at, earliest.get(each.user.key, each).at))
    return replace(item, participants=tuple(earliest.values()))


def with_item_people(change: Change, stored_item: Callable[[str], WorkItem | None]) -> Change:
    """Add to each linked item's `people` those who had taken part in it when the change opened."""

    def completed(link: WorkItem) -> WorkItem:
        # Another repository's issue may be private, and a public suggestion must not tell who is on it.
        is_visible = change.repo.is_private or link.key.lower().startswith(f"{change.repo.name.lower()}#")
        if (item := stored_item(link.key)) is None:
            return link
        if item.is_blank:
            return replace(link, people=())
        if not is_visible:
            # They may have been added while this repository was private.
            hidden = {each.user.key for each in item.participants}
            return replace(link, people=tuple(each for each in link.people if each.key not in hidden))
        early = [each.user for each in item.participants if each.at <= change.created_at]
        return replace(link, people=tuple({each.key: each for each in (*link.people, *early)}.values()))

    return (
        replace(change, work_items=tuple(map(completed, change.work_items))) if change.work_items else change
    )


class GraphWriter:
    """The writer of one transaction. Use it through `graph_writer`."""

    def __init__(self, db: Database) -> None:
        self._db = db.conn
        self._nodes = Nodes(db)
        self._incoming = IncomingEdges(db)
        self._rules = read_rules(db)
        self._known: defaultdict[tuple[NodeKind, int], dict[str, int]] = defaultdict(dict)
        self._maybe_orphans: set[int] = set()

    def put_changes(self, changes: Iterable[Change], progress: Callable[[int], object]) -> None:
        # Ids follow time, so that nothing computed from the past depends on what came later.
        ordered = sorted(changes, key=lambda change: (change.created_at, change.repo.key, change.number))
        people, repos = self._put_people(ordered), self._put_repos(ordered)
        for change in ordered:
            self._put_change(change, repos[change.repo], people)
            progress(1)

    def rewrite(self, changes: Mapping[int, Change]) -> None:
        """Store these states at these nodes, and draw their edges anew."""
        people = self._put_people(list(changes.values()))
        for node, change in changes.items():
            (repo,) = self._db.execute("SELECT scope FROM nodes WHERE id = ?", (node,)).fetchone()
            self._store(change, to_json(change), node, repo, people)

    def redraw_stale(self, limit: int) -> None:
        """Draw anew the edges of some of the changes and work items that a migration marked."""
        sql = "DELETE FROM stale WHERE node IN (SELECT node FROM stale ORDER BY node LIMIT ?) RETURNING node"
        nodes = [node for (node,) in self._db.execute(sql, (limit,))]
        self.rewrite(read_changes(self._db, nodes))
        items = self._db.execute(
            f"DELETE FROM work_items WHERE node {AMONG} RETURNING record", [to_json(nodes)]
        )
        for (record,) in items.fetchall():
            self.put_work_item(msgspec.json.decode(record, type=WorkItem))

    def put_work_item(self, item: WorkItem) -> None:
        if item.updated_at is None:
            return
        node = self._node(NodeKind.WORK_ITEM, 0, item.key.lower())
        self._maybe_orphans.add(node)
        # Its people differ from one change to the next, so each change holds its own.
        record = to_json(replace(item, people=()))
        if not self._is_newer("work_items", node, item.updated_at, record):
            return
        sql = "REPLACE INTO work_items (node, updated_at, record) VALUES (?, ?, ?)"
        self._db.execute(sql, (node, item.updated_at, record))
        # Only from its last edit on is this text known to have stood.
        at = item.updated_at
        edges = {edge_of(word, Relation.ITEM_WORD, at) for word in self._text_of(item) if word}
        if item.parent:
            edges.add(edge_of(self._node(NodeKind.WORK_ITEM, 0, item.parent.lower()), Relation.PARENT_OF, at))
        self._replace_edges(node, edges)

    def update_work_item(self, item: WorkItem) -> None:
        """Store an item as a forge gave it, and update its people in the changes that link to it."""
        stored = self._stored_item(item.key)
        item = with_stored_participants(item, stored)
        self.put_work_item(item)
        if item.is_blank or item.participants != (stored.participants if stored else ()):
            links = edge_list_key(
                self._nodes.find(NodeKind.WORK_ITEM, 0, item.key.lower()), Relation.LINKED_TO
            )
            old = read_changes(
                self._db, map(source_of, self._incoming.latest(links, LATEST_TIME, LATEST_TIME))
            )
            new = {node: with_item_people(change, self._stored_item) for node, change in old.items()}
            self.rewrite({node: change for node, change in new.items() if change != old[node]})

    def remove_repo(self, repo: Repo) -> None:
        node = self._nodes.find_identity(repo)
        sql = "DELETE FROM nodes WHERE kind = ? AND scope = ? RETURNING id"
        for (change,) in self._db.execute(sql, (NodeKind.CHANGE, node)).fetchall():
            self._db.execute("DELETE FROM changes WHERE node = ?", (change,))
            self._unlink(change)
        self._db.execute("DELETE FROM nodes WHERE id = ?", (node,))
        self._db.execute("DELETE FROM label_descriptions WHERE repo = ?", (node,))
        self._db.execute("DELETE FROM label_names WHERE repo = ?", (node,))
        self._forget(node)

    def finish(self) -> None:
        """Write the edge lists, and remove unused nodes. Repositories stay, as some have no edges."""
        self._incoming.flush()
        while self._maybe_orphans:
            nodes, self._maybe_orphans = self._maybe_orphans, set()
            sql = f"DELETE FROM nodes WHERE id = ? AND kind != {NodeKind.REPO}"
            for node in nodes:
                if not self._incoming.lead_to(node) and self._db.execute(sql, (node,)).rowcount:
                    self._forget(node)
            self._incoming.flush()

    def _put_people(self, changes: list[Change]) -> dict[str, int]:
        first_act: dict[str, Timestamp] = {}
        last_seen: dict[str, tuple[Person, Timestamp]] = {}
        for change in changes:
            seen_at = _seen_at(change)
            for _, person, at in _edges_to_people(self._rules.accounts.applied(change)):
                key = person.key
                first_act[key] = min(at, first_act.get(key, at))
                if key not in last_seen or seen_at >= last_seen[key][1]:
                    last_seen[key] = person, seen_at
        keys = sorted(first_act, key=lambda key: (first_act[key], key))
        people = {key: self._nodes.put_identity(*last_seen[key]) for key in keys}
        for bot in {person for change in changes for person in change.people if person.is_bot}:
            self._nodes.mark_as_bot(bot)
        # A stale state may name someone whom the current one does not.
        self._maybe_orphans.update(people.values())
        return people

    def _put_repos(self, changes: list[Change]) -> dict[Repo, int]:
        last_seen: dict[Repo, Timestamp] = {}
        for change in changes:
            last_seen[change.repo] = max(_seen_at(change), last_seen.get(change.repo, 0))
        return {repo: self._put_repo(repo, seen_at) for repo, seen_at in last_seen.items()}

    def _put_repo(self, repo: Repo, seen_at: Timestamp) -> int:
        """Store a change's repository. The change may be stale, so it never makes a private one public."""
        known = self._nodes.find_identity(repo)
        was_private = bool(known) and self._nodes.identity(known, Repo).is_private
        node = self._nodes.put_identity(repo, seen_at)
        if was_private or repo.is_private:
            self._nodes.mark_as_private(node)
        return node

    def _put_change(self, change: Change, repo: int, people: dict[str, int]) -> None:
        # Work items have their own times, so even a stale state may hold a newer version of one.
        for item in (*change.work_items, *change.parent_items):
            self.put_work_item(item)
        node = self._nodes.find(NodeKind.CHANGE, repo, str(change.number))
        if node and (stored := read_changes(self._db, [node]).get(node)):
            change = with_stored_facts(change, stored)
            if any(request.user.key not in people for request in change.requests):
                people.update(self._put_people([change]))
        change = with_item_people(change, self._stored_item)
        record = to_json(change)
        if node and not self._is_newer("changes", node, change.updated_at, record):
            return
        node = node or self._nodes.add(NodeKind.CHANGE, repo, str(change.number))
        self._store(change, record, node, repo, people)

    def _store(self, change: Change, record: str, node: int, repo: int, people: dict[str, int]) -> None:
        change = self._rules.applied(change, repo)
        text = array("i", self._text_of(change) if change.is_counted else ())
        row = node, change.created_at, change.updated_at, text.tobytes(), record
        sql = "REPLACE INTO changes (node, created_at, updated_at, sentences, record) VALUES (?, ?, ?, ?, ?)"
        self._db.execute(sql, row)
        if change.is_counted:
            self._link(change, node, repo, people)
        else:
            self._unlink(node)

    def _stored_item(self, key: str) -> WorkItem | None:
        return read_work_item(self._db, self._nodes.find(NodeKind.WORK_ITEM, 0, key.lower()))

    def _link(self, change: Change, node: int, repo: int, people: dict[str, int]) -> None:
        """Write a change's edges, its summary for ranking, and its renames."""
        opened, closed = change.created_at, LATEST_TIME if change.closed_at is None else change.closed_at
        acts = _acts_of(change, people)
        edges, touched = {edge_of(repo, Relation.CONTAINS, opened), *acts}, touched_names(change)
        for how, names in touched.items():
            rest, targets = edge_of(0, how, opened), self._each(TARGET_KIND[how], scope_of(how, repo), names)
            edges.update([target << (RELATION_BITS + TIME_BITS) | rest for target in targets])
        self._replace_edges(node, edges)

        files = set(touched[Relation.CHANGES])
        is_only_a_move = files.issubset(chain.from_iterable(change.renames))
        sizes = 0 if is_only_a_move else len(files), len(touched[Relation.TITLE_WORD]), lines_changed(change)
        facts = array("I", (repo, opened, closed, *sizes, len(acts)))
        digest = facts.tobytes(), array("q", sorted(acts)).tobytes()
        self._db.execute("REPLACE INTO digests (node, facts, acts) VALUES (?, ?, ?)", (node, *digest))

        self._db.execute("DELETE FROM renames WHERE change = ?", (node,))
        for paths in set(change.renames):
            if files.issuperset(paths):
                row = node, *self._each(NodeKind.FILE, repo, paths), opened, closed
                sql = "INSERT INTO renames (change, old, new, opened_at, closed_at) VALUES (?, ?, ?, ?, ?)"
                self._db.execute(sql, row)

    def _unlink(self, change: int) -> None:
        self._db.execute("DELETE FROM digests WHERE node = ?", (change,))
        self._db.execute("DELETE FROM renames WHERE change = ?", (change,))
        self._replace_edges(change, set())

    def _forget(self, node: int) -> None:
        for table in ("identities", "known_as", "work_items"):
            self._db.execute(f"DELETE FROM {table} WHERE node = ?", (node,))
        self._replace_edges(node, set())

    def _is_newer(self, table: str, node: int, updated_at: Timestamp | None, record: str) -> bool:
        row = self._db.execute(f"SELECT updated_at, record FROM {table} WHERE node = ?", (node,)).fetchone()
        return row is None or ((updated_at or 0) >= (row[0] or 0) and record != row[1])

    def _text_of(self, written: Change | WorkItem) -> list[int]:
        """Return the word nodes of a title and body, with 0 after each sentence."""
        text = []
        for sentence in (words(written.title), *sentences(written.body)):
            text += [*self._each(NodeKind.WORD, 0, sentence), 0]
        return text

    def _each(self, kind: NodeKind, scope: int, names: Iterable[str]) -> list[int]:
        known = self._known[kind, scope].get
        return [known(name) or self._node(kind, scope, name) for name in names]

    def _node(self, kind: NodeKind, scope: int, name: str) -> int:
        known = self._known[kind, scope]
        if name not in known:
            known[name] = self._nodes.find(kind, scope, name) or self._nodes.add(kind, scope, name)
        return known[name]

    def _replace_edges(self, source: int, edges: set[int]) -> None:
        row = self._db.execute("SELECT packed FROM edges WHERE source = ?", (source,)).fetchone()
        stored = set(array("q", row[0])) if row else set()
        if edges == stored:
            return
        self._incoming.toggle(source, edges ^ stored)
        self._maybe_orphans.update(unpack_edge(edge)[1] for edge in stored - edges)
        if edges:
            packed = array("q", sorted(edges)).tobytes()
            self._db.execute("REPLACE INTO edges (source, packed) VALUES (?, ?)", (source, packed))
        else:
            self._db.execute("DELETE FROM edges WHERE source = ?", (source,))


@contextmanager
def graph_writer(db: Database) -> Iterator[GraphWriter]:
    """Yield a writer, and finish its work after the block, in one transaction."""
    with transaction(db):
        writer = GraphWriter(db)
        yield writer
        writer.finish()


def read_work_item(db: Connection, node: int) -> WorkItem | None:
    row = db.execute("SELECT record FROM work_items WHERE node = ?", (node,)).fetchone()
    return msgspec.json.decode(row[0], type=WorkItem) if row else None


def read_changes(db: Connection, nodes: Iterable[int]) -> dict[int, Change]:
    """Return the changes at these nodes as they are stored, with no rule applied."""
    rows = db.execute(f"SELECT node, record FROM changes WHERE node {AMONG}", [to_json(sorted(nodes))])
    return {node: msgspec.json.decode(record, type=Change) for node, record in rows}


def _edges_to_people(change: Change) -> list[tuple[Relation, Person, Timestamp]]:
    return participation(change) + requests_and_declines(change) + prompted_reviews(change)


def _acts_of(change: Change, people: dict[str, int]) -> set[int]:
    """Return a change's edges to people. Linked identities never review each other, and review once."""
    acts, author, reviewers = set(), None, set()
    for how, person, at in _edges_to_people(change):
        node = people[person.key]
        if node == author or (how is Relation.REVIEWS and node in reviewers):
            continue
        if how is Relation.CREATES:
            author = node
        elif how is Relation.REVIEWS:
            reviewers.add(node)
        acts.add(edge_of(node, how, at))
    return acts


def _seen_at(change: Change) -> Timestamp:
    return change.updated_at or change.created_at
