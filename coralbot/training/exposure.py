"""The reviews that the bot may have caused by naming someone. Importing this needs no torch.

Nothing here asks whether a named person went on to review. Leaving out only the changes where they did would
leave the bot's misses, and teach that its best candidates never review.
"""

from dataclasses import dataclass

from coralbot.domain import Change
from coralbot.storage.snapshots import NamedAt


@dataclass(frozen=True)
class Exposures:
    """Whom the bot named on each change, and when."""

    named: NamedAt

    def exposed(self, change: Change) -> set[str]:
        """Return the keys of those whom the bot named before they had reviewed, if they ever did."""
        named = self.named.get(change.repo.key, {}).get(change.number, {})
        reviewed_at = {person.key: at for person, at in change.reviewers.items()}
        return {key for key, at in named.items() if at <= reviewed_at.get(key, at)}

    def is_unexposed(self, change: Change) -> bool:
        """Whether all of a change's reviews came before the bot named anyone."""
        named = self.named.get(change.repo.key, {}).get(change.number)
        return not named or max(change.reviewers.values(), default=0) < min(named.values())

    def organic_reviewers(self, change: Change) -> set[str]:
        """Return the keys of a change's reviewers whom the bot had not named."""
        if not change.is_counted:
            return set()
        return {person.key for person in change.reviewers} - self.exposed(change)


NO_EXPOSURES = Exposures({})
