"""The published model, scoring people for a change that it has never seen: equations 6 and 7 of the paper."""

from dataclasses import dataclass

import numpy as np

from coralbot.domain.neighbourhood import Flags, Floats, Ints, Query

UNUSED = -1
# Bundles store keys that were made with this number, so it must not follow the number of relations.
MAX_EDGE_TYPES = 15


@dataclass(frozen=True)
class Coral:
    """The published model's arrays. The field names are keys in bundles.

    Each row of `messages` is one neighbour's term of equation 6, W h / sqrt(|N(v)|), ready to be summed.
    """

    edge_type_of_relation: Ints
    message_keys: Ints
    messages: Floats
    people: Ints
    person_embeddings: Floats

    def embed(self, query: Query) -> Floats:
        """Return a new change's embedding, leaving out unknown files, words and authors."""
        edge_types = self.edge_type_of_relation[query.list_relation]
        keys = np.unique(message_key(query.list_node, edge_types)[edge_types != UNUSED])
        rows, is_known = _look_up(self.message_keys, keys)
        edge_types = keys[is_known] % MAX_EDGE_TYPES
        scale = (np.bincount(edge_types)[edge_types] ** -0.5).astype(np.float32)
        return np.asarray(scale @ self.messages[rows].astype(np.float32))

    def score(self, query: Query, people: Ints) -> Floats:
        """Return equation 7's dot product for each person, or minus infinity for an unknown one."""
        rows, is_known = _look_up(self.people, people)
        scores = np.full(len(people), -np.inf, np.float32)
        scores[is_known] = self.person_embeddings[rows] @ self.embed(query)
        return scores


def message_key(node: Ints, edge_type: Ints | int) -> Ints:
    return node * MAX_EDGE_TYPES + edge_type


def _look_up(known: Ints, wanted: Ints) -> tuple[Ints, Flags]:
    rows = np.searchsorted(known, wanted)
    is_known = rows < np.searchsorted(known, wanted, side="right")
    return rows[is_known], is_known
