"""The tables of coralbot.db. `repo` is always a `Repo.key`, and `person` a `Person.key`."""

from typing import NamedTuple, Self

from sqlite_utils import Database, Migrations

from coralbot.domain import Change

migrations = Migrations("instance")


class PullKey(NamedTuple):
    """The columns that identify a pull request in each table about pull requests."""

    tenant: str
    repo: str
    number: int

    @classmethod
    def of(cls, tenant: str, change: Change) -> Self:
        return cls(tenant, change.repo.key, change.number)


_REPO = "tenant TEXT NOT NULL, repo TEXT NOT NULL"
_PULL = f"{_REPO}, number INTEGER NOT NULL"

# What the first migration made. It was released, so a new table needs a migration of its own.
_FIRST_TABLES = {
    "threads": f"""{_PULL},
        is_shadow INTEGER NOT NULL,
        record TEXT NOT NULL,
        PRIMARY KEY (repo, number, is_shadow)""",
    "named": f"""{_PULL},
        is_shadow INTEGER NOT NULL,
        person TEXT NOT NULL,
        graph_key TEXT NOT NULL,
        at INTEGER NOT NULL,        -- when they were first named
        probability REAL,           -- as it stood then; null where history did not suggest them
        is_listed INTEGER NOT NULL, -- whether the comment still names them
        requested_at INTEGER,       -- when the bot first requested their review
        PRIMARY KEY (repo, number, is_shadow, person)""",
    "abstentions": f"""{_PULL},
        is_shadow INTEGER NOT NULL,
        reason TEXT NOT NULL,
        at INTEGER NOT NULL,
        PRIMARY KEY (repo, number, is_shadow, reason)""",
    "decisions": f"""{_PULL},
        at INTEGER NOT NULL,
        has_comment INTEGER NOT NULL,
        record TEXT NOT NULL,
        id INTEGER PRIMARY KEY""",
    "handled_notes": f"""{_PULL},
        note_id INTEGER NOT NULL,
        written_at INTEGER NOT NULL,
        commands_run TEXT NOT NULL,
        PRIMARY KEY (repo, number, note_id)""",
    "open_reviews": f"""{_PULL},
        person TEXT NOT NULL,
        seen_at INTEGER NOT NULL,
        PRIMARY KEY (repo, number, person)""",
    "added_labels": f"""{_PULL},
        name TEXT NOT NULL COLLATE NOCASE,
        at INTEGER NOT NULL,
        is_confirmed INTEGER NOT NULL, -- 0 until the write is known to have worked
        removed_at INTEGER,            -- when a person first took it off
        PRIMARY KEY (repo, number, name)""",
    "survey_questions": f"""{_PULL},
        person TEXT NOT NULL,
        asked_at INTEGER NOT NULL,
        is_posted INTEGER NOT NULL DEFAULT 0, -- 0 until the write is known to have worked
        answered_at INTEGER,
        note_id INTEGER,
        relevance TEXT,
        stock_reason TEXT,
        reason TEXT NOT NULL DEFAULT '',
        area TEXT NOT NULL DEFAULT '[]',      -- the change's folders, where the answer is A
        PRIMARY KEY (repo, number, person)""",
    "own_labels": f"{_REPO}, name TEXT NOT NULL, PRIMARY KEY (repo, name)",
    "settings_files": f"{_REPO}, last_valid BLOB, reported TEXT, PRIMARY KEY (repo)",
}


@migrations()
def create_tables(db: Database) -> None:
    for name, columns in _FIRST_TABLES.items():
        db.execute(f"CREATE TABLE {name} ({columns})")
    db.execute("CREATE INDEX named_by_time ON named (tenant, at)")
    db.execute("CREATE INDEX decisions_by_pull ON decisions (repo, number)")
    db.execute("CREATE INDEX decisions_by_time ON decisions (at)")
    db.execute("CREATE INDEX handled_notes_by_time ON handled_notes (written_at)")
    db.execute("CREATE INDEX open_reviews_by_time ON open_reviews (seen_at)")
    db.execute("CREATE TABLE forecast_failures (tenant TEXT PRIMARY KEY, cause TEXT NOT NULL)")
    db.execute("""
        CREATE TABLE preferences (
            person TEXT NOT NULL,
            name TEXT NOT NULL,
            value INTEGER,
            written_at INTEGER NOT NULL,
            note_id INTEGER NOT NULL,
            PRIMARY KEY (person, name)
        )""")
    db.execute("""
        CREATE TABLE survey_consents (
            person TEXT PRIMARY KEY,
            wording TEXT,  -- null once withdrawn
            written_at INTEGER NOT NULL,
            note_id INTEGER NOT NULL,
            last_asked_at INTEGER
        )""")


@migrations()
def create_assignments(db: Database) -> None:
    db.execute(f"""
        CREATE TABLE assignments (
            {_PULL},
            is_held_out INTEGER NOT NULL,
            share REAL NOT NULL,
            at INTEGER NOT NULL,
            PRIMARY KEY (repo, number)
        )""")
    db.execute("CREATE INDEX assignments_by_time ON assignments (tenant, at)")


@migrations()
def add_follow_ups(db: Database) -> None:
    db.execute(f"""
        CREATE TABLE follow_ups (
            {_PULL},
            is_shadow INTEGER NOT NULL,
            kind TEXT NOT NULL,
            person TEXT NOT NULL,
            at INTEGER NOT NULL,
            PRIMARY KEY (repo, number, is_shadow, kind, person)
        )""")
    db.execute("CREATE INDEX follow_ups_by_time ON follow_ups (tenant, at)")


@migrations()
def add_settings_problem(db: Database) -> None:
    db.execute("ALTER TABLE settings_files ADD COLUMN problem TEXT  /* null while the file is valid */")


@migrations()
def index_decisions_with_comments(db: Database) -> None:
    db.execute("DROP INDEX decisions_by_pull")
    db.execute("CREATE INDEX decisions_by_pull ON decisions (repo, number, has_comment)")


@migrations()
def create_follow_up_timers(db: Database) -> None:
    db.execute(
        f"CREATE TABLE follow_up_timers ({_PULL}, due_at INTEGER NOT NULL, PRIMARY KEY (repo, number))"
    )
    db.execute("CREATE INDEX follow_up_timers_by_time ON follow_up_timers (due_at)")


@migrations()
def create_watched_since(db: Database) -> None:
    db.execute(f"CREATE TABLE watched_since ({_REPO}, since INTEGER NOT NULL, PRIMARY KEY (repo))")


@migrations()
def add_review_stages(db: Database) -> None:
    # Earlier rows do not say who is still waited for. Each pull request's next event does.
    db.execute("ALTER TABLE open_reviews ADD COLUMN stage TEXT NOT NULL DEFAULT 'reviewed'")
