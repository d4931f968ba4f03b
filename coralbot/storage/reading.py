"""The data folder through connections that cannot write, and so never keep a writer waiting."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sqlite_utils import Database, Migrations

from coralbot.domain import Repo, UserError
from coralbot.domain.watching import Listing
from coralbot.storage import graph_schema, instance_schema, registry
from coralbot.storage.database import open_database, refuse_newer
from coralbot.storage.graph import Graph
from coralbot.storage.instance import Instance
from coralbot.storage.queue import Queue, schema
from coralbot.storage.recent import RecentPulls
from coralbot.storage.tenants import DataFolder, Tenant

Opener = Callable[[Path, Migrations], Database]


@dataclass(frozen=True)
class _ReadTenant(Tenant):
    open: Opener

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.open(self.folder / "graph.db", graph_schema.migrations))

    @cached_property
    def _models_db(self) -> Database:
        return self.open(self.folder / "models.db", registry.migrations)


class Reading:
    """For one thread. A database that does not exist yet reads as an empty one."""

    def __init__(self, data: DataFolder, stack: ExitStack) -> None:
        self.data = data
        self._stack = stack
        self.queue = Queue(self._open(data.root / "queue.db", schema.migrations))
        shared = self._open(data.root / "coralbot.db", instance_schema.migrations)
        self.instance = Instance(shared)
        self.recent = RecentPulls(shared)

    def listing(self, repo_key: str) -> Listing | None:
        repo = self._repos.get(repo_key)
        watched = self.queue.repos.latest(repo) if repo else None
        return watched.listing if watched else None

    @cached_property
    def _repos(self) -> dict[str, Repo]:
        watched = (each for tenant in self.queue.tenants.all() for each in self.queue.repos.of(tenant.name))
        return {each.listing.repo.key: each.listing.repo for each in watched}

    @contextmanager
    def tenant(self, name: str) -> Iterator[Tenant]:
        """Closed after the block, since hundreds of tenants would use up the process's files."""
        with ExitStack() as stack:
            yield _ReadTenant(
                self.data.root / "tenants" / name,
                lambda path, migrations: stack.enter_context(_read(path, migrations)),
            )

    def _open(self, path: Path, migrations: Migrations) -> Database:
        return self._stack.enter_context(_read(path, migrations))


@contextmanager
def reading(data: DataFolder) -> Iterator[Reading]:
    with ExitStack() as stack:
        yield Reading(data, stack)


def _read(path: Path, migrations: Migrations) -> Database:
    if not path.exists():
        return open_database(None, migrations)
    try:
        connection = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, isolation_level=None)
        db: Database = Database(connection, execute_plugins=False)
        refuse_newer(db, migrations, path)
    except sqlite3.Error as error:
        raise UserError(f"Cannot read {path}: {error}.") from error
    if not migrations.pending(db):
        return db
    with db:
        if migrations.applied(db):
            raise UserError(f"{path} is in an older format. `coralbot status` upgrades it.")
    # Another process is just creating it.
    return open_database(None, migrations)
