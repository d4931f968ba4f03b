"""What becomes of an erased person's commands."""

from collections.abc import Sequence
from dataclasses import replace

from coralbot.bot.commands.parsing import AboutSelf, OptIn
from coralbot.bot.commands.rules import CommandComment
from coralbot.domain.erasures import marker_inputs_of
from coralbot.storage.register import PeopleFile


def without_erased_authors(orders: Sequence[CommandComment], people_file: PeopleFile) -> list[CommandComment]:
    """An `opt-in` from after the erasure lifts it. Until then, no wish of theirs is stored."""
    kept = []
    for order in orders:
        erasure = people_file.erased.find(marker_inputs_of(order.author))
        if erasure and OptIn() in order.commands and order.note.at > erasure.at:
            people_file.lift(erasure)
        elif erasure:
            order = replace(
                order, commands=tuple(one for one in order.commands if not isinstance(one, AboutSelf))
            )
        kept += [order] if order.commands else []
    return kept
