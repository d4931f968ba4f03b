"""When each repository was first served, its last valid settings file, and what is wrong with a later one."""

from sqlite_utils import Database

from coralbot.domain import Repo, Timestamp
from coralbot.domain.redaction import is_named_in_file
from coralbot.storage.database import Table
from coralbot.storage.people_file import PeopleFile


class SettingsFiles:
    """The stored settings file of each repository."""

    def __init__(self, db: Database, people_file: PeopleFile) -> None:
        self._db = db
        self._table = Table(db, "settings_files")
        self._people_file = people_file

    def last_valid(self, repo: Repo) -> bytes | None:
        row = self._table.first(repo=repo.key)
        return row["last_valid"] if row else None

    def put_valid(self, tenant: str, repo: Repo, content: bytes | None) -> None:
        """Store the file, or None if there is none. A file that names an erased person is not kept."""
        if content and is_named_in_file(content, self._people_file.erased):
            content = None
        self._table.insert({"tenant": tenant, "repo": repo.key, "last_valid": content}, replace=True)

    def put_problem(self, tenant: str, repo: Repo, problem: str) -> None:
        """Record what is wrong with the present file, until `put_valid`."""
        sql = """INSERT INTO settings_files (tenant, repo, problem) VALUES (?, ?, ?)
                 ON CONFLICT DO UPDATE SET problem = excluded.problem"""
        self._db.execute(sql, [tenant, repo.key, self._people_file.erased.blanked(problem)])

    def problems(self) -> dict[str, str]:
        """Return what is wrong with each invalid file, by its repository's key."""
        return dict(self._db.execute("SELECT repo, problem FROM settings_files WHERE problem IS NOT NULL"))

    def is_reported(self, repo: Repo, digest: str) -> bool:
        return self._table.first(repo=repo.key, reported=digest) is not None

    def put_reported(self, tenant: str, repo: Repo, digest: str) -> None:
        sql = """INSERT INTO settings_files (tenant, repo, reported) VALUES (?, ?, ?)
                 ON CONFLICT DO UPDATE SET reported = excluded.reported"""
        self._db.execute(sql, [tenant, repo.key, digest])


class WatchedSince:
    """When the bot began to serve each repository. This copy outlives a lost queue.db."""

    def __init__(self, db: Database) -> None:
        self._table = Table(db, "watched_since")

    def get(self, repo: Repo) -> Timestamp | None:
        row = self._table.first(repo=repo.key)
        return row["since"] if row else None

    def put(self, tenant: str, repo: Repo, since: Timestamp) -> None:
        self._table.insert({"tenant": tenant, "repo": repo.key, "since": since}, replace=True)

    def delete(self, repo: Repo) -> None:
        self._table.delete_where("repo = ?", [repo.key])
