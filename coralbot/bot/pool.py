"""How jobs share the worker: the lock that they hold, and which of them may run at the same time.

A job holds the worker's lock except while it waits for the forge. So connections and caches need no locks of
their own, but anything may change during a call to the forge. Python runs one thread at a time anyway.
"""

import functools
import threading
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

from coralbot.storage.queue.jobs import Job, Task

# Each forge has threads of its own, so a slow one cannot take the other's.
MAX_JOBS_PER_FORGE = 32
# For each of sweeps and backfill, which leaves half of a forge's threads to events.
MAX_BACKGROUND_JOBS_PER_FORGE = 8
# GitHub allows each installation 100 requests at once, and a job sends up to 12.
MAX_EVENTS_PER_TENANT = 4
# These threads take only a tenant's first event. A job keeps its thread while it waits for the write
# throttle, so a few busy tenants would otherwise hold them all.
RESERVED_JOBS_PER_FORGE = 8

_Client = TypeVar("_Client")
_Value = TypeVar("_Value")


def may_start(task: Task, tenant: str, running: Collection[Job]) -> bool:
    """Whether a job of this task and tenant may run beside those that are running."""
    forge = tenant.partition("-")[0]
    on_forge = [job for job in running if job.event.tenant.startswith(forge)]
    in_tenant = [job.task for job in on_forge if job.event.tenant == tenant]
    # A check may find that a repository is gone or has new settings, so its tenant waits for it.
    if len(on_forge) >= MAX_JOBS_PER_FORGE or Task.CHECK in in_tenant:
        return False
    if task is Task.EVENT:
        is_crowded = len(on_forge) >= MAX_JOBS_PER_FORGE - RESERVED_JOBS_PER_FORGE
        return in_tenant.count(task) < (1 if is_crowded else MAX_EVENTS_PER_TENANT)
    if task.is_background:
        # A tenant's events go first. A sweep beside them would also find them, and run each again.
        is_full = [job.task for job in on_forge].count(task) >= MAX_BACKGROUND_JOBS_PER_FORGE
        return not (is_full or task in in_tenant or Task.EVENT in in_tenant)
    return True


class WorkerLock:
    """The lock on the worker's connections and caches."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holder: int | None = None
        self._sections: WeakValueDictionary[Hashable, threading.Lock] = WeakValueDictionary()

    @contextmanager
    def held(self) -> Iterator[None]:
        self._acquire()
        try:
            yield
        finally:
            self._release()

    @contextmanager
    def released(self) -> Iterator[None]:
        """Let other jobs run during the block. It does nothing on a thread that does not hold the lock."""
        if self._holder != threading.get_ident():
            yield
            return
        self._release()
        try:
            yield
        finally:
            self._acquire()

    @contextmanager
    def exclusive(self, *key: Hashable) -> Iterator[None]:
        """Run the block in one job at a time for each key, even while that job waits for the forge."""
        section = self._sections.setdefault(key, threading.Lock())
        with self.released():
            section.acquire()
        try:
            yield
        finally:
            section.release()

    def released_during_calls(self, client: _Client) -> _Client:
        """Wrap a forge's client, so that other jobs run while any of its methods does."""
        return cast(_Client, _ReleasingClient(client, self))

    def _acquire(self) -> None:
        self._lock.acquire()
        self._holder = threading.get_ident()

    def _release(self) -> None:
        self._holder = None
        self._lock.release()


class cached_property(functools.cached_property[_Value]):
    """A cached property that may call the forge.

    Python 3.11's holds one lock for all instances, so a second job would wait for it with the worker's lock.
    """

    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        super().__init__(compute)
        self.lock = nullcontext()


class _ReleasingClient:
    def __init__(self, client: object, lock: WorkerLock) -> None:
        self._client = client
        self._lock = lock

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._client, name)
        return self._lock.released()(found) if callable(found) else found
