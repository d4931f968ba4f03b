"""Ranking a shortlist. The bot, the command line and the replay all rank here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from coralbot.domain import Person, Suggestion, UserError
from coralbot.domain.neighbourhood import Flags, Floats
from coralbot.models.bundles import open_bundle
from coralbot.models.reviewers.coral import Coral
from coralbot.models.reviewers.evidence import Evidence
from coralbot.models.reviewers.network import Network, default_network, feature_names, log_softmax

PASSING_MARGIN = 0.1
MIN_PUBLISHED_SCORE = -8


@dataclass(frozen=True)
class Ranker:
    """A reviewer model: the network and, after `train --recipe published`, the paper's own Coral."""

    network: Network = field(default_factory=default_network)
    coral: Coral | None = None

    def rank(
        self, evidence: Evidence, person_of: Callable[[int], Person]
    ) -> Iterator[tuple[int, Suggestion]]:
        """Yield each person's node and suggestion, best first. The suggestions have no reasons yet."""
        scores = self.network.scores(evidence.subgraph)
        scores += published_inputs(self.coral, evidence) @ self.network.published
        scores = _with_passing_last(scores, evidence.is_passing)
        probabilities = self.network.probabilities(scores, evidence.reviewers_per_change)
        for row in np.argsort(-scores, kind="stable"):
            node = int(evidence.people[row])
            person = person_of(node)
            if may_review(person, evidence.query.change.author):
                load = int(evidence.open_reviews[row]), float(evidence.usual_shares[row])
                yield node, Suggestion(person, float(probabilities[row]), "", *load)


def published_inputs(coral: Coral | None, evidence: Evidence) -> Floats:
    """Return the published model's log-probability of each candidate, and whether it does not know them.

    Zeros without that model, and in a public repository, as it may have learned from private ones.
    """
    inputs = np.zeros((len(evidence.people), 2), np.float32)
    if coral is not None and evidence.query.change.repo.is_private:
        scores = coral.score(evidence.query, evidence.people)
        is_known = np.isfinite(scores)
        inputs[is_known, 0] = np.maximum(log_softmax(scores[is_known]), MIN_PUBLISHED_SCORE) + 3
        inputs[:, 1] = ~is_known
    return inputs


def _with_passing_last(scores: Floats, is_passing: Flags) -> Floats:
    """Lower passing contributors' scores, all by the same amount, to below everyone else's."""
    if is_passing.all() or not is_passing.any():
        return scores
    lead = scores[is_passing].max() - scores[~is_passing].min() + PASSING_MARGIN
    return np.where(is_passing, scores - max(lead, 0), scores)


def may_review(person: Person, author: Person | None) -> bool:
    """Return False for a bot, the author, and the author's namesake, who may be the same person."""
    return not person.is_bot and (author is None or _names(person).isdisjoint(_names(author)))


def _names(person: Person) -> set[str]:
    return {name.lower() for name in (person.login, person.name) if name}


def read_bundle(path: Path) -> Ranker:
    with open_bundle(path) as archive:
        if "features" not in archive or archive["features"].tolist() != feature_names():
            raise UserError(
                f"{path} is from another version of coralbot, which trained on other features. "
                "This version cannot use it, and needs a new model from `coralbot train`."
            )
        network = Network(**{name: archive[f"network.{name}"] for name in vars(default_network())})
        coral = {key.removeprefix("coral."): archive[key] for key in archive if key.startswith("coral.")}
        return Ranker(network, Coral(**coral) if coral else None)
