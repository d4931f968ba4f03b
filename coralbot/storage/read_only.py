"""The data folder through connections that cannot write, and so never keep a writer waiting."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sqlite_utils import Database, Migrations

from coralbot.domain import UserError
from coralbot.domain.sync import RepoListing
from coralbot.storage import model_registry
from coralbot.storage.data_folder import DataFolder, Tenant
from coralbot.storage.database import open_database, refuse_newer
from coralbot.storage.graph import Graph
from coralbot.storage.graph import schema as graph_schema
from coralbot.storage.queue import Queue, schema
from coralbot.storage.state import BotState
from coralbot.storage.state import schema as instance_schema
from coralbot.storage.state.decision_log import RecentPulls

Opener = Callable[[Path, Migrations], Database]


@dataclass(frozen=True)
class _ReadOnlyTenant(Tenant):
    open: Opener

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.open(self.folder / "graph.db", graph_schema.migrations))

    @cached_property
    def _models_db(self) -> Database:
        return self.open(self.folder / "models.db", model_registry.migrations)


class ReadOnlyData:
    """For one thread. A database that does not exist yet reads as an empty one."""

    def __init__(self, data: DataFolder, stack: ExitStack) -> None:
        self.data = data
        open_ = _opener(stack)
        self.queue = Queue(open_(data.root / "queue.db", schema.migrations))
        shared = open_(data.root / "coralbot.db", instance_schema.migrations)
        self.state = BotState(shared)
        self.recent = RecentPulls(shared)

    def listing(self, repo_key: str) -> RepoListing | None:
        watched = self.queue.repos.by_key(repo_key)
        return watched.listing if watched else None

    @contextmanager
    def tenant(self, name: str) -> Iterator[Tenant]:
        """Closed after the block, since hundreds of tenants would use up the process's files."""
        with ExitStack() as stack:
            yield _ReadOnlyTenant(self.data.root / "tenants" / name, _opener(stack))


@contextmanager
def open_read_only(data: DataFolder) -> Iterator[ReadOnlyData]:
    with ExitStack() as stack:
        yield ReadOnlyData(data, stack)


def _opener(stack: ExitStack) -> Opener:
    return lambda path, migrations: stack.enter_context(closing(_read(path, migrations)))


def _read(path: Path, migrations: Migrations) -> Database:
    if not path.exists():
        return open_database(None, migrations)
    try:
        connection = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, isolation_level=None)
        db = Database(connection, execute_plugins=False)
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
