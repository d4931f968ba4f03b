"""Ranking a shortlist. The bot, the command line and the replay all rank here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

import numpy as np

from coralbot.domain import Person, Suggestion, UserError
from coralbot.domain.neighbourhood import Flags, Floats
from coralbot.models.bundles import open_bundle
from coralbot.models.reviewers.coral import BUNDLE_KEYS, Coral
from coralbot.models.reviewers.evidence import Evidence
from coralbot.models.reviewers.head import Head, coral_inputs, default_head, feature_names

PASSING_MARGIN = 0.1

# The first release stored no feature names. This is the digest of those that its bundles were trained on.
UNNAMED_FEATURES_DIGEST = "1a871f017ba8eff5586111c3fce25a550aa726b0e4d6ac0ebdcbfd900d474e95"


@dataclass(frozen=True)
class Ranker:
    """A reviewer model: the head, and Coral once it has been trained."""

    head: Head = field(default_factory=default_head)
    coral: Coral | None = None

    def rank(
        self, evidence: Evidence, person_of: Callable[[int], Person]
    ) -> Iterator[tuple[int, Suggestion]]:
        """Yield each person's node and suggestion, best first. The suggestions have no reasons yet."""
        scores = self.head.scores(evidence.features, coral_inputs(self.coral, evidence))
        scores = _with_passing_last(scores, evidence.is_passing)
        probabilities = self.head.probabilities(scores, evidence.reviewers_per_change)
        for row in np.argsort(-scores, kind="stable"):
            node = int(evidence.people[row])
            person = person_of(node)
            if may_review(person, evidence.query.change.author):
                load = int(evidence.open_reviews[row]), float(evidence.usual_shares[row])
                yield node, Suggestion(person, float(probabilities[row]), "", *load)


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
        head = Head(**{key.removeprefix("head."): archive[key] for key in archive if key.startswith("head.")})
        coral = {name: archive[key] for name, key in BUNDLE_KEYS.items() if key in archive}
        if not _has_current_features(archive) or _shapes(head) != _shapes(default_head()):
            raise UserError(f"{path} was trained on other features than this version of coralbot computes.")
        return Ranker(head, Coral(**coral) if coral else None)


def _has_current_features(archive: np.lib.npyio.NpzFile) -> bool:
    if "features" in archive:
        return bool(archive["features"].tolist() == feature_names())
    return sha256("\n".join(feature_names()).encode()).hexdigest() == UNNAMED_FEATURES_DIGEST


def _shapes(head: Head) -> list[tuple[int, ...]]:
    return [array.shape for array in vars(head).values()]
