"""Finding text that a graph should no longer hold: old diffs, and issues that may have been deleted."""

from bisect import bisect_right
from secrets import randbelow

from coralbot.storage.database import transaction
from coralbot.storage.graph import Graph

# Training learns from 10,000 changes, and is validated on newer ones.
MAX_CHANGES_WITH_DIFFS = 12_000


def drop_old_diffs(graph: Graph) -> None:
    """Delete the diffs of changes that are too old for training to read."""
    older = "SELECT node FROM changes ORDER BY created_at DESC, node DESC LIMIT -1 OFFSET ?"
    sql = f"""UPDATE changes SET record = json_set(record, '$.diff', '')
              WHERE node IN ({older}) AND record ->> 'diff' != ''"""
    with transaction(graph.db):
        graph.db.execute(sql, [MAX_CHANGES_WITH_DIFFS])


def next_work_items(graph: Graph, after: str | None, count: int) -> list[str]:
    """Return the keys of the next issues that have text, wrapping round at the end.

    With no key to start from it starts at random, so that frequent restarts leave none unchecked.
    """
    sql = """SELECT name FROM work_items JOIN nodes ON id = node
             WHERE json_extract(record, '$.title') != '' ORDER BY name"""
    keys = [key for (key,) in graph.db.execute(sql)]
    if not keys:
        return []
    start = randbelow(len(keys)) if after is None else bisect_right(keys, after)
    return [*keys[start:], *keys[:start]][:count]
