"""How much each past change is like the new one, by each of several measures."""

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
CROWD_HALF_LIFE_DAYS = 90


def similarities(near: Neighbourhood) -> dict[str, Floats]:
    """For each measure, a weight for each of the neighbourhood's changes."""
    share, overlap = _through_edge_lists(near)
    size, own_size = np.maximum(near.file_count, 1), max(near.query.file_count, 1)
    # A sweeping change teaches its people little about any one file, and a bulk one or a move nothing.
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
            name: share[how] * focus if name in THROUGH_PATHS else share[how]
            for name, how in THROUGH_NODES.items()
        },
        "author_and_paths": author * paths * paths,
        "author_and_whole": author * whole * whole_squared,
        "whole": np.square(whole_squared),
        "title": title * title * title,
        "size": repo * np.square(np.minimum(size, own_size) / larger),
        "time_of_day": repo * np.exp(3 * np.cos(2 * np.pi * near.change_age) - 3),
        "standing": repo * _like_standing(near),
        "circle": (1 - author) * _same_circle(near, author),
    }


def _through_edge_lists(near: Neighbourhood) -> tuple[Floats, Floats]:
    """By relation and past change: its share of the new change's nodes, and how much of them it covers."""
    relation, count, age = near.query.list_relation, near.list_length, near.change_age
    crowd = near.sum_by_list(np.exp2(age / -CROWD_HALF_LIFE_DAYS))
    share = 1 / ((crowd + 0.5) * np.bincount(relation)[relation])

    # A trail that was cut short tells how common its node is by how far back it reaches.
    span = age[near.link_change.take(near.list_start, mode="clip")]
    rate = (count + 0.5) / np.where(count >= DEPTH[relation], span + 0.1, max(age.max(), 30))
    rarity = np.log1p(rate[relation == Relation.IN_TENANT.value] / rate)
    cover = rarity / np.bincount(relation, rarity)[relation]

    cell = (relation * len(age)).repeat(count) + near.link_change

    def spread(weight: Floats) -> Floats:
        summed = np.zeros((max(NEIGHBOUR_LIMITS) + 1) * len(age), np.float32)
        np.add.at(summed, cell, weight.astype(np.float32).repeat(count))
        return summed.reshape(-1, len(age))

    return spread(share), spread(cover)


def _like_standing(near: Neighbourhood) -> Floats:
    """Newcomers' changes go to other reviewers than veterans' do."""
    wrote, reviewed = near.write_counts, near.review_counts
    own = np.log((wrote[near.author] + 1) * (reviewed[near.author] + 1))
    standing = np.log(np.maximum(wrote, 1) * (reviewed + 1))
    return np.asarray(np.exp(-np.abs(standing - own)), np.float32)[near.change_author]


def _same_circle(near: Neighbourhood, by_author: Floats) -> Floats:
    """Changes by people who go to the same reviewers as the author does."""
    wrote = near.write_counts
    devoted = np.bincount(
        near.reviewed_author, author_affinity(near, by_author)[near.reviews.person], len(wrote)
    )
    closeness = np.square(devoted / (wrote + 1))
    closeness[-1] = closeness[near.author] = 0
    return np.asarray(closeness / (closeness.max() + 1e-9), np.float32)[near.change_author]


def author_affinity(near: Neighbourhood, by_author: Floats) -> Floats:
    """For each person, the share of their recent reviews that went to the author."""
    change, person, age = near.reviews
    weight = np.exp2(age / -45)
    for_author = np.bincount(person, weight * by_author[change], len(near.people))
    return for_author / (np.bincount(person, weight, len(near.people)) + 1)
