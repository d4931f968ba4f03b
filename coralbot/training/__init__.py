"""Networks and their fits, in torch."""

import os
import platform

from coralbot.config.training import has_train_extra
from coralbot.domain import UserError


def require_torch(what: str, alternative: str = "") -> None:
    """Check that the `train` extra is installed, and configure torch. Call this before importing it."""
    # Threads that spin while they wait make training many times slower when anything else needs a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Each epoch allocates its large tensors afresh, and huge pages save most of the page faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if not has_train_extra():
        raise UserError(f"{what} needs the `train` extra{_remedy()} {alternative}".strip())


def _remedy() -> str:
    if (platform.system(), platform.machine()) == ("Darwin", "x86_64"):
        return ", and PyTorch has no build for Intel Macs. Train on another host."
    return ": run `pip install -c constraints.txt '.[train]'` in the checkout."
