"""The tenants and repositories that the bot serves, and the progress of each backfill."""

from dataclasses import astuple, dataclass
from typing import Any

import msgspec
from sqlite_utils import Database

from coralbot.domain import Repo, Timestamp
from coralbot.domain.sync import RepoListing, TenantStatus
from coralbot.storage.queue.jobs import atomically


@dataclass(frozen=True)
class WatchedTenant:
    """`removed_at` starts the delay before a purge. Without it, a tenant is never purged."""

    name: str
    standing: TenantStatus
    credentials: str | None = None
    removed_at: Timestamp | None = None
    is_backfilled: bool = False


@dataclass(frozen=True)
class WatchedRepo:
    """Watched from `since`. All before `swept_at` has been found, and `active_at` is the latest find."""

    listing: RepoListing
    since: Timestamp
    swept_at: Timestamp
    active_at: Timestamp = 0
    credentials: str | None = None
    removed_at: Timestamp | None = None


class WatchedTenants:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, tenant: WatchedTenant) -> None:
        self._db.execute("REPLACE INTO tenants VALUES (?, ?, ?, ?, ?)", astuple(tenant))

    def get(self, name: str) -> WatchedTenant | None:
        row = self._db.execute("SELECT * FROM tenants WHERE tenant = ?", [name]).fetchone()
        return _tenant(*row) if row else None

    def all(self) -> list[WatchedTenant]:
        return [_tenant(*row) for row in self._db.execute("SELECT * FROM tenants ORDER BY tenant")]


class WatchedRepos:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, watched: WatchedRepo) -> None:
        listing, repo = watched.listing, watched.listing.repo
        state = watched.since, watched.swept_at, watched.active_at, watched.credentials, watched.removed_at
        with atomically(self._db):
            self._db.execute(
                "REPLACE INTO repos VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                [repo.key, listing.tenant, msgspec.json.encode(listing).decode(), *state],
            )
            # One that is gone must not take its name back from a successor.
            verb = "REPLACE" if watched.removed_at is None else "INSERT OR IGNORE"
            self._db.execute(
                f"{verb} INTO repo_names VALUES (?, ?, ?)", [repo.host.lower(), repo.name.lower(), repo.key]
            )

    def get(self, tenant: str, repo: Repo) -> WatchedRepo | None:
        return next(iter(self._where("tenant = ? AND repo = ?", tenant, repo.key)), None)

    def latest(self, repo: Repo) -> WatchedRepo | None:
        """In the tenant that serves it, or else in the last that did."""
        return self.by_key(repo.key)

    def by_key(self, key: str) -> WatchedRepo | None:
        return next(iter(self._where("repo = ?", key)), None)

    def find(self, host: str, name: str) -> RepoListing | None:
        """By its name or a former one."""
        named = "repo = (SELECT repo FROM repo_names WHERE host = ? AND name = ?)"
        return next((each.listing for each in self._where(named, host.lower(), name.lower())), None)

    def of(self, tenant: str) -> list[WatchedRepo]:
        return self._where("tenant = ?", tenant)

    def _where(self, condition: str, *values: str) -> list[WatchedRepo]:
        query = f"""SELECT listing, since, swept_at, active_at, credentials, removed_at FROM repos
                    WHERE {condition} ORDER BY removed_at DESC NULLS FIRST, rowid"""
        return [
            WatchedRepo(msgspec.json.decode(listing, type=RepoListing), *state)
            for listing, *state in self._db.execute(query, values)
        ]


def _tenant(name: str, standing: str, credentials: Any, removed_at: Any, is_backfilled: int) -> WatchedTenant:
    return WatchedTenant(name, TenantStatus(standing), credentials, removed_at, bool(is_backfilled))


@dataclass(frozen=True)
class BackfillProgress:
    """Once it is done, the graph has all that happened before `started_at`."""

    repo: Repo
    started_at: Timestamp
    cursor: str | None = None
    imported: int = 0
    total: int | None = None
    is_done: bool = False
    has_placeholders: bool = False

    @property
    def has_begun(self) -> bool:
        return self.is_done or self.cursor is not None


class Backfills:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, tenant: str, progress: BackfillProgress) -> None:
        record = msgspec.json.encode(progress).decode()
        self._db.execute("REPLACE INTO backfills VALUES (?, ?, ?)", [tenant, progress.repo.key, record])

    def get(self, tenant: str, repo: Repo) -> BackfillProgress | None:
        query = "SELECT record FROM backfills WHERE tenant = ? AND repo = ?"
        row = self._db.execute(query, [tenant, repo.key]).fetchone()
        return msgspec.json.decode(row[0], type=BackfillProgress) if row else None

    def of(self, tenant: str) -> list[BackfillProgress]:
        rows = self._db.execute("SELECT record FROM backfills WHERE tenant = ?", [tenant])
        return [msgspec.json.decode(record, type=BackfillProgress) for (record,) in rows]

    def put_bookmark(self, tenant: str, repo: Repo, created_before: Timestamp, cursor: str) -> None:
        self._db.execute(
            "REPLACE INTO bookmarks VALUES (?, ?, ?, ?)", [tenant, repo.key, created_before, cursor]
        )

    def cursor_for(self, tenant: str, repo: Repo, created_at: Timestamp) -> str | None:
        """The nearest that leads to a pull request of this age. None is the first page's."""
        query = """SELECT cursor FROM bookmarks WHERE tenant = ? AND repo = ? AND created_before > ?
                   ORDER BY created_before LIMIT 1"""
        row = self._db.execute(query, [tenant, repo.key, created_at]).fetchone()
        return row[0] if row else None
