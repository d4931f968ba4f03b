"""Finding the change that a new one is stacked on, and the one that it reverts."""

import re
from dataclasses import replace

from coralbot.domain import Change, Timestamp
from coralbot.domain.relations import Relation
from coralbot.storage.database import AMONG, to_json
from coralbot.storage.graph import Graph
from coralbot.storage.graph.edges import edge_list_key, source_of

# How many of the repository's latest changes are searched.
MAX_PARENTS_SEARCHED = 200
MAX_REVERTED_SEARCHED = 2_000

# As git, GitHub and GitLab word a revert. A squashed commit's subject ends in its pull request's number.
_REVERT_TITLE = re.compile(r'Revert "(?P<title>.+?)(?: \(#(?P<number>[0-9]{1,9})\))?"(?: \(#[0-9]+\))?')
_REVERT_BODY = re.compile(
    r"^(?:This reverts merge request |Reverts )(?P<repo>[\w./-]*)[#!](?P<number>[0-9]{1,9})\b", re.MULTILINE
)


def find_parent(graph: Graph, change: Change, now: Timestamp) -> Change | None:
    """Return the open change whose head is this one's base.

    It must have the same author, or a fork's `main` or a release of `develop` would be everything's parent.
    """
    if not change.base_branch or change.author is None:
        return None
    for other in _latest_with(
        graph, change, "head_branch", change.base_branch, now + 1, MAX_PARENTS_SEARCHED
    ):
        is_open = other.closed_at is None or other.closed_at > now
        has_same_author = other.author is not None and other.author.key == change.author.key
        if is_open and has_same_author and other.base_branch != other.head_branch:
            return _as_known(other, now)
    return None


def find_reverted(graph: Graph, change: Change, now: Timestamp) -> Change | None:
    """Return the change in the same repository that this one's description or title says it reverts."""
    in_body, in_title = _REVERT_BODY.search(change.body), _REVERT_TITLE.fullmatch(change.title.strip())
    if in_body and in_body["repo"].lower() in ("", change.repo.name.lower()):
        found = graph.change(change.repo, int(in_body["number"]))
    elif in_title and in_title["number"]:
        found = graph.change(change.repo, int(in_title["number"]))
    elif in_title:
        same_title = _latest_with(graph, change, "title", in_title["title"], now, MAX_REVERTED_SEARCHED)
        found = next(iter(same_title), None)
    else:
        return None
    is_earlier = found is not None and found.created_at < now and found.number != change.number
    return _as_known(found, now) if found and is_earlier else None


def _latest_with(
    graph: Graph, change: Change, field: str, value: str, before: Timestamp, limit: int
) -> list[Change]:
    """Return the repository's other recent changes in which a field has this value, newest first."""
    key = edge_list_key(graph.nodes.find_identity(change.repo), Relation.CONTAINS)
    nodes = to_json([source_of(entry) for entry in graph.incoming.latest(key, before, limit)])
    sql = f"""SELECT node FROM changes WHERE node {AMONG} AND json_extract(record, ?) = ?
              ORDER BY created_at DESC"""
    found = (graph.change_at(node) for (node,) in graph.db.execute(sql, [nodes, f"$.{field}", value]))
    return [each for each in found if each and each.number != change.number]


def _as_known(change: Change, now: Timestamp) -> Change:
    return replace(change, reviews=tuple(review for review in change.reviews if review.at < now))
