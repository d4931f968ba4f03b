"""The checks of this machine: settings, disk, databases, models and the worker."""

import os
import shutil
import time
from collections.abc import Iterator

from coralbot.config import SETTINGS_FILE, Settings
from coralbot.config.document import Document
from coralbot.config.training import TrainingSettings
from coralbot.doctor.checks import Check, Finding
from coralbot.domain import UserError
from coralbot.domain.text import short_list
from coralbot.models.live import outdated_notice, serving_model
from coralbot.operations.status import FileProblem, file_problems, missing_graphs, why_not_working
from coralbot.retraining.schedule import why_command_cannot_run
from coralbot.storage import StorageError
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.maintenance import database_files, refuse_newer_databases
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.queue import Queue
from coralbot.storage.read_only import ReadOnlyData, open_read_only

SETTINGS, DISK, DATABASE, MODELS, WORKER = map(Check, ("settings", "disk", "database", "models", "worker"))
MEGABYTE = 10**6
MIN_FREE_BYTES = 100 * MEGABYTE
WARN_FREE_BYTES = 1_000 * MEGABYTE
_SECRETS = {"token", "webhook_secret", "signing_token"}


def check_settings(settings: Settings) -> Iterator[Finding]:
    """Check that a forge is set up, the training command can run, and secrets are private."""
    if not (settings.github or settings.gitlab):
        yield SETTINGS.fail("No forge is set up.", "Run `coralbot setup github` or `coralbot setup gitlab`.")
        return
    faults = list(check_training_command(settings.training))
    yield from faults
    private = [settings.github.private_key_file] if settings.github else []
    sections = Document(SETTINGS_FILE.read_bytes()).values.values() if SETTINGS_FILE.exists() else ()
    if any(isinstance(section, dict) and _SECRETS & section.keys() for section in sections):
        private.append(SETTINGS_FILE)
    if exposed := " ".join(str(path) for path in private if path.stat().st_mode & 0o044):
        yield SETTINGS.warn(f"Other users can read the secrets in {exposed}.", f"Run `chmod 600 {exposed}`.")
    elif not faults:
        yield SETTINGS.ok("They are valid, and no other user can read their secrets.")


def check_training_command(settings: TrainingSettings) -> Iterator[Finding]:
    if settings.enabled and (fault := why_command_cannot_run(settings)):
        yield SETTINGS.fail(fault, "Correct the setting, or install the program.")


def check_disk(data: DataFolder) -> Finding:
    root = data.root.absolute()
    folder = next(each for each in (root, *root.parents) if os.path.exists(each))  # noqa: PTH110
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        fix = "Run as the user who owns it, or name another folder with --data."
        return DISK.fail(f"This user cannot write in {folder}.", fix)
    free = shutil.disk_usage(folder).free
    used = sum(path.stat().st_size for path in database_files(data))
    detail, fix = f"{free // MEGABYTE:,} MB are free for {root}.", "Free some space, or enlarge the volume."
    if free < MIN_FREE_BYTES:
        return DISK.fail(detail, fix)
    # A backup or a training's snapshot copies the databases.
    return DISK.warn(detail, fix) if free < max(WARN_FREE_BYTES, 2 * used) else DISK.ok(detail)


def check_data(data: DataFolder) -> Iterator[Finding]:
    """Check the databases, and then the models and the worker that they describe."""
    try:
        problems = file_problems(data, is_thorough=True)
        yield from map(_file_finding, problems)
        failed = {problem.tenant for problem in problems if problem.is_failure}
        if None in failed:
            yield from (check.skip("It needs the shared databases.") for check in (MODELS, WORKER))
            return
        refuse_newer_databases(data)
        with open_read_only(data) as stores:
            missing = list(missing_graphs(data, stores.queue))
            sound = [name for name in data.tenant_names() if name not in failed]
            found = [*map(_file_finding, missing), *_models(stores, sound), *_worker(data, stores.queue)]
    except (UserError, StorageError, OSError) as error:
        yield DATABASE.fail(str(error), "Run the version that wrote this folder, as the user who owns it.")
        return
    if not (failed or missing):
        count = len(database_files(data))
        yield DATABASE.ok(f"All {count:,} files are sound.") if count else DATABASE.skip("There is none yet.")
    yield from found


def _file_finding(problem: FileProblem) -> Finding:
    return (DATABASE.fail if problem.is_failure else DATABASE.warn)(problem.detail, problem.fix)


def _models(stores: ReadOnlyData, tenants: list[str]) -> Iterator[Finding]:
    count, is_intact, names = 0, True, stores.queue.repos.tenant_names()
    for name in tenants:
        with stores.tenant(name) as tenant:
            for kind in ModelKind:
                serving = serving_model(tenant, kind)
                if serving.model is not None:
                    count += 1
                if notice := outdated_notice(tenant, kind):
                    is_intact = False
                    fix = f"Wait for the queued training, or run `coralbot train --tenant {name}`."
                    yield MODELS.warn(f"{names.full(name)}: {notice}", fix)
                if serving.damage:
                    is_intact = False
                    fix = f"Or run `coralbot models rollback --model {kind} --tenant {name}`."
                    yield MODELS.fail(f"{names.full(name)}: {serving.damage}", fix)
    if is_intact:
        shipped = "None is trained yet, so the shipped weights rank reviewers."
        yield MODELS.ok(f"Trained models that are live and sound: {count:,}." if count else shipped)


def _worker(data: DataFolder, queue: Queue) -> Iterator[Finding]:
    stoppage = why_not_working(data, queue, time.time())
    yield WORKER.fail(stoppage.cause, stoppage.fix) if stoppage else WORKER.ok("It is running.")
    if queue.is_paused():
        yield WORKER.warn("The bot is paused.", "Run `coralbot resume`.")
    elif paused := [each.name for each in queue.tenants.all() if queue.is_paused(each.name)]:
        names = list(map(queue.repos.tenant_names().full, paused))
        yield WORKER.warn(f"Paused: {short_list(names)}.", "Run `coralbot resume --tenant NAME`.")
    if failed := queue.jobs.counts().failed:
        yield WORKER.warn(f"Jobs that have failed: {failed:,}.", "See why, and retry, with `coralbot jobs`.")
