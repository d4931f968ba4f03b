"""From a webhook to the comment and labels, and from a slash command to its reply."""

import random
import time
from collections.abc import Callable, Iterator
from statistics import median

from benchmarks.figures import Figure
from benchmarks.inputs import Input, on_each_input
from benchmarks.serving import Stage, staged
from coralbot.domain import ForgeKind
from coralbot.sandbox.demo import FORGE_NAMES
from coralbot.sandbox.state import Pull

SMALL, LARGE = 3, 3_000
ROUNDS = {SMALL: 7, LARGE: 3}
COMMAND_ROUNDS = 3
COMMANDS = ("help", "5", "next", "why @{author}", "assign", "limit 9")
POLL_SECONDS = 0.003


def seconds_until(stage: Stage, *conditions: Callable[[], object]) -> list[float]:
    """Return the time from sending what is in the outbox until each condition holds."""
    # Otherwise each webhook would meet the idle worker at the same point of its polling.
    time.sleep(random.random() / 10)
    started, seconds = time.perf_counter(), []
    stage.deliver()
    for is_done in conditions:
        stage.bot.wait(
            lambda is_done=is_done: is_done() or not stage.bot.queue.jobs.pending(limit=1), POLL_SECONDS
        )
        seconds.append(time.perf_counter() - started)
    stage.settle()
    return seconds


def answer(stage: Stage, size: int) -> tuple[float, float, Pull]:
    """Return the seconds until the comment and until the labels, and the pull request."""
    pull = stage.open_pull(size)
    comment, labels = seconds_until(stage, lambda: pull.comments, lambda: pull.labels)
    stage.check_answered([pull])
    return comment, labels, pull


def obey(stage: Stage, pull: Pull, command: str) -> float:
    """The reaction comes last, after any reply."""
    author = pull.user.login
    note = stage.forge.comment(pull, author, f"/suggest-reviewers {command.format(author=author)}")
    [seconds] = seconds_until(stage, lambda: note.reactions)
    if [name for _, name in note.reactions] in ([], ["confused"]):
        raise stage.bot.failure(f"`{note.body}` was refused.")
    return seconds


def measure(stage: Stage, is_tiny: bool) -> Iterator[Figure]:
    forge, pulls = FORGE_NAMES[stage.forge.kind], {}
    latency = stage.forge.latency
    yield Figure(f"{forge}: the first comment, with loading the models", answer(stage, SMALL)[0], "s")
    for size, rounds in ({SMALL: 1} if is_tiny else ROUNDS).items():
        comments, labels, pulls[size] = zip(*(answer(stage, size) for _ in range(rounds)), strict=True)
        target = 3 * latency if latency and size == SMALL else None
        yield Figure(f"{forge}: comment, {size:,} files, median", median(comments), "s", at_most=target)
        target = None if latency else 0.3
        yield Figure(
            f"{forge}: comment and labels, {size:,} files, median", median(labels), "s", at_most=target
        )
    # A push to CODEOWNERS empties the repository's caches.
    for repo in stage.forge.state.repos.values():
        stage.forge.commit(repo, "CODEOWNERS", "")
    stage.settle()
    cold = answer(stage, SMALL)[0]
    yield Figure(f"{forge}: comment, {SMALL} files, cold caches", cold, "s", at_most=7 * latency or None)
    for command in COMMANDS[:1] if is_tiny else COMMANDS:
        seconds = [obey(stage, pull, command) for pull in pulls[SMALL][:COMMAND_ROUNDS]]
        yield Figure(f"{forge}: command `{command.split()[0]}`, {SMALL} files, median", median(seconds), "s")
    if not is_tiny:
        seconds = [obey(stage, pull, "next") for pull in pulls[LARGE]]
        yield Figure(f"{forge}: command `next`, {LARGE:,} files, median", median(seconds), "s")


@on_each_input(has_small=True)
def main(given: Input) -> Iterator[Figure]:
    """Time one pull request and one slash command at a time, on both forges."""
    for kind in [ForgeKind.GITHUB] if given.is_tiny else ForgeKind:
        with staged(given, kind) as stage:
            yield from measure(stage, given.is_tiny)


if __name__ == "__main__":
    main()
