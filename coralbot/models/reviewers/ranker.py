"""From evidence to suggestions. The bot, the command line and the replay all rank here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from coralbot.domain import Person, Suggestion
from coralbot.domain.timeline import Flags, Floats
from coralbot.models.reviewers.coral import Coral
from coralbot.models.reviewers.evidence import Evidence
from coralbot.models.reviewers.head import Head, coral_inputs, default_head

PASSING_MARGIN = 0.1


@dataclass(frozen=True)
class Ranker:
    head: Head = field(default_factory=default_head)
    coral: Coral | None = None

    def rank(
        self, evidence: Evidence, person_of: Callable[[int], Person]
    ) -> Iterator[tuple[int, Suggestion]]:
        """Best first, each with the person's node. The reasons are left for whoever needs them to fill in."""
        scores = self.head.scores(evidence.features, coral_inputs(self.coral, evidence))
        scores = _with_passing_last(scores, evidence.is_passing)
        probabilities = self.head.probabilities(scores, evidence.reviewers_per_change)
        for row in np.argsort(-scores, kind="stable"):
            node = int(evidence.people[row])
            person = person_of(node)
            if may_review(person, evidence.query.change.author):
                yield node, Suggestion(person, float(probabilities[row]), "", int(evidence.open_reviews[row]))


def _with_passing_last(scores: Floats, is_passing: Flags) -> Floats:
    """Lowers passing contributors' scores, all by the same amount, to below everyone else's."""
    if is_passing.all() or not is_passing.any():
        return scores
    lead = scores[is_passing].max() - scores[~is_passing].min() + PASSING_MARGIN
    return np.where(is_passing, scores - max(lead, 0), scores)


def may_review(person: Person, author: Person | None) -> bool:
    """Also passes over the author's namesake: one person may have two addresses, or come from two sources."""
    return not person.is_bot and (author is None or _names(person).isdisjoint(_names(author)))


def _names(person: Person) -> set[str]:
    return {name.lower() for name in (person.login, person.name) if name}
