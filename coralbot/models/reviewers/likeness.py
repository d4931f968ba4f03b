"""How much each past change is like the new one, by each of several measures."""

import numpy as np

from coralbot.domain.relations import Relation
from coralbot.domain.timeline import DEPTH, Floats, Neighbourhood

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
CROWD_HALF_LIFE_DAYS = 90


def likeness(near: Neighbourhood) -> dict[str, Floats]:
    """For each measure, a weight for each of the neighbourhood's changes."""
    age = near.change_age
    share, overlap = _through_trails(near)
    size, own_size = np.maximum(near.file_count, 1).astype(np.float32), max(len(near.query.change.files), 1)
    # A sweeping change teaches its people little about any one file.
    focus = np.sqrt(np.minimum(1, ORDINARY_FILE_COUNT / size))
    own_length = int(np.count_nonzero(near.query.trail_relation == Relation.TITLE_WORD))
    length = np.maximum(near.title_length, 1).astype(np.float32)

    repo, author = overlap[Relation.CONTAINS], overlap[Relation.CREATES]
    title = overlap[Relation.TITLE_WORD] * np.sqrt(np.minimum(1, own_length / length))
    files = overlap[Relation.CHANGES] * np.sqrt(np.minimum(1, own_size / size))
    paths = overlap[[Relation.IN_FOLDER, Relation.UNDER_FOLDER, Relation.PATH_WORD]].mean(0) * focus
    whole = (files + paths + title + overlap[Relation.BODY_WORD]) / 2
    return {
        "tenant": overlap[Relation.IN_TENANT],
        "repo": repo,
        "author": author,
        "reviewed_by_author": overlap[Relation.REVIEWS],
        **{name: share[how] * (focus if name in THROUGH_PATHS else 1) for name, how in THROUGH_NODES.items()},
        "author_and_paths": author * paths * paths,
        "author_and_whole": author * whole * whole * whole,
        "whole": np.square(whole * whole),
        "title": title * title * title,
        "size": repo * np.square(np.minimum(size, own_size) / np.maximum(size, own_size)),
        "time_of_day": repo * np.exp(3 * (np.cos(2 * np.pi * age) - 1)),
        "standing": repo * _like_standing(near),
        "circle": (1 - author) * _same_circle(near, author),
    }


def _through_trails(near: Neighbourhood) -> tuple[Floats, Floats]:
    """By relation and past change: its share of the new change's nodes, and how much of them it covers."""
    relation, trail, trails = near.query.trail_relation, near.link_trail, len(near.query.trail_relation)
    age = near.change_age[near.link_change]
    crowd = np.bincount(trail, np.exp2(-age / CROWD_HALF_LIFE_DAYS), trails)
    share = 1 / (crowd + 0.5) / np.bincount(relation)[relation]

    # A trail that was cut short tells how common its node is by how far back it reaches.
    count = np.bincount(trail, minlength=trails)
    span = np.append(age, 0)[np.cumsum(count) - count]
    rate = (count + 0.5) / np.where(count >= DEPTH[relation], span + 0.1, max(age.max(), 30))
    rarity = np.log1p(rate[relation == Relation.IN_TENANT] / rate)
    cover = rarity / np.bincount(relation, rarity)[relation]

    shape = len(DEPTH), len(near.change_age)
    cell = relation[trail] * shape[1] + near.link_change

    def spread(weight: Floats) -> Floats:
        summed = np.zeros(shape[0] * shape[1], np.float32)
        np.add.at(summed, cell, weight.astype(np.float32)[trail])
        return summed.reshape(shape)

    return spread(share), spread(cover)


def _like_standing(near: Neighbourhood) -> Floats:
    """Newcomers' changes go to other reviewers than veterans' do."""
    people = len(near.people) + 1
    wrote = np.bincount(near.change_author, minlength=people)
    reviewed = np.bincount(near.reviews.person, minlength=people)
    wrote[-1] = 0
    own = np.log1p(wrote[near.author]) + np.log1p(reviewed[near.author])
    standing = np.log1p(np.maximum(wrote - 1, 0)) + np.log1p(reviewed)
    return np.asarray(np.exp(-np.abs(standing - own)), np.float32)[near.change_author]


def _same_circle(near: Neighbourhood, by_author: Floats) -> Floats:
    """Changes by people who go to the same reviewers as the author does."""
    people = len(near.people) + 1
    writer = near.change_author[near.reviews.change]
    devoted = np.bincount(writer, devotion(near, by_author)[near.reviews.person], people)
    closeness = np.square(devoted / (np.bincount(near.change_author, minlength=people) + 1))
    closeness[[-1, near.author]] = 0
    return np.asarray(closeness / (closeness.max() + 1e-9), np.float32)[near.change_author]


def devotion(near: Neighbourhood, by_author: Floats) -> Floats:
    """For each person, the share of their recent reviews that went to the author."""
    change, person, age = near.reviews
    weight = np.exp2(-age / 45)
    for_author = np.bincount(person, weight * by_author[change], len(near.people))
    return (for_author / (np.bincount(person, weight, len(near.people)) + 1)).astype(np.float32)
