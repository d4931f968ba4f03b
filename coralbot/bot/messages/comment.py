"""The wording of the suggestion comment."""

from collections.abc import Collection, Sequence

from coralbot.bot.messages.markdown import as_code, as_link, as_percent, as_reason, shortened
from coralbot.domain import SelectedReviewer
from coralbot.domain.labels import Forecast
from coralbot.forges.codeowners import OwnerGroup

MARKER = "<!-- coralbot:reviewers -->"

IN_DEPTH_DESCRIPTION = "Forecast by coralbot: the review is likely to draw comments or change requests"
POOL_REASON = "is in the pool of reviewers for these paths"
OWNER_REASON = "is a code owner of these files"

MAX_OWNERS_SHOWN = 10

_OWNERS = "**Code owners:**"
_REQUIRED_OWNERS = "**Code owners who must approve:**"
_PARTIAL = "Not all of the changed files could be read, so this rests on a partial list."
_NOTHING = "There are no reviewers to suggest for this change now."
_FIGURES = "Each figure is the estimated chance that this person reviews the change. "
_COMMANDS = "For other names, see `/suggest-reviewers help`. "
# Not everyone who is named may use `help`, and no setting switches this command off.
_OPT_OUT = "To stop being suggested, comment `/suggest-reviewers opt-out`."
_EFFORT = "**Review effort:** {} chance that the review draws inline comments or a change request."


def suggestions_comment(
    reviewers: Sequence[SelectedReviewer],
    forecast: Forecast,
    remarks: Sequence[str] = (),
    pinged: Sequence[SelectedReviewer] = (),
    has_commands: bool = True,
    requested: Collection[str] = (),
    mentioned: Collection[str] = (),
) -> str:
    """Word the comment. `mentioned` are the keys of those who are asked in it, as the forge takes no more."""
    paragraphs = []
    if reviewers:
        lines = [f"{place}. {describe_reviewer(reviewer)}" for place, reviewer in enumerate(reviewers, 1)]
        paragraphs += ["**Suggested reviewers**", "\n".join(lines)]
    if links := [as_link(each.account) for each in reviewers if each.key in requested]:
        paragraphs.append(f"Requested a review from {', '.join(links)}.")
    if logins := [f"@{each.account.person.login}" for each in reviewers if each.key in mentioned]:
        paragraphs.append(f"{' '.join(logins)}, please review too: this project takes no more reviewers.")
    pinged = [each for each in pinged if each.key not in mentioned]
    if pinged:
        paragraphs.append("cc " + " ".join(f"@{reviewer.account.person.login}" for reviewer in pinged))
    paragraphs += remarks
    if reviewers:
        figures = _FIGURES if any(reviewer.probability is not None for reviewer in reviewers) else ""
        commands = _COMMANDS if has_commands else ""
        paragraphs.append(f"<sub>{figures}{commands}{_OPT_OUT}</sub>")
    if forecast.tags:
        lines = [f"- {as_code(name)} ({as_percent(chance)})" for name, chance in forecast.tags]
        paragraphs += ["**Likely tags**", "\n".join(lines)]
    if forecast.necessity is not None:
        paragraphs.append(_EFFORT.format(as_percent(forecast.necessity)))
    return MARKER + "\n" + "\n\n".join(paragraphs or [_NOTHING])


def describe_reviewer(reviewer: SelectedReviewer) -> str:
    figure = "" if reviewer.probability is None else f" ({as_percent(reviewer.probability)})"
    return f"{as_link(reviewer.account)}{figure}: {as_reason(shortened(reviewer.reason))}"


def remarks_on(owners: Sequence[OwnerGroup], are_required: bool, is_partial: bool) -> list[str]:
    """The lines on code owners and on a partial list. They name no path, so only new owners change them."""
    required = sorted({_approvers(group, are_required) for group in owners if not group.is_optional})
    heading = _REQUIRED_OWNERS if are_required else _OWNERS
    remarks = [f"{heading} {_some(required, '; ')}."] if required else []
    return [*remarks, _PARTIAL] if is_partial else remarks


def _approvers(group: OwnerGroup, is_required: bool) -> str:
    owners = _some([as_code(shortened(owner)) for owner in group.owners], " or ")
    if is_required and group.approvals > 1:
        owners = f"{group.approvals} approvals from {owners}"
    return f"{owners} (section {as_code(shortened(group.section))})" if group.section else owners


def _some(items: Sequence[str], separator: str) -> str:
    rest = len(items) - MAX_OWNERS_SHOWN
    return separator.join([*items[:MAX_OWNERS_SHOWN], *([f"{rest:,} more"] if rest > 0 else [])])
