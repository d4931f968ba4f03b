"""What a label bundle can answer."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from coralbot.domain import Repo
from coralbot.models.bundles import open_bundle

ANSWERS = ("tags", "necessity")
THRESHOLDS = tuple(step / 20 for step in range(21))


@dataclass(frozen=True)
class LabelManifest:
    """A label model's tags. `off` gives the reason for each answer that must not be used.

    `public_sources` are the repositories that it learned from, where all that it learned was public.
    They are None where any of it was private, or is not known.

    `held_out` gives, for each tag and each of `THRESHOLDS`, the validation requests on which it would have
    been applied, and those of them that had it. A bundle of 0.1.0 has none.
    """

    tags: list[str]
    off: dict[str, str]
    public_sources: tuple[Repo, ...] | None = None
    held_out: dict[str, list[tuple[int, int]]] = field(default_factory=dict)

    @property
    def answers_nothing(self) -> bool:
        return len(self.off) == len(ANSWERS)


def read_manifest(path: Path) -> LabelManifest:
    with open_bundle(path) as archive:
        return msgspec.json.decode(archive["manifest"].tobytes(), type=LabelManifest)
