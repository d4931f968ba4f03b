"""What becomes of an erased person's commands."""

from collections.abc import Sequence
from dataclasses import replace

from coralbot.bot.commands.parsing import AboutSelf, OptIn
from coralbot.bot.commands.rules import Order
from coralbot.domain.erasures import marks_that_cover
from coralbot.storage.register import Register


def heeded(orders: Sequence[Order], register: Register) -> list[Order]:
    """An `opt-in` from after the erasure lifts it. Until then, no wish of theirs is stored."""
    kept = []
    for order in orders:
        erasure = register.erased.find(marks_that_cover(order.author))
        if erasure and OptIn() in order.commands and order.note.at > erasure.at:
            register.lift(erasure)
        elif erasure:
            order = replace(
                order, commands=tuple(one for one in order.commands if not isinstance(one, AboutSelf))
            )
        kept += [order] if order.commands else []
    return kept
