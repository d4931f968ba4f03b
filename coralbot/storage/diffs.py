"""Diffs are source code, and only the label model's training reads stored ones."""

from coralbot.storage.database import transaction
from coralbot.storage.graph import Graph

# Training learns from 10,000 changes, and is judged on newer ones.
KEPT_FOR_NEWEST = 12_000


def drop_old_diffs(graph: Graph) -> None:
    older = "SELECT node FROM changes ORDER BY created_at DESC, node DESC LIMIT -1 OFFSET ?"
    sql = f"""UPDATE changes SET record = json_set(record, '$.diff', '')
              WHERE node IN ({older}) AND record ->> 'diff' != ''"""
    with transaction(graph.db):
        graph.db.execute(sql, [KEPT_FOR_NEWEST])
