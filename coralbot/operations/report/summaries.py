"""Outcomes that take too long to read during a request.

A child process reads them, so that they never slow the web server. They are kept only in memory.
"""

import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import msgspec
from cachetools import LRUCache

from coralbot.domain import LATEST_TIME, Timestamp, UserError
from coralbot.operations.report.history import Period
from coralbot.operations.report.outcomes import Outcomes, read_outcomes, recent_weeks
from coralbot.processes import describe_exit
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.people_file import PeopleEntries, PeopleFile
from coralbot.storage.read_only import ReadOnlyData, open_read_only

FRESH_SECONDS = 300
MAX_AGE_SECONDS = 86_400
MAX_SUMMARIES = 100


def tenant_outcomes(read: ReadOnlyData, name: str, repo: str | None, now: Timestamp) -> Outcomes:
    """Read one tenant's recent weeks and its whole experiment, with names."""
    with read.tenant(name) as tenant:
        period, always = recent_weeks([tenant], now + 1), Period(0, LATEST_TIME)
        return read_outcomes([tenant], read.state, repo, period, always, now, has_names=True)


@dataclass
class _Summary:
    outcomes: Outcomes | None = None
    failure: str | None = None
    is_being_read: bool = False


class Summaries:
    """The latest outcomes of each tenant or repository that was asked for."""

    def __init__(self) -> None:
        self._summaries: LRUCache[tuple[object, ...], _Summary] = LRUCache(MAX_SUMMARIES)
        self._people: PeopleEntries | None = None
        self._lock = threading.Lock()
        self._reading = threading.Lock()

    def latest(self, data: DataFolder, name: str, repo: str | None, now: Timestamp) -> Outcomes | None:
        """Return what was last read, if anything, without waiting. If it is stale, start to read again."""
        key, people = (data.root, name, repo), PeopleFile(data.root).entries
        with self._lock:
            # No summary may show someone who has been erased since it was read.
            if people != self._people:
                self._summaries.clear()
                self._people = people
            summary = self._summaries.setdefault(key, _Summary())
            if failure := summary.failure:
                del self._summaries[key]
                raise UserError(f"Reading the outcomes failed: {failure}")
            age = now - summary.outcomes.as_of if summary.outcomes else MAX_AGE_SECONDS
            if age >= FRESH_SECONDS and not summary.is_being_read:
                summary.is_being_read = True
                arguments = [str(data.root), name, repo or ""]
                threading.Thread(target=self._read, args=(summary, arguments), daemon=True).start()
            return summary.outcomes if age < MAX_AGE_SECONDS else None

    def _read(self, summary: _Summary, arguments: list[str]) -> None:
        try:
            with self._reading:
                command = [sys.executable, "-P", "-m", __name__, *arguments]
                child = subprocess.run(command, capture_output=True, check=False)
            if child.returncode:
                last_line = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                summary.failure = last_line or describe_exit(child.returncode)
            else:
                summary.outcomes = msgspec.json.decode(child.stdout, type=Outcomes)
        except OSError as error:
            summary.failure = str(error)
        finally:
            summary.is_being_read = False


def _main(root: str, name: str, repo: str) -> None:
    with open_read_only(DataFolder(Path(root))) as read:
        outcomes = tenant_outcomes(read, name, repo or None, int(time.time()))
    sys.stdout.buffer.write(msgspec.json.encode(outcomes))


if __name__ == "__main__":
    _main(*sys.argv[1:])
