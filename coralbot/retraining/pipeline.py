"""The training pipeline: split the history, train a candidate model, and admit it through the gate.

`train`, `train-labels` and the schedule all run `train_and_admit`. The commands pass it a fit in torch.
The schedule's fit runs the training command on a snapshot, so this package never imports torch.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

from coralbot.config.training import PLACEHOLDER
from coralbot.domain import UserError
from coralbot.models.bundles import read_origin
from coralbot.models.labels.audience import needed_kinds
from coralbot.models.live import serving_model
from coralbot.processes import describe_exit, relayed_output
from coralbot.retraining.gate import Gate, describe_outcome, write_training_snapshot
from coralbot.retraining.process import TrainingJob
from coralbot.retraining.schedule import why_command_cannot_run
from coralbot.storage.data_folder import DataFolder, Tenant
from coralbot.storage.files import try_lock
from coralbot.storage.graph.bulk_reads import newest_event
from coralbot.storage.model_registry import Model, ModelKind, ModelState
from coralbot.storage.snapshots import TrainingInputs
from coralbot.training.holdout import Holdout
from coralbot.training.labels.workflow import Overrides

# Something that the training command left running may hold its output open for ever.
MAX_OUTPUT_WAIT_SECONDS = 2

_UNUSABLE_STATES = (ModelState.DISCARDED, ModelState.OUTDATED)

FitResult = TypeVar("FitResult")


class TrainingSkipped(Exception):
    """A training would be of no use. The message says why."""


@dataclass(frozen=True)
class TrainingResult(Generic[FitResult]):
    """A candidate model as the gate recorded it, with what its fit returned."""

    model: Model
    fit: FitResult
    seconds: float


def train_and_admit(
    gate: Gate,
    kind: ModelKind,
    fit: Callable[[TrainingInputs], FitResult | None],
    bundle: Path,
    *,
    waiver: str | None = None,
    why_skip: Callable[[Holdout], str | None] = lambda holdout: None,
    progress: Callable[[str], object] = lambda message: None,
    clock: Callable[[], float] = time.time,
) -> TrainingResult[FitResult] | None:
    """Train one model with `fit`, which writes `bundle`, and serve it if it passes the gate.

    With a `waiver`, nothing is held out for validation. Under torchrun only the leader gets a result.
    """
    started = time.monotonic()
    if waiver:
        learn_before = 1 + (int(clock()) if kind.is_for_labels else newest_event(gate.tenant.graph))
    else:
        holdout = gate.split(kind)
        if reason := holdout.shortfall or why_skip(holdout):
            raise TrainingSkipped(reason)
        learn_before = holdout.learn_before

    fitted = fit(gate.inputs_for({kind: learn_before}))
    if fitted is None:
        return None

    progress("Checking the new model")
    model = gate.admit(bundle, int(clock()), waiver)
    return TrainingResult(model, fitted, round(time.monotonic() - started, 1))


def waiver_for(gate: Gate, kind: ModelKind, force: bool) -> str | None:
    """Return why a model that is trained by hand needs no validation, or None if it does."""
    if force:
        return "it was not validated, because of --force"
    if kind.is_for_labels and not gate.current(kind):
        return "it is the first, and each answer that is on beat guessing on held-out requests"
    return None


@contextmanager
def exclusive_training(
    data: DataFolder, tenant: Tenant, kind: ModelKind, progress: Callable[[str], object]
) -> Iterator[Path]:
    """Wait for any other training in the data folder, and yield a temporary path for the bundle."""
    tenant.snapshots.mkdir(exist_ok=True)
    bundle = tenant.snapshots / f"{kind}.npz"
    if os.environ.get("RANK", "0") != "0":  # Under torchrun, the leader holds the lock for all.
        yield bundle
        return
    if (lock := try_lock(data.training_lock)) is None:
        progress("Another training is running in this data folder. Waiting for it to end.")
    while lock is None:
        time.sleep(1)
        lock = try_lock(data.training_lock)
    with lock:
        try:
            yield bundle
        finally:
            bundle.unlink(missing_ok=True)


def run_scheduled_training(job: TrainingJob) -> str:
    """Run the pipeline in the training process's own folder, and return the outcome for `status`."""
    data = DataFolder(job.data)
    tenant, labels = data.existing_tenant(job.tenant), Overrides(job.workflow_labels, job.topic_labels)
    gate = Gate.of(data, tenant, labels, job.settings.keep_bundles)
    tenant.prune(job.settings.keep_bundles)
    if job.kind not in needed_kinds(tenant):
        return "skipped, since none of the tenant's repositories needs this model"
    bundle = Path("bundle.npz").absolute()
    fit, why_skip = partial(_fit_by_command, job, tenant, bundle), partial(_too_few_new_changes, job, tenant)
    try:
        result = train_and_admit(gate, job.kind, fit, bundle, why_skip=why_skip, clock=lambda: job.now)
    except TrainingSkipped as reason:
        return f"skipped, since {reason}"
    assert result is not None
    return describe_outcome(result.model)


