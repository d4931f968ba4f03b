"""The bot's part in each pull request. Shadow mode has a record of its own, which leaves the real one be."""

import msgspec
from sqlite_utils import Database

from coralbot.domain.records import Thread
from coralbot.domain.redaction import redacted_thread
from coralbot.storage.database import transaction
from coralbot.storage.instance_schema import PullKey
from coralbot.storage.register import Register


class Threads:
    def __init__(self, db: Database, register: Register) -> None:
        self._db = db
        self._register = register

    def get(self, pull: PullKey, is_shadow: bool) -> Thread:
        sql = "SELECT record FROM threads WHERE repo = ? AND number = ? AND is_shadow = ?"
        row = self._db.execute(sql, [pull.repo, pull.number, is_shadow]).fetchone()
        return msgspec.json.decode(row[0], type=Thread) if row else Thread()

    def put(self, pull: PullKey, is_shadow: bool, thread: Thread) -> None:
        record = msgspec.json.encode(redacted_thread(thread, self._register.erased)).decode()
        with transaction(self._db):
            self._db.execute("REPLACE INTO threads VALUES (?, ?, ?, ?, ?)", [*pull, is_shadow, record])
