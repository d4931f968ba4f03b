"""A repository's labels over time: the names that each has had, and which are used together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import msgspec

from coralbot.domain import LATEST_TIME, Change, Label, Repo, Timestamp
from coralbot.storage.database import transaction
from coralbot.storage.graph import Graph


@dataclass(frozen=True)
class LabelNames:
    """The names of a repository's labels. Each row is a name, when it was found changed, and today's."""

    rows: Sequence[tuple[str, Timestamp, str]]

    def current(self, name: str, at: Timestamp) -> str:
        """Return today's name for the label that had this one at the time, or else had it last."""
        holders = [(until, current) for old, until, current in self.rows if old == name]
        at_the_time = (current for until, current in holders if until >= at)
        return next(at_the_time, holders[-1][1] if holders else name)

    def every_name(self, name: str) -> list[str]:
        """Return a label's name, and then its former ones."""
        return [name, *(old for old, _, current in self.rows if current == name and old != name)]

    def applied(self, labels: Sequence[Label], at: Timestamp) -> tuple[Label, ...]:
        return tuple(replace(each, name=self.current(each.name, at)) for each in labels)


def label_names_of(graph: Graph, repo: Repo) -> LabelNames:
    """Return each former name of the repository's labels, with every label that has had it."""
    sql = f"""SELECT old.name, old.until, new.name
              FROM label_names AS old JOIN label_names AS new USING (repo, id)
              WHERE repo = :repo AND new.until = {LATEST_TIME}
                AND old.name IN (SELECT name FROM label_names WHERE repo = :repo AND until < {LATEST_TIME})
              ORDER BY old.until"""
    return LabelNames(graph.db.execute(sql, {"repo": graph.nodes.find_identity(repo)}).fetchall())


def put_label_names(graph: Graph, repo: Repo, names: Mapping[int, str], now: Timestamp) -> None:
    """Store each label's name by its id on the forge. A name that has changed is kept, with this time."""
    kept = {id: name for id, name in names.items() if not graph.people_file.erased.are_named_in(name)}
    with transaction(graph.db):
        node = graph.nodes.put_identity(repo, seen_at=0)
        sql = f"SELECT id, name FROM label_names WHERE repo = ? AND until = {LATEST_TIME}"
        stored = dict(graph.db.execute(sql, (node,)).fetchall())
        for id, name in kept.items() - stored.items():
            sql = f"UPDATE label_names SET until = ? WHERE (repo, id, until) = (?, ?, {LATEST_TIME})"
            graph.db.execute(sql, (now, node, id))
            graph.db.execute("REPLACE INTO label_names VALUES (?, ?, ?, ?)", (node, id, name, LATEST_TIME))
        # A deleted label must not hold on to its names.
        sql = "DELETE FROM label_names WHERE repo = ? AND id = ?"
        graph.db.conn.executemany(sql, [(node, id) for id in stored.keys() - kept.keys()])


def with_current_labels(graph: Graph, changes: Sequence[Change]) -> list[Change]:
    """Return the changes with each label under the name that it has today."""
    names_of = cache(partial(label_names_of, graph))
    return [
        replace(each, labels=names_of(each.repo).applied(each.labels, each.updated_at or each.created_at))
        for each in changes
    ]


def recent_labels(graph: Graph, repo: Repo, limit: int) -> list[tuple[Label, ...]]:
    """Return the labels on each of a repository's newest changes, under today's names."""
    sql = """SELECT record -> 'labels', coalesce(updated_at, created_at)
             FROM changes CROSS JOIN nodes ON id = node WHERE scope = ? ORDER BY created_at DESC LIMIT ?"""
    names, rows = label_names_of(graph, repo), graph.db.execute(sql, (graph.nodes.find_identity(repo), limit))
    return [names.applied(msgspec.json.decode(labels, type=list[Label]), at) for labels, at in rows]
