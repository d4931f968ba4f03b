"""Replacing a tenant's lost or damaged databases, while the other tenants are served."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from coralbot.bot.sync.repositories import RepositorySync
from coralbot.bot.tenants import TenantCache
from coralbot.domain import SubjectKind, Timestamp, UserError
from coralbot.domain.sync import TenantStatus
from coralbot.storage.damage import file_id, is_database_fault, quarantine_if_damaged
from coralbot.storage.data_folder import Tenant
from coralbot.storage.database import is_damage
from coralbot.storage.queue import Queue
from coralbot.storage.queue.jobs import DATABASE_CAUSE, Job

log = logging.getLogger(__name__)


class Recovery:
    """Checks a tenant's files before each of its jobs, and again if one fails on a database."""

    def __init__(self, queue: Queue, tenants: TenantCache, repositories: RepositorySync) -> None:
        self._queue = queue
        self._tenants = tenants
        self._repositories = repositories
        self._checked_files: dict[str, list[int | None]] = {}

    @contextmanager
    def around(self, job: Job, now: Timestamp) -> Iterator[None]:
        name = job.event.tenant
        files = Tenant(self._tenants.data.tenants_folder / name)
        try:
            if job.event.kind is SubjectKind.TENANT or self._checked_files.get(name) != _file_ids(files):
                self._check(files, now)
            yield
        except Exception as error:
            if not is_database_fault(error):
                raise
            self._checked_files.pop(name, None)
            was_quarantined = is_damage(error) and self._quarantine_damaged(files)
            self._tenants.close_databases(name)
            cause = "a damaged database was quarantined" if was_quarantined else DATABASE_CAUSE
            raise UserError(f"{cause}: {error}") from error

    def _check(self, files: Tenant, now: Timestamp) -> None:
        """Open new files in place of lost or damaged ones, and backfill what the graph lacks."""
        known, backfills = self._queue.tenants.get(files.name), self._queue.backfills.of(files.name)
        if known is None or known.standing is not TenantStatus.ACTIVE or not backfills:
            return
        for path in (files.models_path, files.graph_path):
            quarantine_if_damaged(path, is_thorough=False)
        if self._tenants.tenant(files.name).is_replaced:
            self._tenants.close_databases(files.name)
        graph = self._tenants.tenant(files.name).graph
        lost = {progress.repo.key for progress in backfills if progress.is_lost_from(graph.id)}
        watched = self._queue.repos.of(files.name) if lost else []
        repos = [x.listing.repo for x in watched if x.removed_at is None and x.listing.repo.key in lost]
        if repos:
            log.error("The graph was lost. Repositories to backfill again: %d.", len(repos))
            # So that the models are trained when the backfill ends.
            self._queue.tenants.put(replace(known, is_backfilled=False))
        for repo in repos:
            graph.put_repo(repo, now)
            self._repositories.start_backfill(files.name, repo, now)
        self._checked_files[files.name] = _file_ids(files)

    def _quarantine_damaged(self, files: Tenant) -> bool:
        """Check each database that the bot can rebuild, since an error does not name its file."""
        with self._tenants.lock.released():
            paths = (files.models_path, files.graph_path, self._tenants.data.queue_path)
            return bool([path for path in paths if quarantine_if_damaged(path)])


def _file_ids(files: Tenant) -> list[int | None]:
    return [file_id(files.graph_path), file_id(files.models_path)]
