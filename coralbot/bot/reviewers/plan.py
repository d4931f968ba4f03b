"""Deciding whether to write the comment, what it says, and whose review to request."""

from collections.abc import Collection, Set
from dataclasses import replace

from msgspec import structs

from coralbot.bot.context import PullContext
from coralbot.bot.messages.comment import remarks_on, suggestions_comment
from coralbot.bot.reviewers.candidates import Selection
from coralbot.bot.writer import Plan
from coralbot.config import LabelSettings
from coralbot.config.reviewers import Mode
from coralbot.domain import SelectedReviewer, SkipReason
from coralbot.domain.labels import Effort, Forecast
from coralbot.domain.state import Overrides, PostedReviewer, PostedSuggestions
from coralbot.domain.text import digest

# Probabilities move a little with every review in the tenant. Less than this is not worth an edit.
MIN_CHANGE_TO_EDIT = 0.1
MAX_TAGS_SHOWN = 10
MIN_SIZE_CHANGE_TO_EDIT = 0.25
NO_EFFORT = Effort(0, 0)


def plan_skip(reason: SkipReason) -> Plan:
    return Plan(skip_reason=reason, abstention=reason if reason.is_abstention else None)


def plan_comment(
    context: PullContext,
    selection: Selection,
    overrides: Overrides,
    forecast: Forecast,
    asking: Collection[str] = (),
) -> Plan:
    """Plan a new comment if there is something to say, or an edit if there is news.

    `asking` are the keys of those whom the bot requests with it.
    """
    settings, reviewers = context.settings, selection.reviewers
    threshold = min(settings.labels.show_threshold, settings.labels.tag_threshold)
    shown = replace(
        forecast, tags=tuple(tag for tag in forecast.tags[:MAX_TAGS_SHOWN] if tag[1] >= threshold)
    )
    effort = forecast.effort if settings.labels.show_effort else NO_EFFORT
    shown = replace(shown, effort=effort if effort and effort.has_causes else None)
    remarks = remarks_on(selection.owners, selection.are_owners_required, context.pull.is_partial)
    # Forges may notify again of a mention that an edit keeps, so each person is mentioned once.
    pinged = [each for each in reviewers if settings.reviewers.pings and each.key not in context.ever_named]
    old, keys = context.state.posted, [each.key for each in reviewers]
    mentioned = tuple(person.key for person in context.mentioned if person.key in keys)
    asked = {*asking, *context.engaged.intersection(old.requested)}
    requested = tuple(key for key in keys if key in asked and key not in mentioned)
    text = suggestions_comment(
        reviewers, shown, remarks, pinged, settings.commands.enabled, requested, mentioned
    )
    posted = PostedSuggestions(
        listed=tuple(PostedReviewer(each.key, each.graph_key, each.probability) for each in reviewers),
        fingerprint=context.fingerprint,
        overrides=overrides,
        remarks_digest=digest(remarks) if remarks else "",
        # A path may name a person, so the folder is not stored.
        forecast=replace(shown, effort=shown.effort and replace(shown.effort, folder=None)),
        requested=requested,
        mentioned=mentioned,
    )

    why_empty = selection.why_empty
    abstention = why_empty if why_empty and why_empty.is_abstention else None
    write = Plan(abstention=abstention, comment=text, posted=posted)
    if context.comment is None:
        is_worth_posting = reviewers or _is_confident(shown, settings.labels)
        return write if is_worth_posting else Plan(why_empty, abstention)
    has_news = (
        _names_are_news(context, selection)
        or (set(requested), set(mentioned)) != (set(old.requested), set(old.mentioned))
        or posted.remarks_digest != old.remarks_digest
        or _forecast_is_news(forecast, old.forecast, threshold)
        or _effort_is_news(effort, old.forecast.effort)
    )
    if has_news and text.split() != context.comment.body.split():
        return write
    kept = structs.replace(old, fingerprint=context.fingerprint, overrides=overrides)
    return Plan(SkipReason.UNCHANGED, abstention, posted=kept)


