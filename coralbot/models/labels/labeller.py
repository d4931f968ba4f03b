"""Forecasts for one tenant, from its graph as it stands and its live label bundle, if it has one."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from cachetools import LRUCache

from coralbot.domain import Change, Repo, UserError
from coralbot.domain.labels import Forecast
from coralbot.models.labels.answers import as_labels
from coralbot.models.labels.audience import PUBLIC_PREFERENCE, why_not_public
from coralbot.models.labels.changes import GraphHistory, request_for
from coralbot.models.labels.effort import explained, shipped_probability
from coralbot.models.labels.manifest import ANSWERS, LabelManifest, read_manifest
from coralbot.models.live import LiveModel
from coralbot.storage.data_folder import Tenant
from coralbot.storage.graph.public_history import has_only_public_repos, is_public, repos_with_changes
from coralbot.storage.model_registry import Model, ModelKind, ModelState

if TYPE_CHECKING:
    from coralbot.models.labels.predictor import Predictor

UNNAMED_REPO = Repo("")
"""Stands for any repository. It counts as public where all of the tenant's repositories are."""
_TRAIN = "run `coralbot train-labels`"

# Each takes about 100 MB, and under a second to load again.
MAX_LOADED = 4
_loaded: "LRUCache[tuple[Path, ModelKind], dict[Path, Predictor]]" = LRUCache(MAX_LOADED)
"""For each of the tenants and kinds of model that this process served last, its one bundle."""


class Labeller:
    """A tenant's forecasts. In a public repository, the model and its inputs use public data alone."""

    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self._history = GraphHistory(tenant.graph)
        self._live = {kind: LiveModel(tenant, kind, read_manifest) for kind in PUBLIC_PREFERENCE}

    def tags(self, repo: Repo = UNNAMED_REPO) -> list[str]:
        """Return the tags that a forecast ranks."""
        _, manifest = self.serving(repo)
        return [] if "tags" in manifest.off else manifest.tags

    def why_off(self, repo: Repo = UNNAMED_REPO) -> dict[str, str]:
        """Return the reason for each of the model's answers, "tags" and "necessity", that is off."""
        return dict(self.serving(repo)[1].off)

    def forecast(self, change: Change) -> Forecast:
        """Return the forecast. Where the tenant's model gives no review effort, the shipped weights do."""
        model, manifest = self.serving(change.repo)
        related = self._history.related_to(replace(change, repo=self._as_stored(change.repo)))
        request, own = request_for(change, related), Forecast()
        if model and not manifest.answers_nothing:
            own = self._predictor(model).forecast(request) or own
        probability = shipped_probability(request) if own.necessity is None else own.necessity
        return replace(
            own,
            tags=as_labels(own.tags, self._tenant.graph.label_names(change.repo)),
            effort=explained(probability, change.additions, related),
        )

    def serving(self, repo: Repo) -> tuple[Model | None, LabelManifest]:
        """Return the model that answers in this repository. If there is none, the manifest says why.

        Where every bundle is damaged it raises the cause, so that the damage is reported.
        """
        in_public = self._is_public(repo)
        kinds, causes = PUBLIC_PREFERENCE if in_public else (ModelKind.LABELS,), []
        for kind in kinds:
            serving = self._live[kind].serving()
            if serving.model and serving.content:
                reason = why_not_public(serving.content, self._tenant.graph) if in_public else None
                if reason is None:
                    return serving.model, serving.content
                causes.append(f"model {serving.model.id} may not answer in public, since {reason}; {_TRAIN}")
            elif serving.damage:
                raise UserError(serving.damage)
            else:
                causes += self._why_none_is_live(kind)
        cause = causes[0] if causes else f"no model is trained yet; {_TRAIN}"
        return None, LabelManifest([], dict.fromkeys(ANSWERS, cause))

    def _why_none_is_live(self, kind: ModelKind) -> list[str]:
        """Return why no model of this kind is live, or nothing if none was ever trained."""
        models = self._tenant.registry.models(kind)
        if not models:
            return []
        rolled_back = [model for model in models if model.state is ModelState.ROLLED_BACK and model.is_kept]
        last = (rolled_back or models)[-1]
        outcome = "not promoted" if last.state is ModelState.UNJUDGED else last.state
        remedy = f"{_TRAIN}, or `coralbot models promote {last.id}`" if last.is_kept else _TRAIN
        return [f"model {last.id} was {outcome}, and no other is live; {remedy}"]

    def _is_public(self, repo: Repo) -> bool:
        """Return whether the forge or the graph says so, since they may briefly disagree."""
        if repo == UNNAMED_REPO:
            return has_only_public_repos(self._tenant.graph)
        return not repo.is_private or is_public(self._tenant.graph, repo)

    def _as_stored(self, repo: Repo) -> Repo:
        """Return the repository whose history to read. An unnamed one is the tenant's only one, if so."""
        if repo == UNNAMED_REPO and len(repos := repos_with_changes(self._tenant.graph)) == 1:
            return repos[0]
        return replace(repo, is_private=not self._is_public(repo))

    def _predictor(self, model: Model) -> "Predictor":
        # Imported here, so that asking why an answer is off loads neither onnxruntime nor the parsers.
        from coralbot.models.labels.predictor import read_predictor

        key, bundle = (self._tenant.folder, model.kind), self._tenant.bundles / model.bundle
        if bundle not in _loaded.get(key, {}):
            _loaded[key] = {bundle: read_predictor(bundle)}
        return _loaded[key][bundle]
