"""The gate's figures, laid out for an SVG. Positions are percentages, so text keeps its size on a phone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from coralbot.storage.model_registry import GateMetric, Model, ModelState

MAX_DISTANCE_FROM_DEFAULT = 0.15
MAX_AXIS_LABELS = 8
MAX_STEPS = 4
_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10)


@dataclass(frozen=True)
class Column:
    """One candidate model and its baselines. The heights count from the top."""

    model: Model
    figure: GateMetric
    x: float
    candidate: float
    current: float | None
    default: float
    has_served: bool
    is_off_scale: bool
    is_labelled: bool


@dataclass(frozen=True)
class Plot:
    """One measure across models. Each tick is a value and its height."""

    measure: str
    ticks: list[tuple[float, float]]
    columns: list[Column]


def plots_of(models: Sequence[Model]) -> list[Plot]:
    """Return a plot for each measure of the models, which come oldest first."""
    measures = dict.fromkeys(name for model in models for name in model.figures)
    return [_plot(name, [model for model in models if name in model.figures]) for name in measures]


def _plot(measure: str, models: list[Model]) -> Plot:
    figures = [model.figures[measure] for model in models]
    means = [mean for each in figures for mean in (each.current, each.default) if mean is not None]
    # One broken candidate would flatten all the others, so it goes on the edge.
    means += [
        each.candidate
        for model, each in zip(models, figures, strict=True)
        if _has_served(model) or abs(each.candidate - each.default) <= MAX_DISTANCE_FROM_DEFAULT
    ]
    ticks = _ticks(means)

    def height(value: float) -> float:
        return round(100 * min(max((ticks[-1] - value) / (ticks[-1] - ticks[0]), 0), 1), 2)

    label_interval = math.ceil(len(models) / MAX_AXIS_LABELS)
    columns = [
        Column(
            model,
            figure,
            x=round(100 * (index + 0.5) / len(models), 2),
            candidate=height(figure.candidate),
            current=None if figure.current is None else height(figure.current),
            default=height(figure.default),
            has_served=_has_served(model),
            is_off_scale=not ticks[0] <= figure.candidate <= ticks[-1],
            is_labelled=(len(models) - 1 - index) % label_interval == 0,
        )
        for index, (model, figure) in enumerate(zip(models, figures, strict=True))
    ]
    return Plot(measure, [(tick, height(tick)) for tick in ticks], columns)


def _has_served(model: Model) -> bool:
    return model.state not in (ModelState.REFUSED, ModelState.UNJUDGED)


def _ticks(values: list[float]) -> list[float]:
    """Return round values that enclose these, with a margin so that noise does not fill the plot."""
    low, high = max(min(values) - 0.01, 0), max(values) + 0.01
    step = next((each for each in _STEPS if high - low <= MAX_STEPS * each), high)
    return [round(step * index, 2) for index in range(math.floor(low / step), math.ceil(high / step) + 1)]
