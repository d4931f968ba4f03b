"""Simulate how soon changes are reviewed under each way of requesting reviewers.

A period of HISTORY, which must have `requests`, is played through the real bot on each sandbox. The reviewers
are simulated. docs/benchmarks.md states the assumptions.
"""

import os
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import click
import msgspec
from tabulate import tabulate

from benchmarks.review_history import DAY, Period
from benchmarks.review_replay import Outcome, Run
from coralbot.cli.options import echo_progress
from coralbot.config import ENV_PREFIX
from coralbot.domain import ForgeKind

ROOT = Path(__file__).parents[1]
POOL_SIZE = 5
WITHIN_DAYS = (1, 3, 7)
NO_FOLLOW_UP = {"follow_up": {"remind_after": "off", "add_after": "off"}}
HEADERS = (
    "Policy",
    "Forge",
    "In a day",
    "In 3 days",
    "In 7 days",
    "Busiest",
    "Asked",
    "Reminders",
    "Notifications",
)


class Policy(NamedTuple):
    """A way to request reviewers. `settings` are added to `mode: request`."""

    settings: dict[str, Any]
    do_reminders_work: bool = True


POLICIES = {
    "default": Policy({}),
    "reminders-ignored": Policy({}, do_reminders_work=False),
    "no-balancing": Policy({"reviewers": {"load_balancing": 0}}),
    "ask-two": Policy({"reviewers": {"request_count": 2}}),
    "round-robin": Policy(NO_FOLLOW_UP),
    "released": Policy({}),
}


@click.command(help=__doc__)
@click.argument("history", type=click.Path(exists=True, dir_okay=False, resolve_path=True))
@click.option(
    "--start", type=click.DateTime(["%Y-%m-%d"]), help="By default, two weeks before the end, less --days."
)
@click.option("--days", default=30, type=click.IntRange(min=1), show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option(
    "--strict", is_flag=True, help="Someone who had no part in a change never answers a request on it."
)
@click.option("--forge", "forges", multiple=True, type=click.Choice([kind.value for kind in ForgeKind]))
@click.option("--policy", "policies", multiple=True, type=click.Choice(list(POLICIES)))
@click.option(
    "--released",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="A checkout of version 0.1, for the policy `released`. Without it, that policy is left out.",
)
def main(
    history: str,
    start: datetime | None,
    days: int,
    seed: int,
    strict: bool,
    forges: tuple[str, ...],
    policies: tuple[str, ...],
    released: Path | None,
) -> None:
    if (released or "released" in policies) and not (released and (released / "coralbot").is_dir()):
        raise click.UsageError("--released must name a checkout, with a folder coralbot in it.")
    period = Period(Path(history), int(start.replace(tzinfo=UTC).timestamp()) if start else None, days)
    rows = [["as recorded", "", *_figures(_as_recorded(period))[:-2]]]
    for name in policies or [name for name in POLICIES if released or name != "released"]:
        policy = POLICIES[name]
        settings = {"mode": "request", **policy.settings, **(_pools(period) if name == "round-robin" else {})}
        for forge in map(ForgeKind, forges or ForgeKind):
            run = Run(history, period.start, days, seed, strict, forge, settings, policy.do_reminders_work)
            rows.append([name, forge, *_figures(_outcomes(run, released if name == "released" else None))])
            echo_progress("  ".join(rows[-1]))
    first_day = datetime.fromtimestamp(period.start, UTC).date()
    click.echo(f"A simulation of {len(period.changes):,} changes, opened in {days} days from {first_day}.\n")
    click.echo(tabulate(rows, HEADERS, "github", disable_numparse=True))


def _pools(period: Period) -> dict[str, Any]:
    teams = period.most_active(POOL_SIZE).items()
    pools = {repo: [{"members": logins, "strategy": "round_robin"}] for repo, logins in teams}
    return {"repositories": {repo: {"reviewers": {"pools": each}} for repo, each in pools.items()}}


def _outcomes(run: Run, checkout: Path | None) -> list[Outcome]:
    """Replay in a process of its own, with the bot of `checkout` and none of the caller's settings."""
    variables = {name: value for name, value in os.environ.items() if not name.upper().startswith(ENV_PREFIX)}
    variables |= {"PYTHONPATH": os.pathsep.join(map(str, [checkout or ROOT, ROOT])), "no_proxy": "127.0.0.1"}
    command = [sys.executable, "-P", "-m", "benchmarks.review_replay"]
    ended = subprocess.run(command, input=msgspec.json.encode(run), stdout=subprocess.PIPE, env=variables)
    if ended.returncode:
        raise click.ClickException(f"The replay on {run.forge} failed. Its reason is above.")
    return msgspec.json.decode(ended.stdout, type=list[Outcome])


def _as_recorded(period: Period) -> list[Outcome]:
    return [
        Outcome(
            asked=list(change.answers()),
            wait=min((at - change.opened_at for at in change.first_reviews().values()), default=None),
        )
        for change in period.changes
    ]


def _figures(outcomes: list[Outcome]) -> list[str]:
    """The shares of changes reviewed in time and put to the busiest person, then counts for each change."""
    waits = [each.wait for each in outcomes if each.wait is not None]
    in_time = [len([wait for wait in waits if wait <= days * DAY]) for days in WITHIN_DAYS]
    busiest = max(Counter(login for each in outcomes for login in each.asked).values(), default=0)
    counts = zip(*((len(each.asked), each.reminders, each.notifications) for each in outcomes), strict=True)
    shares = (f"{changes / len(outcomes):.0%}" for changes in (*in_time, busiest))
    return [*shares, *(f"{mean(values):.1f}" for values in counts)]


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.reviews")
