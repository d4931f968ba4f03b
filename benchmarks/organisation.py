"""A generated history of any size, in the proportions of the Coral paper's graph.

At 1.3 million changes it has 332 repositories and about 30,000 people, 2.8 million files, 5 reviews and
9 files a change, over two and a half years. Repositories, teams, people, files and words are all skewed.
"""

import random
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from itertools import accumulate
from typing import Any

from coralbot.domain import DAY

FULL_SIZE = 1_300_000
START = 1_546_300_800
SPAN = 912 * DAY
SYLLABLES = [consonant + vowel for consonant in "bcdfghjklmnprstvwxyz" for vowel in "aeiou"]
NEW_FILE_SHARE = 0.218


@cache
def word(number: int) -> str:
    rest, last = divmod(number, len(SYLLABLES))
    return word(rest) + SYLLABLES[last] if rest else "q" + SYLLABLES[last]


@dataclass
class Team:
    repo: str
    folder: str
    people: list[str]
    topic: int
    folders: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    items: list[str] = field(default_factory=list)


class Organisation:
    def __init__(self, size: int, seed: int = 0) -> None:
        self._size, self._random = size, random.Random(seed)
        self._people = [f"dev-{number}" for number in range(max(30, 30_000 * size // FULL_SIZE))]
        self._vocabulary = int(1_700_000 * (size / FULL_SIZE) ** 0.7)
        repos, teams = max(3, 332 * size // FULL_SIZE), len(self._people) // 6
        self._teams = [
            Team(
                repo=f"example/repo-{number if number < repos else self._skewed(repos)}",
                folder=f"src/{word(self._skewed(30))}/{word(100 + number)}",
                people=[*self._people[number::teams], *self._random.sample(self._people, 8)],
                topic=self._random.randrange(self._vocabulary),
            )
            for number in range(teams)
        ]
        self._busy = list(accumulate(self._random.lognormvariate(0, 1.2) for _ in self._teams))
        self._items = 0

    def records(self) -> Iterator[dict[str, Any]]:
        """Lines of a history file, oldest first."""
        for number in range(self._size):
            yield self._record(number + 1, START + SPAN * number // self._size)

    def _record(self, number: int, opened: int) -> dict[str, Any]:
        team = self._teams[bisect(self._busy, self._random.random() * self._busy[-1])]
        closed = opened + 600 + int(self._random.lognormvariate(10.5, 1.2))
        author, count = self._member(team), min(int(self._random.lognormvariate(1.2, 1.45)) + 1, 2_000)
        reviewers = dict.fromkeys(self._member(team) for _ in range(self._random.randint(1, 15)))
        acts = [{"user": who, "at": _time(self._random.randint(opened, closed))} for who in reviewers]
        return {
            "repo": team.repo,
            "number": number,
            "created_at": _time(opened),
            "merged_at": _time(closed),
            "author": author,
            "title": self._text(team, self._random.randint(3, 9)),
            "body": ". ".join(self._text(team, 9) for _ in range(self._random.randint(0, 5))),
            "files": sorted({self._file(team) for _ in range(count)}),
            "reviews": acts,
            "comments": acts[: self._random.randint(0, 3)],
            "work_items": [self._item(team)] if self._random.random() < 0.93 else [],
        }

    def _skewed(self, count: int) -> int:
        """Zipf's law: below `count`, with a chance that falls as one over the rank."""
        return int((count + 1) ** self._random.random()) - 1

    def _member(self, team: Team) -> str:
        people = team.people if self._random.random() < 0.93 else self._people
        return people[self._skewed(len(people))]

    def _text(self, team: Team, length: int) -> str:
        return " ".join(
            word(
                team.topic + self._skewed(40)
                if self._random.random() < 0.3
                else self._skewed(self._vocabulary)
            )
            for _ in range(length)
        )

    def _file(self, team: Team) -> str:
        if team.files and self._random.random() > NEW_FILE_SHARE:
            # Some old files stay busy, and new ones are busy for a while.
            rank = int(len(team.files) * self._random.random() ** 3)
            return team.files[rank if self._random.random() < 0.5 else -1 - rank]
        if not team.folders or self._random.random() < 0.1:
            parent = team.folders[self._skewed(len(team.folders))] if team.folders else team.folder
            team.folders.append(f"{parent}/{word(self._skewed(3_000))}")
        folder = team.folders[-1 - self._skewed(len(team.folders))]
        team.files.append(f"{folder}/{self._text(team, 2).replace(' ', '_')}.cs")
        return team.files[-1]

    def _item(self, team: Team) -> str | dict[str, str]:
        if team.items and self._random.random() < 0.57:
            return team.items[-1 - self._skewed(len(team.items))]
        self._items += 1
        item = {"key": f"TASK-{self._items}", "title": self._text(team, 6)}
        if team.items and self._random.random() < 0.27:
            item["parent"] = self._random.choice(team.items)
        team.items.append(item["key"])
        return item


def _time(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()
