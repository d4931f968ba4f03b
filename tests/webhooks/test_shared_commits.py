import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from coralbot.bot.outsiders import OutsiderWebhooks
from coralbot.domain import Delivery, Event, Repo, SubjectKind
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.queue import Queue
from coralbot.webhooks.app import _Inbox

REPO = Repo("example/shop")
COUNT = 5


class BarrierLock:
    """A lock that lets nobody in until every thread waits for it."""

    def __init__(self):
        self._all_wait, self._lock = threading.Barrier(COUNT), threading.Lock()

    def __enter__(self):
        self._all_wait.wait(60)
        self._lock.acquire()

    def __exit__(self, *error):
        self._lock.release()


@pytest.mark.parametrize("failures", [0, 1, COUNT])
def test_waiting_webhooks_share_a_commit_and_only_the_stored_are_acknowledged(
    tmp_path, monkeypatch, failures
):
    data, receive, writers = DataFolder(tmp_path), Queue.receive, []
    queue, inbox = Queue.open(data), _Inbox(data, BarrierLock(), {}, OutsiderWebhooks(), time.time)

    def failing_at_first(queue, delivery, now):
        receive(queue, delivery, now)
        if queue not in writers:
            writers.append(queue)
        if len(writers) <= failures:
            raise sqlite3.OperationalError("database or disk is full")

    def status_of(number):
        event = Event("github-1", SubjectKind.CHANGE, REPO, number)
        return inbox.accept(Delivery(str(number), "opened", (event,)))[1]

    monkeypatch.setattr(Queue, "receive", failing_at_first)
    with ThreadPoolExecutor(COUNT) as pool:
        statuses = list(pool.map(status_of, range(COUNT)))
    assert sorted(statuses) == [202] * (COUNT - failures) + [503] * failures
    assert [len(queue.deliveries.about(REPO.key, n)) for n in range(COUNT)] == [s == 202 for s in statuses]
    assert len(writers) == min(failures + 1, COUNT)
