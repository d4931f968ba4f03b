"""Which bundles serve a tenant: one of each kind."""

from enum import StrEnum

from sqlite_utils import Database

from coralbot.domain import Timestamp


class ModelKind(StrEnum):
    REVIEWERS = "reviewers"
    LABELS = "labels"


def live_bundle_name(db: Database, kind: ModelKind) -> str | None:
    row = db.execute("SELECT bundle FROM models WHERE kind = ? ORDER BY id DESC LIMIT 1", (kind,)).fetchone()
    return str(row[0]) if row else None


def record_promotion(db: Database, kind: ModelKind, bundle_name: str, now: Timestamp) -> None:
    db.table("models").insert({"kind": kind.value, "bundle": bundle_name, "promoted_at": now})
