"""Reading bundles. A bundle is a trained model as one .npz file of plain arrays, with no pickle in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from coralbot.domain import Timestamp, UserError
from coralbot.storage.database import NewerVersion
from coralbot.storage.model_registry import ModelKind

FORMAT = 1
ONNX_FILES = ("network", "code_encoder")
REMEDY = dict.fromkeys(ModelKind, "coralbot train-labels") | {ModelKind.REVIEWERS: "coralbot train"}


@dataclass(frozen=True)
class BundleOrigin:
    """How a bundle was trained. `probe` is its network's output on fixed inputs, on that device."""

    kind: ModelKind
    lineage: str
    learned_before: Timestamp
    device: str
    probe: list[float]


@contextmanager
def open_bundle(path: Path) -> Iterator[np.lib.npyio.NpzFile]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            if int(archive["format"]) > FORMAT:
                raise NewerVersion(path)
            yield archive
    except UserError:
        raise
    except Exception as error:  # What is raised depends on where the damage is.
        raise UserError(f"Cannot read the model {path}: it is damaged or missing ({error}).") from error


def check_bundle(path: Path) -> None:
    """Raise UserError unless every array matches its checksum and every weight is finite."""
    with open_bundle(path) as archive:
        for name in archive:
            if name in ONNX_FILES:
                _read_through(archive, name)
            elif (array := archive[name]).dtype.kind == "f" and not np.isfinite(array).all():
                raise UserError(f"Cannot use the model {path}: {name} holds weights that are not numbers.")


def _read_through(archive: np.lib.npyio.NpzFile, name: str) -> None:
    """Verify a large array in pieces, since the model that it replaces may still be in memory."""
    assert archive.zip is not None
    with archive.zip.open(f"{name}.npy") as file:
        while file.read(1 << 18):
            pass


def read_origin(path: Path) -> BundleOrigin:
    with open_bundle(path) as archive:
        return msgspec.json.decode(archive["origin"].tobytes(), type=BundleOrigin)


def is_bundle(path: Path) -> bool:
    try:
        return bool(read_origin(path))
    except UserError:
        return False
