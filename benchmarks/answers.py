"""From a webhook to the comment and labels, from a slash command to its reply, and to a follow-up."""

import random
import time
from collections.abc import Callable, Iterator, Mapping
from statistics import median

from benchmarks.figures import Figure
from benchmarks.inputs import FEW_FILES, MANY_FILES, Input, on_each_input
from benchmarks.serving import Stage, staged
from coralbot.config.repo_file import SETTINGS_PATHS
from coralbot.domain import ForgeKind
from coralbot.sandbox.demo import FORGE_NAMES
from coralbot.sandbox.state import Pull

ROUNDS = {FEW_FILES: 5, MANY_FILES: 1}
# They run in this order on one pull request, so `pass` has a request to hand on.
COMMANDS = {
    FEW_FILES: ("help", "5", "next", "why @{author}", "limit 9", "assign", "pass"),
    MANY_FILES: ("assign", "pass"),
}
FOLLOW_UP_SECONDS = 3
FOLLOWING_UP = f"""
mode: request
reviewers: {{request_count: 1}}
follow_up: {{remind_after: {FOLLOW_UP_SECONDS}s, add_after: {FOLLOW_UP_SECONDS}s, skip_weekends: false}}
"""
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
    """Return the seconds until the comment and until the labels, and the pull request.

    It is always the same change, so that the caches hold its repository and people.
    """
    pull = stage.open_pull(size, is_repeat=True)
    comment, labels = seconds_until(stage, lambda: pull.comments, lambda: pull.labels)
    stage.check_answered([pull])
    return comment, labels, pull


def obey(stage: Stage, pull: Pull, command: str) -> float:
    """The reaction comes last, after any reply."""
    author = pull.user.login
    speaker = pull.requested[0].login if command == "pass" else author
    note = stage.forge.comment(pull, speaker, f"/suggest-reviewers {command.format(author=author)}")
    [seconds] = seconds_until(stage, lambda: note.reactions)
    if [name for _, name in note.reactions] in ([], ["confused"]):
        raise stage.bot.failure(f"`{note.body}` was refused.")
    return seconds


def commit_everywhere(stage: Stage, path: str, text: str) -> None:
    """Commit to every repository. For CODEOWNERS or the settings file, that empties the bot's caches."""
    for repo in stage.forge.state.repos.values():
        stage.forge.commit(repo, path, text)
    stage.settle()


def follow_up(stage: Stage) -> Iterator[Figure]:
    commit_everywhere(stage, SETTINGS_PATHS[stage.forge.kind][0], FOLLOWING_UP)
    pull = stage.open_pull(FEW_FILES)
    [seconds] = seconds_until(stage, lambda: pull.requested)
    if not pull.requested:
        raise stage.bot.failure("Nobody was requested.")
    yield Figure("a request in `request` mode, cold caches", seconds, "s")
    due = pull.review_requests[0].created_at + FOLLOW_UP_SECONDS
    stage.bot.wait(lambda: len(stage.said(pull)) > 1, POLL_SECONDS)
    yield Figure("a reminder, from when it is due", time.time() - due, "s")
    stage.bot.wait(lambda: len(pull.requested) > 1, POLL_SECONDS)
    yield Figure("one more reviewer after it, from when that is due", time.time() - due, "s")


def measure(stage: Stage, rounds: Mapping[int, int]) -> Iterator[Figure]:
    latency = stage.forge.latency
    yield Figure("the first comment, with loading the models", answer(stage, FEW_FILES)[0], "s")
    for size, count in rounds.items():
        comments, labels, pulls = zip(*(answer(stage, size) for _ in range(count)), strict=True)
        target = 3 * latency if latency and size == FEW_FILES else None
        yield Figure(f"{size:,} files: comment", median(comments), "s", at_most=target)
        target = None if latency else 0.3
        yield Figure(f"{size:,} files: comment, effort and labels", median(labels), "s", at_most=target)
        for command in COMMANDS[size]:
            yield Figure(f"{size:,} files: `{command.split()[0]}`", obey(stage, pulls[-1], command), "s")
    commit_everywhere(stage, "CODEOWNERS", "")
    yield Figure("comment, cold caches", answer(stage, FEW_FILES)[0], "s", at_most=7 * latency or None)
    yield from follow_up(stage)


@on_each_input(has_small=True)
def main(given: Input) -> Iterator[Figure]:
    """Time one pull request, slash command or follow-up at a time, on both forges."""
    for kind in [ForgeKind.GITHUB] if given.is_tiny else ForgeKind:
        with staged(given, kind) as stage:
            for figure in measure(stage, {FEW_FILES: 1} if given.is_tiny else ROUNDS):
                yield figure._replace(name=f"{FORGE_NAMES[kind]}, {figure.name}")


if __name__ == "__main__":
    main()
