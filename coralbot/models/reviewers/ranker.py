"""From evidence to suggestions. The bot, the command line and the replay all rank here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from coralbot.domain import Person, Suggestion
from coralbot.models.reviewers.coral import Coral
from coralbot.models.reviewers.evidence import Evidence
from coralbot.models.reviewers.head import Head, coral_inputs, default_head


@dataclass(frozen=True)
class Ranker:
    head: Head = field(default_factory=default_head)
    coral: Coral | None = None

    def rank(
        self, evidence: Evidence, person_of: Callable[[int], Person]
    ) -> Iterator[tuple[int, Suggestion]]:
        """Best first, each with the person's node. The reasons are left for whoever needs them to fill in."""
        scores = self.head.scores(evidence.features, coral_inputs(self.coral, evidence))
        probabilities = self.head.probabilities(scores, evidence.reviewers_per_change)
        for row in np.argsort(-scores, kind="stable"):
            node = int(evidence.people[row])
            person = person_of(node)
            if may_review(person, evidence.query.change.author):
                yield node, Suggestion(person, float(probabilities[row]), "", int(evidence.open_reviews[row]))


def may_review(person: Person, author: Person | None) -> bool:
    """Also passes over the author's namesake: one person may have two addresses, or come from two sources."""
    return not person.is_bot and (author is None or _names(person).isdisjoint(_names(author)))


def _names(person: Person) -> set[str]:
    return {name.lower() for name in (person.login, person.name) if name}
