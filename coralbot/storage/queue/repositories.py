"""The tenants and repositories that the bot serves, the progress of backfills, and what it last saw."""

from dataclasses import asdict, dataclass

import msgspec
from sqlite_utils import Database

from coralbot.domain import Event, Intent, Repo, SubjectKind, Timestamp
from coralbot.domain.sync import Gap, RepoListing, TenantNames, TenantStatus
from coralbot.storage.database import Row, Table, as_record, to_json, transaction


@dataclass(frozen=True)
class WatchedTenant:
    """A tenant that the bot knows. The delay before a purge starts at `removed_at`, if that is set."""

    name: str
    standing: TenantStatus
    credentials: str | None = None
    removed_at: Timestamp | None = None
    is_backfilled: bool = False


@dataclass(frozen=True)
class WatchedRepo:
    """A repository that the bot has watched from `since`.

    Sweeps have found everything before `swept_at`, and `active_at` is the latest activity that they found.
    """

    listing: RepoListing
    since: Timestamp
    swept_at: Timestamp
    active_at: Timestamp = 0
    credentials: str | None = None
    removed_at: Timestamp | None = None


@dataclass(frozen=True)
class BackfillProgress:
    """The progress of one backfill. Once it is done, the graph has everything before `started_at`."""

    repo: Repo
    started_at: Timestamp
    cursor: str | None = None
    imported: int = 0
    total: int | None = None
    is_done: bool = False
    has_placeholders: bool = False
    version: int = 1
    """The `BACKFILL_VERSION` with which it began."""
    gaps: tuple[Gap, ...] = ()
    """What is left to fetch once the last page is read."""
    graph_id: str | None = None

    def is_lost_from(self, graph_id: str) -> bool:
        """Whether it was imported into another graph than this one."""
        return self.graph_id not in (None, graph_id)

    @property
    def has_begun(self) -> bool:
        return self.is_done or self.cursor is not None or bool(self.gaps)


class WatchedTenants:
    """The tenants that the bot knows."""

    def __init__(self, db: Database) -> None:
        self._table = Table(db, "tenants")

    def put(self, tenant: WatchedTenant) -> None:
        row = asdict(tenant)
        row["tenant"] = row.pop("name")
        self._table.insert(row, replace=True)

    def get(self, name: str) -> WatchedTenant | None:
        row = self._table.first(tenant=name)
        return as_record(row | {"name": name}, WatchedTenant) if row else None

    def all(self) -> list[WatchedTenant]:
        rows = self._table.select("tenant")
        return [as_record(row | {"name": row["tenant"]}, WatchedTenant) for row in rows]