def _too_few_new_changes(job: TrainingJob, tenant: Tenant, holdout: Holdout) -> str | None:
    is_needed = job.is_requested or serving_model(tenant, job.kind).damage
    # Even a training that is needed must not bring back a rolled-back model by learning the same again.
    earlier_cutoffs = [
        model.learned_before
        for model in tenant.registry.models(job.kind)
        if model.state is ModelState.ROLLED_BACK or not (is_needed or model.state in _UNUSABLE_STATES)
    ]
    if not earlier_cutoffs:
        return None
    new, min_new = holdout.count_since(max(earlier_cutoffs)), max(job.settings.min_new_changes, 1)
    return f"there are {new} new changes to learn from, and a run needs {min_new}" if new < min_new else None


def _fit_by_command(job: TrainingJob, tenant: Tenant, bundle: Path, inputs: TrainingInputs) -> Path:
    """Write a snapshot, and have the training command make the bundle from it."""
    if fault := why_command_cannot_run(job.settings):
        raise UserError(fault)
    snapshot = bundle.with_name("snapshot.db")
    write_training_snapshot(tenant, inputs, snapshot)
    values = {"snapshot": str(snapshot), "bundle": str(bundle), "model": job.kind, "tenant": tenant.name}
    command = job.settings.command or _default_command(job)
    _run_command([PLACEHOLDER.sub(lambda found: values[found[1]], each) for each in command])
    if not bundle.exists():
        raise UserError("The training command succeeded, but wrote nothing to {bundle}.")
    if (kind := read_origin(bundle).kind) is not job.kind:
        raise UserError(f"The training command trained the {kind} model. Give it `--model {{model}}`.")
    return bundle


def _default_command(job: TrainingJob) -> list[str]:
    arguments = ["train", "{snapshot}", "--out={bundle}", "--model={model}"]
    if job.kind.is_for_labels:
        arguments.append(f"--preset={job.settings.label_preset}")
        if job.settings.label_encoder:
            arguments.append(f"--encoder={job.settings.label_encoder}")
    return [sys.executable, "-P", "-m", "coralbot", *arguments]


def _run_command(command: list[str]) -> None:
    """Run a command, and pass its output on to the worker's log. Its last line is the cause of a failure."""
    last_line = ""

    def pass_on(line: str) -> None:
        nonlocal last_line
        last_line = line.strip()
        print(line, file=sys.stderr, flush=True)

    try:
        with relayed_output(pass_on, MAX_OUTPUT_WAIT_SECONDS) as output:
            status = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    except OSError as error:
        raise UserError(
            f"The training command {command[0]} cannot start: {error.strerror}. "
            "Check training.command and, in a script, its #! line."
        ) from error
    if status:
        ended = f"The training command {describe_exit(status)}"
        raise UserError(f"{ended}. Its last line: {last_line}" if last_line else f"{ended}.")
