"""What history says about a change: who would review all of it, and who each of its areas."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from coralbot.domain.choice import DEFAULT_STRENGTH, Area, AreaKind, Choice, Chooser, Workload
from coralbot.domain.values import Change, Person, Suggestion

STACK_REASON = "reviews the pull request that this one builds on"
REVERT_REASON = "wrote or reviewed the change that this reverts"


@dataclass(frozen=True)
class Ranking:
    """People for some files, best first. `areas` is empty where the same people know all of the files.

    `parent` is the open change that this one is stacked on, and `reverted` the one that it undoes.
    """

    files: tuple[str, ...]
    suggestions: Sequence[Suggestion]
    areas: Sequence["Ranking"] = ()
    parent: Change | None = None
    reverted: Change | None = None

    @property
    def everyone(self) -> list[Suggestion]:
        """The suggestions, and then those whom only an area or a related change supplies."""
        related = [
            *(Suggestion(person, 0, STACK_REASON) for person in self.stack_people),
            *(Suggestion(person, 0, REVERT_REASON) for person in self.revert_people),
        ]
        in_areas = (replace(each, probability=0) for area in self.areas for each in area.suggestions)
        found: dict[str, Suggestion] = {}
        for each in (*self.suggestions, *in_areas, *related):
            found.setdefault(each.person.key, each)
        return list(found.values())

    @property
    def stack_people(self) -> list[Person]:
        return list(self.parent.reviewers) if self.parent else []

    @property
    def revert_people(self) -> list[Person]:
        if self.reverted is None:
            return []
        return [each for each in (self.reverted.author, *self.reverted.reviewers) if each and not each.is_bot]

    @property
    def usual_shares(self) -> dict[str, float]:
        return {each.person.key: each.usual_share for each in self.everyone}

    def with_people(self, replacement: Callable[[Person], Person]) -> "Ranking":
        return Ranking(
            self.files,
            [replace(each, person=replacement(each.person)) for each in self.suggestions],
            [area.with_people(replacement) for area in self.areas],
            self.parent and self.parent.with_people(replacement),
            self.reverted and self.reverted.with_people(replacement),
        )

    def as_area(self) -> Area:
        return Area(self.files, {each.person.key: each.probability for each in self.suggestions})

    def to_cover(self, asked_on_parent: Iterable[str] = ()) -> list[Area]:
        """Return the areas that history gives. `asked_on_parent` adds to the parent's reviewers."""
        whole = self.as_area()
        related = {
            AreaKind.STACK: {*(person.key for person in self.stack_people), *asked_on_parent},
            AreaKind.REVERT: {person.key for person in self.revert_people},
        }
        return [
            *(area.as_area() for area in self.areas or [self]),
            *(replace(whole, kind=kind, members=keys) for kind, keys in related.items() if keys),
        ]

    def reason_for(self, choice: Choice) -> str | None:
        """Return a reason that fits what a person was picked for, if the whole change's does not."""
        if choice.area is None:
            return None
        if choice.area.kind is not AreaKind.FILES:
            return {AreaKind.STACK: STACK_REASON, AreaKind.REVERT: REVERT_REASON}.get(choice.area.kind)
        theirs = (area for area in self.areas if set(choice.area.files) <= set(area.files))
        suggestions = (each for area in theirs for each in area.suggestions)
        return next((each.reason for each in suggestions if each.person.key == choice.key), None)

    def choose(
        self, count: int, author: Person | None, turns: Sequence[str] = (), strength: float = DEFAULT_STRENGTH
    ) -> list[tuple[Suggestion, Choice]]:
        """Choose as the bot does where there are no owners or pools, and everyone is available."""
        people = {each.person.key: each for each in self.everyone}
        keys = [key for key in people if author is None or key != author.key]
        load = Workload(self.usual_shares, turns)
        chooser = Chooser(self.as_area(), self.to_cover(), keys, load, strength)
        return [
            (replace(people[each.key], reason=self.reason_for(each) or people[each.key].reason), each)
            for each in chooser.in_order_to_ask(chooser.by_priority(keys[:count])[:count])
        ]
