"""Fetching what the selection of reviewers needs, and checking no more accounts than it must."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from coralbot.bot.context import PullContext
from coralbot.bot.forge_cache import ForgeCache
from coralbot.bot.pool import cached_property
from coralbot.bot.reviewers.areas import Coverage, PoolMembers
from coralbot.bot.reviewers.candidates import (
    Candidate,
    CandidateFacts,
    OwnerMembers,
    PersonSet,
    Selection,
    exclusion_of,
    gather_candidates,
)
from coralbot.bot.reviewers.selection import select_reviewers, why_nobody
from coralbot.bot.reviewers.workload import WorkloadReader
from coralbot.config.reviewers import Pool
from coralbot.domain import Exclusion, Person, SkipReason
from coralbot.domain.choice import Choice
from coralbot.domain.ranking import Ranking
from coralbot.domain.relations import is_generated
from coralbot.domain.state import DEMOTION_SECONDS, Overrides, lies_in
from coralbot.domain.text import digest
from coralbot.forges.codeowners import OwnerGroup
from coralbot.forges.errors import TeamHidden
from coralbot.models.reviewers.recommender import Recommender
from coralbot.storage.graph import Graph
from coralbot.storage.graph.people import activity_of, count_reviews, public_repo_keys
from coralbot.storage.state import BotState
from coralbot.storage.state.schema import PullKey

MAX_RANKED = 40
# Each of these costs requests to the forge while the cache is cold.
MAX_ACCOUNTS = 20
MAX_OWNERS = 20
# The next candidates are looked up with the selected ones, so that replacing one takes no further round trip.
SPARE_ACCOUNTS = 3


@dataclass(frozen=True)
class CandidateSources:
    """Where one tenant's candidates, and the facts about them, come from."""

    graph: Graph
    recommender: Recommender
    cache: ForgeCache
    state: BotState


