"""The earlier changes that are related to a new one, and how often they drew feedback."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import NamedTuple

from coralbot.domain import DAY, Change, Timestamp
from coralbot.domain.labels import HistoryFeatures
from coralbot.domain.relations import Relation, even_sample, folder_of, touched_names


class Limit(NamedTuple):
    """How many lists of one relation are read, and how many of the latest changes on each."""

    lists: int
    changes: int


LIMITS = {
    Relation.IN_TENANT: Limit(1, 150),
    Relation.CONTAINS: Limit(1, 100),
    Relation.CREATES: Limit(1, 100),
    Relation.CHANGES: Limit(8, 15),
    Relation.UNDER_FOLDER: Limit(5, 30),
    Relation.TITLE_WORD: Limit(8, 25),
}
RECENT_AUTHOR_CHANGES = 30
SETTLED_AFTER_SECONDS = 14 * DAY
# An open change with no feedback counts as half an observation at this age.
HALF_SETTLED_SECONDS = 2 * DAY
# Each mean is smoothed with this many observations of the wider mean: the repository's, or the tenant's.
PRIOR_OBSERVATIONS = 5

# Backports draw little feedback. A stacked change has an unusual base too, but is reviewed as any other.
_RELEASE_BRANCH = re.compile(r"release|stable|maint|\d[._][\dx]")

ListName = tuple[Relation, str]
"""One edge list of the graph: the changes of an author, to a file, and so on."""


class PastChange(NamedTuple):
    """What is needed of an earlier change. A time is `LATEST_TIME` for what has not happened."""

    created_at: Timestamp
    closed_at: Timestamp
    feedback_at: Timestamp
    dealt_with_at: Timestamp
    size: float
    title_hash: int
    base_branch: str


class Means(NamedTuple):
    """The share of some changes that drew feedback, their mean size, and how many were observed."""

    rate: float
    size: float
    observations: float = 0

    @property
    def log_odds(self) -> float:
        return math.log(self.rate / (1 - self.rate))


WITHOUT_HISTORY = Means(rate=0.4, size=3.0)


def size_of(additions: int | None, file_count: int) -> float:
    """Return the logarithm of the lines added, or an estimate from the files where those are unknown."""
    return 1.5 + 1.2 * math.log1p(file_count) if additions is None else math.log1p(additions)


def lists_of(change: Change) -> list[ListName]:
    """Return the edge lists that a change is on."""
    names = touched_names(replace(change, body=""))
    names[Relation.CONTAINS] = [change.repo.name]
    names[Relation.CREATES] = [change.author.key] if change.author else []
    return [(relation, name) for relation in LIMITS for name in names[relation]]


def lists_to_read(lists: Sequence[ListName]) -> list[ListName]:
    """Choose a bounded number of a change's lists. The folders are those with the most changed files."""
    names = {relation: [name for each, name in lists if each is relation] for relation in LIMITS}
    folders = Counter(filter(None, map(folder_of, names[Relation.CHANGES])))
    names[Relation.UNDER_FOLDER] = [
        name for name, _ in folders.most_common(LIMITS[Relation.UNDER_FOLDER].lists)
    ]
    return [(how, name) for how, limit in LIMITS.items() for name in even_sample(names[how], limit.lists)]


@dataclass(frozen=True)
class RelatedChanges:
    """The latest changes on each list before `now`, oldest first."""

    now: Timestamp = 0
    lists: dict[ListName, list[PastChange]] = field(default_factory=dict)

    def named(self, relation: Relation) -> dict[str, list[PastChange]]:
        """Return one relation's lists by name, without outsiders' changes that no member had dealt with."""
        return {
            name: [past for past in changes if past.dealt_with_at < self.now]
            for (each, name), changes in self.lists.items()
            if each is relation
        }

    def usual(self) -> Means:
        """Return the repository's means. A new repository starts from the tenant's."""
        tenant = self._means(self._only(Relation.IN_TENANT), WITHOUT_HISTORY)
        return self._means(self._only(Relation.CONTAINS), tenant)

    def features(self, change: Change) -> HistoryFeatures:
        usual, in_repo, by_author = self.usual(), self._only(Relation.CONTAINS), self._only(Relation.CREATES)
        tenant, author = self._means(self._only(Relation.IN_TENANT), usual), self._means(by_author, usual)
        files, folders, words = (
            self._means_of_each(relation, usual)
            for relation in (Relation.CHANGES, Relation.UNDER_FOLDER, Relation.TITLE_WORD)
        )
        recent = by_author[-RECENT_AUTHOR_CHANGES:]
        settled = [
            past
            for past in recent
            if past.closed_at < self.now or past.created_at < self.now - SETTLED_AFTER_SECONDS
        ]
        discussed = len([past for past in settled if past.feedback_at < self.now])
        titles = {past.title_hash for past in by_author}
        is_for_release = _RELEASE_BRANCH.search(change.base_branch) is not None
        other_bases = [past for past in in_repo if past.base_branch not in (change.base_branch, "")]

        def relative_odds(groups: Iterable[Means]) -> float:
            return fmean([each.log_odds for each in groups]) - usual.log_odds

        return HistoryFeatures(
            recent_author_changes=math.log1p(len(recent)),
            recent_author_odds=math.log((discussed + 1) / (len(settled) - discussed + 1)),
            author_odds=relative_odds([author]),
            author_share=math.sqrt(len({*by_author} & {*in_repo}) / (len(in_repo) + PRIOR_OBSERVATIONS)),
            repeats_title=1 if change.title and hash(change.title) in titles else 0,
            repo_odds=usual.log_odds - WITHOUT_HISTORY.log_odds,
            repo_size=usual.size - WITHOUT_HISTORY.size,
            tenant_odds=relative_odds([tenant]),
            backport=len(other_bases) / (len(in_repo) + 1) if is_for_release else 0,
            file_odds=relative_odds(files),
            file_changes=fmean([math.log1p(each.observations) for each in files]),
            folder_odds=relative_odds(folders),
            folder_size=fmean([each.size for each in folders]) - usual.size,
            title_word_odds=relative_odds(words),
        )

    def _only(self, relation: Relation) -> list[PastChange]:
        return next(iter(self.named(relation).values()), [])

    def _means_of_each(self, relation: Relation, prior: Means) -> list[Means]:
        return [self._means(changes, prior) for changes in [*self.named(relation).values()] or [[]]]

    def _means(self, changes: Iterable[PastChange], prior: Means) -> Means:
        now, count, discussed, size = self.now, 0.0, 0.0, 0.0
        for past in changes:
            weight = 1.0
            if past.feedback_at < now:
                discussed += 1
            elif past.closed_at >= now:
                weight = (now - past.created_at) / (now - past.created_at + HALF_SETTLED_SECONDS)
            count += weight
            size += weight * past.size
        total = count + PRIOR_OBSERVATIONS
        return Means(
            (discussed + PRIOR_OBSERVATIONS * prior.rate) / total,
            (size + PRIOR_OBSERVATIONS * prior.size) / total,
            count,
        )
