"""Whether a forge's webhooks reach the queue."""

from contextlib import closing

from coralbot.domain import ForgeKind, Timestamp
from coralbot.storage.database import connect
from coralbot.storage.tenants import DataFolder


def last_arrival(data: DataFolder, kind: ForgeKind, but_for_id: str) -> Timestamp | None:
    if not (path := data.root / "queue.db").exists():
        return None
    with closing(connect(path)) as db:
        query = "SELECT max(at) FROM deliveries WHERE tenant LIKE ? AND id != ?"
        latest: Timestamp | None = db.execute(query, [f"{kind}%", but_for_id]).fetchone()[0]
    return latest
