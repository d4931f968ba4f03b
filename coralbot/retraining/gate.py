"""The gate that every candidate passes on its way to serving. It needs no torch."""

import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from coralbot.domain import Change, Timestamp, UserError
from coralbot.models.bundles import BundleOrigin, check_bundle, read_origin
from coralbot.models.labels.audience import serves_only_public, why_not_public
from coralbot.models.labels.manifest import LabelManifest, read_manifest
from coralbot.models.labels.predictor import read_predictor
from coralbot.models.live import serving_model
from coralbot.models.reviewers.ranker import read_bundle
from coralbot.retraining.scoring import (
    Verdict,
    loss_of_labelling,
    score_predictors,
    score_rankers,
    verdict_on,
)
from coralbot.storage.data_folder import DataFolder, Tenant
from coralbot.storage.files import atomic_write
from coralbot.storage.model_registry import Model, ModelKind, ModelState, StaleTraining
from coralbot.storage.snapshots import TrainingInputs, read_added_labels, read_named, write_snapshot
from coralbot.training.exposure import Exposures
from coralbot.training.holdout import (
    MAX_CHANGES,
    Holdout,
    label_changes,
    label_requests,
    label_split,
    recent_changes,
    reviewer_split,
)
from coralbot.training.labels.examples import Source
from coralbot.training.labels.workflow import Overrides
from coralbot.training.probes import label_answers, subgraph_for

# Eight-bit networks round differently from one processor to the next, by tenths of a logit.
PROBE_TOLERANCE = {ModelKind.REVIEWERS: 2e-3, ModelKind.LABELS: 1.0, ModelKind.PUBLIC_LABELS: 1.0}


@dataclass(frozen=True)
class Gate:
    """Splits one tenant's history, and admits or refuses its candidate models.

    `source` is the file that a label model learns from. It validates only for a tenant with no changes.
    """

    data: DataFolder
    tenant: Tenant
    training_inputs: TrainingInputs
    keep_bundles: int
    source: Source = ()

    @classmethod
    def of(cls, data: DataFolder, tenant: Tenant, labels: Overrides, keep_bundles: int) -> Self:
        lineage, named = tenant.registry.lineage(), read_named(data, tenant.name)
        added = read_added_labels(data, tenant.name)
        inputs = TrainingInputs(lineage, named, (*labels.workflow,), (*labels.topics,), added_labels=added)
        return cls(data, tenant, inputs, keep_bundles)

    def current(self, kind: ModelKind) -> Model | None:
        """Return the trained model that serves, unless it is a label model that cannot or may not answer."""
        model = serving_model(self.tenant, kind).model
        if model is None or not kind.is_for_labels:
            return model
        manifest = read_manifest(self._path(model))
        return None if manifest.answers_nothing or self._why_not_public(kind, manifest) else model

    def split(self, kind: ModelKind) -> Holdout:
        """Split the history into training examples and a validation set newer than the live model."""
        current = self.current(kind)
        live_before = current.learned_before if current else 0
        if kind.is_for_labels:
            split = label_split(self._label_source(kind), live_before, kind)
            in_source = sum(each.created_at < split.learn_before for each in self.source)
            return replace(split, examples=in_source) if self.source else split
        exposures = Exposures(self.training_inputs.named)
        return reviewer_split(self._changes(exposures), exposures, live_before)

    def inputs_for(self, learn_before: dict[ModelKind, Timestamp]) -> TrainingInputs:
        return replace(self.training_inputs, learn_before=learn_before)

    def snapshot(self, splits: dict[ModelKind, Holdout], path: Path) -> None:
        inputs = self.inputs_for({kind: split.learn_before for kind, split in splits.items()})
        write_training_snapshot(self.tenant, inputs, path)

    def admit(self, bundle: Path, now: Timestamp, waiver: str | None = None) -> Model:
        """Keep a copy of a bundle, and serve it if it passes. A `waiver` says why it needs no validation."""
        check_bundle(bundle)
        origin = read_origin(bundle)
        self.tenant.registry.check_lineage(origin.lineage)
        _check_export(bundle, origin)
        kept = self.tenant.new_bundle_path(now, origin.kind)
        try:
            with atomic_write(kept) as partial:
                shutil.copyfile(bundle, partial)
            model = self._record(kept, origin, now, waiver)
        except BaseException:
            kept.unlink(missing_ok=True)
            raise
        self.tenant.trainings.put_outcome(model.kind, now, describe_outcome(model))
        self.tenant.prune(self.keep_bundles)
        return model

    def _record(self, bundle: Path, origin: BundleOrigin, now: Timestamp, waiver: str | None) -> Model:
        """Record the verdict, and reach it again if another model went live meanwhile."""
        is_personal = origin.kind.is_for_labels or read_bundle(bundle).coral is not None
        while True:
            succession = self.tenant.registry.succession(origin.kind)
            verdict = self._verdict(bundle, origin, waiver)
            model = Model(origin.kind, bundle.name, now, origin.learned_before, origin.device)
            model = replace(model, is_personal=is_personal, **vars(verdict))
            with suppress(StaleTraining):
                return self.tenant.registry.add(model, origin.lineage, compared_with=succession)

    def _verdict(self, bundle: Path, origin: BundleOrigin, waiver: str | None) -> Verdict:
        current = self.current(origin.kind)
        if origin.kind.is_for_labels:
            manifest = read_manifest(bundle)
            if manifest.answers_nothing:
                reasons = "; ".join(dict.fromkeys(manifest.off.values()))
                return Verdict(
                    ModelState.REFUSED if current else ModelState.LIVE, f"it can answer nothing: {reasons}"
                )
            if reason := self._why_not_public(origin.kind, manifest):
                return Verdict(ModelState.REFUSED, f"it is for public repositories, and {reason}")
        if waiver:
            return Verdict(ModelState.LIVE, waiver)
        since = max(origin.learned_before, current.learned_before if current else 0)
        if origin.kind.is_for_labels:
            requests = label_requests(self._label_source(origin.kind), self.training_inputs)
            candidate = read_predictor(bundle)
            predictor = read_predictor(self._path(current)) if current else None
            verdict = verdict_on(score_predictors(requests, since, candidate, predictor))
            if predictor and verdict.state is not ModelState.REFUSED:
                loss = loss_of_labelling(requests, since, candidate, predictor)
                return replace(verdict, state=ModelState.REFUSED, note=loss) if loss else verdict
            return verdict
        # Read again, since the bot has gone on naming people while the candidate trained.
        exposures = Exposures(read_named(self.data, self.tenant.name))
        unseen = [change for change in self._changes(exposures) if change.created_at >= since]
        ranker = read_bundle(self._path(current)) if current else None
        return verdict_on(score_rankers(self.tenant.graph, unseen, exposures, read_bundle(bundle), ranker))

    def _changes(self, exposures: Exposures) -> list[Change]:
        # Changes on which the bot named someone must not crowd out the older ones that can validate.
        return recent_changes(self.tenant.graph, limit=MAX_CHANGES + sum(map(len, exposures.named.values())))

    def _label_source(self, kind: ModelKind) -> Source:
        return label_changes(self.tenant.graph, kind) or self.source

    def _why_not_public(self, kind: ModelKind, manifest: LabelManifest) -> str | None:
        graph = self.tenant.graph
        return why_not_public(manifest, graph) if serves_only_public(graph, kind) else None

    def _path(self, model: Model) -> Path:
        return self.tenant.bundles / model.bundle


