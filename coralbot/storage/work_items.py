"""Taking a graph's stored issues in turn, to check that each still exists."""

from secrets import randbelow

from coralbot.storage.graph import Graph


def next_work_items(graph: Graph, after: str | None, count: int) -> list[str]:
    """The keys of the next issues that have text, wrapping round at the end.

    With no key to start from it starts anywhere, so that frequent restarts starve none.
    """
    sql = """SELECT name FROM work_items JOIN nodes ON id = node
             WHERE json_extract(record, '$.title') != '' ORDER BY name"""
    keys = [key for (key,) in graph.db.execute(sql)]
    if not keys:
        return []
    start = randbelow(len(keys)) if after is None else sum(key <= after for key in keys)
    return [*keys[start:], *keys[:start]][:count]
