"""Writing a trained ranker: as a tenant's bundle, or as the head's shipped weights."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from coralbot.domain import UserError
from coralbot.models.reviewers.bundle import FORMAT
from coralbot.models.reviewers.head import Head
from coralbot.models.reviewers.ranker import Ranker


def write_bundle(ranker: Ranker, path: Path) -> None:
    arrays: dict[str, Any] = {f"head.{name}": array for name, array in vars(ranker.head).items()}
    if ranker.coral:
        arrays |= {f"coral.{name}": array for name, array in vars(ranker.coral).items()}
    write_arrays({"format": FORMAT, **arrays}, path)


def write_arrays(arrays: dict[str, Any], path: Path) -> None:
    """On disk for certain by the time it returns, since the registry will point to it."""
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise UserError("Training gave weights that are not numbers, so the model was not saved.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        np.savez(file, allow_pickle=False, **arrays)
        file.flush()
        os.fsync(file.fileno())


def write_default_head(head: Head, features: tuple[str, ...], fitted_on: list[str], path: Path) -> None:
    weights = {name: array.astype(float).round(3).tolist() for name, array in vars(head).items()}
    stored = {"fitted_on": fitted_on, "features": features, "weights": weights}
    path.write_text(json.dumps(stored, separators=(",", ":")) + "\n")
