"""Which webhooks arrived about what. No payload is kept, and no id is unique: a redelivery must run."""

from dataclasses import dataclass

from sqlite_utils import Database

from coralbot.domain import Event, SubjectKind, Timestamp


@dataclass(frozen=True)
class ReceivedDelivery:
    id: str
    name: str
    at: Timestamp


class Deliveries:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, received: ReceivedDelivery, event: Event) -> None:
        self._db.execute(
            "INSERT INTO deliveries VALUES (?, ?, ?, ?, ?, ?, ?)",
            [received.id, received.name, event.tenant, event.kind, event.repo.key, event.number, received.at],
        )

    def about(self, repo_key: str, number: int) -> list[ReceivedDelivery]:
        """Those about one pull request, oldest first."""
        rows = self._db.execute(
            "SELECT id, name, at FROM deliveries WHERE repo = ? AND number = ? AND kind = ? ORDER BY rowid",
            [repo_key, number, SubjectKind.CHANGE],
        )
        return [ReceivedDelivery(*row) for row in rows]

    def prune(self, before: Timestamp) -> None:
        self._db.execute("DELETE FROM deliveries WHERE at < ?", [before])
