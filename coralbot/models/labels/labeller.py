"""Forecasts for one tenant, from its graph as it stands and its live label bundle."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from cachetools import LRUCache

from coralbot.domain import Change, UserError
from coralbot.domain.requests import Forecast
from coralbot.models.labels.answers import as_labels
from coralbot.models.labels.changes import RECORD_LENGTH, request_for
from coralbot.models.labels.manifest import ANSWERS, Manifest, read_manifest
from coralbot.models.live import LiveModel
from coralbot.storage.registry import ModelKind
from coralbot.storage.tenants import Tenant

if TYPE_CHECKING:
    from coralbot.models.labels.predictor import Predictor

UNTRAINED = Manifest([], dict.fromkeys(ANSWERS, "no model is trained yet; run `coralbot train-labels`"))

# Each takes about 250 MB, and under a second to load again.
MOST_LOADED = 4
_loaded: "LRUCache[Path, dict[Path, Predictor]]" = LRUCache(MOST_LOADED)
"""For each of the tenants that this process served last, its one bundle."""


class Labeller:
    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self._live = LiveModel(tenant, ModelKind.LABELS, read_manifest)

    def tags(self) -> list[str]:
        """The tags that a forecast ranks."""
        _, manifest = self._serving()
        return [] if "tags" in manifest.off else manifest.tags

    def why_off(self) -> dict[str, str]:
        """For "tags" and "necessity", the reason if that answer is switched off."""
        return dict(self._serving()[1].off)

    def forecast(self, change: Change) -> Forecast | None:
        """None where both answers are off, or the model abstains."""
        (bundle, manifest), graph = self._serving(), self._tenant.graph
        if bundle is None or manifest.answers_nothing:
            return None
        earlier = graph.changes_by(change.author, change.created_at, RECORD_LENGTH) if change.author else []
        forecast = self._predictor(bundle).forecast(request_for(change, earlier))
        return forecast and replace(forecast, tags=as_labels(forecast.tags, graph.label_names(change.repo)))

    def _serving(self) -> tuple[Path | None, Manifest]:
        """Nothing is shipped to fall back on, so where every bundle is damaged it raises the cause."""
        serving = self._live.serving()
        if serving.model and serving.content:
            return self._tenant.bundles / serving.model.bundle, serving.content
        if serving.damage:
            raise UserError(serving.damage)
        return None, UNTRAINED

    def _predictor(self, bundle: Path) -> "Predictor":
        # Imported here, so that asking why an answer is off loads neither onnxruntime nor the parsers.
        from coralbot.models.labels.predictor import read_predictor

        folder = self._tenant.folder
        if bundle not in _loaded.get(folder, {}):
            _loaded[folder] = {bundle: read_predictor(bundle)}
        return _loaded[folder][bundle]
