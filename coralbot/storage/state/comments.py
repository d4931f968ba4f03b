"""The state of the bot's comment on each pull request."""

import msgspec
from sqlite_utils import Database

from coralbot.domain.redaction import redacted_comment_state
from coralbot.domain.state import CommentState
from coralbot.storage.database import Table, to_json
from coralbot.storage.people_file import PeopleFile
from coralbot.storage.state.schema import PullKey


class CommentStates:
    """Each pull request's `CommentState`. Shadow mode has its own, separate from the real one."""

    def __init__(self, db: Database, people_file: PeopleFile) -> None:
        self._table = Table(db, "threads")
        self._people_file = people_file

    def get(self, pull: PullKey, is_shadow: bool) -> CommentState:
        row = self._table.first(repo=pull.repo, number=pull.number, is_shadow=is_shadow)
        return msgspec.json.decode(row["record"], type=CommentState) if row else CommentState()

    def put(self, pull: PullKey, is_shadow: bool, state: CommentState) -> None:
        record = to_json(redacted_comment_state(state, self._people_file.erased))
        self._table.insert({**pull._asdict(), "is_shadow": is_shadow, "record": record}, replace=True)
