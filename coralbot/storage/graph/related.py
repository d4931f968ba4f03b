"""Finding what a new change points to: the changes that it cites, reverts or is stacked on, and people."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from coralbot.domain import Change, Person, Timestamp
from coralbot.domain.relations import NodeKind, Relation
from coralbot.storage.database import AMONG, to_json
from coralbot.storage.graph import Graph
from coralbot.storage.graph.edges import edge_list_key, source_of
from coralbot.storage.graph.visibility import edges_for

# How many of the author's latest changes are searched for a parent, and of the repository's for a revert.
MAX_PARENTS_SEARCHED = 50
MAX_REVERTED_SEARCHED = 2_000
MAX_STACKED_ON_ONE = 30
MAX_CITED = 10
MAX_MENTIONED = 10

# As git, GitHub and GitLab word a revert. A squashed commit's subject ends in its pull request's number.
_REVERT_TITLE = re.compile(r'Revert "(?P<title>.+?)(?: \(#(?P<number>[0-9]{1,9})\))?"(?: \(#[0-9]+\))?')
_REVERT_BODY = re.compile(
    r"^(?:This reverts merge request |Reverts )(?P<repo>[\w./-]*)[#!](?P<number>[0-9]{1,9})\b", re.MULTILINE
)
# "#12", "!12", "acme/api#12", or the address of a change on GitHub, GitLab or Gerrit.
# Quoted release notes hold "&#39;" and "<a>#77</a>", which cite nothing here.
_CITATION = re.compile(r"(?:#(?<![&>]#)|!|/pull/|/-/merge_requests/|/\+/)([0-9]{1,9})\b")
_MENTION = re.compile(r"@(?<![\w`/]@)(\w(?:[\w.-]{0,253}\w)?)")


def find_referenced(graph: Graph, change: Change, now: Timestamp) -> list[int]:
    """Return the numbers of the repository's earlier changes that this one builds on, reverts or cites."""
    cited = (graph.change(change.repo, number) for number in _cited_numbers(change))
    found = (find_parent(graph, change, now), find_reverted(graph, change, now), *cited)
    numbers = (each.number for each in found if each and each.is_counted and each.created_at < now)
    return [number for number in dict.fromkeys(numbers) if number != change.number]


def _cited_numbers(change: Change) -> list[int]:
    """Return the numbers in a change's text, but for those of linked issues and of other repositories."""
    text, repo = f"{change.title}\n{change.body}", change.repo.name.lower()
    issues = {change.repo.qualified(item.key).lower() for item in change.work_items}
    numbers = []
    for match in islice(_CITATION.finditer(text), MAX_CITED):
        before = text[max(match.start() - len(repo) - 1, 0) : match.start()].lower()
        is_own_repo = before.endswith(repo) and not re.match(r"[\w.-]", before.removesuffix(repo))
        if (is_own_repo or not before[-1:].isalnum()) and repo + match[0] not in issues:
            numbers.append(int(match[1]))
    return numbers


def mentioned_people(change: Change) -> list[Person]:
    return [
        Person(match[1], change.repo.host) for match in islice(_MENTION.finditer(change.body), MAX_MENTIONED)
    ]


def find_parent(graph: Graph, change: Change, now: Timestamp) -> Change | None:
    """Return the open change whose head is this one's base.

    It must have the same author, or a fork's `main` or a release of `develop` would be everything's parent.
    """
    if not change.base_branch or change.author is None or _has_long_lived_base(graph, change, now):
        return None
    written = edge_list_key(graph.nodes.find_identity(change.author), Relation.CREATES)
    latest = edges_for(graph, change.repo).latest(written, now + 1, MAX_PARENTS_SEARCHED)
    for other in _others_with(graph, change, latest, "head_branch", change.base_branch):
        is_open = other.closed_at is None or other.closed_at > now
        if is_open and other.base_branch != other.head_branch:
            return _as_known(other, now)
    return None


def _has_long_lived_base(graph: Graph, change: Change, now: Timestamp) -> bool:
    branch = graph.nodes.find(NodeKind.BRANCH, graph.nodes.find_identity(change.repo), change.base_branch)
    earlier = graph.incoming.latest(edge_list_key(branch, Relation.TARGETS), now, MAX_STACKED_ON_ONE)
    return len(earlier) == MAX_STACKED_ON_ONE


def find_reverted(graph: Graph, change: Change, now: Timestamp) -> Change | None:
    """Return the change in the same repository that this one's description or title says it reverts."""
    in_body, in_title = _REVERT_BODY.search(change.body), _REVERT_TITLE.fullmatch(change.title.strip())
    if in_body and in_body["repo"].lower() in ("", change.repo.name.lower()):
        found = graph.change(change.repo, int(in_body["number"]))
    elif in_title and in_title["number"]:
        found = graph.change(change.repo, int(in_title["number"]))
    elif in_title:
        in_repo = edge_list_key(graph.nodes.find_identity(change.repo), Relation.CONTAINS)
        latest = graph.incoming.latest(in_repo, now, MAX_REVERTED_SEARCHED)
        found = next(iter(_others_with(graph, change, latest, "title", in_title["title"])), None)
    else:
        return None
    is_earlier = found is not None and found.created_at < now and found.number != change.number
    return _as_known(found, now) if found and is_earlier else None


def _others_with(
    graph: Graph, change: Change, entries: Iterable[int], field: str, value: str
) -> list[Change]:
    """Return the repository's other changes on an edge list in which a field has this value, newest first."""
    sql = f"""SELECT node FROM changes CROSS JOIN nodes ON id = node
              WHERE node {AMONG} AND json_extract(record, ?) = ? AND scope = ? ORDER BY created_at DESC"""
    values = (
        to_json(list(map(source_of, entries))),
        f"$.{field}",
        value,
        graph.nodes.find_identity(change.repo),
    )
    found = (graph.change_at(node) for (node,) in graph.db.execute(sql, values))
    return [each for each in found if each and each.number != change.number]


def _as_known(change: Change, now: Timestamp) -> Change:
    return replace(change, reviews=tuple(review for review in change.reviews if review.at < now))
