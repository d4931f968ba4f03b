"""Which changes of a history are tested."""

import random
from dataclasses import dataclass

from coralbot.domain import Change, UserError

VALIDATION_SHARE = 0.2
SEED = 0


@dataclass(frozen=True)
class Split:
    """`tested` is a part of `history`, and both are oldest first."""

    history: list[Change]
    tested: list[Change]
    is_random: bool = False
    is_validation: bool = False


def split_history(
    changes: list[Change], share: float, *, is_random: bool = False, is_validation: bool = False
) -> Split:
    """For validation the test set is cut off, and a fifth of what is left is tested in its place."""
    history = sorted(changes, key=lambda change: change.created_at)
    places = _tested_places(history, share, is_random)
    if is_validation:
        cut = set(places if is_random else range(places[0], len(history)))
        history = [change for place, change in enumerate(history) if place not in cut]
        try:
            places = _tested_places(history, VALIDATION_SHARE, is_random)
        except UserError as error:
            raise UserError(
                "There is nothing to validate on: too few reviewed changes are left once the test set "
                "is cut off. Lower --test-share, or use a longer history."
            ) from error
    return Split(history, [history[place] for place in places], is_random, is_validation)


def _tested_places(history: list[Change], share: float, is_random: bool) -> list[int]:
    reviewed = [place for place, change in enumerate(history) if change.reviewers and change.teaches]
    if not reviewed:
        raise UserError(
            "There is nothing to test: no change has a reviewer. "
            "Bots' changes, bots' reviews and authors' reviews of their own changes do not count."
        )
    count = int(len(reviewed) * share)
    if not count:
        raise UserError(
            f"There is nothing to test: {share:g} of the reviewed changes ({len(reviewed):,}) is less "
            "than one. Raise --test-share, or use a longer history."
        )
    return sorted(random.Random(SEED).sample(reviewed, count)) if is_random else reviewed[-count:]
