"""A scheduled training from end to end: snapshot, command, gate. It runs in its own process and folder."""

import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from coralbot.config.training import PLACEHOLDER
from coralbot.domain import UserError
from coralbot.models.bundles import read_origin
from coralbot.models.labels.audience import needed_kinds
from coralbot.models.live import serving_model
from coralbot.retraining.gate import Gate, outcome_of
from coralbot.retraining.process import TrainingJob
from coralbot.retraining.schedule import how_it_ended, why_command_cannot_run
from coralbot.storage.data_folder import DataFolder, Tenant
from coralbot.storage.model_registry import ModelState
from coralbot.training.holdout import Holdout
from coralbot.training.labels.workflow import Overrides

LAST_WORDS_SECONDS = 2


def run_scheduled_training(order: TrainingJob) -> str:
    """Says what came of it. A failure is raised."""
    data = DataFolder(order.data)
    tenant, labels = data.existing_tenant(order.tenant), Overrides(order.workflow_labels, order.topic_labels)
    gate = Gate.of(data, tenant, labels, order.settings.keep_bundles)
    tenant.prune(order.settings.keep_bundles)
    if order.kind not in needed_kinds(tenant):
        return "skipped, since none of the tenant's repositories needs this model"
    split = gate.split(order.kind)
    if reason := split.lack or _too_little_new(tenant, split, order):
        return f"skipped, since {reason}"
    if fault := why_command_cannot_run(order.settings):
        raise UserError(fault)
    snapshot, bundle = Path("snapshot.db").absolute(), Path("bundle.npz").absolute()
    gate.snapshot({order.kind: split}, snapshot)
    values = {"snapshot": str(snapshot), "bundle": str(bundle), "model": order.kind, "tenant": tenant.name}
    _run([PLACEHOLDER.sub(lambda found: values[found[1]], each) for each in _command(order)])
    if not bundle.exists():
        raise UserError("The training command ended well, but wrote nothing to {bundle}.")
    if (kind := read_origin(bundle).kind) is not order.kind:
        raise UserError(f"The training command trained the {kind} model. Give it `--model {{model}}`.")
    return outcome_of(gate.admit(bundle, order.now))


def _too_little_new(tenant: Tenant, split: Holdout, order: TrainingJob) -> str | None:
    """Even a requested training must not bring back a rolled-back model, by learning the same again."""
    is_needed = order.is_requested or serving_model(tenant, order.kind).damage
    predecessors = [
        model.learned_before
        for model in tenant.registry.models(order.kind)
        if model.state is ModelState.ROLLED_BACK or not (is_needed or model.state is ModelState.DISCARDED)
    ]
    if not predecessors:
        return None
    new, fewest = split.new_since(max(predecessors)), max(order.settings.min_new_changes, 1)
    return f"there are {new} new changes to learn from, and a run needs {fewest}" if new < fewest else None


def _command(order: TrainingJob) -> Sequence[str]:
    settings = order.settings
    own = [sys.executable, "-P", "-m", "coralbot", "train", "{snapshot}", "--out={bundle}", "--model={model}"]
    if order.kind.is_for_labels:
        own += [f"--preset={settings.label_preset}"]
        own += [f"--encoder={settings.label_encoder}"] if settings.label_encoder else []
    return settings.command or own


def _run(command: list[str]) -> None:
    """Its output goes on to the worker's log. If it fails, its last line is taken for the cause."""
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
    except OSError as error:
        raise UserError(
            f"The training command {command[0]} cannot start: {error.strerror}. "
            "Check training.command and, in a script, its #! line."
        ) from error
    last = ""

    def pass_on() -> None:
        nonlocal last
        for line in process.stdout or ():
            last = line.strip() or last
            print(line, end="", file=sys.stderr, flush=True)

    # In a thread, since something that the command left running may hold the pipe open for ever.
    (reader := threading.Thread(target=pass_on, daemon=True)).start()
    status = process.wait()
    reader.join(LAST_WORDS_SECONDS)
    if status:
        ended = f"The training command {how_it_ended(status)}"
        raise UserError(f"{ended}. Its last line: {last}" if last else f"{ended}.")
