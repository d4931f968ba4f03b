"""queue.db: what arrived, what is left to do, and what is watched.

It is a file of its own, so that no other write keeps a webhook waiting.
"""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Self

from sqlite_utils import Database

from coralbot.domain import Delivery, Event, ForgeKind, Repo, SubjectKind, Timestamp
from coralbot.domain.sync import TenantStatus
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.database import Mode, Table, as_record, open_database, transaction
from coralbot.storage.queue.jobs import JobQueue
from coralbot.storage.queue.repositories import Backfills, LastSeenStore, WatchedRepos, WatchedTenants
from coralbot.storage.queue.schema import migrations
from coralbot.storage.queue.worker_state import Heartbeat, Pauses, RecentWrites

UNPLACED = frozenset(kind.unplaced for kind in ForgeKind)
"""The names that stand for the tenant of an event whose webhook does not say which tenant it is."""

_REPO_TABLES = ("jobs", "deliveries", "marks", "backfills", "bookmarks", "repos")


@dataclass(frozen=True)
class ReceivedDelivery:
    """The record of one webhook."""

    id: str
    name: str
    at: Timestamp


class Deliveries:
    """The log of webhooks. No payload is kept, and ids are not unique, since a redelivery must run."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._table = Table(db, "deliveries")

    def put(self, received: ReceivedDelivery, event: Event) -> None:
        self._db.execute(
            "INSERT INTO deliveries (id, name, tenant, kind, repo, number, at) VALUES (?, ?, ?, ?, ?, ?, ?)",
            [received.id, received.name, event.tenant, event.kind, event.repo.key, event.number, received.at],
        )

    def about(self, repo_key: str, number: int) -> list[ReceivedDelivery]:
        """Return the deliveries about one pull request, oldest first."""
        rows = self._table.select("rowid", repo=repo_key, number=number, kind=SubjectKind.CHANGE)
        return [as_record(row, ReceivedDelivery) for row in rows]

    def prune(self, before: Timestamp) -> None:
        self._table.delete_where("at < ?", [before])


class Queue:
    """The tables of queue.db, on one connection for one thread at a time."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self.jobs = JobQueue(db)
        self.deliveries = Deliveries(db)
        self.tenants = WatchedTenants(db)
        self.repos = WatchedRepos(db)
        self.backfills = Backfills(db)
        self.last_seen = LastSeenStore(db)
        self.pauses = Pauses(db)
        self.writes = RecentWrites(db)
        self.heartbeat = Heartbeat(db)

    @classmethod
    def open(cls, data: DataFolder) -> Self:
        data.create()
        return cls(open_database(data.queue_path, migrations))

    @classmethod
    def inspect(cls, data: DataFolder) -> Self:
        """Open the database without creating it. Where the bot has never run, it is empty."""
        return cls(open_database(data.queue_path, migrations, Mode.EXISTING))

    @classmethod
    def empty(cls) -> Self:
        return cls(open_database(None, migrations))

    def close(self) -> None:
        self._db.close()

    def commit_without_sync(self) -> None:
        """Commit without a sync, and so hold the lock only briefly.

        A power cut can then undo this connection's latest commits, which makes their jobs run again.
        """
        self._db.execute("PRAGMA synchronous = NORMAL")

    def is_paused(self, tenant: str | None = None) -> bool:
        """Return whether the whole bot, or at least this tenant, is paused."""
        return self.pauses.since(tenant) is not None

    def atomically(self) -> AbstractContextManager[None]:
        """Run the block in one transaction. Webhooks wait for it, so it must not call a forge."""
        return transaction(self._db)

    def receive(self, delivery: Delivery, now: float) -> None:
        """Commit a delivery's record and its jobs together."""
        with self.atomically():
            for event in map(self._with_tenant, delivery.events):
                self.deliveries.put(ReceivedDelivery(delivery.id, delivery.name, int(now)), event)
                self.jobs.add(event, now, delivery.id)
                tenant = self.tenants.get(event.tenant)
                if tenant and tenant.standing is not TenantStatus.ACTIVE:
                    # Its jobs are held, but the event suggests that it is back.
                    self.jobs.add(Event(event.tenant, SubjectKind.TENANT), now, delivery.id)

    def _with_tenant(self, event: Event) -> Event:
        """Fill in the tenant of an event whose webhook gave none, if its repository is known."""
        watched = self.repos.latest(event.repo) if event.tenant in UNPLACED else None
        if watched is None or watched.removed_at is not None:
            return event
        tenant = self.tenants.get(watched.listing.tenant)
        if tenant and tenant.standing is not TenantStatus.ACTIVE:
            # The project may have left this tenant, whose jobs are held, so the worker asks the forge.
            return event
        return replace(event, tenant=watched.listing.tenant)

    def forget_repo(self, tenant: str, repo: Repo) -> None:
        with self.atomically():
            for table in _REPO_TABLES:
                self._db.execute(f"DELETE FROM {table} WHERE tenant = ? AND repo = ?", [tenant, repo.key])
            self._forget_names()

    def forget_tenant(self, tenant: str) -> None:
        with self.atomically():
            for table in (*_REPO_TABLES, "lanes", "pauses", "tenants"):
                self._db.execute(f"DELETE FROM {table} WHERE tenant = ?", [tenant])
            self._forget_names()

    def _forget_names(self) -> None:
        self._db.execute("DELETE FROM repo_names WHERE repo NOT IN (SELECT repo FROM repos)")
