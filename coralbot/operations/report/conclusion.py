"""The experiment's result in words, for the terminal and the page."""

from collections.abc import Callable
from typing import NamedTuple

from coralbot.domain.text import plural
from coralbot.operations.report.experiment import MIN_ENDED_WAITS, TARGET_GAIN, Comparison, Experiment

NO_EXPERIMENT = (
    "No pull request was held out, so the bot's effect is unknown: "
    "to measure it, set `experiment.holdout` to a share such as 0.5."
)
MAX_WEEKS_SHOWN = 520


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
