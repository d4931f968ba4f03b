"""Whether to comment, with what, and whose review to request: values in, a plan out."""

from dataclasses import replace

from coralbot.bot.context import PullContext
from coralbot.bot.messages.comment import (
    effort_shown,
    remarks_on,
    remarks_shown,
    suggestions_comment,
    tags_shown,
)
from coralbot.bot.messages.markdown import as_code
from coralbot.bot.reviewers.candidates import Selection
from coralbot.config import LabelSettings
from coralbot.config.reviewers import Mode
from coralbot.domain import Plan, SelectedReviewer, SkipReason
from coralbot.domain.labels import Forecast

# Probabilities move a little with every review in the tenant. Less than this is not worth an edit.
NOTABLE_PERCENT_POINTS = 10
MAX_TAGS_SHOWN = 10


def decide(facts: PullContext, selection: Selection, forecast: Forecast) -> Plan:
    """For a pull request on which no rule keeps the bot quiet."""
    policy, old = facts.policy, facts.comment
    forecast = replace(forecast, tags=forecast.tags[:MAX_TAGS_SHOWN])
    least = min(policy.labels.show_threshold, policy.labels.tag_threshold)
    shown = replace(forecast, tags=tuple(tag for tag in forecast.tags if tag[1] >= least))
    remarks = remarks_on(selection.owners, selection.are_owners_required, facts.pull.is_partial)
    # Forges may notify again of a mention that an edit keeps, so each person is mentioned once.
    pinged = [
        each for each in selection.reviewers if policy.reviewers.pings and each.key not in facts.ever_named
    ]
    comment = suggestions_comment(selection.reviewers, shown, remarks, pinged, policy.commands.enabled)
    if old is None:
        is_worth_it = selection.reviewers or _is_confident(shown, policy.labels)
        return Plan(comment) if is_worth_it else Plan(quiet=selection.why_empty)
    has_news = (
        _names_are_news(facts, selection)
        or remarks != remarks_shown(old.body)
        or _forecast_is_news(forecast, old.body, least)
    )
    if has_news and comment.split() != old.body.split():
        return Plan(comment, replaces=old.id)
    return Plan(quiet=SkipReason.UNCHANGED)


def unasked_requests(facts: PullContext, selection: Selection) -> list[SelectedReviewer]:
    """Request mode asks once. After that, the list of reviewers is people's to change."""
    if facts.policy.mode is not Mode.REQUEST or facts.thread.has_requested or not facts.is_starting:
        return []
    room = max(facts.policy.reviewers.count - len(facts.engaged), 0)
    return [reviewer for reviewer in selection.reviewers if reviewer.key not in facts.engaged][:room]


def _is_confident(forecast: Forecast, settings: LabelSettings) -> bool:
    """Whether it is worth a comment by itself. A forecast of little effort never is."""
    is_in_depth = forecast.necessity is not None and forecast.necessity >= settings.in_depth_threshold
    return is_in_depth or any(chance >= settings.tag_threshold for _, chance in forecast.tags)


def _names_are_news(facts: PullContext, selection: Selection) -> bool:
    """That a named person was then requested, or reviewed, is no news."""
    showing = facts.thread.showing
    old = {each.key: each.probability for each in showing.listed if each.key not in facts.engaged}
    new = {each.key: each.probability for each in selection.reviewers if each.key not in facts.engaged}
    if old.keys() != new.keys():
        return True
    # A review of this very change moves everyone's figure.
    if showing.basis == facts.basis or facts.reviewers:
        return False
    return any(_is_notable(100 * (old[key] or 0), 100 * (new[key] or 0)) for key in new)


def _forecast_is_news(forecast: Forecast, comment: str, least: float) -> bool:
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
