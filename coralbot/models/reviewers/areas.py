"""Splitting a change's files into areas, by who knows them."""

import numpy as np
from scipy.sparse import coo_array

from coralbot.domain.neighbourhood import Floats, Neighbourhood
from coralbot.domain.relations import Relation, ancestors, folder_of, touched_names

MAX_AREAS = 3
# Files whose people are more alike than this, by cosine, are one area.
MAX_SIMILARITY = 0.9
# A third area needs people who are less alike than this.
MAX_THIRD_SIMILARITY = 0.4
HALF_LIFE_DAYS = 120
WRITE_WEIGHT = 0.5
PARENT_WEIGHT = 0.5
PATH_RELATIONS = Relation.CHANGES, Relation.IN_FOLDER, Relation.UNDER_FOLDER


def split_files(near: Neighbourhood) -> list[tuple[str, ...]]:
    """Return the areas, largest first. Lock files and generated files belong to none."""
    files = touched_names(near.query.change)[Relation.CHANGES]
    if len(files) < 2:
        return [tuple(files)]
    profiles = _profiles(near, files)
    is_sampled = np.isin(files, near.query.list_name)
    centres = _cluster(profiles[is_sampled])
    nearest = (profiles @ centres.T).argmax(1)
    areas = [tuple(files[row] for row in (nearest == area).nonzero()[0]) for area in np.unique(nearest)]
    return sorted(areas, key=len, reverse=True)


def people_on_paths(near: Neighbourhood) -> set[int]:
    """Return the nodes of those who wrote or reviewed changes to the files, or under their folders."""
    is_path = np.isin(near.query.list_relation, PATH_RELATIONS)
    return set(near.people[_work_by_list(near)[is_path].any(0)].tolist())


def _profiles(near: Neighbourhood, files: list[str]) -> Floats:
    """Return a unit vector for each file: how much each person worked on it and on the folders above it."""
    work = _work_by_list(near)
    lists = zip(near.query.list_relation.tolist(), near.query.list_name, strict=True)
    place_of = {edge_list: place for place, edge_list in enumerate(lists)}
    weights = np.zeros((len(files), len(work)), np.float32)
    for row, path in enumerate(files):
        folder = folder_of(path)
        above = [(Relation.UNDER_FOLDER, each) for each in reversed(ancestors(folder))]
        for level, edge_list in enumerate([(Relation.CHANGES, path), (Relation.IN_FOLDER, folder), *above]):
            if edge_list in place_of:
                weights[row, place_of[edge_list]] = PARENT_WEIGHT**level
    return _unit(weights @ work)


def _work_by_list(near: Neighbourhood) -> Floats:
    """Return each person's share of the recent work on each edge list. The author has none."""
    change, person, age = (np.concatenate(both) for both in zip(near.reviews, near.writes, strict=True))
    weight = np.exp2(age / -HALF_LIFE_DAYS) * (person != near.author)
    weight[len(near.reviews.age) :] *= WRITE_WEIGHT
    weight /= np.sqrt(np.maximum(near.file_count.take(change.astype(int)), 1))
    changes, lists = len(near.change_age), len(near.list_length)
    acts = coo_array((weight, (change, person)), shape=(changes, len(near.people)))
    rows = np.arange(lists).repeat(near.list_length)
    links = coo_array((np.ones(len(rows)), (rows, near.link_change)), shape=(lists, changes))
    work = (links @ acts).toarray()
    return np.asarray(work / (work.sum(1, keepdims=True) + 1), np.float32)


def _cluster(profiles: Floats) -> Floats:
    """Merge the two most alike groups of files until those left are unlike. Return their centres."""
    groups = profiles[profiles.any(1)] if profiles.any() else profiles[:1]
    while len(groups) > 1:
        similarity = _unit(groups) @ _unit(groups).T
        np.fill_diagonal(similarity, -1)
        limit = MAX_SIMILARITY if len(groups) == 2 else MAX_THIRD_SIMILARITY
        if len(groups) <= MAX_AREAS and similarity.max() < limit:
            break
        kept, merged = np.unravel_index(similarity.argmax(), similarity.shape)
        groups[kept] += groups[merged]
        groups = np.delete(groups, merged, axis=0)
    return _unit(groups)


def _unit(rows: Floats) -> Floats:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12))
