"""Read-only access to the data folder, which never keeps a writer waiting."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager

from sqlite_utils import Database

from coralbot.domain.sync import RepoListing
from coralbot.storage.data_folder import DataFolder, Tenant
from coralbot.storage.database import Mode, open_database
from coralbot.storage.queue import Queue
from coralbot.storage.queue import schema as queue_schema
from coralbot.storage.state import BotState
from coralbot.storage.state import schema as state_schema
from coralbot.storage.state.decision_log import RecentPulls


class ReadOnlyData:
    """Read-only connections for one thread. A database that does not exist yet reads as empty."""

    def __init__(self, data: DataFolder, queue_db: Database, state_db: Database) -> None:
        self.data = data
        self.queue = Queue(queue_db)
        self.state = BotState(state_db)
        self.recent = RecentPulls(state_db)

    def listing(self, repo_key: str) -> RepoListing | None:
        watched = self.queue.repos.by_key(repo_key)
        return watched.listing if watched else None

    def tenant(self, name: str) -> AbstractContextManager[Tenant]:
        """Open a tenant for one block only, since hundreds of them would use up the file descriptors."""
        return closing(Tenant(self.data.tenants_folder / name, Mode.READ_ONLY))


@contextmanager
def open_read_only(data: DataFolder) -> Iterator[ReadOnlyData]:
    with (
        open_database(data.queue_path, queue_schema.migrations, Mode.READ_ONLY) as queue_db,
        open_database(data.state_path, state_schema.migrations, Mode.READ_ONLY) as state_db,
    ):
        yield ReadOnlyData(data, queue_db, state_db)
