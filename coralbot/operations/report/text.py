"""A report as text: the experiment's result in words, and the table for the terminal."""

from collections.abc import Callable
from typing import NamedTuple

from tabulate import tabulate

from coralbot.domain import SkipReason
from coralbot.domain.text import display_time, plural
from coralbot.operations.report import OutcomeReport
from coralbot.operations.report.experiment import MIN_ENDED_WAITS, TARGET_GAIN, Comparison, Experiment
from coralbot.operations.report.figures import Concentration, Figures, Share, SuggestionFigures, WaitTimes

NO_EXPERIMENT = (
    "No pull request was held out, so the bot's effect is unknown: "
    "to measure it, set `experiment.holdout` to a share such as 0.5."
)
MAX_WEEKS_SHOWN = 520


MAX_LABELS_SHOWN = 10
NOTHING = "-"

Rows = dict[str, str]


class ComparisonRow(NamedTuple):
    measure: str
    treated: str
    held_out: str
    difference: str
    interval: str
    is_significant: bool


def conclusion(experiment: Experiment | None) -> str:
    """Return one sentence that says what can be concluded, or how much longer that will take."""
    if experiment is None:
        return NO_EXPERIMENT
    return "; ".join([_main_result(experiment), *_guardrail_warnings(experiment)]) + "."


def _main_result(experiment: Experiment) -> str:
    result, gain = experiment.first_review_hours, f"{TARGET_GAIN:.0%}"
    if result and experiment.verdict == "no_effect":
        return (
            "The bot has no clear effect on the time to first review, "
            f"although a gain of {gain} would very likely have shown by now"
        )
    if result and result.is_significant:
        least, most = sorted((abs(result.low), abs(result.high)))
        word = "shortened" if result.difference < 0 else "lengthened"
        return (
            f"The bot {word} the time to first review by {abs(result.difference):.0%} "
            f"(95% interval: {least:.0%} to {most:.0%})"
        )
    if experiment.pull_requests_needed is None:
        return (
            f"Nothing can be concluded yet, and an estimate of the weeks needed takes {MIN_ENDED_WAITS} "
            "reviewed pull requests, and some difference between their waits"
        )
    more = experiment.pull_requests_needed - experiment.treated - experiment.held_out
    needed, weeks = f"about {plural(more, 'more pull request')}", experiment.weeks_needed
    if weeks is None:
        needed += ", and none has entered the experiment in the last four weeks"
    elif weeks > MAX_WEEKS_SHOWN:
        needed += ", which is over ten years at this pace"
    else:
        needed = f"about {plural(weeks, 'more week')} ({plural(more, 'pull request')})"
    return f"No effect on the time to first review has shown yet: finding a gain of {gain} needs {needed}"


def _guardrail_warnings(experiment: Experiment) -> list[str]:
    warnings = []
    if (reviewers := experiment.reviewers) and reviewers.is_significant:
        warnings.append(f"pull requests get {'more' if reviewers.low > 0 else 'fewer'} reviewers")
    if (silent := experiment.approvals_without_comment) and silent.low > 0:
        warnings.append("more approvals come with no comment")
    if (busiest := experiment.reviews_by_busiest_fifth) and busiest.low > 0:
        warnings.append("more of the load falls on the busiest reviewers")
    return [f"beware that with the bot {' and '.join(warnings)}"] if warnings else []


def comparison_rows(experiment: Experiment) -> dict[str, list[ComparisonRow]]:
    """Return the measures and the guardrails, without those that have too few pull requests."""
    time: tuple[Callable[[float], str], ...] = duration, "{:+z.0%}".format
    share: tuple[Callable[[float], str], ...] = "{:.0%}".format, lambda each: f"{100 * each:+z.1f} points"
    count: tuple[Callable[[float], str], ...] = "{:.2f}".format, "{:+z.2f}".format
    sections = {
        "Measures": [
            ("typical time to first review", experiment.first_review_hours, time),
            ("reviewed within a day", experiment.reviewed_within_a_day, share),
            ("typical time to merge", experiment.merge_hours, time),
        ],
        "Guardrails": [
            ("reviewers per pull request", experiment.reviewers, count),
            ("approvals with no comment", experiment.approvals_without_comment, share),
            ("reviews by the busiest fifth", experiment.reviews_by_busiest_fifth, share),
        ],
    }
    return {
        title: rows
        for title, measures in sections.items()
        if (rows := [_row(name, result, *formats) for name, result, formats in measures if result])
    }


def _row(
    measure: str, result: Comparison, value: Callable[[float], str], change: Callable[[float], str]
) -> ComparisonRow:
    interval = f"{change(result.low).removesuffix(' points')} to {change(result.high)}"
    values = value(result.treated), value(result.held_out), change(result.difference)
    return ComparisonRow(measure, *values, interval, result.is_significant)


