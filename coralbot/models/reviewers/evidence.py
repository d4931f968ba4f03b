"""Evidence: the part of a neighbourhood that the network reads, as a small graph.

The new change is tied to past changes through the nodes that they share, and those changes to a shortlist of
people through what the people did on them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from coralbot.domain.neighbourhood import DEPTH, NEIGHBOUR_LIMITS, Flags, Floats, Ints, Neighbourhood, Query
from coralbot.domain.relations import Relation
from coralbot.models.reviewers.features import (
    change_features,
    open_reviews,
    person_features,
    reviewers_per_change,
    usual_shares,
)
from coralbot.models.reviewers.network import EDGE_TYPES, NO_EDGES, PersonEdges, Subgraph

MAX_CHANGES = 384
SHORTLIST_SIZE = 40
INACTIVE_AFTER_DAYS = 330
# A pause counts as at most this long, until the project has had so many active days or reviews since.
MAX_PAUSE_DAYS = 90
RESUMED_AFTER_DAYS = 30
RESUMED_AFTER_REVIEWS = 3
# Where a smaller share of changes has a review, those who acted on fewer days are passing contributors.
MIN_REVIEWED_SHARE = 0.1
MIN_ACTIVE_DAYS = 3

# Each relation sends a past change three sums over the nodes that it shares with the new one.
MESSAGES = ("overlap", "share", "recency")
FREQUENCY_HALF_LIFE_DAYS = 90
_ROW_OF_RELATION = np.cumsum(DEPTH > 0) - 1
_RELATIONS = sorted(NEIGHBOUR_LIMITS)
MAX_FOCUSED_FILES = 300
_PATH_RELATIONS = Relation.CHANGES, Relation.IN_FOLDER, Relation.UNDER_FOLDER, Relation.PATH_WORD
_IS_PATH_RELATION = np.isin(np.arange(len(DEPTH)), _PATH_RELATIONS)
# How much each type of edge counts towards a place on the shortlist.
_SHORTLIST_WEIGHT = np.array([0.5, 1, 0.3, 0.3, 0], np.float32)


@dataclass(frozen=True)
class Evidence:
    """The network's input, and what else is known of each shortlisted person."""

    query: Query
    people: Ints
    subgraph: Subgraph
    is_passing: Flags
    open_reviews: Ints
    usual_shares: Floats
    reviewers_per_change: float
    feature_names: tuple[str, ...]


def gather_evidence(near: Neighbourhood) -> Evidence | None:
    """Return the shortlist and its subgraph, or None if nobody but the author is still active."""
    if np.isinf(near.days_since).all():
        return None
    (others,) = (_is_present(near) & (near.people != near.query.author)).nonzero()
    if not len(others):
        return None
    changes, relevance, messages = _nearest_changes(near)
    edges = _edges_from(near, changes)
    of_changes, of_people = change_features(near, changes), person_features(near)
    weight = np.bincount(
        edges.person, relevance[edges.change] * _SHORTLIST_WEIGHT[edges.type], len(near.people)
    )
    weight = weight + np.logical_or(of_people["is_mentioned"], of_people["is_on_work_item"])
    shortlist = others[(-weight[others]).argsort(kind="stable")[:SHORTLIST_SIZE]]
    # Everyone else shares one last row, so that shares are of all the work.
    row = np.full(len(near.people), len(shortlist), np.int16)
    row[shortlist] = np.arange(len(shortlist))
    subgraph = Subgraph(
        changes=np.vstack([messages, _table(of_changes, len(changes))]).T,
        edges=edges._replace(person=row[edges.person]),
        people=_table(of_people, len(near.people))[:, shortlist].T,
        prompted=_prompted(near, changes, edges),
    )
    in_tenant = np.zeros(len(near.change_age), bool)
    in_tenant[
        near.link_change[(near.query.list_relation == Relation.IN_TENANT.value).repeat(near.list_length)]
    ] = True
    return Evidence(
        query=near.query,
        people=near.people[shortlist],
        subgraph=subgraph,
        is_passing=_is_passing(near)[shortlist],
        open_reviews=open_reviews(near)[shortlist],
        usual_shares=usual_shares(near, in_tenant)[shortlist],
        reviewers_per_change=reviewers_per_change(near),
        feature_names=_names(tuple(of_changes), tuple(of_people)),
    )


