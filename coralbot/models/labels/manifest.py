"""What a label bundle can answer. A bundle is one .npz file of plain arrays, with no pickle in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import msgspec
import numpy as np

from coralbot.domain import UserError

FORMAT = 1
ANSWERS = ("tags", "necessity")


@dataclass(frozen=True)
class Manifest:
    """`off` gives the reason for each of the answers that must not be used."""

    tags: list[str]
    off: dict[str, str]


@contextmanager
def open_bundle(path: Path) -> Iterator[np.lib.npyio.NpzFile]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            if archive["format"] != FORMAT:
                raise UserError(f"{path} is from another version of coralbot. Run `coralbot train-labels`.")
            yield archive
    except (OSError, BadZipFile, KeyError, ValueError, msgspec.DecodeError) as error:
        raise UserError(f"Cannot read the model {path}: {error}. Run `coralbot train-labels`.") from error


def read_manifest(path: Path) -> Manifest:
    with open_bundle(path) as archive:
        return msgspec.json.decode(archive["manifest"].tobytes(), type=Manifest)
