"""A pull request as the label model sees it on the day it is opened."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter

from cachetools import LRUCache

from coralbot.domain import LATEST_TIME, Change, Comment, Label, Review, Timestamp
from coralbot.domain.labels import NO_HISTORY, LabelRequest
from coralbot.domain.relations import TARGET_KIND, Relation, scope_of
from coralbot.models.labels.related import (
    LIMITS,
    ListName,
    PastChange,
    RelatedChanges,
    lists_of,
    lists_to_read,
    size_of,
)
from coralbot.storage.graph import Graph
from coralbot.storage.graph.edges import edge_list_key, source_of
from coralbot.storage.graph.visibility import edges_for

# About 1 MB for each open tenant.
MAX_CACHED_CHANGES = 2_000

# Git's prefix is b/, or another letter, or none, as the user has set it.
_DIFF_PATH = re.compile(
    r'^(?:diff --git a/.{1,999}? b/|\+\+\+ (?!/dev/null)"?(?:[bciow]/)?)([^"\t\r\n]+)', re.MULTILINE
)


def paths_in(diff: str) -> list[str]:
    return list(dict.fromkeys(_DIFF_PATH.findall(diff)))


def drew_feedback(change: Change, before: Timestamp = LATEST_TIME) -> bool:
    """Return whether a member other than the author had left an inline comment, or asked for changes."""
    return _feedback_at(change) < before


def is_dealt_with(change: Change, before: Timestamp = LATEST_TIME) -> bool:
    """Return whether a member had written, merged, reviewed or labelled the change."""
    return not change.is_by_outsider or _dealt_with_at(change) < before


def _feedback_at(change: Change) -> Timestamp:
    acts = _members_acts(change)
    times = [act.at for act in acts if isinstance(act, Comment) or act.state == "changes_requested"]
    return min(times, default=LATEST_TIME)


def _dealt_with_at(change: Change) -> Timestamp:
    if not change.is_by_outsider:
        return change.created_at
    times = [act.at for act in _members_acts(change)]
    times += [x.at or 0 for x in labels_that_count(change) if x.user and change.is_peer(x.user)]
    if change.is_merged and change.closed_at is not None:
        times.append(change.closed_at)
    return min(times, default=LATEST_TIME)


def labels_that_count(change: Change) -> list[Label]:
    """Return the change's labels, except those that an outsider applied."""
    acts: list[Review | Comment] = [*change.reviews, *change.comments]
    outsiders = {act.user.key for act in acts if act.is_by_outsider}
    if change.is_by_outsider and change.author:
        outsiders.add(change.author.key)
    return [
        label
        for label in change.labels
        if label.user is None or label.user.is_bot or label.user.key not in outsiders
    ]


def _members_acts(change: Change) -> list[Review | Comment]:
    """Return the reviews and inline comments of members other than the author."""
    acts: list[Review | Comment] = [*change.reviews, *(said for said in change.comments if said.inline)]
    return [act for act in acts if not act.is_by_outsider and change.is_peer(act.user)]


def is_closed(change: Change, before: Timestamp = LATEST_TIME) -> bool:
    return change.closed_at is not None and change.closed_at < before


def past_change(change: Change) -> PastChange:
    return PastChange(
        created_at=change.created_at,
        closed_at=LATEST_TIME if change.closed_at is None else change.closed_at,
        feedback_at=_feedback_at(change),
        dealt_with_at=_dealt_with_at(change),
        size=size_of(change.additions, len(change.files)),
        title_hash=hash(change.title),
        base_branch=change.base_branch,
    )


def request_for(change: Change, related: RelatedChanges | None = None) -> LabelRequest:
    """Return the model's input, without targets."""
    return LabelRequest(
        key=f"{change.repo.name}#{change.number}",
        title=change.title,
        body=change.body,
        diff=change.diff,
        files=change.files,
        author=change.author.login if change.author else "",
        created_at=change.created_at,
        repo=change.repo.name,
        additions=change.additions,
        deletions=change.deletions,
        history=related.features(change) if related else NO_HISTORY,
    )


def requests_for(source: Sequence[Change | LabelRequest]) -> Iterator[LabelRequest]:
    """Yield the model's input for each of these, which are oldest first. A question is its own input."""
    history = GrowingHistory()
    for each in source:
        yield each if isinstance(each, LabelRequest) else request_for(each, history.add(each))


class GrowingHistory:
    """The graph's edge lists in memory, for training and evaluating on a sequence of changes."""

    def __init__(self) -> None:
        self._lists: defaultdict[tuple[str, ListName], list[PastChange]] = defaultdict(list)

    def add(self, change: Change) -> RelatedChanges:
        """Add the next change in time, and return the earlier ones that are related to it."""
        names, related = lists_of(change), {}
        for name in lists_to_read(names):
            changes = self._list(change, name)
            end = bisect_left(changes, change.created_at, key=attrgetter("created_at"))
            related[name] = changes[max(end - LIMITS[name[0]].changes, 0) : end]
        if change.is_counted:
            past = past_change(change)
            for name in names:
                self._list(change, name).append(past)
        return RelatedChanges(change.created_at, related)

    def _list(self, change: Change, name: ListName) -> list[PastChange]:
        is_path = name[0] in (Relation.CHANGES, Relation.UNDER_FOLDER)
        return self._lists[change.repo.name if is_path else "", name]


class GraphHistory:
    """Reads related changes from a tenant's graph. A public repository sees public changes alone."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._by_revision: LRUCache[int, PastChange] = LRUCache(MAX_CACHED_CHANGES)

    def related_to(self, change: Change) -> RelatedChanges:
        graph, now = self._graph, change.created_at
        with graph.snapshot():
            latest, repo = edges_for(graph, change.repo).latest, graph.nodes.find_identity(change.repo)
            nodes = {}
            for relation, name in lists_to_read(lists_of(change)):
                if relation is Relation.CONTAINS:
                    target = repo
                elif relation is Relation.CREATES and change.author:
                    target = graph.nodes.find_identity(change.author)
                else:
                    (target,) = graph.nodes.find_each(TARGET_KIND[relation], scope_of(relation, repo), [name])
                entries = latest(edge_list_key(target, relation), now, LIMITS[relation].changes)
                nodes[relation, name] = [source_of(entry) for entry in entries]
            past = self._read({node for each in nodes.values() for node in each})
        return RelatedChanges(now, {name: [past[node] for node in each] for name, each in nodes.items()})

    def _read(self, nodes: set[int]) -> dict[int, PastChange]:
        """Decode only the changes that are new or rewritten, which is most of the cost."""
        cached, revisions = self._by_revision, self._graph.revisions(nodes)
        past = {node: cached[revision] for node, revision in revisions.items() if revision in cached}
        for node, change in self._graph.changes_at(nodes - past.keys()):
            past[node] = cached[revisions[node]] = past_change(change)
        return past
