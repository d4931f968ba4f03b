"""What the Outcomes page and its file show: recent weeks, waits, load, areas and follow-ups.

A child process reads those that take long, so they never slow the web server. They are kept only in memory.
"""

import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import msgspec
from cachetools import LRUCache

from coralbot.domain import DAY, LATEST_TIME, Timestamp, UserError
from coralbot.domain.state import FollowUpKind
from coralbot.operations.report.areas import DependentArea, Learner, dependent_areas
from coralbot.operations.report.experiment import Experiment, analyse
from coralbot.operations.report.figures import Share, WaitTimes, hit_rate, hours_until, share_of, wait_times
from coralbot.operations.report.history import History, Period, Pull, read_history
from coralbot.operations.report.survival import Wait
from coralbot.processes import describe_exit
from coralbot.storage.data_folder import DataFolder, Tenant
from coralbot.storage.people_file import PeopleEntries, PeopleFile
from coralbot.storage.read_only import ReadOnlyData, open_read_only
from coralbot.storage.state import BotState

WEEK = 7 * DAY
WEEKS_SHOWN = 13
MAX_REPOS = 12
MAX_ROWS = 20
MAX_WAITING = 100
_FIRST_MONDAY = 4 * DAY


FRESH_SECONDS = 300
MAX_AGE_SECONDS = 86_400
MAX_SUMMARIES = 100


@dataclass(frozen=True)
class Summary:
    """The figures of the pull requests that were opened in some period."""

    opened: int
    first_review: WaitTimes
    hits: Share
    shadow_hits: Share


@dataclass(frozen=True)
class Trend:
    """One repository or, with no name, all of them. `weeks` are by the start of each week."""

    repo: str
    whole: Summary
    weeks: dict[Timestamp, Summary]


@dataclass(frozen=True)
class WaitingPull:
    repo: str
    number: int
    title: str
    created_at: Timestamp
    requested: list[str]
    suggested: list[str]
    is_held_out: bool


@dataclass(frozen=True)
class PersonLoad:
    """`reviewed` is out of the reviewed pull requests, and `suggested` out of those with names."""

    person: str
    reviewed: Share
    suggested: Share
    requested_now: int


@dataclass(frozen=True)
class FollowUpResult:
    """What came after the follow-ups of one kind. `median_hours` is the time to the next review by anyone."""

    kind: FollowUpKind
    reviewed_by_them: Share
    reviewed_by_anyone: Share
    still_waiting: int
    median_hours: float | None


@dataclass(frozen=True)
class Outcomes:
    """The lists are cut short, and each count gives the full length of one."""

    as_of: Timestamp
    period: Period
    experiment: Experiment | None
    overall: Trend
    repos: list[Trend]
    repo_count: int
    waiting: list[WaitingPull]
    waiting_count: int
    load: list[PersonLoad]
    people_count: int
    areas: list[DependentArea]
    area_count: int
    follow_ups: list[FollowUpResult]


def recent_weeks(tenants: Sequence[Tenant], until: Timestamp) -> Period:
    """Return the weeks up to the newest change, so that an old history has something to show too."""
    newest = []
    for tenant in tenants:
        newest += [change.created_at for change in tenant.graph.changes(until, 1)]
        # Hundreds of open tenants would use up the file descriptors.
        tenant.close()
    last_week = _start_of_week(max(newest, default=until))
    return Period(max(0, last_week - (WEEKS_SHOWN - 1) * WEEK), min(until, last_week + WEEK))


def read_outcomes(
    tenants: Sequence[Tenant],
    state: BotState,
    repo: str | None,
    period: Period,
    entered: Period,
    now: Timestamp,
    has_names: bool,
) -> Outcomes:
    """Read the outcomes of the pull requests opened in a period. Without names it has no titles either."""
    history = read_history(tenants, state, repo, period)
    counted = [pull for pull in history.pulls.values() if pull.is_counted]
    pulls = [pull for pull in counted if pull.created_at in period and not pull.is_draft]
    by_repo: defaultdict[str, list[Pull]] = defaultdict(list)
    for pull in pulls:
        by_repo[pull.repo].append(pull)
    busiest = sorted(by_repo, key=lambda name: (-len(by_repo[name]), name))[:MAX_REPOS]
    # One that is older than this is more likely abandoned than waiting.
    waiting = [pull for pull in pulls if pull.is_waiting and pull.created_at > now - WEEKS_SHOWN * WEEK]
    waiting.sort(key=lambda pull: pull.created_at)
    load = _load(pulls)
    areas = dependent_areas(pulls, cache(lambda key: not state.preferences.get(key).is_opted_out))
    name = _naming(history, load, has_names)
    return Outcomes(
        now,
        period,
        analyse(history.pulls.values(), entered, now),
        _trend("", pulls, now),
        [_trend(each, by_repo[each], now) for each in busiest],
        len(by_repo),
        [_waiting_pull(pull, name, has_names) for pull in waiting[:MAX_WAITING]],
        len(waiting),
        [replace(each, person=name(each.person)) for each in load[:MAX_ROWS]],
        len(load),
        [_with_names(area, name) for area in areas[:MAX_ROWS]],
        len(areas),
        [result for kind in FollowUpKind if (result := _follow_up_result(counted, kind, period, now))],
    )


def _start_of_week(at: Timestamp) -> Timestamp:
    return at - (at - _FIRST_MONDAY) % WEEK


