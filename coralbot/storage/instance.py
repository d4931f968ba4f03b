"""coralbot.db, which all tenants share: the job queue, and what the bot has said."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sqlite_utils import Database, Migrations

from coralbot.storage.database import open_database
from coralbot.storage.jobs import JobQueue
from coralbot.storage.labelling import ForecastFailures, OwnLabels
from coralbot.storage.named import NamedPeople
from coralbot.storage.posted import PostedComments
from coralbot.storage.tenants import DataFolder

migrations = Migrations("instance")


@migrations()
def create_queue_and_comments(db: Database) -> None:
    db.execute("""
        CREATE TABLE jobs (
            id INTEGER PRIMARY KEY,
            tenant TEXT NOT NULL,
            kind TEXT NOT NULL,
            repo TEXT NOT NULL COLLATE NOCASE,
            number INTEGER NOT NULL,
            intent INTEGER NOT NULL,
            version INTEGER NOT NULL DEFAULT 1,  -- rises with each event that merges into the job
            attempts INTEGER NOT NULL DEFAULT 0,
            unfinished INTEGER NOT NULL DEFAULT 0, -- attempts in a row that have had no outcome
            run_at REAL,                         -- null once the job is set aside as failed
            cause TEXT,                          -- why the last attempt failed
            UNIQUE (tenant, kind, repo, number)
        )""")
    db.execute("CREATE INDEX jobs_by_time ON jobs (run_at)")
    db.execute("CREATE TABLE done_counts (tenant TEXT PRIMARY KEY, count INTEGER NOT NULL)")
    db.execute("CREATE TABLE pauses (tenant TEXT PRIMARY KEY, until REAL NOT NULL)")
    db.execute("""
        CREATE TABLE posted_comments (
            repo TEXT NOT NULL,
            number INTEGER NOT NULL,
            comment_id INTEGER NOT NULL,
            PRIMARY KEY (repo, number)
        )""")
    db.execute("""
        CREATE TABLE named (  -- who is in the bot's comment on each pull request, and since when
            tenant TEXT NOT NULL,
            repo TEXT NOT NULL,
            number INTEGER NOT NULL,
            person TEXT NOT NULL,
            at INTEGER NOT NULL,
            PRIMARY KEY (repo, number, person)
        )""")
    db.execute("CREATE INDEX named_by_time ON named (tenant, at)")
    db.execute("CREATE TABLE own_labels (repo TEXT NOT NULL, name TEXT NOT NULL, PRIMARY KEY (repo, name))")
    db.execute("CREATE TABLE forecast_failures (tenant TEXT PRIMARY KEY, cause TEXT NOT NULL)")


@dataclass(frozen=True)
class Instance:
    """One connection, for one thread."""

    jobs: JobQueue
    comments: PostedComments
    named: NamedPeople
    own_labels: OwnLabels
    forecast_failures: ForecastFailures

    @classmethod
    def open(cls, data: DataFolder) -> Self:
        data.create()
        return cls._at(_path(data))

    @classmethod
    def inspect(cls, data: DataFolder) -> Self:
        """Creates nothing: where the bot has never run, the instance is empty."""
        return cls._at(_path(data) if _path(data).exists() else None)

    @classmethod
    def _at(cls, path: Path | None) -> Self:
        db = open_database(path, migrations)
        return cls(JobQueue(db), PostedComments(db), NamedPeople(db), OwnLabels(db), ForecastFailures(db))


def _path(data: DataFolder) -> Path:
    return data.root / "coralbot.db"
