"""Which bundle serves a tenant."""

from sqlite_utils import Database

from coralbot.domain import Timestamp


def live_bundle_name(db: Database) -> str | None:
    row = db.execute("SELECT bundle FROM models ORDER BY id DESC LIMIT 1").fetchone()
    return str(row[0]) if row else None


def record_promotion(db: Database, bundle_name: str, now: Timestamp) -> None:
    db.table("models").insert({"bundle": bundle_name, "promoted_at": now})
