"""The state of each pull request and issue that the bot last saw, by which a sweep knows what it missed."""

from dataclasses import astuple, dataclass

from sqlite_utils import Database

from coralbot.domain import Event, Intent, Repo, SubjectKind, Timestamp

_SUBJECT = "tenant = ? AND repo = ? AND kind = ?"


@dataclass(frozen=True)
class LastSeen:
    """`updated_at` is by the forge's clock, and `read_at` by the bot's.

    `is_answered` says that the bot has considered a suggestion since the pull request became ready, and
    `digest` stands for its content at that time. `owed` is what a webhook that never came would have asked.
    """

    updated_at: Timestamp = 0
    read_at: Timestamp = 0
    is_answered: bool = False
    digest: str = ""
    owed: Intent = Intent.RECORD


class LastSeenStore:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, event: Event, mark: LastSeen) -> None:
        self._db.execute(
            "REPLACE INTO marks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", [*_key(event), *astuple(mark)]
        )

    def get(self, event: Event) -> LastSeen:
        query = f"""SELECT updated_at, read_at, is_answered, digest, owed FROM marks
                    WHERE {_SUBJECT} AND number = ?"""
        row = self._db.execute(query, _key(event)).fetchone()
        return LastSeen(row[0], row[1], bool(row[2]), row[3], Intent(row[4])) if row else LastSeen()

    def owed(self, tenant: str, repo: Repo) -> list[Event]:
        query = f"SELECT number, owed FROM marks WHERE {_SUBJECT} AND owed > {Intent.RECORD}"
        rows = self._db.execute(query, [tenant, repo.key, SubjectKind.CHANGE])
        return [Event(tenant, SubjectKind.CHANGE, repo, number, Intent(owed)) for number, owed in rows]

    def prune(self, before: Timestamp) -> None:
        """Those of open pull requests stay, so that none is answered twice."""
        self._db.execute("DELETE FROM marks WHERE read_at < ? AND NOT is_answered AND NOT owed", [before])


def _key(event: Event) -> list[str | int]:
    return [event.tenant, event.repo.key, event.kind, event.number]
