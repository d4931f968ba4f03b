"""Whether to comment, and with what: values in, a plan out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from coralbot.bot.messages import (
    MARKER,
    as_code,
    effort_shown,
    percents_shown,
    suggestions_comment,
    tags_shown,
)
from coralbot.config import LabelSettings
from coralbot.domain import Intent, Nominee, Note, Plan, PullRequest, Quiet
from coralbot.domain.requests import Forecast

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


def decide(facts: Facts, nominees: Sequence[Nominee], forecast: Forecast, settings: LabelSettings) -> Plan:
    if quiet := reason_for_quiet(facts):
        return Plan(quiet=quiet)
    least = min(settings.show_threshold, settings.tag_threshold)
    shown = replace(forecast, tags=tuple(tag for tag in forecast.tags if tag[1] >= least))
    comment = suggestions_comment(nominees, shown)
    if facts.comment is None:
        return Plan(comment) if nominees or _is_confident(shown, settings) else Plan(quiet=Quiet.NOBODY)
    if not nominees and shown == Forecast():
        return Plan(quiet=Quiet.NOBODY)
    if _name_the_same(facts.comment.body, comment) and not _is_news(forecast, facts.comment.body, least):
        return Plan(quiet=Quiet.UNCHANGED)
    return Plan(comment, replaces=facts.comment.id)


def _is_confident(forecast: Forecast, settings: LabelSettings) -> bool:
    """Whether it is worth a comment by itself. A forecast of little effort never is."""
    is_in_depth = forecast.necessity is not None and forecast.necessity >= settings.in_depth_threshold
    return is_in_depth or any(chance >= settings.tag_threshold for _, chance in forecast.tags)


def _name_the_same(old_comment: str, new_comment: str) -> bool:
    old, new = percents_shown(old_comment), percents_shown(new_comment)
    return old.keys() == new.keys() and not any(_is_notable(old[url], new[url]) for url in new)


def _is_news(forecast: Forecast, comment: str, least: float) -> bool:
    """A tag that drifts across the threshold is no news, and neither is a model that has fallen silent."""
    shown, effort = tags_shown(comment), effort_shown(comment)
    for name, chance in forecast.tags:
        # A tag that is not shown stood at the threshold at most.
        if _is_notable(shown.get(as_code(name), 100 * min(chance, least)), 100 * chance):
            return True
    if forecast.necessity is None:
        return False
    return effort is None or _is_notable(effort, 100 * forecast.necessity)


def _is_notable(old_percent: float, new_percent: float) -> bool:
    return abs(old_percent - new_percent) >= NOTABLE_PERCENT_POINTS
