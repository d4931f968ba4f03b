"""A report as a table for the terminal."""

from tabulate import tabulate

from coralbot.domain import SkipReason
from coralbot.domain.text import display_time
from coralbot.operations.report import OutcomeReport
from coralbot.operations.report.conclusion import comparison_rows, conclusion
from coralbot.operations.report.experiment import Experiment
from coralbot.operations.report.figures import Concentration, Figures, Share, SuggestionFigures, WaitTimes

MAX_LABELS_SHOWN = 10
NOTHING = "-"

Rows = dict[str, str]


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
