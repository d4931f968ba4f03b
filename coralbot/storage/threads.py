"""The bot's part in each pull request. Shadow mode has a record of its own, which leaves the real one be."""

import msgspec
from sqlite_utils import Database

from coralbot.domain.records import Thread
from coralbot.storage.database import transaction
from coralbot.storage.instance_schema import PullKey


class Threads:
    def __init__(self, db: Database) -> None:
        self._db = db

    def get(self, pull: PullKey, is_shadow: bool) -> Thread:
        sql = "SELECT record FROM threads WHERE repo = ? AND number = ? AND is_shadow = ?"
        row = self._db.execute(sql, [pull.repo, pull.number, is_shadow]).fetchone()
        return msgspec.json.decode(row[0], type=Thread) if row else Thread()

    def put(self, pull: PullKey, is_shadow: bool, thread: Thread) -> None:
        record = msgspec.json.encode(thread).decode()
        with transaction(self._db):
            self._db.execute("REPLACE INTO threads VALUES (?, ?, ?, ?, ?)", [*pull, is_shadow, record])
