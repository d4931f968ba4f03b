"""The worker's heartbeat. A thread of its own writes it, so that it goes on through a long job."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from coralbot.domain import UserError
from coralbot.storage import StorageError
from coralbot.storage.queue import Queue
from coralbot.storage.queue.heartbeat import BEAT_SECONDS, HeartbeatRecord
from coralbot.storage.tenants import DataFolder

log = logging.getLogger(__name__)


class HeartbeatThread:
    def __init__(self, data: DataFolder, stuck_after_seconds: float) -> None:
        self._data = data
        self._patience = stuck_after_seconds
        self._progress_at = time.monotonic()

    def note_progress(self) -> None:
        self._progress_at = time.monotonic()

    @contextmanager
    def beating(self) -> Iterator[None]:
        self.note_progress()
        ended = threading.Event()
        thread = threading.Thread(target=self._beat_until, args=[ended], daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def _beat_until(self, ended: threading.Event) -> None:
        self._write(is_alive=True)
        while not ended.wait(min(BEAT_SECONDS, self._patience)):
            self._write(is_alive=True)
        self._write(is_alive=False)

    def _write(self, is_alive: bool) -> None:
        now, busy_for = time.time(), time.monotonic() - self._progress_at
        try:
            with closing(Queue.open(self._data)) as queue:
                queue.heartbeat.put(
                    HeartbeatRecord(now, now - busy_for + self._patience) if is_alive else None
                )
        except (StorageError, UserError) as error:
            log.error("The heartbeat cannot be written: %s", error)
