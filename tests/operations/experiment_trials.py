"""Simulated experiments on a history: how often a report claims an effect, with and without a planted one.

Run `python -m tests.operations.experiment_trials HISTORY...` for the figures in docs/benchmarks.md.
"""

import random
import sys
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from coralbot.domain import DAY, LATEST_TIME
from coralbot.operations.report.experiment import analyse
from coralbot.operations.report.history import Period, read_history
from coralbot.operations.report.text import conclusion
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.state import BotState
from coralbot.storage.state.suggestions import Assignment
from tests.label_histories import run

ALWAYS = Period(0, 2**62)
PILOT_SIZE = 400


def entering(pulls, rng, share, gain=0.0):
    """Yield pull requests from a random start, each in a random group. The history repeats when it ends."""
    span = pulls[-1].created_at - pulls[0].created_at + DAY
    for place in count(rng.randrange(len(pulls))):
        pull, is_held_out = pulls[place % len(pulls)], rng.random() < share
        opened = pull.created_at + span * (place // len(pulls))
        pace = 1 - gain if pull.reviewers and not is_held_out else 1

        def moved(at, pull=pull, opened=opened, pace=pace):
            return at and opened + round(pace * (at - pull.created_at))

        yield replace(
            pull,
            created_at=opened,
            closed_at=moved(pull.closed_at),
            reviewers={person: moved(at) for person, at in pull.reviewers.items()},
            assignment=Assignment("", place, is_held_out, share, opened),
        )


def reading(pulls):
    """The report at the moment when the last of these was opened, knowing nothing later."""
    now = pulls[-1].created_at

    def as_known(pull):
        reviewers = {person: at for person, at in pull.reviewers.items() if at <= now}
        if pull.closed_at is not None and pull.closed_at > now:
            return replace(pull, reviewers=reviewers, closed_at=None, is_merged=False)
        return pull if reviewers == pull.reviewers else replace(pull, reviewers=reviewers)

    return analyse(map(as_known, pulls), ALWAYS, now)


def claims_an_effect(experiment):
    return experiment.verdict in ("faster", "slower") or "beware" in conclusion(experiment)


def has_false_claim(pulls, seed, sizes):
    """With no effect, whether a reading at any of these sizes claims one. The share varies with the seed."""
    rng = random.Random(seed)
    entered = list(islice(entering(pulls, rng, rng.choice([0.1, 0.2, 0.5])), max(sizes)))
    return any(claims_an_effect(reading(entered[:size])) for size in sizes)


def planted_trial(pulls, seed):
    """Return the size that an early report predicted, and whether a 20% gain was found at that size."""
    stream = entering(pulls, random.Random(seed), 0.5, gain=0.2)
    entered = list(islice(stream, PILOT_SIZE))
    entered += islice(stream, (reading(entered).pull_requests_needed or PILOT_SIZE) - PILOT_SIZE)
    return len(entered), reading(entered).verdict == "faster"


def main(paths):
    for path in paths:
        with TemporaryDirectory() as folder:
            data = DataFolder(Path(folder))
            run("import", path, "--data", folder)
            history = read_history(
                [data.tenant("local")], BotState.inspect(data), None, Period(0, LATEST_TIME)
            )
        pulls = [pull for pull in history.pulls.values() if pull.is_counted]
        once = sum(has_false_claim(pulls, seed, [1_000]) for seed in range(200))
        ever = sum(has_false_claim(pulls, seed, range(100, 1_001, 100)) for seed in range(200))
        sizes, found = zip(*(planted_trial(pulls, seed) for seed in range(50)), strict=True)
        print(f"{path}: false claims in 200 runs: {once} at one reading, {ever} at any of ten.", end=" ")
        print(f"Median predicted size: {median(sizes):,.0f}. Gain found in {sum(found)} of 50.", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
