"""The tables of queue.db. Wherever a column is named `repo`, it holds `Repo.key`."""

from sqlite_utils import Database, Migrations

migrations = Migrations("queue")


@migrations()
def create_queue(db: Database) -> None:
    db.execute("""
        CREATE TABLE jobs (
            id INTEGER PRIMARY KEY AUTOINCREMENT,  -- never used twice, as operators quote it
            task INTEGER NOT NULL,
            tenant TEXT NOT NULL,
            kind TEXT NOT NULL,
            repo TEXT NOT NULL,
            number INTEGER NOT NULL,
            repo_record TEXT NOT NULL,
            intent INTEGER NOT NULL,
            delivery TEXT NOT NULL,                -- the latest that asked for it
            queued_at REAL NOT NULL,
            version INTEGER NOT NULL DEFAULT 1,    -- rises with each event that merges into the job
            attempts INTEGER NOT NULL DEFAULT 0,
            unfinished INTEGER NOT NULL DEFAULT 0, -- attempts in a row that have had no outcome
            run_at REAL,                           -- null once the job is set aside as failed
            cause TEXT,                            -- why the last attempt failed
            UNIQUE (tenant, repo, task, kind, number)
        )""")
    db.execute("CREATE INDEX jobs_by_lane ON jobs (task, tenant, run_at)")
    db.execute("""
        CREATE TABLE lanes (  -- one tenant's jobs of one task
            task INTEGER NOT NULL,
            tenant TEXT NOT NULL,
            turn INTEGER NOT NULL DEFAULT 0,  -- the lane that was served last has the highest
            paused_until REAL NOT NULL DEFAULT 0,
            done INTEGER NOT NULL DEFAULT 0,
            PRIMARY KEY (task, tenant)
        )""")
    db.execute("""
        CREATE TABLE deliveries (
            id TEXT NOT NULL,
            name TEXT NOT NULL,
            tenant TEXT NOT NULL,
            kind TEXT NOT NULL,
            repo TEXT NOT NULL,
            number INTEGER NOT NULL,
            at INTEGER NOT NULL
        )""")
    db.execute("CREATE INDEX deliveries_by_subject ON deliveries (repo, number)")
    db.execute("CREATE INDEX deliveries_by_time ON deliveries (at)")


@migrations()
def create_watching(db: Database) -> None:
    db.execute("""
        CREATE TABLE tenants (
            tenant TEXT PRIMARY KEY,
            standing TEXT NOT NULL,
            credentials TEXT,  -- a digest of those with which it was last found active
            removed_at INTEGER,
            is_backfilled INTEGER NOT NULL DEFAULT 0
        )""")
    db.execute("""
        CREATE TABLE repos (
            repo TEXT NOT NULL,
            tenant TEXT NOT NULL,
            listing TEXT NOT NULL,
            since INTEGER NOT NULL,
            swept_at INTEGER NOT NULL,
            active_at INTEGER NOT NULL DEFAULT 0,
            credentials TEXT,  -- a digest of those with which it was last listed
            removed_at INTEGER,
            PRIMARY KEY (repo, tenant)
        )""")
    db.execute("""
        CREATE TABLE repo_names (  -- in lower case; a name leads to the repository that bore it last
            host TEXT NOT NULL,
            name TEXT NOT NULL,
            repo TEXT NOT NULL,
            PRIMARY KEY (host, name)
        )""")
    db.execute("""
        CREATE TABLE backfills (
            tenant TEXT NOT NULL,
            repo TEXT NOT NULL,
            record TEXT NOT NULL,
            PRIMARY KEY (tenant, repo)
        )""")
    db.execute("""
        CREATE TABLE bookmarks (  -- each cursor leads to the pull requests created before its time
            tenant TEXT NOT NULL,
            repo TEXT NOT NULL,
            created_before INTEGER NOT NULL,
            cursor TEXT NOT NULL,
            PRIMARY KEY (tenant, repo, created_before)
        )""")
    db.execute("""
        CREATE TABLE marks (
            tenant TEXT NOT NULL,
            repo TEXT NOT NULL,
            kind TEXT NOT NULL,
            number INTEGER NOT NULL,
            updated_at INTEGER NOT NULL,
            read_at INTEGER NOT NULL,
            is_answered INTEGER NOT NULL,
            digest TEXT NOT NULL,
            owed INTEGER NOT NULL,
            PRIMARY KEY (tenant, repo, kind, number)
        )""")


@migrations()
def create_operation(db: Database) -> None:
    db.execute("ALTER TABLE lanes ADD COLUMN failures INTEGER NOT NULL DEFAULT 0")
    db.execute("ALTER TABLE lanes ADD COLUMN postponements INTEGER NOT NULL DEFAULT 0")
    db.execute("""
        CREATE TABLE pauses (
            tenant TEXT PRIMARY KEY,  -- empty for the whole instance
            since INTEGER NOT NULL
        )""")
    db.execute("""
        CREATE TABLE heartbeat (
            id INTEGER PRIMARY KEY CHECK (id = 1),
            at REAL NOT NULL,
            stuck_at REAL NOT NULL
        )""")


@migrations()
def create_writes(db: Database) -> None:
    db.execute("""
        CREATE TABLE writes (  -- the last hour's writes to a forge, for the throttle
            account TEXT NOT NULL,
            at REAL NOT NULL
        )""")
    db.execute("CREATE INDEX writes_by_account ON writes (account, at)")


@migrations()
def index_lanes_by_turn(db: Database) -> None:
    db.execute("CREATE INDEX lanes_by_turn ON lanes (task, turn)")
