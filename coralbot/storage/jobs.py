"""The job queue: one row for each subject with work outstanding, and one worker.

A job has no "running" state. It stays due until it is finished, so a killed worker leaves nothing to repair.
An outcome applies only to the version that was claimed, so an event that arrives meanwhile gets a new run.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sqlite_utils import Database

from coralbot.domain import Event, Intent, SubjectKind
from coralbot.storage.database import transaction

_COLUMNS = "id, version, attempts, unfinished, cause, tenant, kind, repo, number, intent"


@dataclass(frozen=True)
class Job:
    id: int
    version: int
    attempts: int
    unfinished: int
    cause: str | None
    event: Event


@dataclass(frozen=True)
class JobCounts:
    pending: int
    done: int
    failed: int


class JobQueue:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, event: Event, now: float) -> None:
        """Commit a job. It merges with a pending job for the same subject, and replaces a failed one."""
        with transaction(self._db):
            self._db.execute(
                """
                INSERT INTO jobs (tenant, kind, repo, number, intent, run_at) VALUES (?, ?, ?, ?, ?, ?)
                ON CONFLICT (tenant, kind, repo, number) DO UPDATE SET
                    intent = max(excluded.intent, CASE WHEN run_at IS NULL THEN 0 ELSE intent END),
                    run_at = min(excluded.run_at, coalesce(run_at, excluded.run_at)),
                    version = version + 1,
                    attempts = 0,
                    cause = NULL
                """,
                [event.tenant, event.kind, event.repo, event.number, event.intent, now],
            )

    def claim(self, now: float) -> Job | None:
        """The job that has been due longest. Its attempt counts from here, in case it kills the worker."""
        due = self._db.execute(
            """
            SELECT id FROM jobs
            WHERE run_at <= :now AND tenant NOT IN (SELECT tenant FROM pauses WHERE until > :now)
            ORDER BY run_at, id LIMIT 1
            """,
            {"now": now},
        ).fetchone()
        if due is None:
            return None
        with transaction(self._db):
            self._db.execute(
                """UPDATE jobs SET attempts = attempts + 1, unfinished = unfinished + 1, run_at = ?
                   WHERE id = ?""",
                [now, *due],
            )
            return _job(self._db.execute(f"SELECT {_COLUMNS} FROM jobs WHERE id = ?", due).fetchone())

    def finish(self, job: Job) -> None:
        with self._outcome(job):
            self._db.execute("DELETE FROM jobs WHERE id = ? AND version = ?", [job.id, job.version])
            self._db.execute(
                "INSERT INTO done_counts VALUES (?, 1) ON CONFLICT (tenant) DO UPDATE SET count = count + 1",
                [job.event.tenant],
            )

    def fail(self, job: Job, cause: str, retry_at: float | None) -> None:
        """With no time to retry at, the job is set aside."""
        with self._outcome(job):
            self._db.execute(
                "UPDATE jobs SET cause = ?, run_at = ? WHERE id = ? AND version = ?",
                [cause, retry_at, job.id, job.version],
            )

    def postpone(self, job: Job, cause: str, until: float) -> None:
        """Hold all of this tenant's jobs, and give the attempt back."""
        with self._outcome(job):
            self._db.execute("INSERT OR REPLACE INTO pauses VALUES (?, ?)", [job.event.tenant, until])
            self._db.execute(
                "UPDATE jobs SET cause = ?, attempts = attempts - 1 WHERE id = ? AND version = ?",
                [cause, job.id, job.version],
            )

    @contextmanager
    def _outcome(self, job: Job) -> Iterator[None]:
        with transaction(self._db):
            self._db.execute("UPDATE jobs SET unfinished = 0 WHERE id = ?", [job.id])
            yield

    def counts(self, tenant: str | None = None) -> JobCounts:
        row = self._db.execute(
            """
            SELECT
                count(run_at),
                (SELECT coalesce(sum(count), 0) FROM done_counts WHERE tenant = coalesce(:tenant, tenant)),
                count(*) - count(run_at)
            FROM jobs WHERE tenant = coalesce(:tenant, tenant)
            """,
            {"tenant": tenant},
        ).fetchone()
        return JobCounts(*row)

    def failed(self, tenant: str | None = None) -> list[Job]:
        return self._jobs("run_at IS NULL", tenant)

    def delayed(self, tenant: str | None = None) -> list[Job]:
        """Pending jobs whose last attempt failed or met a rate limit."""
        return self._jobs("run_at IS NOT NULL AND cause IS NOT NULL", tenant)

    def _jobs(self, condition: str, tenant: str | None) -> list[Job]:
        query = f"SELECT {_COLUMNS} FROM jobs WHERE {condition} AND tenant = coalesce(?, tenant) ORDER BY id"
        return [_job(row) for row in self._db.execute(query, [tenant])]


def _job(row: tuple[Any, ...]) -> Job:
    job_id, version, attempts, unfinished, cause, tenant, kind, repo, number, intent = row
    event = Event(tenant, SubjectKind(kind), repo, number, Intent(intent))
    return Job(job_id, version, attempts, unfinished, cause, event)