class ReviewerFinder:
    """Finds and checks the candidates for one pull request, at one moment."""

    def __init__(
        self, sources: CandidateSources, key: PullKey, context: PullContext, overrides: Overrides
    ) -> None:
        self._sources = sources
        self._key = key
        self._context = context
        self._overrides = overrides
        self._repo = context.pull.change.repo
        self._settings = context.settings.reviewers
        self._accounts_left = MAX_ACCOUNTS
        self._hidden_teams: dict[str, str] = {}

    def select(self) -> Selection:
        """Select, check those selected, and select again, until everyone selected has passed the checks."""
        if not self._settings.enabled:
            return Selection(why_empty=SkipReason.SWITCHED_OFF)
        has_code_owners = any(not group.is_optional for group in self._groups)
        names = [*self._expanded, *self._pool_members, *self._teams]
        self._sources.cache.prefetch_members(self._context.pull, names, has_code_owners)
        candidates, coverage = self._candidates(), self._coverage()
        while True:
            chosen, outdated = self._choose(candidates, coverage)
            unchecked = [candidate for candidate in chosen if not candidate.is_checked]
            if not unchecked and not outdated:
                break
            checked = outdated or dict(zip(unchecked, self._check(unchecked, candidates), strict=True))
            candidates = _without_duplicates([checked.get(each, each) for each in candidates])
        why_empty = None if chosen else why_nobody(candidates, self._context, self._overrides)
        reviewers = tuple(each.as_chosen(choice, self._ranking) for each, choice in chosen.items())
        groups = tuple(self._shown_groups())
        has_owners = any(not group.is_optional for group in groups)
        are_required = has_owners and self._sources.cache.requires_code_owners(self._context.pull)
        hidden = tuple(f"{name}: {reason}" for name, reason in self._hidden_teams.items())
        return Selection(reviewers, groups, tuple(candidates), why_empty, are_required, hidden)

    def check_login(self, login: str) -> Candidate:
        """Check one person, whether or not they are a candidate. One who is not has no reason."""
        person = Person(login, self._repo.host)
        account = self._sources.cache.account(self._repo, person)
        if account is None:
            return Candidate(person, exclusion=Exclusion.GONE)
        same = PersonSet([account.person])
        found = next((each for each in self._candidates() if each.person in same), Candidate(account.person))
        return self._with_status([self._with_exclusion(replace(found, account=account))])[0]

    def _choose(
        self, candidates: list[Candidate], coverage: Coverage
    ) -> tuple[dict[Candidate, Choice], dict[Candidate, Candidate]]:
        """Choose by the load as it is now, and record the requests to come.

        It never waits for the forge, so no other job runs in between. Beside the choice, it returns the new
        state of those whom other jobs have brought to their limit since their check.
        """
        context, open_reviews = self._context, self._sources.state.open_reviews
        load = self._workload.read(candidates, self._ranking.usual_shares)
        chosen = select_reviewers(candidates, coverage, load, context, self._overrides)
        if not context.may_request or not all(each.is_checked for each in chosen):
            return chosen, {}
        self._all_open_reviews = open_reviews.elsewhere(self._key)
        outdated = {each: now for each in chosen if (now := self._with_exclusion(each)).exclusion}
        if not outdated:
            needed = [each.current.key for each, choice in chosen.items() if choice.is_needed]
            open_reviews.put_in_flight(self._key, needed, context.now)
        return chosen, outdated

    def _coverage(self) -> Coverage:
        teams = [self._members([name]) for name in self._teams]
        return Coverage(self._ranking, self._owners, self._pools, teams, self._asked_on_parent())

    def _asked_on_parent(self) -> list[str]:
        """Return the keys of those asked on the parent in a stack, or else of its comment's first name."""
        if (parent := self._ranking.parent) is None:
            return []
        state, parent_key = self._sources.state, self._key._replace(number=parent.number)
        if asked := state.open_reviews.on(parent_key):
            return asked
        listed = state.comments.get(parent_key, self._context.is_shadow).posted.listed
        return [key for first in listed[:1] for key in (first.key, first.graph_key)]

    def _candidates(self) -> list[Candidate]:
        gathered = gather_candidates(
            self._ranking,
            owners=PersonSet(person for each in self._owners for person in each.members.all),
            pooled=self._members(self._pool_members),
            in_teams=self._members(self._teams),
            load=self._sources.state.open_reviews.elsewhere(self._key, self._visible_repos),
            seed=self._key.number,
        )
        if self._context.are_names_capped:
            shown = self._shown_to_outsider()
            gathered = [each for each in gathered if each.probability is not None or each.person.key in shown]
        return [replace(each, is_lowered=each.person.key in self._lowered) for each in gathered]

    def _shown_to_outsider(self) -> set[str]:
        """The owners and pool members whom this author may see where history does not suggest them.

        They are the same few of each team on all of the author's pull requests, so opening more reveals none.
        """
        author, shown = self._context.pull.change.author, set(self._context.ever_named)
        for name in (*self._expanded, *self._pool_members, *self._teams):
            keys = [person.key for person in self._members([name]).all]
            keys.sort(key=lambda key: digest(author and author.key, key))
            present = (
                key
                for key in keys
                if not self._sources.state.preferences.get(key).is_absent(self._context.now)
            )
            shown.update(islice(present, self._settings.count))
        return shown

    @cached_property
    def _ranking(self) -> Ranking:
        change = replace(self._context.pull.change, files=self._context.files)
        links = self._sources.state.people_file.links
        ranking = self._sources.recommender.rank(change, self._context.now, MAX_RANKED)
        return ranking.with_people(lambda person: links.account_on(self._repo.host, person))

    @cached_property
    def _workload(self) -> WorkloadReader:
        """The load that shapes the order, which a public comment shows."""
        sources = self._sources
        return WorkloadReader(sources.state, sources.graph, self._key, self._context, self._visible_repos)

    @cached_property
    def _all_open_reviews(self) -> dict[str, int]:
        """The load that `max_open` and a person's own limit apply to."""
        return self._sources.state.open_reviews.elsewhere(self._key)

    @cached_property
    def _visible_repos(self) -> set[str] | None:
        """The keys of the repositories that may affect the answer. None stands for all."""
        return None if self._repo.is_private else {self._repo.key, *public_repo_keys(self._sources.graph)}

    @cached_property
    def _co_authors(self) -> PersonSet:
        return PersonSet(self._sources.cache.co_authors(self._context.pull))

    @cached_property
    def _lowered(self) -> set[str]:
        areas = self._sources.state.survey.areas_declined(
            self._key.repo, self._context.now - DEMOTION_SECONDS
        )
        return {key for key, area in areas.items() if lies_in(self._context.files, area)}

    @cached_property
    def _declined(self) -> set[str]:
        return self._sources.state.survey.declined(self._key)

    @cached_property
    def _groups(self) -> list[OwnerGroup]:
        """The code owners of the changed files. An ignored file still needs its owner's approval."""
        if not self._settings.codeowners:
            return []
        change = self._context.pull.change
        return self._sources.cache.code_owners(self._repo, change.base_branch).groups_for(change.files)

    def _shown_groups(self) -> list[OwnerGroup]:
        """The owners whom the comment lists, without the author and anyone who is erased."""
        groups = (replace(each, owners=tuple(filter(self._is_shown, each.owners))) for each in self._groups)
        return [group for group in groups if group.owners]

    def _is_shown(self, owner: str) -> bool:
        members = self._members([owner]).all if owner in self._expanded else []
        author = self._context.pull.change.author
        is_the_author = author is not None and [each.key for each in members] == [author.key]
        return not is_the_author and not self._is_erased_owner(owner)

    def _is_erased_owner(self, owner: str) -> bool:
        """Whether an owner is a login that has a marker, or a newer login of an erased account."""
        erased = self._sources.state.people_file.erased
        if not erased or "/" in owner:
            return False
        is_named = erased.are_named_in(owner)
        members = self._members([owner]).all if is_named or owner in self._expanded else []
        return all(map(erased.covers, members)) if members else is_named

    @cached_property
    def _expanded(self) -> list[str]:
        return list(dict.fromkeys(name for group in self._groups for name in group.owners))[:MAX_OWNERS]

    @cached_property
    def _owners(self) -> list[OwnerMembers]:
        expanded = self._expanded
        return [
            OwnerMembers(group, self._members(name for name in group.owners if name in expanded))
            for group in self._groups
            if any(name in expanded for name in group.owners)
        ]

    @cached_property
    def _teams(self) -> list[str]:
        """The requested teams, except those that were requested as the owners of only some of the files."""
        files = set(self._context.files)
        in_part = (group for group in self._groups if not files.issubset(group.paths))
        owners = {name.casefold() for group in in_part for name in group.owners}
        return [name for name in self._context.pull.requested_teams if name.casefold() not in owners][
            :MAX_OWNERS
        ]

    @cached_property
    def _files_by_pools(self) -> dict[tuple[Pool, ...], list[str]]:
        files = defaultdict(list)
        for path in self._context.files:
            files[tuple(pool for pool in self._settings.pools if pool.covers(path))].append(path)
        return files

    @cached_property
    def _pools(self) -> list[PoolMembers]:
        """The files that lie in pools. Where several pools overlap, the last one's strategy holds."""
        return [
            PoolMembers(
                tuple(files),
                self._members(name for pool in pools for name in pool.members),
                pools[-1].strategy,
            )
            for pools, files in self._files_by_pools.items()
            if pools
        ]

    @cached_property
    def _pool(self) -> PersonSet | None:
        """The members of the files' pools. None if some file is in no pool, and so open to anyone."""
        is_open = not self._pools or not all(map(is_generated, self._files_by_pools.get((), ())))
        return None if is_open else self._members(self._pool_members)

    @cached_property
    def _pool_members(self) -> list[str]:
        return list(
            dict.fromkeys(name for pools in self._files_by_pools for pool in pools for name in pool.members)
        )

    def _members(self, names: Iterable[str]) -> PersonSet:
        people: list[Person] = []
        for name in names:
            found = self._sources.cache.members(self._repo, name)
            if isinstance(found, TeamHidden):
                self._hidden_teams[name] = str(found)
            else:
                people += found
        return PersonSet(people)

    def _check(self, candidates: Sequence[Candidate], everyone: Sequence[Candidate]) -> list[Candidate]:
        screened = [self._with_exclusion(each) for each in candidates]
        people = [each.person for each in screened if not each.exclusion][: self._accounts_left]
        others = (each for each in everyone if not (each.is_checked or each in candidates))
        spares = (each.person for each in others if not self._with_exclusion(each).exclusion)
        room = min(SPARE_ACCOUNTS, self._accounts_left - len(people))
        self._sources.cache.prefetch_accounts(
            self._repo, people, islice(spares, room), self._settings.respect_busy
        )
        return self._with_status([self._with_account(each) for each in screened])

    def _with_account(self, candidate: Candidate) -> Candidate:
        if candidate.exclusion:
            return candidate
        if not self._accounts_left:
            return replace(candidate, exclusion=Exclusion.UNCHECKED)
        self._accounts_left -= 1
        account = self._sources.cache.account(self._repo, candidate.person)
        if account is None:
            return replace(candidate, exclusion=Exclusion.GONE)
        return self._with_exclusion(replace(candidate, account=account))

    def _with_status(self, candidates: list[Candidate]) -> list[Candidate]:
        """Exclude the candidates whose status is busy, with one request for them all."""
        people = [
            each.current for each in candidates if each.exclusion is None and self._settings.respect_busy
        ]
        busy = self._sources.cache.busy(people)
        return [
            self._with_exclusion(each, is_busy=True) if each.current.key in busy else each
            for each in candidates
        ]

    def _with_exclusion(self, candidate: Candidate, is_busy: bool = False) -> Candidate:
        person = candidate.current
        activity = activity_of(self._sources.graph, person, self._context.now, self._repo)
        facts = CandidateFacts(
            preferences=self._sources.state.preferences.get(person.key),
            open_reviews=max(candidate.open_reviews, self._all_open_reviews.get(person.key, 0)),
            reviews=activity.reviews,
            other_acts=activity.other_acts,
            tenant_reviews=self._tenant_reviews,
            is_busy=is_busy,
            has_declined=person.key in self._declined,
            is_erased=self._sources.state.people_file.erased.covers(person, self._key.tenant),
            is_co_author=person in self._co_authors,
            is_pool_hidden=self._pool is not None
            and any(name in self._hidden_teams for name in self._pool_members),
        )
        exclusion = exclusion_of(candidate, facts, self._context, self._overrides, self._pool)
        return replace(candidate, exclusion=exclusion, is_lowered=person.key in self._lowered)

    @cached_property
    def _tenant_reviews(self) -> int:
        return count_reviews(self._sources.graph, self._repo)


def _without_duplicates(candidates: list[Candidate]) -> list[Candidate]:
    """Exclude each further record of an account, since two nodes of the graph can be one person."""
    first = {each.current.key: each for each in reversed(candidates) if each.account}
    return [
        each if first.get(each.current.key, each) is each else replace(each, exclusion=Exclusion.DUPLICATE)
        for each in candidates
    ]
