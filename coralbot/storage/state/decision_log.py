"""The short-lived record of each pull request: what was decided, and which notes' commands have run."""

from collections.abc import Container, Sequence
from typing import NamedTuple

import msgspec
from sqlite_utils import Database

from coralbot.domain import DAY, Note, Timestamp
from coralbot.domain.redaction import redacted_decision
from coralbot.domain.state import Decision
from coralbot.storage.database import transaction
from coralbot.storage.people_file import PeopleFile
from coralbot.storage.state.schema import PullKey

RETENTION_SECONDS = 30 * DAY
MAX_DECISIONS_PER_PULL = 20


class DecisionLog:
    def __init__(self, db: Database, people_file: PeopleFile) -> None:
        self._db = db
        self._people_file = people_file

    def put(self, pull: PullKey, decision: Decision) -> None:
        """Older ones make way, but for the latest that holds the comment."""
        if erased := self._people_file.erased:
            decision = redacted_decision(decision, erased)
        row = [*pull, decision.at, decision.comment is not None, msgspec.json.encode(decision).decode()]
        with transaction(self._db):
            self._db.execute("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?, NULL)", row)
            self._db.execute(
                """WITH own AS (SELECT id, has_comment FROM decisions WHERE repo = ? AND number = ?)
                   DELETE FROM decisions
                   WHERE id IN (SELECT id FROM own ORDER BY id DESC LIMIT -1 OFFSET ?)
                     AND id IS NOT (SELECT max(id) FROM own WHERE has_comment)""",
                [pull.repo, pull.number, MAX_DECISIONS_PER_PULL],
            )

    def forget_drops(self, key: str, reasons: Container[str]) -> None:
        """Leave no trace that this person was dropped for one of these reasons."""
        with transaction(self._db):
            sql = "SELECT id, record FROM decisions WHERE instr(record, json_quote(?))"
            for row, record in self._db.execute(sql, [key]).fetchall():
                found = msgspec.json.decode(record, type=Decision)
                found.dropped = [each for each in found.dropped if each.key != key or each.why not in reasons]
                rewritten = msgspec.json.encode(found).decode()
                self._db.execute("UPDATE decisions SET record = ? WHERE id = ?", [rewritten, row])

    def prune(self, now: Timestamp) -> None:
        self._db.execute("DELETE FROM decisions WHERE at < ?", [now - RETENTION_SECONDS])

    def about(self, repo_key: str, number: int) -> list[Decision]:
        """Oldest first."""
        sql = "SELECT record FROM decisions WHERE repo = ? AND number = ? ORDER BY id"
        rows = self._db.execute(sql, [repo_key, number])
        return [msgspec.json.decode(record, type=Decision) for (record,) in rows]


class HandledNotes:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, pull: PullKey, note: Note, commands_run: Sequence[str]) -> None:
        row = [*pull, note.key, note.at, " ".join(commands_run)]
        with transaction(self._db):
            self._db.execute("REPLACE INTO handled_notes VALUES (?, ?, ?, ?, ?, ?)", row)

    def prune(self, now: Timestamp) -> None:
        self._db.execute("DELETE FROM handled_notes WHERE written_at < ?", [now - RETENTION_SECONDS])

    def keys(self, pull: PullKey) -> set[int]:
        sql = "SELECT note_id FROM handled_notes WHERE repo = ? AND number = ?"
        return {note_id for (note_id,) in self._db.execute(sql, [pull.repo, pull.number])}

    def last_runs(self, pull: PullKey) -> dict[str, Timestamp]:
        """For each command that has run here, when it was last written."""
        sql = "SELECT commands_run, written_at FROM handled_notes WHERE repo = ? AND number = ? ORDER BY 2"
        rows = self._db.execute(sql, [pull.repo, pull.number])
        return {name: written_at for names, written_at in rows for name in names.split()}


class RecentPull(NamedTuple):
    """`place` rises with the time of its latest decision."""

    place: int
    repo_key: str
    number: int


class RecentPulls:
    def __init__(self, db: Database) -> None:
        self._db = db

    def newest(
        self,
        limit: int,
        before: int | None = None,
        repo_key: str | None = None,
        has_comment: bool | None = None,
    ) -> list[RecentPull]:
        values = {"limit": limit, "before": before, "repo": repo_key, "has_comment": has_comment}
        own = "FROM decisions WHERE repo = latest.repo AND number = latest.number"
        # Only the conditions in use, so that SQLite can choose an index for them.
        filters = {
            "before": "AND id < :before",
            "repo": "AND repo = :repo",
            "has_comment": f"""AND has_comment <= :has_comment
                               AND EXISTS (SELECT 1 {own} AND has_comment) = :has_comment""",
        }
        conditions = " ".join(sql for name, sql in filters.items() if values[name] is not None)
        rows = self._db.execute(
            f"""SELECT id, repo, number FROM decisions AS latest
                WHERE id = (SELECT max(id) {own}) {conditions} ORDER BY id DESC LIMIT :limit""",
            values,
        )
        return [RecentPull(*row) for row in rows]
