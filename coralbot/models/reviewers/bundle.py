"""Reading a bundle: one .npz file of plain arrays, with no pickle in it."""

from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from coralbot.domain import UserError
from coralbot.models.reviewers.coral import Coral
from coralbot.models.reviewers.head import Head
from coralbot.models.reviewers.ranker import Ranker

FORMAT = 1


def read_bundle(path: Path) -> Ranker:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            if archive["format"] != FORMAT:
                raise UserError(f"{path} was written by a newer coralbot. Upgrade, or run `coralbot train`.")
            coral = _part(archive, "coral.")
            return Ranker(Head(**_part(archive, "head.")), Coral(**coral) if coral else None)
    except (OSError, BadZipFile, KeyError, ValueError) as error:
        raise UserError(f"Cannot read the model {path}: {error}. Run `coralbot train` again.") from error


def _part(archive: np.lib.npyio.NpzFile, prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): archive[name] for name in archive if name.startswith(prefix)}
