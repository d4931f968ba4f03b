"""The tables of one tenant's database. Add a migration at the end; never edit one that was released."""

import re
from array import array

from sqlite_utils import Database, Migrations

migrations = Migrations("graph")


@migrations()
def create_graph(db: Database) -> None:
    # Bundles name nodes by id, so an id is never used twice.
    db.execute("""
        CREATE TABLE nodes (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            kind INTEGER NOT NULL,
            scope INTEGER NOT NULL,  -- the repository of a file, folder or change; else 0
            name TEXT NOT NULL,
            UNIQUE (kind, scope, name)
        )""")
    db.execute("""
        CREATE TABLE edges (  -- see packing.py
            source INTEGER PRIMARY KEY,
            packed BLOB NOT NULL
        )""")
    db.execute("""
        CREATE TABLE trails (  -- the same edges, by target
            trail INTEGER NOT NULL,
            start INTEGER NOT NULL,  -- the least entry that belongs in this page
            entries BLOB NOT NULL,
            PRIMARY KEY (trail, start)
        )""")
    db.execute("""
        CREATE TABLE digests (  -- see digests.py
            revision INTEGER PRIMARY KEY AUTOINCREMENT,
            node INTEGER NOT NULL UNIQUE,
            facts BLOB NOT NULL,
            acts BLOB NOT NULL  -- the change's edges to people
        )""")
    db.execute("""
        CREATE TABLE renames (
            change INTEGER NOT NULL,
            old INTEGER NOT NULL,
            new INTEGER NOT NULL,
            opened_at INTEGER NOT NULL,
            closed_at INTEGER NOT NULL,
            PRIMARY KEY (change, old, new)
        ) WITHOUT ROWID""")
    db.execute("CREATE INDEX renames_by_new ON renames (new, opened_at)")
    db.execute("""
        CREATE TABLE identities (  -- people and repositories, as last seen
            node INTEGER PRIMARY KEY,
            seen_at INTEGER NOT NULL,
            record TEXT NOT NULL
        )""")
    db.execute("""
        CREATE TABLE known_as (  -- every name that an account or repository with an id has had
            node INTEGER NOT NULL,
            host TEXT NOT NULL,
            name TEXT NOT NULL,
            PRIMARY KEY (node, name)
        )""")
    db.execute("CREATE INDEX known_as_by_name ON known_as (name)")
    db.execute("""
        CREATE TABLE changes (
            node INTEGER PRIMARY KEY,
            created_at INTEGER NOT NULL,
            updated_at INTEGER,
            sentences BLOB NOT NULL,  -- word ids as 32-bit integers; 0 ends a sentence
            record TEXT NOT NULL
        )""")
    db.execute("CREATE INDEX changes_by_time ON changes (created_at)")
    db.execute("""
        CREATE TABLE work_items (
            node INTEGER PRIMARY KEY,
            updated_at INTEGER NOT NULL,
            record TEXT NOT NULL
        )""")
    db.execute("""
        CREATE TABLE label_descriptions (
            repo INTEGER NOT NULL,
            name TEXT NOT NULL,
            description TEXT NOT NULL,
            PRIMARY KEY (repo, name)
        )""")


@migrations()
def create_links(db: Database) -> None:
    db.execute("""
        CREATE TABLE links (  -- see graph_links.py
            key TEXT PRIMARY KEY,
            person TEXT NOT NULL,
            head TEXT NOT NULL  -- the identity whose node they all share here
        )""")
    db.execute("CREATE TABLE links_followed (digest TEXT NOT NULL)")


@migrations()
def create_rules(db: Database) -> None:
    db.execute("""
        CREATE TABLE rules (  -- one row; see graph_rules.py
            record TEXT NOT NULL
        )""")
    db.execute("INSERT INTO rules VALUES ('{}')")


@migrations()
def mark_east_asian_text_as_stale(db: Database) -> None:
    """Chinese, Japanese and Korean text is now split into other words."""
    db.execute("""
        CREATE TABLE stale (  -- changes and work items whose edges `Graph.open` must draw again
            node INTEGER PRIMARY KEY
        )""")
    script = "[\u3001-\u9fff\uac00-\ud7a3\uf900-\ufaff\uff01-\uff9f\U00020000-\U000323af]"
    has_script = re.compile(script).search
    for table in ("changes", "work_items"):
        # A record with as many bytes as characters is ASCII, and is not parsed.
        rows = db.execute(f"""
            SELECT node, json_extract(record, '$.title', '$.body', '$.files') FROM {table}
            WHERE length(record) != length(CAST(record AS BLOB))""")
        db.conn.executemany(
            "INSERT INTO stale VALUES (?)", [(node,) for node, text in rows if has_script(text)]
        )


@migrations()
def widen_relations_to_five_bits(db: Database) -> None:
    """The widths are written out here, since `packing` describes only the current format."""

    def widened(blob: bytes) -> bytes:
        below_node = (1 << 36) - 1
        return array("q", [edge >> 36 << 37 | edge & below_node for edge in array("q", blob)]).tobytes()

    db.conn.create_function("widened", 1, widened)
    db.execute("UPDATE edges SET packed = widened(packed)")
    db.execute("UPDATE digests SET acts = widened(acts)")
    # By way of negative keys, so that no new key meets an old one.
    db.execute("UPDATE trails SET trail = -((trail >> 4 << 5) | (trail & 15))")
    db.execute("UPDATE trails SET trail = -trail")


@migrations()
def create_graph_id(db: Database) -> None:
    db.execute("CREATE TABLE graph_id (id TEXT NOT NULL)")
    db.execute("INSERT INTO graph_id VALUES (hex(randomblob(8)))")


@migrations()
def create_label_names(db: Database) -> None:
    db.execute("""
        CREATE TABLE label_names (  -- see labels.py
            repo INTEGER NOT NULL,
            id INTEGER NOT NULL,
            name TEXT NOT NULL,
            until INTEGER NOT NULL,  -- the latest possible time, for the name that it has now
            PRIMARY KEY (repo, id, name)
        )""")


@migrations()
def add_lines_to_digests(db: Database) -> None:
    """The lines changed go before the last number. They are 0, for unknown, in what was stored so far."""
    db.conn.create_function("with_lines", 1, lambda facts: facts[:-4] + bytes(4) + facts[-4:])
    db.execute("UPDATE digests SET facts = with_lines(facts)")
