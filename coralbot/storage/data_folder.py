"""The layout of the data folder: the shared databases, and a graph and models for each tenant."""

import re
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from secrets import token_hex

from sqlite_utils import Database

from coralbot.domain import DAY, Timestamp, UserError
from coralbot.domain.sync import TenantNames
from coralbot.storage.damage import file_id, quarantine_if_damaged
from coralbot.storage.database import Mode, is_damage, open_database
from coralbot.storage.graph import Graph
from coralbot.storage.graph import schema as graph_schema
from coralbot.storage.model_registry import (
    Model,
    ModelKind,
    ModelRegistry,
    ModelState,
    TrainingRuns,
    migrations,
)
from coralbot.storage.people_file import PeopleFile

QUEUE_FILE = "queue.db"
STATE_FILE = "coralbot.db"
GRAPH_FILE = "graph.db"
MODELS_FILE = "models.db"

LOCAL_TENANT = "local"
LEFTOVER_RETENTION_SECONDS = 7 * DAY

_REJECTED_STATES = (ModelState.REFUSED, ModelState.UNJUDGED, ModelState.ROLLED_BACK)
_TENANT_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,99}")


@dataclass(frozen=True)
class Tenant:
    """One tenant's folder. Its databases are opened on first use."""

    folder: Path
    mode: Mode = Mode.CREATE
    _opened: dict[Path, int | None] = field(default_factory=dict, compare=False, repr=False)

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def display_name(self) -> str:
        return DataFolder(self.folder.parent.parent).display_names().full(self.name)

    @property
    def graph_path(self) -> Path:
        return self.folder / GRAPH_FILE

    @property
    def models_path(self) -> Path:
        return self.folder / MODELS_FILE

    @property
    def has_graph(self) -> bool:
        return self.graph_path.exists()

    @cached_property
    def graph(self) -> Graph:
        if self.mode is not Mode.CREATE:
            return Graph(open_database(self.graph_path, graph_schema.migrations, self.mode))
        is_new = not self.has_graph or self.graph_path.stat().st_size == 0
        if is_new and self.models_path.exists():
            # The published model knows people by their numbers in a graph, and a new graph numbers them anew.
            self.registry.discard_personal(ModelKind.REVIEWERS)
        graph = Graph.open(self.graph_path, PeopleFile(self.folder.parent.parent), self.name)
        self._opened[self.graph_path] = file_id(self.graph_path)
        return graph

    @property
    def is_replaced(self) -> bool:
        """Whether a database was deleted, moved or replaced after it was opened."""
        return any(file_id(path) != opened for path, opened in self._opened.items())

    def close(self) -> None:
        """Close the databases that have been opened. A later use opens them again."""
        if graph := vars(self).pop("graph", None):
            graph.db.close()
        if models_db := vars(self).pop("_models_db", None):
            models_db.close()

    @property
    def registry(self) -> ModelRegistry:
        return ModelRegistry(self._models_db)

    @property
    def trainings(self) -> TrainingRuns:
        return TrainingRuns(self._models_db)

    @cached_property
    def _models_db(self) -> Database:
        """The database of models. It is separate, since a long import holds the graph's write lock."""
        try:
            db = open_database(self.models_path, migrations, self.mode)
        except UserError as error:
            if self.mode is not Mode.CREATE or not is_damage(error):
                raise
            # The new one names no model, so the shipped weights serve.
            quarantine_if_damaged(self.models_path)
            db = open_database(self.models_path, migrations)
        self._opened[self.models_path] = file_id(self.models_path)
        return db

    @property
    def bundles(self) -> Path:
        return self.folder / "models"

    @property
    def snapshots(self) -> Path:
        """The folder for snapshots and the other temporary files of a training run."""
        return self.folder / "snapshots"

    def new_bundle_path(self, now: Timestamp, kind: ModelKind = ModelKind.REVIEWERS) -> Path:
        return _new_path(self.bundles, kind, now, ".npz")

    def new_snapshot_path(self, now: Timestamp) -> Path:
        return _new_path(self.snapshots, "snapshot", now, ".db")

    def live_bundle(self, kind: ModelKind = ModelKind.REVIEWERS) -> Path | None:
        return next((self.bundles / model.bundle for model in self.registry.succession(kind)), None)

    def promote(self, bundle: Path, now: Timestamp, kind: ModelKind = ModelKind.REVIEWERS) -> None:
        """Make a new bundle in this tenant's folder the live model, bypassing the gate."""
        self.registry.add(Model(kind, bundle.name, now, learned_before=now), self.registry.lineage())

    def prune(self, keep: int) -> None:
        """Delete old bundles and leftover files.

        Of each kind, the live bundle stays, with the `keep` before it and the newest `keep` rejected ones.
        """
        listed = set()
        for kind in ModelKind:
            models = [model for model in self.registry.models(kind) if not model.is_pruned]
            rejected = [model for model in models if model.state in _REJECTED_STATES]
            kept = {each.id for each in (*self.registry.succession(kind)[: keep + 1], *rejected[-keep:])}
            listed |= {self.bundles / model.bundle for model in models}
            for model in models:
                if model.id not in kept and self.registry.mark_pruned(model):
                    (self.bundles / model.bundle).unlink(missing_ok=True)
        # A younger file may belong to a training or an import that is under way.
        for path in {*self.bundles.glob("*"), *self.snapshots.glob("*")} - listed:
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < time.time() - LEFTOVER_RETENTION_SECONDS:
                    _delete(path)

    def discard_personal_models(self) -> None:
        """Delete every snapshot and personal bundle, and stop any running training from going live.

        Change the graph first, since the next training may start at once.
        """
        self.registry.discard_personal(*ModelKind)
        kept = {each.bundle for kind in ModelKind for each in self.registry.models(kind) if each.is_kept}
        for path in (self.snapshots, *(each for each in self.bundles.glob("*") if each.name not in kept)):
            with suppress(FileNotFoundError):
                _delete(path)

    def discard_snapshots(self) -> None:
        """Delete the files of `coralbot snapshot`, partial ones included. A running training continues."""
        for path in self.snapshots.glob("*.db*"):
            path.unlink(missing_ok=True)


