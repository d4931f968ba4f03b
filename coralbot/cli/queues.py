"""The data folder and queue that a command was pointed at."""

from pathlib import Path
from typing import TYPE_CHECKING

from coralbot.domain import UserError

if TYPE_CHECKING:
    from coralbot.storage.queue import Queue
    from coralbot.storage.tenants import DataFolder


def existing_folder(data: Path) -> "DataFolder":
    from coralbot.storage.databases import database_files
    from coralbot.storage.tenants import DataFolder

    if not database_files(folder := DataFolder(data)):
        raise UserError(f"There is no bot's data in {data}. Name its data folder with --data.")
    return folder


def open_queue(data: Path, tenant: str | None) -> "Queue":
    """A mistyped name must not look like a pause or an empty queue, while the real bot goes on."""
    from coralbot.bot.status import tenant_names
    from coralbot.storage.queue import Queue

    folder = existing_folder(data)
    queue = Queue.open(folder)
    if tenant is not None and tenant not in (names := tenant_names(folder, queue)):
        raise UserError(f"There is no tenant {tenant!r}. The tenants are: {', '.join(names) or 'none yet'}.")
    return queue