def _nearest_changes(near: Neighbourhood) -> tuple[Ints, Floats, Floats]:
    """Return the past changes that share the most and are newest, with their relevance and messages."""
    coverage, share = _list_weights(near)
    edge_list = np.arange(len(coverage)).repeat(near.list_length)
    newer = (near.list_length.cumsum() - 1)[edge_list] - np.arange(len(edge_list))
    closeness = np.bincount(near.link_change, coverage[edge_list] / (newer + 8), len(near.change_age))
    relevance = closeness / (1 + near.change_age / 200)
    least = np.partition(relevance, -MAX_CHANGES)[-MAX_CHANGES] if len(relevance) > MAX_CHANGES else 0
    changes = (relevance >= least).nonzero()[0][-MAX_CHANGES:]

    column = _places(near, changes)[near.link_change]
    # A bulk change or a move shows no knowledge of the paths that it touches.
    is_mechanical = (near.file_count == 0) | (near.file_count > MAX_FOCUSED_FILES)
    is_by_path = _IS_PATH_RELATION[near.query.list_relation][edge_list]
    (kept,) = ((column >= 0) & ~(is_by_path & is_mechanical[near.link_change])).nonzero()
    edge_list = edge_list[kept]
    cell = _ROW_OF_RELATION[near.query.list_relation][edge_list] * len(changes) + column[kept]
    weights = coverage[edge_list], share[edge_list], coverage[edge_list] / (newer[kept] + 1)
    sums = [np.bincount(cell, weight, len(_RELATIONS) * len(changes)) for weight in weights]
    messages = np.sqrt(np.concatenate(sums, dtype=np.float32))
    return changes, relevance[changes], messages.reshape(-1, len(changes))


def _list_weights(near: Neighbourhood) -> tuple[Floats, Floats]:
    """Return two normalisations of each edge list: by its node's IDF, and by its recent degree."""
    relation, count, age = near.query.list_relation, near.list_length, near.change_age
    degree = near.sum_by_list(np.exp2(age / -FREQUENCY_HALF_LIFE_DAYS))
    # A truncated edge list tells how common its node is by how far back it reaches.
    span = age[near.link_change.take(near.list_start, mode="clip")]
    rate = (count + 0.5) / np.where(count >= DEPTH[relation], span + 0.1, max(age.max(), 30))
    idf = np.log1p(rate[relation == Relation.IN_TENANT.value] / rate)
    return idf / np.bincount(relation, idf)[relation], 1 / ((degree + 0.5) * np.bincount(relation)[relation])


def _edges_from(near: Neighbourhood, changes: Ints) -> PersonEdges:
    """Return the edges from these changes to everyone but the new change's author."""
    by_type = [getattr(near, name) for name in EDGE_TYPES]
    change, person, age = map(np.concatenate, zip(*by_type, strict=True))
    edge_type = np.arange(len(by_type), dtype=np.int16).repeat([len(events.age) for events in by_type])
    change = _places(near, changes)[change]
    (kept,) = ((change >= 0) & (person != near.author)).nonzero()
    return PersonEdges(change[kept], person[kept], edge_type[kept], age[kept])


def _prompted(near: Neighbourhood, changes: Ints, edges: PersonEdges) -> Ints:
    """Return the edges between a change and someone who reviewed it after the bot had suggested them."""
    if not len(near.prompted.change):
        return NO_EDGES
    is_prompted = np.zeros((len(changes) + 1, len(near.people)), bool)
    is_prompted[_places(near, changes)[near.prompted.change], near.prompted.person] = True
    return is_prompted[edges.change, edges.person].nonzero()[0]


def _places(near: Neighbourhood, changes: Ints) -> Ints:
    """Return each of the neighbourhood's changes' place among these, or -1."""
    places = np.full(len(near.change_age), -1, np.int16)
    places[changes] = np.arange(len(changes))
    return places


def _table(features: Mapping[str, ArrayLike], length: int) -> Floats:
    table = np.empty((len(features), length), np.float32)
    for row, values in enumerate(features.values()):
        table[row] = values
    return table


@cache
def _names(of_changes: tuple[str, ...], of_people: tuple[str, ...]) -> tuple[str, ...]:
    return (
        *(f"{relation.name.lower()}/{message}" for message in MESSAGES for relation in _RELATIONS),
        *(f"change/{name}" for name in of_changes),
        *(f"person/{name}" for name in of_people),
    )


def _is_present(near: Neighbourhood) -> Flags:
    """Return who is still active. Time in which the whole project was idle does not count."""
    idle = near.days_since.min(0)
    latest = idle.min()
    active_days = np.bincount(near.change_age.astype(np.int32)).nonzero()[0][:RESUMED_AFTER_DAYS]
    if len(near.reviews.age) >= RESUMED_AFTER_REVIEWS:
        resumed = np.partition(near.reviews.age, RESUMED_AFTER_REVIEWS - 1)[RESUMED_AFTER_REVIEWS - 1]
        active_days = active_days[active_days <= resumed]
    ages = np.append(latest, active_days[active_days > latest])
    excused = np.maximum(np.diff(ages, prepend=latest) - MAX_PAUSE_DAYS, 0).cumsum()
    return np.asarray(idle - np.interp(idle, ages, excused) < latest + INACTIVE_AFTER_DAYS)


def _is_passing(near: Neighbourhood) -> Flags:
    """Return who is only a passing contributor, in a history with too few reviews to show maintainers."""
    reviewed = np.count_nonzero(np.bincount(near.reviews.change))
    if reviewed >= MIN_REVIEWED_SHARE * len(near.change_age):
        return np.zeros(len(near.people), bool)
    acts, people = (near.writes, near.reviews, near.comments), len(near.people)
    person_days = np.unique(np.concatenate([age.astype(int) * people + person for _, person, age in acts]))
    return np.bincount(person_days % people, minlength=people) < MIN_ACTIVE_DAYS
