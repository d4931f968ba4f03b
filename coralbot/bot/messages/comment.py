"""The wording of the suggestion comment."""

from collections.abc import Collection, Sequence

from coralbot.bot.messages.markdown import as_code, as_link, as_percent, as_reason, shortened
from coralbot.domain import Access, SelectedReviewer
from coralbot.domain.labels import Effort, Forecast
from coralbot.domain.relations import ancestors, folder_of
from coralbot.domain.text import plural
from coralbot.forges.codeowners import OwnerGroup

MARKER = "<!-- coralbot:reviewers -->"

IN_DEPTH_DESCRIPTION = "Forecast by coralbot: the review is likely to draw comments or change requests"
POOL_REASON = "is in the pool of reviewers for these paths"
OWNER_REASON = "is a code owner of these files"
TEAM_REASON = "is in the requested team"
LIFTED_REASON = "is picked to share the load"

MAX_OWNERS_SHOWN = 10
MAX_PATHS_SHOWN = 2
MIN_FIGURE_SHOWN = 0.05

_OWNERS = "**Code owners:**"
_REQUIRED_OWNERS = "**Code owners who must approve:**"
_PARTIAL = "Not all of the changed files could be read, so this rests on a partial list."
_NOTHING = "There are no reviewers to suggest for this change now."
_FIGURES = "Each figure is the chance that this person reviews it. "
_NEXT = "For other names, comment `/suggest-reviewers next`."
_PASS = "Cannot review this? Comment `/suggest-reviewers pass`."
# No setting switches this command off, and people without write access may use it.
_OPT_OUT = "To stop being suggested, comment `/suggest-reviewers opt-out`."


def suggestions_comment(
    reviewers: Sequence[SelectedReviewer],
    forecast: Forecast,
    remarks: Sequence[str] = (),
    pinged: Sequence[SelectedReviewer] = (),
    has_commands: bool = True,
    requested: Collection[str] = (),
    mentioned: Collection[str] = (),
) -> str:
    """Word the comment. `requested` and `mentioned` are the keys of those whom the bot asked, and how."""
    paragraphs, has_figures = [], _has_figures(reviewers)
    if reviewers:
        lines = [f"{place}. {_line(each, reviewers, has_figures)}" for place, each in enumerate(reviewers, 1)]
        paragraphs += ["**Suggested reviewers**", "\n".join(lines)]
    if asked := _who_was_asked(reviewers, requested, mentioned):
        paragraphs.append(asked)
    pinged = [each for each in pinged if each.key not in (*requested, *mentioned)]
    if pinged:
        paragraphs.append("cc " + " ".join(f"@{reviewer.account.person.login}" for reviewer in pinged))
    paragraphs += remarks
    if reviewers:
        has_guests = any(each.account.access < Access.WRITE for each in reviewers)
        command = _OPT_OUT if has_guests or not has_commands else _PASS if asked else _NEXT
        paragraphs.append(f"<sub>{_FIGURES if has_figures else ''}{command}</sub>")
    if forecast.tags:
        lines = [f"- {as_code(name)} ({as_percent(chance)})" for name, chance in forecast.tags]
        paragraphs += ["**Likely tags**", "\n".join(lines)]
    if forecast.effort and forecast.effort.has_causes:
        paragraphs += ["**Review effort**", describe_effort(forecast.effort)]
    return MARKER + "\n" + "\n\n".join(paragraphs or [_NOTHING])


def describe_effort(effort: Effort) -> str:
    causes = [] if effort.lines_added is None else [f"{effort.lines_added:,} lines added"]
    if record := effort.folder:
        share = "all" if record.discussed == record.changes else record.discussed
        folder = as_code(shortened(record.folder))
        causes.append(f"{share} of the last {record.changes} changes to {folder} drew comments")
    return f"Expect discussion: {', and '.join(causes)}."


def describe_reviewer(reviewer: SelectedReviewer) -> str:
    figure = "" if reviewer.probability is None else f" ({as_percent(reviewer.probability)})"
    return f"{as_link(reviewer.account)}{figure}: {as_reason(shortened(reviewer.reason))}"


def _line(reviewer: SelectedReviewer, everyone: Sequence[SelectedReviewer], has_figures: bool) -> str:
    if has_figures:
        return describe_reviewer(reviewer)
    area = f", for {paths}" if (paths := _own_paths(reviewer, everyone)) else ""
    return f"{as_link(reviewer.account)}{area}: {as_reason(shortened(reviewer.reason))}"


def _has_figures(reviewers: Sequence[SelectedReviewer]) -> bool:
    """Whether the figures explain the list. They do not where areas, owners or load have shaped it."""
    figures = [each.probability or 0 for each in reviewers]
    is_in_order = figures == sorted(figures, reverse=True)
    has_areas = any(_own_paths(each, reviewers) for each in reviewers)
    return bool(figures) and is_in_order and figures[-1] >= MIN_FIGURE_SHOWN and not has_areas


def _own_paths(reviewer: SelectedReviewer, everyone: Sequence[SelectedReviewer]) -> str:
    """Name the files that a person is for, unless they are for all, or one person is enough."""
    files, all_files = reviewer.files, {path for each in everyone for path in each.files}
    is_one_enough = all_files.issubset(everyone[0].files) and not reviewer.is_needed
    if not files or all_files.issubset(files) or is_one_enough:
        return ""
    for folder in reversed(ancestors(folder_of(files[0]))) if len(files) > 1 else ():
        if {path for path in all_files if path.startswith(f"{folder}/")} == set(files):
            return as_code(shortened(f"{folder}/"))
    shown = [as_code(shortened(path)) for path in files[:MAX_PATHS_SHOWN]]
    rest = len(files) - len(shown)
    return f"{', '.join(shown)} and {plural(rest, 'more file')}" if rest > 0 else " and ".join(shown)


def _who_was_asked(
    reviewers: Sequence[SelectedReviewer], requested: Collection[str], mentioned: Collection[str]
) -> str:
    sentences = []
    if links := [as_link(each.account) for each in reviewers if each.key in requested]:
        sentences.append(f"Requested a review from {', '.join(links)}.")
    if links := [as_link(each.account) for each in reviewers if each.key in mentioned]:
        sentences.append(f"Also asked {', '.join(links)}, as this project takes only one reviewer.")
    return " ".join(sentences)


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