def describe_outcome(model: Model, when_live: str = "went live") -> str:
    """Describe the gate's verdict. By default the words stay true once another model serves."""
    outcomes = {
        ModelState.LIVE: when_live,
        ModelState.REFUSED: "was refused",
        ModelState.UNJUDGED: "was not promoted",
    }
    return f"model {model.id}, trained on the {model.device}, {outcomes[model.state]}: {model.note}"


def write_training_snapshot(tenant: Tenant, inputs: TrainingInputs, path: Path) -> None:
    """Write a snapshot of a tenant, with diffs only if a label model will train on it."""
    max_diffs = MAX_CHANGES if any(kind.is_for_labels for kind in inputs.learn_before) else 0
    write_snapshot(tenant.graph, inputs, max_diffs, path)


def _check_export(bundle: Path, origin: BundleOrigin) -> None:
    try:
        answers = _probe_answers(bundle, origin.kind)
    except UserError:
        raise
    except Exception as error:  # The errors of onnxruntime share no narrower base.
        raise UserError(f"{bundle} cannot run here. Train and serve with one version. {error}") from error
    if answers and not (
        len(answers) == len(origin.probe)
        and np.allclose(answers, origin.probe, rtol=0, atol=PROBE_TOLERANCE[origin.kind])
    ):
        raise UserError(f"{bundle} does not answer as the network did that it was exported from.")


def _probe_answers(bundle: Path, kind: ModelKind) -> list[float]:
    if kind.is_for_labels:
        return [] if read_manifest(bundle).answers_nothing else label_answers(read_predictor(bundle))
    network = read_bundle(bundle).network
    return list(network.scores(subgraph_for(network)).tolist())
