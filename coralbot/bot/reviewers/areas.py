"""The areas of a pull request: those that history gives, divided by pools, and those of owners and teams."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from coralbot.bot.reviewers.candidates import Candidate, OwnerMembers, PersonSet
from coralbot.domain import Access
from coralbot.domain.choice import Area, AreaKind, Strategy
from coralbot.domain.ranking import Ranking
from coralbot.domain.relations import is_generated


@dataclass(frozen=True, eq=False)
class PoolMembers:
    """Changed files that lie in the same pools, and the members of any of those pools."""

    files: tuple[str, ...]
    members: PersonSet
    strategy: Strategy


@dataclass(frozen=True)
class Coverage:
    """All that calls for reviewers on one pull request.

    `teams` are those whose review is requested, and `asked_on_parent` are keys.
    """

    ranking: Ranking
    owners: Sequence[OwnerMembers] = ()
    pools: Sequence[PoolMembers] = ()
    teams: Sequence[PersonSet] = ()
    asked_on_parent: Sequence[str] = ()

    def whole(self, candidates: Sequence[Candidate]) -> Area:
        return _without_lowered(self.ranking.as_area(), candidates)

    def areas(self, candidates: Sequence[Candidate]) -> list[Area]:
        """Return the areas, with each person under their key as a candidate."""
        asked = [each.person.key for each in candidates if each.current.key in self.asked_on_parent]
        from_history = self.ranking.to_cover([*self.asked_on_parent, *asked])
        known = [area for area in from_history if area.kind is AreaKind.FILES]
        parts, whole = self._divided_by_pools(known, candidates), self.ranking.as_area()
        areas = [
            *(replace(whole, kind=AreaKind.TEAM, members=_keys(team, candidates)) for team in self.teams),
            *(area for area in from_history if area.kind is not AreaKind.FILES),
            *(self._owned(each, known, candidates) for each in self.owners if not each.group.is_optional),
            *sorted(parts, key=lambda area: -len(area.files)),
        ]
        return [_without_lowered(area, candidates) for area in areas]

    def _divided_by_pools(self, known: Sequence[Area], candidates: Sequence[Candidate]) -> list[Area]:
        pool_of = {path: pool for pool in self.pools for path in pool.files}
        area_of = {path: area for area in known for path in area.files}
        files = self.ranking.files
        divided: dict[tuple[Area, PoolMembers | None], list[str]] = defaultdict(list)
        for path in [path for path in files if path in pool_of or not is_generated(path)] or files:
            divided[area_of.get(path, known[0]), pool_of.get(path)].append(path)
        parts = []
        for (area, pool), paths in divided.items():
            part = replace(area, files=tuple(paths))
            if pool:
                part = replace(part, members=_keys(pool.members, candidates), strategy=pool.strategy)
            parts.append(part)
        return parts

    def _owned(self, owners: OwnerMembers, known: Sequence[Area], candidates: Sequence[Candidate]) -> Area:
        """An owners' area. Where its files all lie in one pool, the pool says who of them, and how."""
        paths = set(owners.group.paths)
        nearest = max(known, key=lambda area: len(paths.intersection(area.files)))
        unable = {
            each.person.key for each in candidates if each.account and each.account.access < Access.WRITE
        }
        members, strategy = _keys(owners.members, candidates) - unable, Strategy.BEST
        for pool in self.pools:
            if paths.issubset(pool.files):
                members, strategy = members & _keys(pool.members, candidates), pool.strategy
        group = owners.group
        return Area(group.paths, nearest.probabilities, AreaKind.OWNERS, members, strategy, group.approvals)


def _keys(people: PersonSet, candidates: Sequence[Candidate]) -> set[str]:
    return {person.key for person in people.all} | {
        each.person.key for each in candidates if each.current in people
    }


def _without_lowered(area: Area, candidates: Sequence[Candidate]) -> Area:
    """Leave out those who said that this is not relevant to them, unless they are the only members left."""
    lowered = {each.person.key for each in candidates if each.is_lowered}
    others = (each.person.key for each in candidates if not each.exclusion and not each.is_lowered)
    members = set(area.members) - lowered if area.members and any(map(area.admits, others)) else area.members
    probabilities = {key: chance for key, chance in area.probabilities.items() if key not in lowered}
    return replace(area, probabilities=probabilities, members=members)
