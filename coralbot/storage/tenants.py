"""The data folder: one queue for the instance, and a graph and models for each tenant."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from secrets import token_hex

from coralbot.domain import Timestamp, UserError
from coralbot.storage.graph import Graph
from coralbot.storage.registry import ModelKind, live_bundle_name, record_promotion

LOCAL_TENANT = "local"

_TENANT_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,99}")


@dataclass(frozen=True)
class Tenant:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @cached_property
    def graph(self) -> Graph:
        return Graph.open(self.folder / "graph.db")

    @property
    def bundles(self) -> Path:
        return self.folder / "models"

    def new_bundle_path(self, now: Timestamp, kind: ModelKind = ModelKind.REVIEWERS) -> Path:
        return self.bundles / f"{kind}-{datetime.fromtimestamp(now, UTC):%Y%m%d-%H%M%S}-{token_hex(3)}.npz"

    def live_bundle(self, kind: ModelKind = ModelKind.REVIEWERS) -> Path | None:
        name = live_bundle_name(self.graph.db, kind)
        return self.bundles / name if name else None

    def promote(self, bundle: Path, now: Timestamp, kind: ModelKind = ModelKind.REVIEWERS) -> None:
        """Make a bundle in this tenant's folder the one that serves."""
        record_promotion(self.graph.db, kind, bundle.name, now)


@dataclass(frozen=True)
class DataFolder:
    root: Path

    def create(self) -> None:
        """It holds private titles and paths, so a new folder is its owner's alone, and git ignores it."""
        with suppress(FileExistsError):
            self.root.mkdir(mode=0o700, parents=True)
            (self.root / ".gitignore").write_text("*\n")

    def tenant_names(self) -> list[str]:
        return sorted(path.parent.name for path in self.root.glob("tenants/*/graph.db"))

    def tenant(self, name: str) -> Tenant:
        """The named tenant, created on first use."""
        if not _TENANT_NAME.fullmatch(name):
            raise UserError(f"{name!r} is no tenant name. Use lower-case letters, digits, '.', '_' and '-'.")
        self.create()
        folder = self.root / "tenants" / name
        folder.mkdir(parents=True, exist_ok=True)
        return Tenant(folder)

    def existing_tenant(self, name: str | None) -> Tenant:
        """The named tenant, or the only one."""
        names = self.tenant_names()
        if not names:
            raise UserError(f"There is no history in {self.root}. Add some with `coralbot import PATH`.")
        if name is None and len(names) > 1:
            raise UserError(f"There are several tenants. Choose one with --tenant: {', '.join(names)}.")
        if name is not None and name not in names:
            raise UserError(f"There is no tenant {name!r}. The tenants are: {', '.join(names)}.")
        return self.tenant(name or names[0])
