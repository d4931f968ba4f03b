"""Suggestions for one tenant, from its graph as it stands and its live bundle."""

from dataclasses import replace
from itertools import islice

from coralbot.domain import Change, Person, Suggestion, Timestamp
from coralbot.domain.neighbourhood import Neighbourhood
from coralbot.models.live import LiveModel
from coralbot.models.reviewers.evidence import gather_evidence
from coralbot.models.reviewers.ranker import Ranker, read_bundle
from coralbot.models.reviewers.reasons import reasons_for
from coralbot.storage.data_folder import Tenant
from coralbot.storage.graph import Graph
from coralbot.storage.graph.neighbourhoods import find_query, read_neighbourhood
from coralbot.storage.model_registry import ModelKind


class Recommender:
    """A tenant's reviewer suggestions, from its live model or else the shipped weights."""

    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self._live = LiveModel(tenant, ModelKind.REVIEWERS, read_bundle)

    def model_name(self) -> str:
        """Return the name of the bundle that ranks, which is not the live one while that is damaged."""
        model = self._live.serving().model
        return model.bundle if model else "the default weights"

    def suggest(self, change: Change, now: Timestamp, count: int) -> list[Suggestion]:
        return suggest_from(self._tenant.graph, self._live.serving().content or Ranker(), change, now, count)


def suggest_from(
    graph: Graph, ranker: Ranker, change: Change, now: Timestamp, count: int
) -> list[Suggestion]:
    """Return suggestions with reasons, best first, from all that happened before `now`."""
    with graph.snapshot():
        near = neighbourhood_of(graph, change, now)
        evidence = gather_evidence(near)
        if evidence is None:
            return []
        ranked = dict(islice(ranker.rank(evidence, lambda node: graph.nodes.identity(node, Person)), count))
    reasons = reasons_for(near, list(ranked))
    return [replace(each, reason=reason) for each, reason in zip(ranked.values(), reasons, strict=True)]


def neighbourhood_of(graph: Graph, change: Change, now: Timestamp) -> Neighbourhood:
    return read_neighbourhood(graph, find_query(graph, change, now))
