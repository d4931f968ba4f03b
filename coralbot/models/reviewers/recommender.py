"""Suggestions for one tenant, from its graph as it stands and its live bundle."""

from collections.abc import Collection
from dataclasses import replace
from itertools import islice

from coralbot.domain import Change, Person, Suggestion, Timestamp
from coralbot.domain.neighbourhood import Neighbourhood
from coralbot.domain.ranking import Ranking
from coralbot.models.live import LiveModel
from coralbot.models.reviewers.areas import people_on_paths, split_files
from coralbot.models.reviewers.evidence import gather_evidence
from coralbot.models.reviewers.ranker import Ranker, read_bundle
from coralbot.models.reviewers.reasons import reasons_for
from coralbot.storage.data_folder import Tenant
from coralbot.storage.graph import Graph
from coralbot.storage.graph.neighbourhoods import find_query, read_neighbourhood
from coralbot.storage.graph.related import find_parent, find_reverted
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

    def rank(self, change: Change, now: Timestamp, count: int) -> Ranking:
        return ranking_from(self._tenant.graph, self._live.serving().content or Ranker(), change, now, count)


def suggest_from(
    graph: Graph, ranker: Ranker, change: Change, now: Timestamp, count: int
) -> list[Suggestion]:
    """Return suggestions with reasons, best first, from all that happened before `now`."""
    with graph.snapshot():
        return _suggest(graph, ranker, neighbourhood_of(graph, change, now), count)


def ranking_from(graph: Graph, ranker: Ranker, change: Change, now: Timestamp, count: int) -> Ranking:
    """Rank people for the whole change, and for each area as if the change held only those files."""
    with graph.snapshot():
        near = neighbourhood_of(graph, change, now)
        suggestions = _suggest(graph, ranker, near, count)
        parts = split_files(near) if suggestions else []
        areas = []
        for files in parts if len(parts) > 1 else []:
            near_area = neighbourhood_of(graph, replace(change, files=files), now)
            # The author's usual reviewers may rank first, but cover only an area that they have worked on.
            knowing = people_on_paths(near_area)
            areas.append(Ranking(files, _suggest(graph, ranker, near_area, count, among=knowing)))
        parent, reverted = find_parent(graph, change, now), find_reverted(graph, change, now)
    return Ranking(change.files, suggestions, areas, parent, reverted)


def _suggest(
    graph: Graph, ranker: Ranker, near: Neighbourhood, count: int, among: Collection[int] = ()
) -> list[Suggestion]:
    """Return the best people with their reasons: only those `among` these nodes, if any of them is ranked."""
    evidence = gather_evidence(near)
    if evidence is None:
        return []
    everyone = ranker.rank(evidence, lambda node: graph.nodes.identity(node, Person))
    if any(node in among for node in evidence.people.tolist()):
        everyone = ((node, each) for node, each in everyone if node in among)
    ranked = dict(islice(everyone, count))
    reasons = reasons_for(near, list(ranked))
    return [replace(each, reason=reason) for each, reason in zip(ranked.values(), reasons, strict=True)]


def neighbourhood_of(graph: Graph, change: Change, now: Timestamp) -> Neighbourhood:
    return read_neighbourhood(graph, find_query(graph, change, now))
