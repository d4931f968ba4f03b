"""Suggestions for one tenant, from its graph as it stands and its live bundle."""

from dataclasses import replace
from itertools import islice
from pathlib import Path

from coralbot.domain import Change, Person, Suggestion, Timestamp
from coralbot.models.reviewers.bundle import read_bundle
from coralbot.models.reviewers.evidence import gather_evidence
from coralbot.models.reviewers.ranker import Ranker
from coralbot.models.reviewers.reasons import reason_for
from coralbot.storage.graph import Graph
from coralbot.storage.graph_arrays import find_query, read_timeline_near
from coralbot.storage.tenants import Tenant


class Recommender:
    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self._bundle: Path | None = None
        self._ranker = Ranker()

    def suggest(self, change: Change, now: Timestamp, count: int) -> list[Suggestion]:
        bundle = self._tenant.live_bundle()
        if bundle is not None and bundle != self._bundle:
            self._ranker, self._bundle = read_bundle(bundle), bundle
        return suggest_from(self._tenant.graph, self._ranker, change, now, count)


def suggest_from(
    graph: Graph, ranker: Ranker, change: Change, now: Timestamp, count: int
) -> list[Suggestion]:
    """Best first, from all that happened before `now`."""
    with graph.snapshot():
        query = find_query(graph, change, now)
        near = read_timeline_near(graph, query).around(query)
        evidence = gather_evidence(near)
        if evidence is None:
            return []
        ranked = islice(ranker.rank(evidence, lambda node: graph.nodes.identity(node, Person)), count)
        return [replace(suggestion, reason=reason_for(near, node)) for node, suggestion in ranked]
