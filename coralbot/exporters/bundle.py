"""Writing trained models: as a tenant's bundles, or as the ranker's shipped weights."""

import json
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from coralbot.domain import UserError
from coralbot.models.bundles import FORMAT, BundleOrigin
from coralbot.models.labels.manifest import LabelManifest
from coralbot.models.labels.predictor import Predictor
from coralbot.models.reviewers.network import Network, feature_names
from coralbot.models.reviewers.ranker import Ranker
from coralbot.storage.files import atomic_write


def write_bundle(ranker: Ranker, path: Path, origin: BundleOrigin | None = None) -> None:
    arrays: dict[str, Any] = {f"network.{name}": array for name, array in vars(ranker.network).items()}
    arrays["features"] = np.array(feature_names())
    if ranker.coral:
        arrays |= {f"coral.{name}": array for name, array in vars(ranker.coral).items()}
    write_arrays(arrays, path, origin)


def write_arrays(arrays: dict[str, Any], path: Path, origin: BundleOrigin | None) -> None:
    if not all(np.isfinite(array).all() for array in arrays.values() if np.asarray(array).dtype.kind == "f"):
        raise UserError("Training gave weights that are not numbers, so the model was not saved.")
    about: dict[str, Any] = {"origin": np.frombuffer(msgspec.json.encode(origin), np.uint8)} if origin else {}
    with atomic_write(path) as partial, partial.open("wb") as file:
        np.savez(file, allow_pickle=False, format=FORMAT, **about, **arrays)


def write_default_weights(
    network: Network, features: tuple[str, ...], fitted_on: list[str], path: Path
) -> None:
    weights = {name: array.astype(float).round(3).tolist() for name, array in vars(network).items()}
    stored = {"fitted_on": fitted_on, "features": features, "weights": weights}
    path.write_text(json.dumps(stored, separators=(",", ":")) + "\n")


def is_default_weights(path: Path) -> bool:
    with path.open("rb") as file:
        return b'"fitted_on"' in file.read(100)


def write_label_bundle(
    manifest: LabelManifest, predictor: Predictor | None, path: Path, origin: BundleOrigin | None = None
) -> None:
    """Write a label model. With no predictor, the bundle only says why its answers are off."""
    files: dict[str, bytes | memoryview] = {"manifest": msgspec.json.encode(manifest)}
    arrays: dict[str, np.ndarray] = {}
    if predictor:
        networks = predictor.networks
        files["reader"] = msgspec.json.encode(networks.reader)
        files["lexicon"] = msgspec.json.encode(predictor.lexicon)
        files["network"] = networks.network.read()
        if networks.code_encoder:
            files["code_encoder"] = networks.code_encoder.read()
        arrays |= {f"plain.{name}": array for name, array in vars(predictor.plain).items()}
        arrays |= {f"weights.{name}": array for name, array in vars(predictor.weights).items()}
    arrays |= {name: np.frombuffer(data, np.uint8) for name, data in files.items()}
    write_arrays(arrays, path, origin)
