"""Word-to-word edges: pointwise mutual information, equations 1 and 2 of the Coral paper.

Every new sentence moves every PMI, so the graph stores sentences and these edges are worked out when read.
"""

from typing import NamedTuple

import numpy as np

from coralbot.domain.timeline import Floats, Ints

WINDOW = 5
MIN_OCCURRENCES = 3


class WordPairs(NamedTuple):
    first: Ints
    second: Ints
    pmi: Floats


def word_pairs(text: Ints, min_occurrences: int = MIN_OCCURRENCES) -> WordPairs:
    """Each pair of words that share a window more often than chance, once. In `text`, 0 ends a sentence."""
    is_word = text != 0
    sentence = np.cumsum(~is_word)[is_word]
    vocabulary, words, word_counts = np.unique(text[is_word], return_inverse=True, return_counts=True)
    sightings = []
    for gap in range(1, WINDOW):
        left, right = words[:-gap], words[gap:]
        is_pair = (sentence[:-gap] == sentence[gap:]) & (left != right)
        sightings.append((np.minimum(left, right) * len(vocabulary) + np.maximum(left, right))[is_pair])
    pairs, counts = np.unique(np.concatenate(sightings), return_counts=True)
    first, second = np.divmod(pairs, len(vocabulary))
    pmi = np.log(counts * len(words) / (word_counts[first] * word_counts[second]))
    is_kept = (pmi > 0) & (counts >= min_occurrences)
    return WordPairs(vocabulary[first[is_kept]], vocabulary[second[is_kept]], pmi[is_kept].astype(np.float32))