def unasked_requests(context: PullContext, selection: Selection) -> list[SelectedReviewer]:
    """The reviewers whom `request` mode asks. It asks once, and after that the list is people's to change."""
    if context.settings.mode is not Mode.REQUEST or not context.is_starting:
        return []
    free = _free(context, selection)
    if context.state.has_requested:
        # An attempt that failed halfway has left the comment saying more than was done.
        promised = context.state.posted.requested
        by_bot = {each.user.key for each in context.pull.change.requests if each.by and each.by.is_bot}
        done = context.engaged & {*promised, *by_bot}
        return [each for each in free if each.key in promised][: max(len(promised) - len(done), 0)]
    settings = context.settings.reviewers
    needed = len(context.engaged) + len([each for each in free if each.is_needed])
    wanted = min(settings.request_count or max(needed, 1), settings.count)
    return free[: max(wanted - len(context.engaged), 0)]


def next_to_ask(context: PullContext, selection: Selection, files: Set[str]) -> SelectedReviewer | None:
    """The one further reviewer to ask: for an uncovered area, or else for some of these files, if any."""
    free = _free(context, selection)
    return next((each for each in free if each.is_needed or not files or files & set(each.files)), None)


def with_open_place(context: PullContext, overrides: Overrides) -> Overrides:
    """Return overrides with a place for one more person, however many are reviewing."""
    count = overrides.count or context.settings.reviewers.count
    return replace(overrides, extra=max(overrides.extra + 1, len(context.engaged) + 1 - count))


def _free(context: PullContext, selection: Selection) -> list[SelectedReviewer]:
    """The selected reviewers who are yet to be asked, those who are needed first."""
    free = (each for each in selection.reviewers if each.key not in context.engaged)
    return sorted(free, key=lambda each: not each.is_needed)


def _is_confident(forecast: Forecast, settings: LabelSettings) -> bool:
    """Whether a forecast is worth a comment by itself. One from the shipped weights never is."""
    necessity = forecast.necessity if forecast.effort else None
    is_in_depth = necessity is not None and necessity >= settings.in_depth_threshold
    return is_in_depth or any(chance >= settings.tag_threshold for _, chance in forecast.tags)


def _names_are_news(context: PullContext, selection: Selection) -> bool:
    """Whether the names or their figures changed. That someone was requested, or reviewed, is no news."""
    posted = context.state.posted
    old = {each.key: each.probability for each in posted.listed if each.key not in context.engaged}
    new = {each.key: each.probability for each in selection.reviewers if each.key not in context.engaged}
    if old.keys() != new.keys():
        return True
    # A review of this very change moves everyone's figure.
    if posted.fingerprint == context.fingerprint or context.reviewers:
        return False
    return any(_has_moved(old[key] or 0, new[key] or 0) for key in new)


def _forecast_is_news(forecast: Forecast, shown: Forecast, threshold: float) -> bool:
    """Whether a figure moved. A tag that drifts across the threshold is no news, nor is a silent model."""
    old = dict(shown.tags)
    # A tag that is not shown stood at the threshold at most.
    return any(_has_moved(old.get(name, min(chance, threshold)), chance) for name, chance in forecast.tags)


def _effort_is_news(effort: Effort | None, shown: Effort | None) -> bool:
    """Whether the line on effort comes or goes, or its size is far out. A failed forecast is no news."""
    if effort is None:
        return False
    if shown is None:
        return effort.has_causes
    if not effort.has_causes:
        return True
    old_lines, new_lines = shown.lines_added or 0, effort.lines_added or 0
    return abs(new_lines - old_lines) > MIN_SIZE_CHANGE_TO_EDIT * old_lines


def _has_moved(old: float, new: float) -> bool:
    return round(abs(old - new), 6) >= MIN_CHANGE_TO_EDIT
