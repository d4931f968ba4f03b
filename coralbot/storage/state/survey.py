"""The survey's consents, questions and answers. A consent applies to all tenants."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from sqlite_utils import Database

from coralbot.domain import Note, Timestamp
from coralbot.domain.state import QUESTION_INTERVAL_SECONDS, Consent, Question, Relevance, StockReason
from coralbot.storage.database import (
    Table,
    as_record,
    compact,
    connect,
    limit_wait_for_lock,
    to_json,
    transaction,
)
from coralbot.storage.people_file import PeopleFile
from coralbot.storage.state.schema import PullKey

_QUESTION = "repo = ? AND number = ? AND person = ?"
# Kept in the file's header and set with the deletion, so that a crash cannot lose it.
_NEEDS_COMPACTION = 1
_MAX_READER_WAIT_SECONDS = 0.25


class SurveyTotals(NamedTuple):
    """Participation counts, with no answers. `opted_in` counts people across all tenants."""

    opted_in: int
    asked: int
    answered: int


class SurveyStore:
    """The survey's tables."""

    def __init__(self, db: Database, people_file: PeopleFile) -> None:
        self._db = db
        self._consents = Table(db, "survey_consents")
        self._questions = Table(db, "survey_questions")
        self._people_file = people_file

    def consent(self, key: str) -> Consent | None:
        row = self._consents.first(person=key)
        if row is None or row["wording"] is None:
            return None
        return Consent(row["wording"], row["written_at"], row["last_asked_at"])

    def join(self, key: str, wording: str, note: Note) -> None:
        self._put_consent(key, wording, note)

    def withdraw(self, key: str, note: Note) -> None:
        """Withdraw a consent, and delete the person's questions and answers unless they consented later."""
        with transaction(self._db):
            self._put_consent(key, None, note)
            sql = "DELETE FROM survey_questions WHERE person = ? AND (asked_at <= ? OR ?)"
            if self._db.execute(sql, [key, note.at, self.consent(key) is None]).rowcount:
                self._db.execute(f"PRAGMA user_version = {_NEEDS_COMPACTION}")
        self.finish_deletions()

    def finish_deletions(self) -> None:
        """Clear withdrawn answers from the write-ahead log. Call it outside any transaction.

        If a reader or a crash got in the way, the next call does it.
        """
        if self._db.execute("PRAGMA user_version").fetchone()[0] != _NEEDS_COMPACTION:
            return
        _, _, path = self._db.execute("PRAGMA database_list").fetchone()
        with connect(path) as db:
            # Compacting would wait a minute for a long reader, and hold up every event meanwhile.
            limit_wait_for_lock(db, _MAX_READER_WAIT_SECONDS)
            is_blocked, *_ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if not is_blocked and (not path or compact(Path(path))):
            self._db.execute("PRAGMA user_version = 0")

    def _put_consent(self, key: str, wording: str | None, note: Note) -> None:
        """Store a consent, or a withdrawal as None. The later note wins; within a note, withdrawal does."""
        self._db.execute(
            """INSERT INTO survey_consents (person, wording, written_at, note_id) VALUES (?, ?, ?, ?)
               ON CONFLICT DO UPDATE
               SET wording = excluded.wording, written_at = excluded.written_at, note_id = excluded.note_id
               WHERE (excluded.written_at, excluded.note_id, excluded.wording IS NULL)
                     > (written_at, note_id, wording IS NULL)""",
            [key, wording, note.at, note.id],
        )

    def asked_on(self, pull: PullKey) -> dict[str, bool]:
        """Return, for each person asked here, whether the question is known to have been posted."""
        rows = self._questions.select(repo=pull.repo, number=pull.number)
        return {row["person"]: bool(row["is_posted"]) for row in rows}

    def put_questions(self, pull: PullKey, keys: Iterable[str], now: Timestamp) -> None:
        """Record questions before posting them, so that a lost reply cannot cause a second that week."""
        with transaction(self._db):
            for key in keys:
                sql = """INSERT INTO survey_questions (tenant, repo, number, person, asked_at)
                         VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET asked_at = excluded.asked_at"""
                self._db.execute(sql, [*pull, key, now])
                self._db.execute("UPDATE survey_consents SET last_asked_at = ? WHERE person = ?", [now, key])

    def confirm_questions(self, pull: PullKey, keys: Iterable[str]) -> None:
        rows = [(pull.repo, pull.number, key) for key in keys]
        with transaction(self._db):
            self._db.conn.executemany(f"UPDATE survey_questions SET is_posted = 1 WHERE {_QUESTION}", rows)

    def put_answer(
        self,
        pull: PullKey,
        key: str,
        note: Note,
        answer: tuple[Relevance, StockReason | None, str],
        area: Sequence[str],
    ) -> None:
        """Store an answer, replacing any that was written earlier."""
        blanked = self._people_file.erased.blanked
        answer, area = (*answer[:2], blanked(answer[2])), [blanked(folder) for folder in area]
        with transaction(self._db):
            self._db.execute(
                f"""UPDATE survey_questions
                    SET is_posted = 1, answered_at = ?, note_id = ?, relevance = ?, stock_reason = ?,
                        reason = ?, area = ?
                    WHERE {_QUESTION} AND (answered_at IS NULL OR (answered_at, note_id) <= (?, ?))""",
                [note.at, note.id, *answer, to_json(area), pull.repo, pull.number, key, note.at, note.id],
            )

    def declined(self, pull: PullKey) -> set[str]:
        """Return the keys of the people who answered A (not relevant) on this pull request."""
        rows = self._questions.select(repo=pull.repo, number=pull.number, relevance=Relevance.NONE)
        return {row["person"] for row in rows}

    def areas_declined(self, repo_key: str, since: Timestamp) -> dict[str, set[str]]:
        """Return, by person, the folders of the changes on which they answered A (not relevant)."""
        sql = """SELECT person, value FROM survey_questions, json_each(area)
                 WHERE repo = ? AND relevance = ? AND answered_at >= ?"""
        areas = defaultdict(set)
        for key, folder in self._db.execute(sql, [repo_key, Relevance.NONE, since]):
            areas[key].add(folder)
        return dict(areas)

    def of_tenant(self, tenant: str) -> list[Question]:
        rows = self._questions.select("asked_at, rowid", tenant=tenant, is_posted=True)
        return [as_record(row, Question) for row in rows]

    def totals(self, tenant: str) -> SurveyTotals:
        sql = """SELECT (SELECT count(wording) FROM survey_consents), count(*), count(relevance)
                 FROM survey_questions WHERE tenant = ? AND is_posted"""
        return SurveyTotals(*self._db.execute(sql, [tenant]).fetchone())

    def prune(self, now: Timestamp) -> None:
        """Delete withdrawals and unposted questions after a week, which outlasts a late `survey on`."""
        since = [now - QUESTION_INTERVAL_SECONDS]
        self._consents.delete_where("wording IS NULL AND written_at < ?", since)
        self._questions.delete_where("NOT is_posted AND asked_at < ?", since)
