"""The Outcomes page, and the same as one file."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.resources import files

from flask import abort, request
from flask.typing import ResponseReturnValue

from coralbot.config import Settings
from coralbot.domain import Repo, Timestamp
from coralbot.operations.report.figures import Share
from coralbot.operations.report.outcomes import (
    WEEK,
    Outcomes,
    Summaries,
    Trend,
    recent_weeks,
    tenant_outcomes,
)
from coralbot.operations.report.text import comparison_rows, conclusion, duration
from coralbot.storage.read_only import ReadOnlyData
from coralbot.webhooks.status_page.rendering import render

MAX_CHANGES_READ_AT_ONCE = 300
MAX_AXIS_LABELS = 4
MAX_STEPS = 4
_HOUR_STEPS = (0.25, 0.5, 1, 2, 3, 6, 12, 24, 48, 96, 168, 336, 672)

_summaries = Summaries()


@dataclass(frozen=True)
class Point:
    """One week in a plot. Positions are percentages, and heights count from the top."""

    x: float
    y: float
    label: str
    follows_previous: bool


@dataclass(frozen=True)
class WeeklyPlot:
    """`ticks` and `dates` give the position of each label on an axis."""

    series: dict[str, list[Point]]
    ticks: dict[str, float]
    dates: dict[str, float]


def outcomes(read: ReadOnlyData, settings: Settings) -> ResponseReturnValue:
    names, shown, now = read.data.tenant_names(), read.queue.repos.tenant_names(), int(time.time())
    tenants = {name: shown.short(name) for name in names}
    asked, repo = request.args.get("tenant"), request.args.get("repo") or None
    if not (name := asked or next((each for each in names if _has_history(read, each)), None)):
        return _render(None)
    if name not in names and (name := shown.resolve(name)) not in names:
        abort(404, "There is no such tenant, or it has no history yet.")
    with read.tenant(name) as tenant:
        if repo and repo.lower() not in {each.name.lower() for each in tenant.graph.nodes.identities(Repo)}:
            abort(404, "This tenant has no such repository.")
        period, limit = recent_weeks([tenant], now + 1), MAX_CHANGES_READ_AT_ONCE + 1
        changes = tenant.graph.count_changes_since(period.since, limit)
    if max(changes, read.state.assignments.count(name, limit)) < limit:
        found: Outcomes | None = tenant_outcomes(read, name, repo, now)
    else:
        found = _summaries.latest(read.data, name, repo, now)
    page = _render(found, tenants=tenants, tenant=name, repo=repo, subject=repo or tenants[name])
    return page, {} if found else {"Refresh": "2"}


def _has_history(read: ReadOnlyData, name: str) -> bool:
    with read.tenant(name) as tenant:
        return tenant.graph.count_changes_since(0, limit=1) > 0


def as_file(found: Outcomes, subject: str) -> str:
    """Return the page as one file, with no script and nothing to load."""
    static = files(__package__) / "static"
    styles = "\n".join((static / name).read_text("utf-8") for name in ("page.css", "outcomes.css"))
    return _render(found, is_file=True, subject=subject, styles=styles)


def _render(found: Outcomes | None, **values: object) -> str:
    defaults: dict[str, object] = {
        "is_file": False,
        "repo": None,
        "subject": "",
        "tenant": None,
        "tenants": {},
    }
    helpers = {
        "conclusion": conclusion,
        "comparison_rows": comparison_rows,
        "duration": duration,
        "date": _date,
        "wait_plot": _wait_plot,
        "hit_plot": _hit_plot,
    }
    return render("outcomes", outcomes=found, **helpers | defaults | values)


def _date(at: Timestamp, has_year: bool = False) -> str:
    day = datetime.fromtimestamp(at, UTC)
    return f"{day.day} {day:%b %Y}" if has_year else f"{day.day} {day:%b}"


def _wait_plot(trend: Trend, weeks: Sequence[Timestamp]) -> WeeklyPlot:
    medians = {
        start: (hours, f"{duration(hours)}, of {week.opened:,} opened")
        for start, week in trend.weeks.items()
        if (hours := week.first_review.median_hours) is not None
    }
    highest = max((hours for hours, _ in medians.values()), default=0)
    step = next((each for each in _HOUR_STEPS if highest <= MAX_STEPS * each), 24 * math.ceil(highest / 96))
    unit, hours = ("d", 24) if step >= 24 else ("h", 1)
    values = [step * index for index in range(max(math.ceil(highest / step), 1) + 1)]
    return _plot({"posted": medians}, {f"{value / hours:g} {unit}": value for value in values}, weeks)


def _hit_plot(trend: Trend, weeks: Sequence[Timestamp]) -> WeeklyPlot:
    def rates(shares: Mapping[Timestamp, Share]) -> dict[Timestamp, tuple[float, str]]:
        return {
            start: (each.count / each.of, f"{each.count:,} of {each.of:,}")
            for start, each in shares.items()
            if each.of
        }

    series = {
        "shadow": rates({start: week.shadow_hits for start, week in trend.weeks.items()}),
        "posted": rates({start: week.hits for start, week in trend.weeks.items()}),
    }
    return _plot(series, {"0%": 0, "50%": 0.5, "100%": 1}, weeks)


def _plot(
    series: Mapping[str, Mapping[Timestamp, tuple[float, str]]],
    ticks: Mapping[str, float],
    weeks: Sequence[Timestamp],
) -> WeeklyPlot:
    """Lay out each week's value and label. `weeks` are the starts of those that have pull requests."""
    starts = range(weeks[0], weeks[-1] + 1, WEEK)

    def x(start: Timestamp) -> float:
        return round(100 * (starts.index(start) + 0.5) / len(starts), 2)

    def y(value: float) -> float:
        return round(100 * (1 - value / max(ticks.values())), 2)

    points = {
        name: [
            Point(x(start), y(value), f"Week of {_date(start)}: {label}", start - WEEK in values)
            for start, (value, label) in values.items()
        ]
        for name, values in series.items()
        if values
    }
    labelled = starts[:: -math.ceil(len(starts) / MAX_AXIS_LABELS)]
    dates = {_date(start, has_year=len(starts) > 52): x(start) for start in labelled}
    return WeeklyPlot(points, {label: y(value) for label, value in ticks.items()}, dates)