@dataclass(frozen=True)
class DataFolder:
    """The folder that holds everything the bot stores."""

    root: Path

    def create(self) -> None:
        """Create the folder if it is missing. It holds private data, so only its owner can read it."""
        with suppress(FileExistsError):
            self.root.mkdir(mode=0o700, parents=True)
            (self.root / ".gitignore").write_text("*\n")

    @property
    def queue_path(self) -> Path:
        return self.root / QUEUE_FILE

    @property
    def state_path(self) -> Path:
        return self.root / STATE_FILE

    @property
    def tenants_folder(self) -> Path:
        return self.root / "tenants"

    @property
    def training_lock(self) -> Path:
        """The lock file that is held during a training run."""
        return self.root / "training.lock"

    def tenant_names(self) -> list[str]:
        return sorted(path.parent.name for path in self.tenants_folder.glob(f"*/{GRAPH_FILE}"))

    def display_names(self) -> TenantNames:
        """Read the tenants' organisations. With a queue at hand, use `queue.repos.tenant_names()`."""
        # The queue's package imports this module.
        from coralbot.storage.queue.repositories import WatchedRepos
        from coralbot.storage.queue.schema import migrations as queue_migrations

        with open_database(self.queue_path, queue_migrations, Mode.EXISTING) as db:
            return WatchedRepos(db).tenant_names()

    def tenant(self, name: str) -> Tenant:
        """Return the named tenant, creating its folder on first use."""
        if not _TENANT_NAME.fullmatch(name):
            raise UserError(f"{name!r} is no tenant name. Use lower-case letters, digits, '.', '_' and '-'.")
        self.create()
        folder = self.tenants_folder / name
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(exist_ok=True)
        return Tenant(folder)

    def existing_tenant(self, name: str | None) -> Tenant:
        """Return the named tenant, or the only one if no name is given."""
        names = self.tenant_names()
        if not names:
            raise UserError(f"There is no history in {self.root}. Add some with `coralbot import PATH`.")
        if name in names or (name is None and len(names) == 1):
            return self.tenant(name or names[0])
        listed = ", ".join(map(self.display_names().full, names))
        if name is None:
            raise UserError(f"There are several tenants. Choose one with --tenant: {listed}.")
        raise UserError(f"There is no tenant {name!r}. The tenants are: {listed}.")


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()


def _new_path(folder: Path, prefix: str, now: Timestamp, suffix: str) -> Path:
    folder.mkdir(exist_ok=True)
    return folder / f"{prefix}-{datetime.fromtimestamp(now, UTC):%Y%m%d-%H%M%S}-{token_hex(3)}{suffix}"
