"""Keeping erased people out of a graph, and taking them out of one."""

import re
from collections.abc import Callable, Iterable

import msgspec
from sqlite_utils import Database

from coralbot.domain import LATEST_TIME, Change, Person, WorkItem
from coralbot.domain.erasures import (
    Erasures,
    MarkerInput,
    MarkerKind,
    marker_inputs_of,
    matcher_of,
    text_marker_inputs,
)
from coralbot.domain.redaction import redacted_change, redacted_item, redacted_repo_rules
from coralbot.domain.relations import NodeKind, Relation
from coralbot.domain.values import identity_key
from coralbot.domain.words import STOP_WORDS
from coralbot.storage.graph.edges import IncomingEdges, edge_list_key, source_of
from coralbot.storage.graph.nodes import Nodes
from coralbot.storage.graph.rules import GraphRules, read_rules, write_rules
from coralbot.storage.graph.writer import graph_writer, read_changes
from coralbot.storage.people_file import PeopleFile

MIN_NAME_LENGTH = 3
# A word that so many people use in so many titles is part of the project's language.
ORDINARY_AUTHORS, ORDINARY_USES, ORDINARY_SHARE = 5, 10, 0.002
MAX_TITLES_READ = 5_000
# A personal folder or label is seldom in this share of the newest changes, and `src` or `bug` is.
SHARED_NAME_SHARE, MAX_CHANGES_READ = 0.02, 5_000


def without_erased(
    changes: Iterable[Change], db: Database, people_file: PeopleFile, tenant: str
) -> Iterable[Change]:
    """Return the changes with erased people removed.

    Call it inside the write's transaction, so that an erasure either finds these changes or is seen here.
    """
    if not (erased := people_file.erased):
        return changes
    changes = list(changes)
    for person in {person for change in changes for person in change.people}:
        if person.id is not None and erased.covers(person, tenant):
            _add_markers(person, db, people_file)
    erased = people_file.erased
    return [redacted_change(change, erased, tenant) for change in changes]


def _add_markers(account: Person, db: Database, people_file: PeopleFile) -> None:
    """Add markers for an erased account's new login, or for an erased login's newly seen id."""
    erased = people_file.erased
    marks: list[MarkerInput] = [] if erased.covers_key(account.key) else [(MarkerKind.KEY, account.key)]
    if not erased.are_named_in(f"@{account.login}"):
        marks += text_marker_inputs(account.login, is_ordinary_word(account.login, [db]))
        marks += [(MarkerKind.KEY, identity_key(account.host, None, account.login))]
    if any(not erased.find([mark]) for mark in marks):
        with people_file.editing() as entries:
            entries.extend(marker_inputs_of(account), marks)


def is_ordinary_word(login: str, graphs: Iterable[Database]) -> bool:
    """Return whether a login is also a common word, which is then erased only after an "@"."""
    word = login.lower()
    if len(word) < MIN_NAME_LENGTH or word.isdigit() or word in STOP_WORDS:
        return True
    return any(_is_common_in_titles(word, db) or _is_common_in_paths_or_labels(word, db) for db in graphs)


def _is_common_in_titles(word: str, db: Database) -> bool:
    # Neither a mention nor a possessive, a branch, a path or an address.
    plain = re.compile(rf"(?<![@\w/.-]){re.escape(word)}(?![\w'/@-])", re.IGNORECASE)
    uses = [change for change in _titled_with(word, db) if word.isalpha() and plain.search(change.title)]
    return _is_widely_used(
        uses, word, min_uses=min(db["changes"].count * ORDINARY_SHARE, MAX_TITLES_READ / 2)
    )


def _is_common_in_paths_or_labels(word: str, db: Database) -> bool:
    name = matcher_of(text_marker_inputs(word, is_ordinary=False))
    sql = """SELECT record FROM (SELECT record FROM changes ORDER BY created_at DESC LIMIT ?)
             WHERE instr(lower(record), ?)"""
    changes = (msgspec.json.decode(row, type=Change) for (row,) in db.execute(sql, [MAX_CHANGES_READ, word]))
    uses = [
        change
        for change in changes
        if name.are_named_in("\n".join([*change.files, *(label.name for label in change.labels)]))
    ]
    return _is_widely_used(
        uses, word, min_uses=min(db["changes"].count, MAX_CHANGES_READ) * SHARED_NAME_SHARE
    )


def _is_widely_used(uses: list[Change], login: str, min_uses: float) -> bool:
    """Return whether enough other people wrote enough of these changes."""
    authors = [each.author.key for each in uses if each.author and each.author.login.lower() != login]
    return len(set(authors)) >= ORDINARY_AUTHORS and len(authors) >= max(ORDINARY_USES, min_uses)


def _titled_with(word: str, db: Database) -> list[Change]:
    edge_list = edge_list_key(Nodes(db).find(NodeKind.WORD, 0, word), Relation.TITLE_WORD)
    nodes = [source_of(entry) for entry in IncomingEdges(db).latest(edge_list, LATEST_TIME, MAX_TITLES_READ)]
    return list(read_changes(db.conn, nodes).values())


def redact(db: Database, erased: Erasures, tenant: str, before_writing: Callable[[], object]) -> int:
    """Remove erased people, inside a transaction. Return how many changes and work items were rewritten."""
    decode_change, decode_item = msgspec.json.Decoder(Change).decode, msgspec.json.Decoder(WorkItem).decode
    changes = {}
    for node, record in db.execute("SELECT node, record FROM changes"):
        stored = decode_change(record)
        if (change := redacted_change(stored, erased, tenant)) is not stored and change != stored:
            changes[node] = change
    stored_items = (decode_item(record) for (record,) in db.execute("SELECT record FROM work_items"))
    items = [
        item
        for stored_item in stored_items
        if (item := redacted_item(stored_item, erased, tenant)) != stored_item
    ]
    labels = [
        (row, name, description)
        for row, name, description in db.execute("SELECT rowid, name, description FROM label_descriptions")
        if erased.are_named_in(f"{name}\n{description}")
    ]
    names = [row for row in db.execute("SELECT name FROM label_names") if erased.are_named_in(row[0])]
    if changes or items or labels or names:
        before_writing()
    db.conn.executemany("DELETE FROM label_names WHERE name = ?", names)
    write_rules(db, _redacted_rules(read_rules(db), erased))
    with graph_writer(db) as writer:
        writer.rewrite(changes)
        for item in items:
            writer.put_work_item(item)
    for row, name, description in labels:
        if erased.are_named_in(name):
            db.execute("DELETE FROM label_descriptions WHERE rowid = ?", [row])
        else:
            sql = "UPDATE label_descriptions SET description = ? WHERE rowid = ?"
            db.execute(sql, [erased.blanked(description), row])
    return len(changes) + len(items)


def _redacted_rules(rules: GraphRules, erased: Erasures) -> GraphRules:
    by_repo = {repo: redacted_repo_rules(branches, erased) for repo, branches in rules.by_repo.items()}
    return GraphRules(rules.accounts, redacted_repo_rules(rules.default, erased), by_repo)
