"""The similarity of each past change to the new one, by each of several measures."""

import numpy as np

from coralbot.domain.neighbourhood import DEPTH, NEIGHBOUR_LIMITS, Floats, Neighbourhood
from coralbot.domain.relations import Relation

# Through these a past change counts by how few others share the node: one file of two says more than a word.
THROUGH_NODES = {
    "file": Relation.CHANGES,
    "folder": Relation.IN_FOLDER,
    "ancestor": Relation.UNDER_FOLDER,
    "path_word": Relation.PATH_WORD,
    "title_word": Relation.TITLE_WORD,
    "body_word": Relation.BODY_WORD,
    "work_item": Relation.LINKED_TO,
}
THROUGH_PATHS = ("file", "folder", "ancestor", "path_word")
ORDINARY_FILE_COUNT = 10
BULK_FILE_COUNT = 300
FREQUENCY_HALF_LIFE_DAYS = 90


def similarities(near: Neighbourhood) -> dict[str, Floats]:
    """Return each past change's similarity by each measure. The measures' names are stored in bundles."""
    share, overlap = _through_edge_lists(near)
    size, own_size = np.maximum(near.file_count, 1), max(near.query.file_count, 1)
    # A large change shows little expertise in any one file, and a bulk change or a move shows none.
    is_edit = near.file_count > 0
    focus = np.sqrt(ORDINARY_FILE_COUNT / np.maximum(size, ORDINARY_FILE_COUNT)) * (size <= BULK_FILE_COUNT)
    focus *= is_edit
    own_length = max(int(np.count_nonzero(near.query.list_relation == Relation.TITLE_WORD.value)), 1)
    larger = np.maximum(size, own_size)

    repo, author = overlap[Relation.CONTAINS], overlap[Relation.CREATES]
    title = overlap[Relation.TITLE_WORD] * np.sqrt(own_length / np.maximum(near.title_length, own_length))
    files = overlap[Relation.CHANGES] * np.sqrt(own_size / larger) * is_edit
    paths = overlap[Relation.IN_FOLDER] + overlap[Relation.UNDER_FOLDER] + overlap[Relation.PATH_WORD]
    paths *= focus / 3
    whole = (files + paths + title + overlap[Relation.BODY_WORD]) / 2
    whole_squared = whole * whole
    return {
        "tenant": overlap[Relation.IN_TENANT],
        "repo": repo,
        "author": author,
        "reviewed_by_author": overlap[Relation.REVIEWS],
        **{
            name: share[relation] * focus if name in THROUGH_PATHS else share[relation]
            for name, relation in THROUGH_NODES.items()
        },
        "author_and_paths": author * paths * paths,
        "author_and_whole": author * whole * whole_squared,
        "whole": np.square(whole_squared),
        "title": title * title * title,
        "size": repo * np.square(np.minimum(size, own_size) / larger),
        "time_of_day": repo * np.exp(3 * np.cos(2 * np.pi * near.change_age) - 3),
        "standing": repo * _seniority_similarity(near),
        "circle": (1 - author) * _shared_reviewers(near, author),
    }


def _through_edge_lists(near: Neighbourhood) -> tuple[Floats, Floats]:
    """Return, by relation and past change, its share of the new change's nodes and its IDF overlap."""
    relation, count, age = near.query.list_relation, near.list_length, near.change_age
    frequency = near.sum_by_list(np.exp2(age / -FREQUENCY_HALF_LIFE_DAYS))
    share = 1 / ((frequency + 0.5) * np.bincount(relation)[relation])

    # A truncated edge list tells how common its node is by how far back it reaches.
    span = age[near.link_change.take(near.list_start, mode="clip")]
    rate = (count + 0.5) / np.where(count >= DEPTH[relation], span + 0.1, max(age.max(), 30))
    idf = np.log1p(rate[relation == Relation.IN_TENANT.value] / rate)
    cover = idf / np.bincount(relation, idf)[relation]

    cell = (relation * len(age)).repeat(count) + near.link_change

    def spread(weight: Floats) -> Floats:
        summed = np.zeros((max(NEIGHBOUR_LIMITS) + 1) * len(age), np.float32)
        np.add.at(summed, cell, weight.astype(np.float32).repeat(count))
        return summed.reshape(-1, len(age))

    return spread(share), spread(cover)


def _seniority_similarity(near: Neighbourhood) -> Floats:
    """Compare each past author's seniority with this one's, as newcomers get other reviewers."""
    wrote, reviewed = near.write_counts, near.review_counts
    own = np.log((wrote[near.author] + 1) * (reviewed[near.author] + 1))
    seniority = np.log(np.maximum(wrote, 1) * (reviewed + 1))
    return np.asarray(np.exp(-np.abs(seniority - own)), np.float32)[near.change_author]


def _shared_reviewers(near: Neighbourhood, by_author: Floats) -> Floats:
    """Score each past change by how far its author has the same reviewers as this author."""
    wrote = near.write_counts
    by_review = author_affinity(near, by_author)[near.reviews.person]
    affinity = np.bincount(near.reviewed_author, by_review, len(wrote))
    closeness = np.square(affinity / (wrote + 1))
    closeness[-1] = closeness[near.author] = 0
    return np.asarray(closeness / (closeness.max() + 1e-9), np.float32)[near.change_author]


def author_affinity(near: Neighbourhood, by_author: Floats) -> Floats:
    """Return, for each person, the share of their recent reviews that went to the author."""
    change, person, age = near.reviews
    weight = np.exp2(age / -45)
    for_author = np.bincount(person, weight * by_author[change], len(near.people))
    return for_author / (np.bincount(person, weight, len(near.people)) + 1)
