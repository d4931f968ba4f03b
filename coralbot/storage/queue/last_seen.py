"""The state of each pull request and issue that the bot last saw, by which a sweep knows what it missed."""

from dataclasses import asdict, dataclass

from sqlite_utils import Database

from coralbot.domain import Event, Intent, Repo, SubjectKind, Timestamp
from coralbot.storage.database import Row, Table, as_record


@dataclass(frozen=True)
class LastSeen:
    """What the bot last saw of a pull request or issue.

    `updated_at` is by the forge's clock, and `read_at` by the bot's. `is_answered` says that the bot has
    considered a suggestion since the pull request became ready, and `digest` is a hash of its content at that
    time. `owed` is the intent of a missed webhook.
    """

    updated_at: Timestamp = 0
    read_at: Timestamp = 0
    is_answered: bool = False
    digest: str = ""
    owed: Intent = Intent.RECORD


class LastSeenStore:
    """The `LastSeen` of each pull request and issue."""

    def __init__(self, db: Database) -> None:
        self._table = Table(db, "marks")

    def put(self, event: Event, seen: LastSeen) -> None:
        self._table.insert(_key(event) | asdict(seen), replace=True)

    def get(self, event: Event) -> LastSeen:
        row = self._table.first(**_key(event))
        return as_record(row, LastSeen) if row else LastSeen()

    def owed(self, tenant: str, repo: Repo) -> list[Event]:
        """Return the events for a repository's missed webhooks that have yet to be handled."""
        where = f"tenant = ? AND repo = ? AND kind = ? AND owed > {Intent.RECORD}"
        rows = self._table.rows_where(where, [tenant, repo.key, SubjectKind.CHANGE])
        return [Event(tenant, SubjectKind.CHANGE, repo, row["number"], Intent(row["owed"])) for row in rows]

    def repos_with_owed(self, tenant: str) -> set[str]:
        """Return the keys of the repositories for which `owed` has events."""
        rows = self._table.rows_where(f"tenant = ? AND owed > {Intent.RECORD}", [tenant])
        return {row["repo"] for row in rows}

    def prune(self, before: Timestamp) -> None:
        """Delete old rows. Those of open pull requests stay, so that none is answered twice."""
        self._table.delete_where("read_at < ? AND NOT is_answered AND NOT owed", [before])


def _key(event: Event) -> Row:
    return {"tenant": event.tenant, "repo": event.repo.key, "kind": event.kind, "number": event.number}
