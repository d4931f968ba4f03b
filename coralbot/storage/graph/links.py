"""A graph's own copy of the links, by which one person's identities share a node. Snapshots carry it."""

import msgspec
from sqlite_utils import Database

from coralbot.domain import LATEST_TIME, Change, Person, Repo
from coralbot.domain.accounts import IdentityLinks, primary_identity
from coralbot.domain.relations import ALL_PERSON_RELATIONS
from coralbot.storage.database import to_json
from coralbot.storage.graph.edges import IncomingEdges, edge_list_key, source_of
from coralbot.storage.graph.nodes import Nodes
from coralbot.storage.graph.writer import graph_writer, read_changes


def follow_links(db: Database, links: IdentityLinks) -> bool:
    """Redraw the edges of people whose links have changed, and return whether there were any.

    Call it inside a transaction. Stored changes keep who really acted, so that a link can be undone.
    """
    (digest,) = db.execute("SELECT coalesce(max(digest), '') FROM links_followed").fetchone()
    if digest == links.digest:
        return False
    nodes = Nodes(db)
    hosts = {repo.host.lower() for repo in nodes.identities(Repo)}
    if not hosts:
        return False
    wanted = {person: primary_identity(group, hosts) for group in links.groups for person in group}
    stored = {
        msgspec.json.decode(person, type=Person): msgspec.json.decode(head, type=Person)
        for person, head in db.execute("SELECT person, head FROM links")
    }
    moved = {person for person, _ in wanted.items() ^ stored.items()}
    changes = _changes_of(db, {nodes.find_identity(person) for person in moved})
    _store(db, wanted, links.digest)
    with graph_writer(db) as writer:
        writer.rewrite(changes)
    return bool(changes)


def _changes_of(db: Database, people: set[int]) -> dict[int, Change]:
    incoming = IncomingEdges(db)
    edge_lists = [edge_list_key(node, how) for node in people for how in ALL_PERSON_RELATIONS]
    entries = (entry for each in edge_lists for entry in incoming.latest(each, LATEST_TIME, LATEST_TIME))
    return read_changes(db.conn, set(map(source_of, entries)))


def _store(db: Database, heads: dict[Person, Person], digest: str) -> None:
    rows = [(person.key, to_json(person), to_json(head)) for person, head in heads.items()]
    db.execute("DELETE FROM links")
    db.conn.executemany("INSERT INTO links (key, person, head) VALUES (?, ?, ?)", rows)
    db.execute("DELETE FROM links_followed")
    db.execute("INSERT INTO links_followed (digest) VALUES (?)", [digest])
