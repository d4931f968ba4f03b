"""Networks and their fits, in torch."""

import os
from importlib.util import find_spec

from coralbot.domain import UserError


def require_torch(what: str, alternative: str = "") -> None:
    """Call before importing torch."""
    # Threads that spin while they wait make training many times slower when anything else needs a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    if not (find_spec("torch") and find_spec("torch_geometric")):
        message = (
            f"{what} needs the `train` extra: run `pip install '.[train]'` in the checkout. {alternative}"
        )
        raise UserError(message.strip())
