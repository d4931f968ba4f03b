"""Queueing the trainings that are due, and running them one at a time."""

import logging
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from coralbot.config import LocalSettings
from coralbot.config.training import OFF, PLACEHOLDER, TrainingSettings, has_train_extra, next_time
from coralbot.domain import Timestamp, UserError
from coralbot.models.labels.audience import barred_from_public, needed_kinds
from coralbot.processes import describe_exit
from coralbot.retraining.process import TrainingJob, TrainingProcess
from coralbot.storage import StorageError
from coralbot.storage.data_folder import DataFolder, Tenant
from coralbot.storage.files import try_lock
from coralbot.storage.graph.public_history import repos_with_changes
from coralbot.storage.model_registry import ModelKind, TrainingRun

log = logging.getLogger(__name__)

SCAN_SECONDS = 30
# Looking at a tenant opens its databases, and jobs wait meanwhile.
MAX_TENANTS_PER_POLL = 10
MAX_ATTEMPTS = 3
RETRY_SECONDS = 600


@dataclass
class _ActiveTraining:
    """The training that is running now."""

    process: TrainingProcess
    tenant: Tenant
    training: TrainingRun
    lineage: str
    deadline: Timestamp
    kill_reason: str | None = None


class TrainingScheduler:
    """Queues each tenant's trainings, and runs one at a time in a process of its own."""

    def __init__(self, data: DataFolder, settings: LocalSettings, clock: Callable[[], float]) -> None:
        self._data = data
        self._settings = settings
        self._clock = clock
        self._running: _ActiveTraining | None = None
        self._scanned_at: Timestamp | None = None
        self._served: list[str] = []
        self._unscanned: list[str] = []
        self._due: dict[str, list[TrainingRun]] = {}

    @property
    def is_running(self) -> bool:
        return self._running is not None

    def request(self, tenant: str, reason: str) -> None:
        """Queue a training of each model that the tenant needs. Safe to repeat."""
        chosen = self._data.tenant(tenant)
        for kind in needed_kinds(chosen):
            if cron_line(self._settings, kind) != OFF:
                chosen.trainings.request(kind, reason, int(self._clock()))
        self._scanned_at = None
        if self._unscanned:
            self._unscanned = list(dict.fromkeys([tenant, *self._unscanned]))

    def poll(self, tenants: Callable[[], list[str]]) -> None:
        """Queue what is due for the tenants that are served, and start or collect a run. It never waits."""
        now = int(self._clock())
        if self._running and self._running.process.has_ended:
            ended, self._running, self._scanned_at = self._running, None, None
            self._record(ended, ended.process.finish(), now)
        if self._scanned_at is None or abs(now - self._scanned_at) >= SCAN_SECONDS:
            self._scanned_at, self._served = now, tenants()
            if self._running:
                self._enforce_limits(self._running, self._served, now)
            if not (self._unscanned or why_not_training(self._settings.training)):
                self._unscanned = list(self._served)
        if self._unscanned:
            self._scan_some(now)

    def _scan_some(self, now: Timestamp) -> None:
        """Look at the next few tenants, and start the training that has waited longest of those known."""
        names = self._unscanned[:MAX_TENANTS_PER_POLL]
        del self._unscanned[:MAX_TENANTS_PER_POLL]
        self._due |= {name: self._queue_due(name, now) for name in names if name in self._served}
        due = [(name, training) for name in self._served for training in self._due.get(name, ())]
        if due and not self._running:
            # The longest wait goes first, and then Coral, which is quicker than KP-PCR.
            name, training = min(due, key=lambda each: (each[1].run_at, each[1].kind.is_for_labels, each[0]))
            # What an earlier poll found may have run since.
            self._due[name] = self._queue_due(name, now)
            if training in self._due[name]:
                self._start(self._data.tenant(name), training.kind, now)

    def stop(self) -> None:
        """End the running training, which the next worker starts again."""
        if running := self._running:
            self._running = self._scanned_at = None
            has_ended = running.process.has_ended
            result = running.process.finish()
            if running.tenant.has_graph and has_ended:
                self._record(running, result, int(self._clock()))
            elif running.tenant.has_graph:
                running.tenant.trainings.put_back(running.training.kind)

    def _queue_due(self, name: str, now: Timestamp) -> list[TrainingRun]:
        """Queue what is due for a tenant, and return its queued trainings that may start now."""
        tenant, due = self._data.tenant(name), []
        try:
            if not tenant.has_graph:
                return []
            needed = needed_kinds(tenant)
            self._replace_barred_model(tenant, needed[-1], now)
            for kind in ModelKind:
                line = cron_line(self._settings, kind)
                if line == OFF or not (kind in needed or tenant.trainings.of(kind).reason):
                    continue
                training = self._queue_if_cron_time_passed(tenant, kind, line, now)
                if training.reason and training.run_at <= now:
                    due.append(training)
        except (StorageError, UserError) as error:
            log.error("%s cannot be trained: %s", name, error)
        return due

    def _replace_barred_model(self, tenant: Tenant, kind: ModelKind, now: Timestamp) -> None:
        """Queue one training for each barred model and set of public repositories."""
        if cron_line(self._settings, kind) != OFF and (barred := barred_from_public(tenant)):
            public = [repo.key for repo in repos_with_changes(tenant.graph) if not repo.is_private]
            cause = sha256(" ".join([barred[0].bundle, *public]).encode()).hexdigest()
            tenant.trainings.request_once(kind, "no model may answer in public repositories", now, cause)

    def _queue_if_cron_time_passed(
        self, tenant: Tenant, kind: ModelKind, line: str, now: Timestamp
    ) -> TrainingRun:
        """Queue one training, however many cron times have passed since the stored time of the last check."""
        seen_at = tenant.trainings.of(kind).clock_seen_at
        if seen_at is None or seen_at > now:
            tenant.trainings.check_schedule(kind, now, is_due=False)
        elif (time := next_time(line, self._settings.training.timezone, seen_at)) and time <= now:
            tenant.trainings.check_schedule(kind, now, is_due=True)
        return tenant.trainings.of(kind)

    def _start(self, tenant: Tenant, kind: ModelKind, now: Timestamp) -> None:
        if (lock := try_lock(self._data.training_lock)) is None:
            return
        with lock:
            earlier = tenant.trainings.of(kind)
            if earlier.started_at is not None and earlier.attempts >= MAX_ATTEMPTS:
                self._fail(tenant, earlier, "the worker died each time that it ran", now)
                return
            training, settings = tenant.trainings.start(kind, now), self._settings.training
            try:
                process = TrainingProcess(self._job(tenant, training, now), tenant.snapshots / "run", lock)
            except OSError as error:
                self._fail(tenant, training, f"it could not start: {error}", now)
                return
        deadline = now + 60 * settings.max_minutes
        self._running = _ActiveTraining(process, tenant, training, tenant.registry.lineage(), deadline)
        log.info("%s: training the %s model (%s).", tenant.name, kind, training.reason)

    def _job(self, tenant: Tenant, training: TrainingRun, now: Timestamp) -> TrainingJob:
        settings, labels = self._settings.training, self._settings.labels
        # The run has a folder of its own, and the operator's paths start from the worker's.
        paths = {
            "label_encoder": _absolute_if_exists(settings.label_encoder),
            "command": tuple(_absolute_if_exists(each) if "/" in each else each for each in settings.command),
        }
        return TrainingJob(
            data=self._data.root.absolute(),
            tenant=tenant.name,
            kind=training.kind,
            is_requested=training.is_requested,
            now=now,
            settings=settings.model_copy(update=paths),
            workflow_labels=labels.not_tags,
            topic_labels=labels.topic_labels,
        )

    def _enforce_limits(self, running: _ActiveTraining, served: list[str], now: Timestamp) -> None:
        tenant = running.tenant
        if tenant.name not in served or not tenant.has_graph or tenant.registry.lineage() != running.lineage:
            self.stop()
            self._scanned_at = now
        elif now >= running.deadline:
            minutes = self._settings.training.max_minutes
            running.kill_reason = f"it was ended after {minutes} minutes; raise training.max_minutes"
            running.process.kill()

    def _record(self, running: _ActiveTraining, result: tuple[int, str], now: Timestamp) -> None:
        tenant, training, (status, output) = running.tenant, running.training, result
        if status == 0:
            tenant.trainings.end(training, now, output, has_failed=False)
            log.info("%s, %s model: %s.", tenant.name, training.kind, output)
        elif running.kill_reason:
            self._fail(tenant, training, running.kill_reason, now, may_retry=False)
        else:
            self._fail(tenant, training, output or f"it {describe_exit(status)}", now)

    def _fail(
        self, tenant: Tenant, training: TrainingRun, cause: str, now: Timestamp, may_retry: bool = True
    ) -> None:
        is_retried = may_retry and training.attempts < MAX_ATTEMPTS
        retry_at = now + RETRY_SECONDS * training.attempts if is_retried else None
        log.warning("%s: training the %s model failed: %s", tenant.name, training.kind, cause)
        tenant.trainings.end(training, now, cause, has_failed=True, retry_at=retry_at)


def cron_line(settings: LocalSettings, kind: ModelKind) -> str:
    """Return the crontab line of a kind of model, or `off`."""
    if kind is ModelKind.REVIEWERS:
        return settings.training.reviewers_cron
    return settings.training.labels_cron if settings.shared_labels.enabled else OFF


def why_not_training(settings: TrainingSettings) -> str | None:
    """Return why this host does not train on a schedule, or None if it does."""
    if not settings.enabled:
        return "training.enabled is false"
    if not settings.command and not has_train_extra():
        return "this host lacks the `train` extra; install it, or set training.command"
    return None


def why_command_cannot_run(settings: TrainingSettings) -> str | None:
    if not settings.command or PLACEHOLDER.search(program := settings.command[0]) or shutil.which(program):
        return None
    if "/" not in program:
        return f"training.command names {program}, which is not on the PATH."
    fault = "is not an executable file" if Path(program).exists() else "does not exist"
    return f"training.command names {program}, which {fault}."


def _absolute_if_exists(name: str) -> str:
    return str(Path(name).absolute()) if name and os.path.lexists(name) else name
