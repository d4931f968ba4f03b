"""Every ranker that can be replayed, by name: the bot's own models and the published rules."""

from collections.abc import Callable
from functools import cached_property

from coralbot.domain import UserError
from coralbot.evaluation import baselines
from coralbot.evaluation.metrics import Prediction
from coralbot.evaluation.replay import CORAL_ALONE, MODELS, Replay
from coralbot.evaluation.splits import Split

DESCRIPTIONS = MODELS | {name: rule.description for name, rule in baselines.BASELINES.items()}


def check_names(names: list[str], is_random: bool) -> None:
    """Before the long work, so that a slip in the last name does not waste the first one's run."""
    for name in names:
        if name not in DESCRIPTIONS:
            raise UserError(f"There is no ranker {name!r}. The rankers are: {', '.join(DESCRIPTIONS)}.")
        if is_random and name not in CORAL_ALONE:
            raise UserError(
                f"{name} cannot use --split random, since it ranks from what came before each change. "
                f"Choose with --ranker from: {', '.join(CORAL_ALONE)}."
            )


class Rankers:
    def __init__(self, split: Split) -> None:
        self._split = split

    @cached_property
    def _replay(self) -> Replay:
        return Replay(self._split.history, self._split.tested, self._split.is_random)

    def predict(self, name: str, progress: Callable[[int], object]) -> list[Prediction]:
        if name in baselines.BASELINES:
            return baselines.predict(name, self._split.history, self._split.tested, progress)
        return self._replay.predict(name, progress)
