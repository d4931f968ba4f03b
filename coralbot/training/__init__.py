"""Networks and their fits, in torch."""

import os

from coralbot.config.training import has_train_extra
from coralbot.domain import UserError


def require_torch(what: str, alternative: str = "") -> None:
    """Call before importing torch."""
    # Threads that spin while they wait make training many times slower when anything else needs a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Each epoch allocates its large tensors afresh, and huge pages save most of the page faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if not has_train_extra():
        message = (
            f"{what} needs the `train` extra: run `pip install '.[train]'` in the checkout. {alternative}"
        )
        raise UserError(message.strip())
