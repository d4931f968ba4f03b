"""coralbot.db, which all tenants share: what the bot has said."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sqlite_utils import Database, Migrations

from coralbot.domain import Repo
from coralbot.storage.database import open_database, transaction
from coralbot.storage.labelling import ForecastFailures, OwnLabels
from coralbot.storage.named import NamedPeople
from coralbot.storage.posted import PostedComments
from coralbot.storage.tenants import DataFolder

migrations = Migrations("instance")


@migrations()
def create_tables(db: Database) -> None:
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

    db: Database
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
        return cls(db, PostedComments(db), NamedPeople(db), OwnLabels(db), ForecastFailures(db))

    def forget_repo(self, repo: Repo) -> None:
        with transaction(self.db):
            for table in ("posted_comments", "named", "own_labels"):
                self.db.execute(f"DELETE FROM {table} WHERE repo = ?", [repo.key])

    def forget_tenant(self, name: str) -> None:
        with transaction(self.db):
            for table in ("posted_comments", "own_labels", "named"):
                sql = f"DELETE FROM {table} WHERE repo IN (SELECT repo FROM named WHERE tenant = ?)"
                self.db.execute(sql, [name])
            self.db.execute("DELETE FROM forecast_failures WHERE tenant = ?", [name])


def _path(data: DataFolder) -> Path:
    return data.root / "coralbot.db"
