"""A period of a history with review requests, and simulated reviewers who answer as its people did."""

import gzip
import json
import math
import random
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

DAY = 86_400
NEVER = math.inf
PAST_DAYS = 365
RECENT_DAYS = 90
# The default period ends this long before the history does, so that its requests had time to be answered.
SETTLING_DAYS = 14
# With this many requests in a repository, a person answers half by their own record and half as newcomers do.
PRIOR_REQUESTS = 3

Record = dict[str, Any]


def seconds(text: str) -> int:
    return int(datetime.fromisoformat(text).timestamp())


@dataclass(frozen=True)
class RecordedChange:
    """One line of the history. A draft counts as opened when it became ready."""

    record: Record

    @property
    def repo(self) -> str:
        return str(self.record["repo"])

    @property
    def author(self) -> str:
        return str(self.record.get("author") or "unknown-author")

    @property
    def opened_at(self) -> int:
        return seconds(self.record.get("ready_at") or self.record["created_at"])

    @property
    def closed_at(self) -> float:
        return seconds(self.record["closed_at"]) if self.record.get("closed_at") else NEVER

    def first_reviews(self) -> dict[str, int]:
        """When each person but the author first reviewed it, after it was ready."""
        reviews = sorted((seconds(each["at"]), each["user"]) for each in self.record.get("reviews", []))
        return {user: at for at, user in reversed(reviews) if user != self.author and at >= self.opened_at}

    def answers(self) -> dict[str, float]:
        """For each person whom someone else requested, the seconds until their review."""
        reviewed, delays = self.first_reviews(), {}
        for request in self.record.get("requests", []):
            user, asked_at = request["user"], max(seconds(request["at"]), self.opened_at)
            delay = reviewed.get(user, NEVER) - asked_at
            if user not in (request.get("by"), self.author) and delay > 0:
                delays.setdefault(user, delay)
        return delays


class Period:
    """The changes to replay, and the year before them."""

    def __init__(self, path: Path, start: int | None, days: int) -> None:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
            changes = [RecordedChange(json.loads(line)) for line in lines if line.strip()]
        changes.sort(key=lambda change: change.opened_at)
        if not any(change.record.get("requests") for change in changes):
            raise click.ClickException(f"{path} has no `requests`, so it cannot tell how people answer.")
        self.start = start or (changes[-1].opened_at // DAY - SETTLING_DAYS - days) * DAY
        self.end = self.start + days * DAY
        self.past = [each for each in changes if self.start - PAST_DAYS * DAY <= each.opened_at < self.start]
        self.changes = [each for each in changes if self.start <= each.opened_at < self.end]
        if not (self.past and self.changes):
            raise click.ClickException(f"{path} needs changes both in that period and in the year before it.")
        self.recent = [each for each in self.past if each.opened_at >= self.start - RECENT_DAYS * DAY]

    def members(self) -> dict[str, list[str]]:
        """For each repository, everyone who wrote, reviewed or was requested there."""
        people = defaultdict(set)
        for change in (*self.past, *self.changes):
            people[change.repo] |= {change.author, *change.first_reviews(), *change.answers()}
        return {repo: sorted(logins) for repo, logins in people.items()}

    def most_active(self, count: int) -> dict[str, list[str]]:
        """For each repository, those who reviewed most in the months before the period."""
        reviews: dict[str, Counter[str]] = defaultdict(Counter)
        for change in self.recent:
            reviews[change.repo].update(
                user for user, at in change.first_reviews().items() if at < self.start
            )
        return {repo: [user for user, _ in each.most_common(count)] for repo, each in reviews.items() if each}

    def known_at_start(self, change: RecordedChange, shift: int) -> Record:
        """A past change as it stood when the period began, with its times moved by `shift` seconds."""

        def moved(text: str) -> str:
            return datetime.fromtimestamp(seconds(text) + shift, UTC).isoformat()

        record = change.record
        known = {
            name: record[name] for name in ("repo", "number", "title", "body", "files") if name in record
        }
        known |= {"author": change.author, "created_at": moved(record["created_at"])}
        if change.closed_at < self.start:
            known |= {"closed_at": moved(record["closed_at"]), "merged": record.get("merged", True)}
        for name in ("reviews", "comments"):
            earlier = (each for each in record.get(name, []) if seconds(each["at"]) < self.start)
            known[name] = [each | {"at": moved(each["at"])} for each in earlier]
        return known


class SimulatedReviewers:
    """How long each person takes to review. A draw depends on no policy, so all meet the same people."""

    def __init__(self, period: Period, seed: int, is_strict: bool) -> None:
        self._seed = seed
        self._is_strict = is_strict
        self._delays: dict[tuple[str, str], list[float]] = defaultdict(list)
        for change in (*period.recent, *period.changes):
            for user, delay in change.answers().items():
                self._delays[change.repo, user].append(delay)
        rarely_asked = [delays for delays in self._delays.values() if len(delays) <= PRIOR_REQUESTS]
        self._newcomers = [delay for delays in rarely_asked for delay in delays] or [NEVER]

    def after_request(self, change: RecordedChange, login: str) -> float:
        """Their real delay if they were requested on this change or reviewed it, and otherwise a draw."""
        unasked = {user: at - change.opened_at for user, at in change.first_reviews().items()}
        known = unasked | change.answers()
        if login in known:
            return known[login]
        return NEVER if self._is_strict else self._draw(change, login, "request")

    def after_reminder(self, change: RecordedChange, login: str) -> float:
        """A new draw, as if they had been requested afresh."""
        return self._draw(change, login, "reminder")

    def _draw(self, change: RecordedChange, login: str, occasion: str) -> float:
        rng = random.Random(f"{self._seed} {change.repo} {change.record['number']} {login} {occasion}")
        own = self._delays.get((change.repo, login), [])
        return rng.choice(own if rng.random() < len(own) / (len(own) + PRIOR_REQUESTS) else self._newcomers)
