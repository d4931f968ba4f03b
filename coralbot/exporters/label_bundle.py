"""Writing a trained label model as a tenant's bundle."""

from pathlib import Path

import msgspec
import numpy as np

from coralbot.exporters.bundle import write_arrays
from coralbot.models.bundles import BundleOrigin
from coralbot.models.labels.manifest import LabelManifest
from coralbot.models.labels.predictor import Predictor


def write_label_bundle(
    manifest: LabelManifest, predictor: Predictor | None, path: Path, origin: BundleOrigin | None = None
) -> None:
    """With no predictor, the bundle only says why its answers are off."""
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
