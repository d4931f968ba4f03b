"""The model that serves: the live one or, while its file is damaged, the latest readable one before it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from coralbot.domain import UserError
from coralbot.models.bundles import REMEDY, check_bundle
from coralbot.models.labels.manifest import read_manifest
from coralbot.models.reviewers.ranker import read_bundle
from coralbot.storage.data_folder import Tenant
from coralbot.storage.model_registry import Model, ModelKind, ModelState

Content = TypeVar("Content")

READERS: dict[ModelKind, Callable[[Path], object]] = {
    ModelKind.REVIEWERS: read_bundle,
    ModelKind.LABELS: read_manifest,
    ModelKind.PUBLIC_LABELS: read_manifest,
}


@dataclass(frozen=True)
class Serving(Generic[Content]):
    """The model that serves, if any, and its loaded bundle. `damage` says why the live one does not."""

    model: Model | None
    content: Content | None
    damage: str | None


class LiveModel(Generic[Content]):
    """A tenant's serving model, which is read again only when the registry or a file has changed."""

    def __init__(self, tenant: Tenant, kind: ModelKind, read: Callable[[Path], Content]) -> None:
        self._tenant = tenant
        self._kind = kind
        self._read = read
        self._seen: object = []
        self._serving: Serving[Content] = Serving(None, None, None)

    def serving(self) -> Serving[Content]:
        succession = self._tenant.registry.succession(self._kind)
        seen = [(model.id, stamp(self._tenant.bundles / model.bundle)) for model in succession]
        if seen != self._seen:
            self._serving, self._seen = first_readable(self._tenant, succession, self._read), seen
        return self._serving


def serving_model(tenant: Tenant, kind: ModelKind) -> Serving[object]:
    """Return what a worker would serve now."""
    return first_readable(tenant, tenant.registry.succession(kind), READERS[kind])


def outdated_notice(tenant: Tenant, kind: ModelKind) -> str | None:
    """Return what to tell the operator while no model has been trained since an upgrade outdated the last."""
    models = tenant.registry.models(kind)
    if not models or models[-1].state is not ModelState.OUTDATED:
        return None
    return (
        f"Model {models[-1].id} is from an earlier version of coralbot, and this one cannot use it. "
        f"The shipped weights serve until the next training, which `{REMEDY[kind]}` runs now."
    )


def first_readable(
    tenant: Tenant, succession: list[Model], read: Callable[[Path], Content]
) -> Serving[Content]:
    """Return the first of these models whose bundle can be read."""
    damage = None
    for model in succession:
        try:
            check_bundle(tenant.bundles / model.bundle)
            return Serving(model, read(tenant.bundles / model.bundle), damage)
        except UserError as error:
            damage = damage or f"{error} Restore it, or run `{REMEDY[model.kind]}`."
    return Serving(None, None, damage)


def check_model(tenant: Tenant, model: Model) -> None:
    check_bundle(tenant.bundles / model.bundle)
    READERS[model.kind](tenant.bundles / model.bundle)


def stamp(path: Path) -> object:
    """Return a value that changes whenever the file does."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_ctime_ns
