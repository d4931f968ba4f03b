"""Reading what a new change could see.

Serving, training and replay all rank from here, which hides the future, and hides private repositories from
a change in a public one.
"""

from array import array
from collections.abc import Iterator

import numpy as np

from coralbot.domain import DAY, Change, Timestamp
from coralbot.domain.neighbourhood import (
    DEPTH,
    NEIGHBOUR_LIMITS,
    Floats,
    Ints,
    Neighbourhood,
    PersonEvents,
    Query,
)
from coralbot.domain.relations import (
    ALL_PERSON_RELATIONS,
    TARGET_KIND,
    NodeKind,
    Relation,
    even_sample,
    folder_of,
    scope_of,
    touched_names,
)
from coralbot.storage.graph import Graph
from coralbot.storage.graph.edges import edge_list_key, source_of, unpack_edge
from coralbot.storage.graph.nodes import UNKNOWN
from coralbot.storage.graph.related import find_referenced, mentioned_people
from coralbot.storage.graph.visibility import edges_for

MAX_FORMER_PATHS = 10


def find_query(graph: Graph, change: Change, now: Timestamp) -> Query:
    """Look up the nodes of a change's repository, author, text, files and work items, and no others."""
    nodes, touched = graph.nodes, touched_names(change)
    repo = nodes.find_identity(change.repo)
    relations, found, names = [Relation.CONTAINS.value], [repo], [change.repo.name]
    author = nodes.find_identity(change.author) if change.author else UNKNOWN
    if change.author:
        relations += [Relation.CREATES, Relation.REVIEWS]
        found += [author] * 2
        names += [change.author.login] * 2
    for how, all_names in touched.items():
        if some := even_sample(all_names, NEIGHBOUR_LIMITS[how].nodes):
            relations += [how.value] * len(some)
            found += nodes.find_each(TARGET_KIND[how], scope_of(how, repo), some)
            names += some
    for number in find_referenced(graph, change, now)[: NEIGHBOUR_LIMITS[Relation.REFERS_TO].nodes]:
        relations.append(Relation.REFERS_TO)
        found.append(nodes.find(NodeKind.CHANGE, repo, str(number)))
        names.append(str(number))
    return Query(
        change=change,
        now=now,
        node=nodes.find(NodeKind.CHANGE, repo, str(change.number)),
        repo=repo,
        author=author,
        file_count=len(touched[Relation.CHANGES]),
        list_relation=np.array(relations),
        list_node=np.array(found),
        list_name=names,
        mentioned=[nodes.find_identity(person) for person in mentioned_people(change)],
        on_work_items=[nodes.find_identity(person) for item in change.work_items for person in item.people],
    )


def read_neighbourhood(graph: Graph, query: Query) -> Neighbourhood:
    """Read a query's neighbourhood. Call it inside a snapshot if another process may write."""
    list_length, linked = _read_edge_lists(graph, query)
    changes, link_change = graph.change_cache.renumber(linked)
    columns, change, acts = graph.change_cache.read(changes)
    relation, person, at = unpack_edge(acts)
    if not (is_past := at < query.now).all():
        change, relation, person, at = change[is_past], relation[is_past], person[is_past], at[is_past]
    people, person = graph.change_cache.renumber(person)
    if not query.change.repo.is_private:
        # Private history can give someone an earlier node, which would move ties and the order of sums.
        by_key = graph.change_cache.order_by_key(people)
        people, person = people[by_key], by_key.argsort()[person]
        order = (change * len(people) + person).argsort(kind="stable")
        change, relation, person, at = change[order], relation[order], person[order], at[order]
    age = _days(query.now - at)
    by_relation = ((relation == how.value).nonzero()[0] for how in ALL_PERSON_RELATIONS)
    writes, reviews, comments, requests, declines, prompted = (
        PersonEvents(change[some], person[some], age[some]) for some in by_relation
    )
    return Neighbourhood(
        query=query,
        people=people,
        change_age=_days(query.now - columns.created_at),
        is_open=columns.closed_at >= query.now,
        is_same_repo=columns.repo == query.repo,
        file_count=columns.file_count.astype(np.float32),
        title_length=columns.title_length.astype(np.float32),
        lines=columns.lines.astype(np.float32),
        list_length=list_length,
        link_change=link_change,
        writes=writes,
        reviews=reviews,
        comments=comments,
        requests=requests,
        declines=declines,
        prompted=prompted,
    )


def _read_edge_lists(graph: Graph, query: Query) -> tuple[Ints, Ints]:
    """Return the edge lists' lengths and latest changes, without the query's own stored change."""
    depth = DEPTH[query.list_relation]
    keys = edge_list_key(query.list_node, query.list_relation).tolist()
    incoming = edges_for(graph, query.change.repo).latest_of_each(keys, query.now, (depth + 1).tolist())
    for place in (query.list_relation == Relation.REFERS_TO.value).nonzero()[0].tolist():
        incoming[place] = array("q", [query.list_node.item(place)])
    for place, inherited in _from_former_paths(graph, query):
        incoming[place] = array("q", sorted({*incoming[place], *inherited})[-depth[place] - 1 :])

    linked = source_of(np.frombuffer(b"".join(incoming), np.int64))
    length = np.array([len(edge_list) for edge_list in incoming])
    ends, is_kept = length.cumsum(), linked != query.node
    starts = ends - length
    length -= np.bincount(ends.searchsorted((~is_kept).nonzero()[0], "right"), minlength=len(length))
    is_kept[starts[length > depth]] = False
    return np.minimum(length, depth), linked[is_kept]


def _from_former_paths(graph: Graph, query: Query) -> Iterator[tuple[int, "array[int]"]]:
    """Yield each moved file's earlier changes, for its own edge list and for its new folder's."""
    for place in (query.list_relation == Relation.CHANGES.value).nonzero()[0].tolist():
        for path, until in _former_paths(graph, query.list_node.item(place), query):
            earlier = graph.incoming.latest(
                edge_list_key(path, Relation.CHANGES), until, NEIGHBOUR_LIMITS[Relation.CHANGES].changes
            )
            yield place, earlier
            for other in (query.list_relation == Relation.IN_FOLDER.value).nonzero()[0].tolist():
                if query.list_name[other] == folder_of(query.list_name[place]):
                    yield other, earlier


def _former_paths(graph: Graph, file: int, query: Query) -> list[tuple[int, Timestamp]]:
    """The paths that a file had, each with the time until which it was this file."""
    sql = """SELECT old, min(closed_at, ?2) FROM renames WHERE new = ?1 AND opened_at < ?2 AND change != ?3
             ORDER BY opened_at DESC LIMIT ?4"""
    paths = [(file, query.now)]
    for path, until in paths:
        for old, moved_at in graph.db.conn.execute(sql, (path, until, query.node, MAX_FORMER_PATHS)):
            if len(paths) <= MAX_FORMER_PATHS and old not in dict(paths):
                paths.append((old, moved_at))
    return paths[1:]


def _days(seconds: Ints) -> Floats:
    return seconds.astype(np.float32) / DAY
