"""Each person's preferences and open reviews, across all tenants."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from sqlite_utils import Database

from coralbot.domain import DAY, Note, Timestamp
from coralbot.domain.state import Preferences, ReviewStage
from coralbot.storage.database import AMONG, Table, to_json, transaction
from coralbot.storage.people_file import PeopleFile
from coralbot.storage.state.schema import PullKey

# An abandoned pull request must not count as anyone's load.
OPEN_REVIEW_RETENTION_SECONDS = 30 * DAY


class PreferenceStore:
    """The preferences that people have set with commands."""

    def __init__(self, db: Database, people_file: PeopleFile) -> None:
        self._db = db
        self._people_file = people_file

    def get(self, key: str) -> Preferences:
        """Return a person's preferences. Among linked identities, the later note wins."""
        sql = f"SELECT name, value FROM preferences WHERE person {AMONG} ORDER BY written_at, note_id"
        values = dict(self._db.execute(sql, [to_json(self._people_file.links.keys_of(key))]))
        return Preferences(bool(values.pop("is_opted_out", False)), **values)

    def absent_since(self, key: str, now: Timestamp) -> Timestamp | None:
        """Return when a person last said that they opt out or are away, if that still holds."""
        preferences = self.get(key)
        names = {"is_opted_out": preferences.is_opted_out, "away_until": preferences.is_away(now)}
        sql = f"SELECT name, written_at FROM preferences WHERE person {AMONG}"
        rows = self._db.execute(sql, [to_json(self._people_file.links.keys_of(key))])
        return max((at for name, at in rows if names.get(name)), default=None)

    def put(self, key: str, name: str, value: int | None, note: Note) -> None:
        """Set one field of `Preferences`. The later note wins, in whatever order they arrive."""
        self._db.execute(
            """INSERT INTO preferences (person, name, value, written_at, note_id) VALUES (?, ?, ?, ?, ?)
               ON CONFLICT DO UPDATE
               SET value = excluded.value, written_at = excluded.written_at, note_id = excluded.note_id
               WHERE (excluded.written_at, excluded.note_id) >= (written_at, note_id)""",
            [key, name, value, note.at, note.id],
        )


class OpenReviews:
    """Whose review each pull request is waiting for, which the graph does not record."""

    def __init__(self, db: Database, people_file: PeopleFile) -> None:
        self._db = db
        self._table = Table(db, "open_reviews")
        self._people_file = people_file

    def put(self, pull: PullKey, stages: Mapping[str, ReviewStage], now: Timestamp) -> None:
        with transaction(self._db):
            self._table.delete_where("repo = ? AND number = ?", [pull.repo, pull.number])
            self._add(pull, stages, now)

    def put_in_flight(self, pull: PullKey, keys: Iterable[str], now: Timestamp) -> None:
        """Count requests before they are sent. The next `put` replaces them with what was really asked."""
        self._add(pull, dict.fromkeys(keys, ReviewStage.IN_FLIGHT), now)

    def _add(self, pull: PullKey, stages: Mapping[str, ReviewStage], now: Timestamp) -> None:
        for key, stage in stages.items():
            if not self._people_file.erased.covers_key(key):
                row = {**pull._asdict(), "person": key, "seen_at": now, "stage": stage.value}
                self._table.insert(row, ignore=True)

    def on(self, pull: PullKey) -> list[str]:
        return [row["person"] for row in self._table.select(repo=pull.repo, number=pull.number)]

    def of_tenant(self, tenant: str) -> list[tuple[str, int, str]]:
        """Return the repository's key, the number and the person's key of each."""
        return list(
            self._db.execute("SELECT repo, number, person FROM open_reviews WHERE tenant = ?", [tenant])
        )

    def prune(self, now: Timestamp) -> None:
        self._table.delete_where("seen_at < ?", [now - OPEN_REVIEW_RETENTION_SECONDS])

    def elsewhere(
        self, pull: PullKey, repos: Collection[str] | None = None, stages: Iterable[ReviewStage] = ReviewStage
    ) -> dict[str, int]:
        """Count each person's open reviews on other pull requests, in these repositories or in all.

        They are by `Person.key`, and linked identities each have the sum.
        """
        sql = f"""SELECT person, count(*) FROM open_reviews
                  WHERE (repo, number) != (?, ?) AND (? OR repo {AMONG}) AND stage {AMONG} GROUP BY person"""
        values = [pull.repo, pull.number, repos is None, to_json(list(repos or ())), to_json(list(stages))]
        links, counts = self._people_file.links, Counter[str]()
        for key, count in self._db.execute(sql, values):
            counts.update(dict.fromkeys(links.keys_of(key), count))
        return dict(counts)
