"""Reading a ranker from its bundle."""

from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from coralbot.domain import UserError
from coralbot.models.bundles import open_bundle
from coralbot.models.reviewers.coral import Coral
from coralbot.models.reviewers.head import Head, default_head, feature_names
from coralbot.models.reviewers.ranker import Ranker

# The first release stored no feature names. This is the digest of those that its bundles were trained on.
UNNAMED_FEATURES_DIGEST = "1a871f017ba8eff5586111c3fce25a550aa726b0e4d6ac0ebdcbfd900d474e95"


def read_bundle(path: Path) -> Ranker:
    with open_bundle(path) as archive:
        head, coral = Head(**_part(archive, "head.")), _part(archive, "coral.")
        if not _has_current_features(archive) or _shapes(head) != _shapes(default_head()):
            raise UserError(f"{path} was trained on other features than this version of coralbot computes.")
        return Ranker(head, Coral(**coral) if coral else None)


def _has_current_features(archive: np.lib.npyio.NpzFile) -> bool:
    if "features" in archive:
        return bool(archive["features"].tolist() == feature_names())
    return sha256("\n".join(feature_names()).encode()).hexdigest() == UNNAMED_FEATURES_DIGEST


def _part(archive: np.lib.npyio.NpzFile, prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): archive[name] for name in archive if name.startswith(prefix)}


def _shapes(head: Head) -> list[tuple[int, ...]]:
    return [array.shape for array in vars(head).values()]