class WatchedRepos:
    """The repositories that the bot knows, and their current and former names."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._table = Table(db, "repos")

    def put(self, watched: WatchedRepo) -> None:
        listing, repo = watched.listing, watched.listing.repo
        row = asdict(watched) | {"repo": repo.key, "tenant": listing.tenant, "listing": to_json(listing)}
        name = {"host": repo.host.lower(), "name": repo.name.lower(), "repo": repo.key}
        is_removed = watched.removed_at is not None
        with transaction(self._db):
            self._table.insert(row, replace=True)
            # A removed repository must not take its name back from a successor.
            Table(self._db, "repo_names").insert(name, ignore=is_removed, replace=not is_removed)

    def put_sweep_times(self, watched: WatchedRepo) -> None:
        """Store only these, since another job may have renamed or removed the repository during the sweep."""
        key = watched.listing.tenant, watched.listing.repo.key
        self._db.execute(
            "UPDATE repos SET since = ?, swept_at = ?, active_at = ? WHERE tenant = ? AND repo = ?",
            [watched.since, watched.swept_at, watched.active_at, *key],
        )

    def get(self, tenant: str, repo: Repo) -> WatchedRepo | None:
        return next(iter(self._where("tenant = ? AND repo = ?", tenant, repo.key)), None)

    def latest(self, repo: Repo) -> WatchedRepo | None:
        """Return a repository as watched by the tenant that serves it, or else by the last that did."""
        return self.by_key(repo.key)

    def by_key(self, key: str) -> WatchedRepo | None:
        return next(iter(self._where("repo = ?", key)), None)

    def find(self, host: str, name: str) -> RepoListing | None:
        """Return the repository with this current or former name."""
        named = "repo = (SELECT repo FROM repo_names WHERE host = ? AND name = ?)"
        return next((each.listing for each in self._where(named, host.lower(), name.lower())), None)

    def of(self, tenant: str) -> list[WatchedRepo]:
        return self._where("tenant = ?", tenant)

    def tenant_names(self) -> TenantNames:
        """Name each tenant after the owner of its last stored repository, if possible a present one."""
        sql = "SELECT tenant, listing ->> '$.repo.name' FROM repos ORDER BY removed_at IS NULL, rowid"
        return TenantNames({tenant: name.partition("/")[0] for tenant, name in self._db.execute(sql)})

    def _where(self, condition: str, *values: str) -> list[WatchedRepo]:
        rows = self._table.rows_where(condition, values, "removed_at DESC NULLS FIRST, rowid")
        decoded = (row | {"listing": msgspec.json.decode(row["listing"])} for row in rows)
        return [as_record(row, WatchedRepo) for row in decoded]


class Backfills:
    """The progress of each backfill, and the page cursors that it has passed."""

    def __init__(self, db: Database) -> None:
        self._table = Table(db, "backfills")
        self._bookmarks = Table(db, "bookmarks")

    def put(self, tenant: str, progress: BackfillProgress) -> None:
        row = {"tenant": tenant, "repo": progress.repo.key, "record": to_json(progress)}
        self._table.insert(row, replace=True)

    def get(self, tenant: str, repo: Repo) -> BackfillProgress | None:
        row = self._table.first(tenant=tenant, repo=repo.key)
        return msgspec.json.decode(row["record"], type=BackfillProgress) if row else None

    def of(self, tenant: str) -> list[BackfillProgress]:
        rows = self._table.select(tenant=tenant)
        return [msgspec.json.decode(row["record"], type=BackfillProgress) for row in rows]

    def put_bookmark(self, tenant: str, repo: Repo, created_before: Timestamp, cursor: str) -> None:
        row = {"tenant": tenant, "repo": repo.key, "created_before": created_before, "cursor": cursor}
        self._bookmarks.insert(row, replace=True)

    def cursor_for(self, tenant: str, repo: Repo, created_at: Timestamp) -> str | None:
        """Return the nearest cursor that leads to a pull request of this age, or None for the first page."""
        where = "tenant = ? AND repo = ? AND created_before > ?"
        rows = list(
            self._bookmarks.rows_where(where, [tenant, repo.key, created_at], "created_before", limit=1)
        )
        return rows[0]["cursor"] if rows else None


@dataclass(frozen=True)
class LastSeen:
    """What the bot last saw of a pull request or issue.

    `updated_at` is by the forge's clock, and `read_at` by the bot's. `is_answered` says that the bot has
    considered a suggestion since the pull request became ready, and `digest` is a hash of its content at that
    time. `owed` is the intent of a missed webhook.
    """

    updated_at: Timestamp = 0
    read_at: Timestamp = 0
    is_answered: bool = False
    digest: str = ""
    owed: Intent = Intent.RECORD


class LastSeenStore:
    """The `LastSeen` of each pull request and issue."""

    def __init__(self, db: Database) -> None:
        self._table = Table(db, "marks")

    def put(self, event: Event, seen: LastSeen) -> None:
        self._table.insert(_key(event) | asdict(seen), replace=True)

    def get(self, event: Event) -> LastSeen:
        row = self._table.first(**_key(event))
        return as_record(row, LastSeen) if row else LastSeen()

    def owed(self, tenant: str, repo: Repo) -> list[Event]:
        """Return the events for a repository's missed webhooks that have yet to be handled."""
        where = f"tenant = ? AND repo = ? AND kind = ? AND owed > {Intent.RECORD}"
        rows = self._table.rows_where(where, [tenant, repo.key, SubjectKind.CHANGE])
        return [Event(tenant, SubjectKind.CHANGE, repo, row["number"], Intent(row["owed"])) for row in rows]

    def repos_with_owed(self, tenant: str) -> set[str]:
        """Return the keys of the repositories for which `owed` has events."""
        rows = self._table.rows_where(f"tenant = ? AND owed > {Intent.RECORD}", [tenant])
        return {row["repo"] for row in rows}

    def prune(self, before: Timestamp) -> None:
        """Delete old rows. Those of open pull requests stay, so that none is answered twice."""
        self._table.delete_where("read_at < ? AND NOT is_answered AND NOT owed", [before])


def _key(event: Event) -> Row:
    return {"tenant": event.tenant, "repo": event.repo.key, "kind": event.kind, "number": event.number}
