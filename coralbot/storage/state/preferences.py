"""What holds for a person across the whole instance: their preferences, and their open reviews."""

from collections import Counter
from collections.abc import Collection, Iterable

from sqlite_utils import Database

from coralbot.domain import DAY, Note, Timestamp
from coralbot.domain.state import Preferences
from coralbot.storage.database import AMONG, json_list, transaction
from coralbot.storage.people_file import PeopleFile
from coralbot.storage.state.schema import PullKey

# An abandoned pull request is nobody's load.
OPEN_WITHOUT_NEWS_FOR = 30 * DAY


class PreferenceStore:
    def __init__(self, db: Database, people_file: PeopleFile) -> None:
        self._db = db
        self._people_file = people_file

    def get(self, key: str) -> Preferences:
        """Among linked identities, the later-written note wins."""
        sql = f"SELECT name, value FROM preferences WHERE person {AMONG} ORDER BY written_at, note_id"
        values = dict(self._db.execute(sql, [json_list(self._people_file.links.keys_of(key))]))
        return Preferences(bool(values.pop("is_opted_out", False)), **values)

    def put(self, key: str, name: str, value: int | None, note: Note) -> None:
        """Set one field of `Preferences`. The later-written note wins, in whatever order they come."""
        with transaction(self._db):
            self._db.execute(
                """INSERT INTO preferences VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
                   SET value = excluded.value, written_at = excluded.written_at, note_id = excluded.note_id
                   WHERE (excluded.written_at, excluded.note_id) >= (written_at, note_id)""",
                [key, name, value, note.at, note.id],
            )


class OpenReviews:
    """The graph knows who has reviewed, but not who is being waited for."""

    def __init__(self, db: Database, people_file: PeopleFile) -> None:
        self._db = db
        self._people_file = people_file

    def put(self, pull: PullKey, keys: Iterable[str], now: Timestamp) -> None:
        with transaction(self._db):
            self._db.execute(
                "DELETE FROM open_reviews WHERE repo = ? AND number = ?", [pull.repo, pull.number]
            )
            rows = [(*pull, key, now) for key in keys if not self._people_file.erased.covers_key(key)]
            self._db.conn.executemany("INSERT INTO open_reviews VALUES (?, ?, ?, ?, ?)", rows)

    def prune(self, now: Timestamp) -> None:
        self._db.execute("DELETE FROM open_reviews WHERE seen_at < ?", [now - OPEN_WITHOUT_NEWS_FOR])

    def elsewhere(self, pull: PullKey, repos: Collection[str] | None = None) -> dict[str, int]:
        """Count each person's open reviews on other pull requests, in these repositories or in all.

        They are by `Person.key`, and linked identities each have the sum.
        """
        sql = f"""SELECT person, count(*) FROM open_reviews
                  WHERE (repo, number) != (?, ?) AND (? OR repo {AMONG}) GROUP BY person"""
        values = [pull.repo, pull.number, repos is None, json_list(list(repos or ()))]
        links, counts = self._people_file.links, Counter[str]()
        for key, count in self._db.execute(sql, values):
            counts.update(dict.fromkeys(links.keys_of(key), count))
        return dict(counts)
