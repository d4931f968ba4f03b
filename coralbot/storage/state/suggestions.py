"""The state of the bot's comment, and the record of its suggestions, abstentions and experiment groups."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import msgspec
from sqlite_utils import Database

from coralbot.domain import SkipReason, Timestamp
from coralbot.domain.redaction import redacted_comment_state
from coralbot.domain.state import CommentState, PostedReviewer
from coralbot.storage.database import AMONG, Table, as_record, to_json, transaction
from coralbot.storage.people_file import PeopleFile
from coralbot.storage.state.schema import PullKey


class SuggestionRecord(NamedTuple):
    """One person suggested on one pull request. `at` and `probability` are from the first time."""

    repo: str
    number: int
    is_shadow: bool
    person: str
    at: Timestamp
    probability: float | None
    requested_at: Timestamp | None


class Abstention(NamedTuple):
    """A pull request on which the bot suggested nobody. `reason` is the name of a `SkipReason`."""

    repo: str
    number: int
    is_shadow: bool
    reason: str
    at: Timestamp


class SuggestionLog:
    """Everyone who has been suggested on each pull request."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._table = Table(db, "named")

    def put(self, pull: PullKey, is_shadow: bool, listed: Iterable[PostedReviewer], now: Timestamp) -> None:
        """Record who is in the comment now. People who have left it stay on record."""
        rows = [(*pull, is_shadow, each.key, each.graph_key, now, each.probability) for each in listed]
        with transaction(self._db):
            sql = "UPDATE named SET is_listed = 0 WHERE repo = ? AND number = ? AND is_shadow = ?"
            self._db.execute(sql, [pull.repo, pull.number, is_shadow])
            self._db.conn.executemany(
                """INSERT INTO named
                   (tenant, repo, number, is_shadow, person, graph_key, at, probability, is_listed)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, 1) ON CONFLICT DO UPDATE SET is_listed = 1""",
                rows,
            )

    def put_requested(self, pull: PullKey, is_shadow: bool, keys: Iterable[str], now: Timestamp) -> None:
        """Record the first time that the bot requested these people's reviews."""
        sql = """UPDATE named SET requested_at = coalesce(requested_at, ?)
                 WHERE repo = ? AND number = ? AND is_shadow = ? AND person = ?"""
        with transaction(self._db):
            self._db.conn.executemany(sql, [(now, pull.repo, pull.number, is_shadow, key) for key in keys])

    def ever_on(self, pull: PullKey, is_shadow: bool) -> set[str]:
        """Return the keys of everyone ever suggested on a pull request."""
        rows = self._table.select(repo=pull.repo, number=pull.number, is_shadow=is_shadow)
        return {row["person"] for row in rows}

    def named_on(self, pull: PullKey) -> dict[str, Timestamp]:
        """Return the keys of everyone whom the posted comment ever named, with when it first did."""
        rows = self._table.select(repo=pull.repo, number=pull.number, is_shadow=False)
        return {row["person"]: row["at"] for row in rows}

    def listed_on(self, pull: PullKey) -> dict[str, Timestamp]:
        """Return the keys of the people in the posted comment, with when each was first suggested."""
        rows = self._table.select(repo=pull.repo, number=pull.number, is_listed=True, is_shadow=False)
        return {row["person"]: row["at"] for row in rows}

    def turns(
        self, pull: PullKey, is_shadow: bool, since: Timestamp, limit: int, repos: Collection[str] | None
    ) -> list[tuple[str, str]]:
        """Return both keys of each person named first or requested on the tenant's other pull requests.

        They are the latest `limit`, oldest first. With `repos`, only those repositories count.
        """
        sql = f"""SELECT person, graph_key FROM named LEFT JOIN threads USING (repo, number, is_shadow)
                  WHERE named.tenant = ? AND (repo, number) != (?, ?) AND at >= ? AND is_shadow <= ?
                    AND (? OR repo {AMONG})
                    AND (requested_at IS NOT NULL OR person = json_extract(record, '$.showing.listed[0].key'))
                  ORDER BY at DESC, named.rowid DESC LIMIT ?"""
        values = [*pull, since, is_shadow, repos is None, to_json(list(repos or ())), limit]
        return list(self._db.execute(sql, values))[::-1]

    def graph_keys(self, tenant: str, since: Timestamp) -> dict[str, str]:
        """Return the key by which the graph knew each suggested person, as imported history has no ids."""
        sql = "SELECT DISTINCT person, graph_key FROM named WHERE tenant = ? AND at >= ?"
        return dict(self._db.execute(sql, [tenant, since]))

    def of_tenant(self, tenant: str, since: Timestamp = 0) -> list[SuggestionRecord]:
        rows = self._table.rows_where("tenant = ? AND at >= ?", [tenant, since], "at, rowid")
        return [as_record(row, SuggestionRecord) for row in rows]


class Abstentions:
    """The first abstention for each reason on each pull request."""

    def __init__(self, db: Database) -> None:
        self._table = Table(db, "abstentions")

    def put(self, pull: PullKey, is_shadow: bool, reason: SkipReason, now: Timestamp) -> None:
        row = {**pull._asdict(), "is_shadow": is_shadow, "reason": reason.name, "at": now}
        self._table.insert(row, ignore=True)

    def of_tenant(self, tenant: str) -> list[Abstention]:
        return [as_record(row, Abstention) for row in self._table.select("at, rowid", tenant=tenant)]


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


class Assignment(NamedTuple):
    """One pull request's group. `share` is `experiment.holdout` as it was `at` the time of assignment."""

    repo: str
    number: int
    is_held_out: bool
    share: float
    at: Timestamp


class Assignments:
    """The pull requests that are in the experiment, held out or treated."""

    def __init__(self, db: Database) -> None:
        self._table = Table(db, "assignments")

    def put(self, pull: PullKey, is_held_out: bool, share: float, now: Timestamp) -> None:
        """Record a pull request's group, unless it has one."""
        row = {**pull._asdict(), "is_held_out": is_held_out, "share": share, "at": now}
        self._table.insert(row, ignore=True)

    def get(self, repo_key: str, number: int) -> Assignment | None:
        row = self._table.first(repo=repo_key, number=number)
        return as_record(row, Assignment) if row else None

    def is_held_out(self, pull: PullKey) -> bool:
        return self._table.first(repo=pull.repo, number=pull.number, is_held_out=True) is not None

    def count(self, tenant: str, limit: int) -> int:
        """Count a tenant's assignments, up to a limit."""
        return len(list(self._table.rows_where("tenant = ?", [tenant], select="at", limit=limit)))

    def of_tenant(self, tenant: str) -> list[Assignment]:
        """Return a tenant's assignments, oldest first."""
        return [as_record(row, Assignment) for row in self._table.select("at, rowid", tenant=tenant)]
