"""What a report is made from: what the bot did, and what became of those pull requests."""

from collections.abc import Callable
from dataclasses import dataclass

from coralbot.domain import Change, Person, Timestamp
from coralbot.storage.labelling import AddedLabel
from coralbot.storage.named import Abstention, SuggestionRecord

Pull = tuple[str, int]
"""A repository's key and a number."""


@dataclass(frozen=True)
class Period:
    """`until` is the first moment after it."""

    since: Timestamp
    until: Timestamp

    def __contains__(self, at: Timestamp) -> bool:
        return self.since <= at < self.until

    @property
    def previous(self) -> "Period":
        return Period(max(0, 2 * self.since - self.until), self.since)


@dataclass(frozen=True)
class ReportData:
    """Each list is oldest first. `node_of` joins a person's imported history to their account."""

    changes: dict[Pull, Change]
    namings: list[SuggestionRecord]
    abstentions: list[Abstention]
    labels: list[AddedLabel]
    node_of: Callable[[Person], int]

    def named(self, is_shadow: bool) -> dict[Pull, list[SuggestionRecord]]:
        found: dict[Pull, list[SuggestionRecord]] = {}
        for naming in self.namings:
            if naming.is_shadow == is_shadow:
                found.setdefault((naming.repo, naming.number), []).append(naming)
        return found
