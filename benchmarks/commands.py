"""Each command as a whole process, beside a bot that is serving."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import chdir
from pathlib import Path
from statistics import median
from unittest.mock import patch

from benchmarks.figures import Figure, coralbot
from benchmarks.inputs import MANY_FILES, Input, diff_of, on_each_input
from benchmarks.serving import Stage, staged
from coralbot.domain import Change, ForgeKind, Note
from coralbot.domain.state import PostedReviewer, Relevance
from coralbot.sandbox.state import Pull
from coralbot.storage.state import BotState
from coralbot.storage.state.schema import PullKey

TARGETS = {"--help": 0.15, "suggest": 0.5}
MAX_ROUNDS = 7
ENOUGH_SECONDS = 1
MAX_RECORDED = 2_000
# Few enough that `evaluate` trains once.
EVALUATED = 100


def record_use(stage: Stage, changes: Sequence[Change]) -> None:
    """Generated suggestions and survey answers on past changes, for the reports to read."""
    instance = BotState.open(stage.bot.data)
    for place, change in enumerate(changes):
        key, at = PullKey.of(stage.tenant, change), change.created_at
        people = [person.key for person in change.reviewers][:3]
        instance.suggestions.put(key, False, [PostedReviewer(person, person, 0.5) for person in people], at)
        instance.survey.put_questions(key, people[:1], at)
        for person in people[:1]:
            answer = list(Relevance)[place % len(Relevance)], None, ""
            instance.survey.put_answer(key, person, Note(place, "", False, at=at), answer, [])


def commands_for(given: Input, stage: Stage, pull: Pull, out: Path) -> dict[str, list[str]]:
    """The arguments after each command's name. What one writes goes into `out`."""
    change = [f"--repo={pull.repo.full_name}", f"--title={pull.title}", f"--author={pull.user.login}"]
    change += [f"--file={path}" for path in pull.files]
    many_files = [f"--file={path}" for path in given.files_for(given.held_back[0], MANY_FILES)]
    diff = stage.bot.folder / "change.diff"
    diff.write_text(diff_of(pull.patches))
    backup = stage.bot.folder / "backup.zip"
    if not given.is_tiny:
        coralbot("backup", backup)
    return {
        "--help": [],
        "suggest": change,
        "label": [*change, f"--diff={diff}"],
        f"suggest, {MANY_FILES:,} files": [*change, *many_files],
        f"label, {MANY_FILES:,} files": [*change, f"--diff={diff}", *many_files],
        "status": [],
        "explain": [stage.forge.url_of(pull)],
        "jobs list": [],
        "models list": [],
        "settings check": [],
        "doctor": [],
        "report": [],
        "report --html": [str(out / "outcomes.html")],
        "survey report": [],
        "survey export": [],
        "people export": [pull.user.login],
        "import": [str(given.path), f"--data={out}"],
        "export": [f"--out={out / 'history.jsonl.gz'}"],
        "snapshot": [f"--out={out / 'snapshot.db'}"],
        "backup": [str(out)],
        "restore": [str(backup), f"--data={out}"],
        "evaluate": [f"--test-share={min(EVALUATED / len(given.past), 1)}"],
    }


def seconds_for(arguments: Sequence[str], out: Path, max_rounds: int) -> float:
    seconds: list[float] = []
    while len(seconds) < max_rounds and sum(seconds) < ENOUGH_SECONDS:
        out.mkdir()
        seconds.append(coralbot(*arguments).seconds)
        shutil.rmtree(out)
    return median(seconds)


@on_each_input(has_small=True)
def main(given: Input) -> Iterator[Figure]:
    """Time each command, from starting Python to its exit: the median of up to seven runs."""
    with staged(given, ForgeKind.GITHUB) as stage:
        pull, out = stage.open_pull(), stage.bot.folder / "out"
        stage.settle()
        # `doctor` fails an App that has no hook.
        hook = {"url": stage.bot.url(ForgeKind.GITHUB), "content_type": "json", "insecure_ssl": "0"}
        stage.forge.registration.hook = hook
        record_use(stage, given.past[-MAX_RECORDED:])
        environment = {**stage.bot.environment, "CORALBOT_DATA": "data"}
        with chdir(stage.bot.folder), patch.dict(os.environ, environment, clear=True):
            commands = [*commands_for(given, stage, pull, out).items()]
            for name, arguments in commands[: len(TARGETS)] if given.is_tiny else commands:
                command = [*name.partition(",")[0].split(), *arguments]
                seconds = seconds_for(command, out, 1 if given.is_tiny else MAX_ROUNDS)
                yield Figure(f"coralbot {name}", seconds, "s", at_most=TARGETS.get(name))
    if not given.is_tiny:
        yield Figure("coralbot train", given.training_cost.seconds, "s")
        yield Figure("coralbot train: memory", given.training_cost.megabytes, "MB")


if __name__ == "__main__":
    main()
