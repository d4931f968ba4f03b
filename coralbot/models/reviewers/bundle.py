"""Reading a ranker from its bundle."""

from pathlib import Path
from typing import Any

import numpy as np

from coralbot.domain import UserError
from coralbot.models.bundles import open_bundle
from coralbot.models.reviewers.coral import Coral
from coralbot.models.reviewers.head import Head, default_head
from coralbot.models.reviewers.ranker import Ranker


def read_bundle(path: Path) -> Ranker:
    with open_bundle(path) as archive:
        head, coral = Head(**_part(archive, "head.")), _part(archive, "coral.")
        if _shapes(head) != _shapes(default_head()):
            raise UserError(f"{path} weighs other evidence than this version of coralbot gathers.")
        return Ranker(head, Coral(**coral) if coral else None)


def _part(archive: np.lib.npyio.NpzFile, prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): archive[name] for name in archive if name.startswith(prefix)}


def _shapes(head: Head) -> list[tuple[int, ...]]:
    return [array.shape for array in vars(head).values()]