def duration(hours: float) -> str:
    if hours < 1:
        return f"{60 * hours:.0f} min"
    return f"{hours:.1f} h" if hours < 48 else f"{hours / 24:,.1f} days"


def report_text(report: OutcomeReport, subject: str) -> str:
    span = f"from {display_time(report.period.since)} to {display_time(report.period.until)}"
    heading = f"{subject}, {span}. The previous period began {display_time(report.previous.since)}."
    parts = [heading, conclusion(report.experiment), *_experiment(report.experiment), _periods(report)]
    return "\n\n".join(parts)


def _experiment(experiment: Experiment | None) -> list[str]:
    if experiment is None:
        return []
    sizes = "  pull requests", f"{experiment.treated:,}", f"{experiment.held_out:,}"
    rows: list[tuple[str, ...]] = [sizes]
    for title, comparisons in comparison_rows(experiment).items():
        rows.append((title,))
        rows += [
            (f"  {each.measure}", each.treated, each.held_out, each.difference, each.interval)
            for each in comparisons
        ]
    title = f"Experiment since {display_time(experiment.since)}"
    return [_table(rows, (title, "With the bot", "Held out", "Difference", "95% interval")[: len(rows[-1])])]


def _periods(report: OutcomeReport) -> str:
    current, previous = _sections(report.period), _sections(report.previous)
    rows: list[tuple[str, ...]] = []
    for title in current:
        columns = current[title], previous[title]
        rows.append((title if any(columns) else f"{title}: none",))
        for name in columns[0] | columns[1]:
            rows.append((f"  {name}", *(column.get(name, NOTHING) for column in columns)))
    return _table(rows, ("", "Period", "Previous"))


def _table(rows: list[tuple[str, ...]], headings: tuple[str, ...]) -> str:
    return tabulate(rows, headings, "plain", disable_numparse=True, preserve_whitespace=True)


def _sections(figures: Figures) -> dict[str, Rows]:
    return {
        "Suggestions that people saw": _suggestions(figures.seen),
        "Shadow suggestions, which nobody saw": _suggestions(figures.shadow),
        "Labels that the bot added": _labels(figures),
        "Time to first review": _waits(figures),
        "Reviews": _reviews(figures.review_load),
    }


def _suggestions(figures: SuggestionFigures) -> Rows:
    if not figures.abstained.of:
        return {}
    return {
        "pull requests with names": f"{figures.pull_requests:,}",
        "closed, and a suggested person reviewed": _share(figures.followed),
        "  of those that anyone reviewed": _share(figures.followed_where_reviewed),
        "  of the people suggested": _share(figures.people_who_reviewed),
        "still open, and a suggested person has reviewed": _share(figures.followed_while_open),
        "people suggested": f"{figures.load.people:,}",
        "  the busiest one's share": _share(figures.load.busiest),
        "  the busiest fifth's share of names": _share(figures.load.busiest_fifth),
        "abstained": _share(figures.abstained),
        **{f"  as {SkipReason[name.upper()]}": f"{count:,}" for name, count in figures.abstentions.items()},
    }


def _labels(figures: Figures) -> Rows:
    if not figures.labels_removed.of:
        return {}
    by_name = figures.labels_removed_by_name
    worst = sorted((name for name in by_name if by_name[name].count), key=lambda name: -by_name[name].count)
    # repr escapes any control codes in a label's name.
    rows = {f"  {name!r}": _share(by_name[name]) for name in worst[:MAX_LABELS_SHOWN]}
    return {"removed by a person": _share(figures.labels_removed), **rows}


def _waits(figures: Figures) -> Rows:
    waits = figures.first_review
    if not (waits.reviewed or waits.waiting or waits.closed_unreviewed):
        return {}
    return {
        "median": _median(waits),
        "nine in ten within": _hours(waits.p90_hours, waits),
        "still waiting": f"{waits.waiting:,}",
        "closed with no review": f"{waits.closed_unreviewed:,}",
    }


def _median(waits: WaitTimes) -> str:
    count = waits.reviewed + waits.waiting
    return f"{_hours(waits.median_hours, waits)} (of {count:,})" if count else NOTHING


def _hours(hours: float | None, waits: WaitTimes) -> str:
    if hours is None:
        return "not yet known" if waits.waiting else NOTHING
    return f"{hours:,.1f} h"


def _reviews(load: Concentration) -> Rows:
    if not load.people:
        return {}
    return {
        "reviewers": f"{load.people:,}",
        "  reviews by the busiest one": _share(load.busiest),
        "  reviews by the busiest fifth": _share(load.busiest_fifth),
    }


def _share(share: Share) -> str:
    return f"{share.count / share.of:.0%} ({share.count:,} of {share.of:,})" if share.of else NOTHING
