"""The report's plots, as inline SVG. They hold no text from the history, so they are safe as markup."""

import re
from collections.abc import Callable
from functools import wraps
from io import StringIO
from itertools import cycle
from typing import Concatenate, ParamSpec, cast

import numpy as np
from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from coralbot.evaluation.metrics import Calibration, LoadPoint
from coralbot.evaluation.results import Results

CORAL, INK, MUTED, GRID = "#d1492e", "#20262e", "#5b6572", "#e6e9ed"
OTHERS = ("#2f6f9f", "#8a94a0", "#3d8f6b", "#8a63b0", "#b8860b", INK)
# The page's style sheet gives these their values, in the light scheme and the dark.
CSS_VARIABLES = {CORAL: "coral", INK: "ink", MUTED: "muted", GRID: "line", OTHERS[0]: "blue"}
# Small, so that the text is still legible when a plot is as narrow as a phone.
SIZE = (4.8, 3.2)
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "coralbot",
    "font.size": 10,
    "figure.facecolor": "none",
    "axes.facecolor": "none",
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": GRID,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "ytick.left": False,
    "legend.frameon": False,
    "lines.markersize": 4.5,
}
MIN_IN_BIN = 10
MIN_POINTS = 3
MAX_DATE_TICKS = 4

Given = ParamSpec("Given")


def _svg(draw: Callable[Concatenate[Axes, Given], None]) -> Callable[Given, Markup]:
    @wraps(draw)
    def render(*args: Given.args, **kwargs: Given.kwargs) -> Markup:
        text = StringIO()
        with style.context(["default", STYLE]):
            figure = Figure(SIZE, layout="constrained")
            draw(figure.add_subplot(), *args, **kwargs)
            figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
        svg = text.getvalue()
        for colour, name in CSS_VARIABLES.items():
            svg = svg.replace(f": {colour}", f": var(--{name})")
        # The plots share one page, where ids must be unique.
        return Markup(re.sub(r'( id="|href="#|url\(#)', rf"\1{draw.__name__}-", svg[svg.index("<svg") :]))

    return render


@_svg
def comparison(axes: Axes, results: Results) -> None:
    for row, (ranker, colour) in enumerate(zip(results.rankers, _colours(results), strict=True)):
        top3, (low, high) = ranker.overall.top3, ranker.overall.intervals["top3"]
        axes.barh(row, top3, height=0.55, color=colour)
        axes.plot([low, high], [row, row], color=INK, linewidth=1.2, marker="|", clip_on=False)
        axes.annotate(f"{top3:.0%}", (high, row), (5, 0), textcoords="offset points", va="center")
    axes.set_yticks(range(len(results.rankers)), [ranker.name for ranker in results.rankers], color=INK)
    axes.set(xlim=(0, 1), ylim=(len(results.rankers) - 0.4, -0.6), xlabel="A reviewer was in the top three")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(False, axis="y")
    cast(Figure, axes.figure).set_figheight(0.9 + 0.42 * len(results.rankers))


@_svg
def over_time(axes: Axes, results: Results) -> None:
    starts, ends = np.array(results.periods, "datetime64[h]").T
    days = starts + (ends - starts) / 2
    for place, (ranker, colour) in enumerate(zip(results.rankers, _colours(results), strict=True)):
        top3 = [period.top3 for period in ranker.periods]
        width, layer = (1.2, 2) if place else (2.2, 3)
        axes.plot(days, top3, "o-", color=colour, label=ranker.name, lw=width, zorder=layer, clip_on=False)
    low, high = zip(*(period.intervals["top3"] for period in results.first.periods), strict=True)
    axes.fill_between(days, low, high, color=CORAL, alpha=0.13, linewidth=0)
    axes.set(ylim=(0, 1), ylabel="A reviewer in the top three")
    # Evenly spaced, since ticks that follow the calendar crowd together at the end of a month.
    span = int((ends[-1] - starts[0]) / np.timedelta64(1, "D"))
    ticks = starts[0] + np.arange(0, span + 1, max(span // (MAX_DATE_TICKS - 1), 1))[:MAX_DATE_TICKS] * 24
    axes.set_xticks(ticks, [f"{tick.item():%b %d}\n{tick.item():%Y}" for tick in ticks])
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=3, fontsize=9, columnspacing=1)


def has_enough_names(calibration: Calibration) -> bool:
    """Return whether the reliability plot would have enough points to show a trend."""
    return sum(each.n >= MIN_IN_BIN for each in calibration.top3.bins) >= MIN_POINTS


@_svg
def reliability(axes: Axes, calibration: Calibration) -> None:
    axes.plot([0, 1], [0, 1], "--", color=MUTED, linewidth=1, label="perfect")
    curves = [(calibration.first, OTHERS[0], "first name"), (calibration.top3, CORAL, "top three")]
    for curve, colour, label in curves:
        bins = [each for each in curve.bins if each.n >= MIN_IN_BIN]
        stated, reviewed = [each.probability for each in bins], [each.reviewed for each in bins]
        if bins:
            axes.plot(stated, reviewed, "o-", color=colour, label=label, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Stated chance", ylabel="Went on to review")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=3, fontsize=9, reverse=True)


@_svg
def load(axes: Axes, curve: list[LoadPoint], marked: LoadPoint) -> None:
    axes.plot([point.busiest_share for point in curve], [point.top3 for point in curve], "o-", color=CORAL)
    # A legend, since labels beside the points overprint where the points are close.
    for point, marker in {curve[0]: "s", curve[-1]: "D", marked: "o"}.items():
        label = f"strength {point.strength:g}" if point.strength else "off"
        axes.plot(point.busiest_share, point.top3, marker, color=INK, ms=10, fillstyle="none", label=label)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=3, fontsize=9, columnspacing=1)
    axes.set(xlabel="Busiest person's share of first names", ylabel="A reviewer in the top three")
    # Enough room that a change of a point or two looks as small as it is.
    top3s = [point.top3 for point in curve]
    axes.set_xlim(0, max(point.busiest_share for point in curve) * 1.15 + 0.02)
    axes.set_ylim(max(min(top3s) - 0.05, 0), min(max(top3s) + 0.05, 1.005))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set(major_locator=MaxNLocator(5, steps=[1, 2, 5, 10]), major_formatter=PercentFormatter(1, 0))


def _colours(results: Results) -> list[str]:
    return [CORAL, *(colour for colour, _ in zip(cycle(OTHERS), results.rankers[1:], strict=False))]
