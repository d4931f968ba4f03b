"""The bot's part in each pull request. Shadow mode has a record of its own, which leaves the real one be."""

import msgspec
from sqlite_utils import Database

from coralbot.domain.redaction import redacted_comment_state
from coralbot.domain.state import CommentState
from coralbot.storage.database import transaction
from coralbot.storage.people_file import PeopleFile
from coralbot.storage.state.schema import PullKey


class CommentStates:
    def __init__(self, db: Database, people_file: PeopleFile) -> None:
        self._db = db
        self._people_file = people_file

    def get(self, pull: PullKey, is_shadow: bool) -> CommentState:
        sql = "SELECT record FROM threads WHERE repo = ? AND number = ? AND is_shadow = ?"
        row = self._db.execute(sql, [pull.repo, pull.number, is_shadow]).fetchone()
        return msgspec.json.decode(row[0], type=CommentState) if row else CommentState()

    def put(self, pull: PullKey, is_shadow: bool, thread: CommentState) -> None:
        record = msgspec.json.encode(redacted_comment_state(thread, self._people_file.erased)).decode()
        with transaction(self._db):
            self._db.execute("REPLACE INTO threads VALUES (?, ?, ?, ?, ?)", [*pull, is_shadow, record])