def _trend(repo: str, pulls: list[Pull], now: Timestamp) -> Trend:
    def summary(some: list[Pull]) -> Summary:
        return Summary(len(some), wait_times(some, now), hit_rate(some, False), hit_rate(some, True))

    by_week: defaultdict[Timestamp, list[Pull]] = defaultdict(list)
    for pull in pulls:
        by_week[_start_of_week(pull.created_at)].append(pull)
    return Trend(repo, summary(pulls), {start: summary(by_week[start]) for start in sorted(by_week)})


def _load(pulls: list[Pull]) -> list[PersonLoad]:
    reviews = Counter(person for pull in pulls for person in pull.reviewers)
    names = Counter(person for pull in pulls for person in pull.suggested)
    requests = Counter(person for pull in pulls for person in pull.requested)
    reviewed, named = sum(1 for pull in pulls if pull.reviewers), sum(1 for pull in pulls if pull.suggested)
    people = sorted({*reviews, *names, *requests}, key=lambda key: (-reviews[key], -requests[key], key))
    return [
        PersonLoad(key, Share(reviews[key], reviewed), Share(names[key], named), requests[key])
        for key in people
    ]


def _naming(history: History, load: list[PersonLoad], has_names: bool) -> Callable[[str], str]:
    """Return what to call each person: their login, or else a number in order of load."""
    numbers = {each.person: number for number, each in enumerate(load, 1)}

    def name(key: str) -> str:
        if has_names:
            return history.logins.get(key, "someone with no history")
        return f"Person {numbers.setdefault(key, len(numbers) + 1)}"

    return name


def _waiting_pull(pull: Pull, name: Callable[[str], str], has_title: bool) -> WaitingPull:
    return WaitingPull(
        pull.repo,
        pull.number,
        pull.title if has_title else "",
        pull.created_at,
        list(map(name, pull.requested)),
        list(map(name, pull.suggested)),
        pull.assignment is not None and pull.assignment.is_held_out,
    )


def _with_names(area: DependentArea, name: Callable[[str], str]) -> DependentArea:
    learners = [Learner(name(each.person), each.reason) for each in area.learners]
    return replace(area, reviewer=name(area.reviewer), learners=learners)


def _follow_up_result(
    pulls: list[Pull], kind: FollowUpKind, period: Period, now: Timestamp
) -> FollowUpResult | None:
    by_them, waits, still_waiting = [], [], 0
    for pull in pulls:
        for each in pull.follow_ups:
            if each.kind is kind and each.at >= period.since:
                later = {person: at for person, at in pull.reviewers.items() if at >= each.at}
                end = min(later.values(), default=pull.closed_at or now)
                by_them.append(each.person in later)
                waits.append(Wait(max(0, end - each.at), bool(later)))
                if not later and pull.closed_at is None:
                    still_waiting += 1
    if not waits:
        return None
    by_anyone = share_of([wait.has_ended for wait in waits])
    return FollowUpResult(kind, share_of(by_them), by_anyone, still_waiting, *hours_until(waits, 0.5))


def tenant_outcomes(read: ReadOnlyData, name: str, repo: str | None, now: Timestamp) -> Outcomes:
    """Read one tenant's recent weeks and its whole experiment, with names."""
    with read.tenant(name) as tenant:
        period, always = recent_weeks([tenant], now + 1), Period(0, LATEST_TIME)
        return read_outcomes([tenant], read.state, repo, period, always, now, has_names=True)


@dataclass
class _Summary:
    outcomes: Outcomes | None = None
    failure: str | None = None
    is_being_read: bool = False


class Summaries:
    """The latest outcomes of each tenant or repository that was asked for."""

    def __init__(self) -> None:
        self._summaries: LRUCache[tuple[object, ...], _Summary] = LRUCache(MAX_SUMMARIES)
        self._people: PeopleEntries | None = None
        self._lock = threading.Lock()
        self._reading = threading.Lock()

    def latest(self, data: DataFolder, name: str, repo: str | None, now: Timestamp) -> Outcomes | None:
        """Return what was last read, if anything, without waiting. If it is stale, start to read again."""
        key, people = (data.root, name, repo), PeopleFile(data.root).entries
        with self._lock:
            # No summary may show someone who has been erased since it was read.
            if people != self._people:
                self._summaries.clear()
                self._people = people
            summary = self._summaries.setdefault(key, _Summary())
            if failure := summary.failure:
                del self._summaries[key]
                raise UserError(f"Reading the outcomes failed: {failure}")
            age = now - summary.outcomes.as_of if summary.outcomes else MAX_AGE_SECONDS
            if age >= FRESH_SECONDS and not summary.is_being_read:
                summary.is_being_read = True
                arguments = [str(data.root), name, repo or ""]
                threading.Thread(target=self._read, args=(summary, arguments), daemon=True).start()
            return summary.outcomes if age < MAX_AGE_SECONDS else None

    def _read(self, summary: _Summary, arguments: list[str]) -> None:
        try:
            with self._reading:
                command = [sys.executable, "-P", "-m", __name__, *arguments]
                child = subprocess.run(command, capture_output=True, check=False)
            if child.returncode:
                last_line = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                summary.failure = last_line or describe_exit(child.returncode)
            else:
                summary.outcomes = msgspec.json.decode(child.stdout, type=Outcomes)
        except OSError as error:
            summary.failure = str(error)
        finally:
            summary.is_being_read = False


def _main(root: str, name: str, repo: str) -> None:
    with open_read_only(DataFolder(Path(root))) as read:
        outcomes = tenant_outcomes(read, name, repo or None, int(time.time()))
    sys.stdout.buffer.write(msgspec.json.encode(outcomes))


if __name__ == "__main__":
    _main(*sys.argv[1:])
