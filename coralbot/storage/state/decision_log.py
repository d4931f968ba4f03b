"""The short-lived record of each pull request: what was decided, and which notes' commands have run."""

from collections.abc import Container, Sequence
from typing import NamedTuple

import msgspec
from sqlite_utils import Database

from coralbot.domain import DAY, Note, Timestamp
from coralbot.domain.redaction import redacted_decision
from coralbot.domain.state import Decision
from coralbot.storage.database import Table, to_json, transaction
from coralbot.storage.people_file import PeopleFile
from coralbot.storage.state.schema import PullKey

RETENTION_SECONDS = 30 * DAY
MAX_DECISIONS_PER_PULL = 20


class DecisionLog:
    """The latest decisions about each pull request."""

    def __init__(self, db: Database, people_file: PeopleFile) -> None:
        self._db = db
        self._table = Table(db, "decisions")
        self._people_file = people_file

    def put(self, pull: PullKey, decision: Decision) -> None:
        """Store a decision and delete the oldest, always keeping the latest that holds the comment."""
        if erased := self._people_file.erased:
            decision = redacted_decision(decision, erased)
        row = {"at": decision.at, "has_comment": decision.comment is not None, "record": to_json(decision)}
        with transaction(self._db):
            self._table.insert(pull._asdict() | row)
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
            for row_id, record in self._db.execute(sql, [key]).fetchall():
                found = msgspec.json.decode(record, type=Decision)
                found.dropped = [each for each in found.dropped if each.key != key or each.why not in reasons]
                self._table.update(row_id, {"record": to_json(found)})

    def prune(self, now: Timestamp) -> None:
        self._table.delete_where("at < ?", [now - RETENTION_SECONDS])

    def about(self, repo_key: str, number: int) -> list[Decision]:
        """Return a pull request's decisions, oldest first."""
        rows = self._table.select("id", repo=repo_key, number=number)
        return [msgspec.json.decode(row["record"], type=Decision) for row in rows]


class HandledNotes:
    """The notes whose commands have been run."""

    def __init__(self, db: Database) -> None:
        self._table = Table(db, "handled_notes")

    def put(self, pull: PullKey, note: Note, commands_run: Sequence[str]) -> None:
        row = {"note_id": note.key, "written_at": note.at, "commands_run": " ".join(commands_run)}
        self._table.insert(pull._asdict() | row, replace=True)

    def prune(self, now: Timestamp) -> None:
        self._table.delete_where("written_at < ?", [now - RETENTION_SECONDS])

    def keys(self, pull: PullKey) -> set[int]:
        return {row["note_id"] for row in self._table.select(repo=pull.repo, number=pull.number)}

    def last_runs(self, pull: PullKey) -> dict[str, Timestamp]:
        """Return when each command that has run on a pull request was last written."""
        rows = self._table.select("written_at", repo=pull.repo, number=pull.number)
        return {name: row["written_at"] for row in rows for name in row["commands_run"].split()}


class RecentPull(NamedTuple):
    """A pull request with decisions. `place` is the id of its latest one, and is used for paging."""

    place: int
    repo_key: str
    number: int


class RecentPulls:
    """The pull requests with the latest decisions, for the status page."""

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
        # Only the conditions in use, so that SQLite can choose an index for them.
        in_repo = "TRUE" if repo_key is None else "repo = :repo"
        if has_comment is None:
            is_older = "TRUE" if before is None else "id < :before"
            sql = f"""SELECT id AS place, repo, number FROM decisions AS latest WHERE {in_repo} AND {is_older}
                      AND id = (SELECT max(id) FROM decisions
                                WHERE (repo, number) = (latest.repo, latest.number))"""
        else:
            # Few may match, so this reads the index once and none of the large rows.
            sql = f"""SELECT max(id) AS place, repo, number FROM decisions WHERE {in_repo}
                      GROUP BY repo, number HAVING max(has_comment) = :has_comment
                      AND (:before IS NULL OR place < :before)"""
        rows = self._db.execute(f"{sql} ORDER BY place DESC LIMIT :limit", values)
        return [RecentPull(*row) for row in rows]
