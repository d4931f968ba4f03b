"""Whether to comment, and with what: values in, a plan out."""

from collections.abc import Sequence
from dataclasses import dataclass

from coralbot.bot.messages import MARKER, percents_shown, suggestions_comment
from coralbot.domain import Intent, Nominee, Note, Plan, PullRequest, Quiet

# Probabilities move a little with every review in the tenant. Less than this is not worth an edit.
NOTABLE_PERCENT_POINTS = 10


@dataclass(frozen=True)
class Facts:
    pull: PullRequest
    intent: Intent
    posted_id: int | None

    @property
    def comment(self) -> Note | None:
        """The bot's comment. Anyone can paste the marker, so the author must match too."""
        notes = self.pull.notes
        stored = (note for note in notes if note.id == self.posted_id)
        marked = (note for note in notes if note.is_ours and MARKER in note.body)
        return next(stored, None) or next(marked, None)


def reason_for_quiet(facts: Facts) -> Quiet | None:
    """The rules that hold whoever would be named, so that ranking can be skipped."""
    change = facts.pull.change
    if facts.intent is Intent.RECORD:
        return Quiet.NOT_ASKED
    if change.closed_at is not None:
        return Quiet.CLOSED
    if change.is_draft:
        return Quiet.DRAFT
    if change.is_by_bot:
        return Quiet.BY_BOT
    if facts.comment is None and facts.posted_id is not None:
        return Quiet.DELETED
    if facts.comment is None and facts.intent is Intent.REFRESH and change.reviewers:
        return Quiet.UNDER_REVIEW
    return None


def decide(facts: Facts, nominees: Sequence[Nominee]) -> Plan:
    if quiet := reason_for_quiet(facts):
        return Plan(quiet=quiet)
    if not nominees:
        return Plan(quiet=Quiet.NOBODY)
    comment = suggestions_comment(nominees)
    if facts.comment is None:
        return Plan(comment)
    if _say_the_same(facts.comment.body, comment):
        return Plan(quiet=Quiet.UNCHANGED)
    return Plan(comment, replaces=facts.comment.id)


def _say_the_same(old_comment: str, new_comment: str) -> bool:
    old, new = percents_shown(old_comment), percents_shown(new_comment)
    return old.keys() == new.keys() and all(abs(old[url] - new[url]) < NOTABLE_PERCENT_POINTS for url in new)
