"""What a label bundle can answer."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from coralbot.domain import Repo
from coralbot.models.bundles import open_bundle

ANSWERS = ("tags", "necessity")


@dataclass(frozen=True)
class LabelManifest:
    """A label model's tags. `off` gives the reason for each answer that must not be used.

    `public_sources` are the repositories that it learned from, where all that it learned was public.
    They are None where any of it was private, or is not known.
    """

    tags: list[str]
    off: dict[str, str]
    public_sources: tuple[Repo, ...] | None = None

    @property
    def answers_nothing(self) -> bool:
        return len(self.off) == len(ANSWERS)


def read_manifest(path: Path) -> LabelManifest:
    with open_bundle(path) as archive:
        return msgspec.json.decode(archive["manifest"].tobytes(), type=LabelManifest)
