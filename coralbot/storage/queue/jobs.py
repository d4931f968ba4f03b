"""The job queue: one row for each subject with work outstanding, and one worker.

A job has no "running" state. It stays due until it is finished, so a killed worker leaves nothing to repair.
An outcome applies only to the version that was claimed, so an event that arrives meanwhile gets a new run.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import msgspec
from sqlite_utils import Database

from coralbot.domain import Event, ForgeKind, Intent, Repo, SubjectKind
from coralbot.domain.sync import TenantStatus
from coralbot.storage.database import to_json, transaction

# Quotas are renewed within the hour, and a retry waits less.
MAX_WAIT_SECONDS = 3_900
# Any running job may have killed the worker. After this many deaths, jobs run apart to show which did.
DEATHS_TO_SUSPECT = 2

# How a job's cause begins if the fault is on this machine.
DATABASE_CAUSE = "a database cannot be used"
DISK_CAUSE = "the disk cannot be written"
BUSY_CAUSE = "another process, such as an import, is writing to the database"


class Task(IntEnum):
    """The class of a job, most urgent first. A check is an event about a tenant or a repository."""

    CHECK = 0
    EVENT = 1
    SWEEP = 2
    BACKFILL = 3

    @property
    def is_background(self) -> bool:
        return self >= Task.SWEEP


# The jobs of a tenant that is not active are held, except those that would find it active again.
_IS_SERVED = f"""(kind = '{SubjectKind.TENANT}' OR NOT EXISTS
    (SELECT 1 FROM tenants WHERE tenant = jobs.tenant AND standing != '{TenantStatus.ACTIVE}'))"""
_SELECT = """
    SELECT id, version, attempts, unfinished, cause, delivery, queued_at, max(run_at, paused_until),
           task, tenant, kind, repo_record, number, intent
    FROM jobs JOIN lanes USING (task, tenant)"""


@dataclass(frozen=True)
class Job:
    """A unit of work in the queue. `due_at` is None once it has failed."""

    id: int
    version: int
    attempts: int
    unfinished_attempts: int
    """Attempts in a row that had no outcome, because the worker died."""
    cause: str | None
    delivery: str
    queued_at: float
    due_at: float | None
    task: Task
    event: Event


MayStart = Callable[[Task, str, Collection[Job]], bool]
"""Whether a job of a task and tenant may run beside those that are running."""


@dataclass(frozen=True)
class JobCounts:
    """The number of jobs in each state, without sweeps. `done` counts pull request and issue events."""

    pending: int
    done: int
    failed: int


@dataclass(frozen=True)
class TaskCounts:
    """One task's current jobs, and the totals of its attempts."""

    pending: int
    failed_jobs: int
    oldest_queued_at: float | None
    done: float
    failed: float
    postponed: float


class JobQueue:
    """The jobs, in one lane for each tenant and task. Lanes of the same task take turns."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, event: Event, now: float, delivery: str = "") -> None:
        """Commit a job. It merges with a pending job for the same subject, and replaces a failed one."""
        task = Task.EVENT if event.kind in (SubjectKind.CHANGE, SubjectKind.WORK_ITEM) else Task.CHECK
        merge = """UPDATE SET
            intent = max(excluded.intent, CASE WHEN run_at IS NULL THEN 0 ELSE intent END),
            run_at = min(excluded.run_at, coalesce(run_at, excluded.run_at)),
            repo_record = excluded.repo_record,
            delivery = excluded.delivery,
            version = version + 1,
            attempts = 0,
            cause = NULL"""
        self._insert(task, event, now, delivery, merge)

    def ensure(self, task: Task, event: Event, now: float) -> None:
        """Commit a background job, unless it is there already, even as a failed job."""
        merge = "UPDATE SET repo_record = excluded.repo_record, version = version + 1"
        self._insert(task, event, now, "", merge)

    def _insert(self, task: Task, event: Event, now: float, delivery: str, on_conflict: str) -> None:
        subject = task, event.tenant, event.kind, event.repo.key, event.number
        with transaction(self._db):
            self._add_lane(task, event.tenant)
            self._db.execute(
                f"""INSERT INTO jobs
                    (task, tenant, kind, repo, number, repo_record, intent, delivery, queued_at, run_at)
                    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO {on_conflict}""",
                [*subject, to_json(event.repo), event.intent, delivery, now, now],
            )

    def _add_lane(self, task: Task, tenant: str) -> None:
        self._db.execute("INSERT OR IGNORE INTO lanes (task, tenant) VALUES (?, ?)", [task, tenant])

    def claim(
        self, now: float, running: Collection[Job] = (), may_start: MayStart = lambda *_: True
    ) -> Job | None:
        """Return the oldest due job of the most urgent task, from the tenant whose turn it is.

        No two jobs run for one pull request or issue, whatever their tenants or tasks. The attempt counts
        from here, in case it kills the worker.
        """
        due = next(filter(None, (self._next_of(task, now, running, may_start) for task in Task)), None)
        if due is None:
            return None
        job_id, *lane = due
        with transaction(self._db):
            self._db.execute(
                """UPDATE lanes SET turn = (SELECT max(turn) + 1 FROM lanes WHERE task = ?1)
                   WHERE task = ?1 AND tenant = ?2""",
                lane,
            )
            self._db.execute(
                """UPDATE jobs SET attempts = attempts + 1, unfinished = unfinished + 1, run_at = ?
                   WHERE id = ?""",
                [now, job_id],
            )
            return _job(self._db.execute(f"{_SELECT} WHERE id = ?", [job_id]).fetchone())

    def _next_of(
        self, task: Task, now: float, running: Collection[Job], may_start: MayStart
    ) -> tuple[int, int, str] | None:
        """Return the id, task and tenant of a task's next job. It reads lanes only until it finds one."""
        if not self._db.execute("SELECT 1 FROM jobs WHERE task = ? AND run_at <= ?", [task, now]).fetchone():
            return None
        values = {
            "task": task,
            "now": now,
            # No tenant has the id 0, so only its forge's cap applies to it.
            "full": to_json([kind for kind in ForgeKind if not may_start(task, kind.tenant(0), running)]),
            "subjects": to_json(
                [f"{job.event.repo.key} {job.event.kind} {job.event.number}" for job in running]
            ),
            "has_suspect": any(job.unfinished_attempts > DEATHS_TO_SUSPECT for job in running),
        }
        query = f"""
            SELECT (SELECT id FROM jobs
                    WHERE (task, tenant) = (lanes.task, lanes.tenant) AND run_at <= :now AND {_IS_SERVED}
                        AND NOT (number AND repo || ' ' || kind || ' ' || number
                                 IN (SELECT value FROM json_each(:subjects)))
                        AND NOT (:has_suspect AND unfinished >= {DEATHS_TO_SUSPECT})
                    ORDER BY run_at, id LIMIT 1) AS job, task, tenant
            FROM lanes INDEXED BY lanes_by_turn
            WHERE task = :task AND paused_until <= :now
                AND rtrim(tenant, '-0123456789') NOT IN (SELECT value FROM json_each(:full))
                AND job IS NOT NULL
                AND NOT EXISTS (SELECT 1 FROM pauses WHERE pauses.tenant IN ('', lanes.tenant))
            ORDER BY turn, rowid"""
        with closing(self._db.execute(query, values)) as lanes:
            return next((lane for lane in lanes if may_start(task, lane[2], running)), None)

    def finish(self, job: Job) -> None:
        with self._outcome(job):
            self._delete(job)
            self._count("done", job)

    def repeat(self, job: Job) -> None:
        """Keep a job after a successful step, so that its next step runs in its turn."""
        with self._outcome(job):
            self._db.execute("UPDATE jobs SET attempts = 0, cause = NULL WHERE id = ?", [job.id])

    def move(self, job: Job, tenant: str) -> None:
        """Hand an event to the tenant that its repository belongs to."""
        with self._outcome(job):
            self._delete(job)
            self.add(replace(job.event, tenant=tenant), job.queued_at, job.delivery)

    def hand_over(self, tenant: str, repo: Repo, new_tenant: str) -> None:
        """Move all events of a transferred repository to its new tenant."""
        query = f"{_SELECT} WHERE tenant = ? AND repo = ? AND task = {Task.EVENT} ORDER BY id"
        for row in self._db.execute(query, [tenant, repo.key]).fetchall():
            self.move(_job(row), new_tenant)

    def fail(self, job: Job, cause: str, retry_at: float | None) -> None:
        """Record a failed attempt. With no `retry_at`, the job itself has failed."""
        with self._outcome(job):
            self._count("failures", job)
            self._db.execute(
                "UPDATE jobs SET cause = ?, run_at = ? WHERE id = ? AND version = ?",
                [cause, retry_at, job.id, job.version],
            )

    def postpone(self, job: Job, cause: str, until: float, tasks: Iterable[Task] = Task) -> None:
        """Hold this job and its tenant's jobs of these tasks, and give the attempt back."""
        with self._outcome(job):
            self._count("postponements", job)
            for task in tasks:
                self._add_lane(task, job.event.tenant)
                self._db.execute(
                    "UPDATE lanes SET paused_until = max(paused_until, ?) WHERE task = ? AND tenant = ?",
                    [until, task, job.event.tenant],
                )
            self._db.execute(
                "UPDATE jobs SET cause = ?, run_at = ?, attempts = attempts - 1 WHERE id = ? AND version = ?",
                [cause, until, job.id, job.version],
            )

    def retry(self, jobs: Iterable[Job], now: float) -> None:
        """Give failed jobs a full set of attempts."""
        with transaction(self._db):
            self._db.conn.executemany(
                "UPDATE jobs SET run_at = ?, attempts = 0, cause = NULL WHERE id = ? AND run_at IS NULL",
                [(now, job.id) for job in jobs],
            )

    def pull_forward(self, now: float) -> None:
        """Bring forward the jobs that were scheduled by a clock that has since been set back."""
        latest = now + MAX_WAIT_SECONDS
        self._db.execute("UPDATE jobs SET run_at = ?1 WHERE run_at > ?1 + 1 AND cause IS NULL", [now])
        self._db.execute("UPDATE jobs SET run_at = ?1 WHERE run_at > ?1", [latest])
        self._db.execute("UPDATE lanes SET paused_until = ?1 WHERE paused_until > ?1", [latest])

    def drop(self, tenant: str, repo: Repo | None = None) -> None:
        """Delete the jobs of one repository, or of all. Checks stay, since they may find that it is back."""
        self._db.execute(
            f"""DELETE FROM jobs WHERE tenant = ? AND repo = coalesce(?, repo)
                AND task != {Task.CHECK} AND kind != '{SubjectKind.TENANT}'""",
            [tenant, repo and repo.key],
        )

    def _delete(self, job: Job) -> None:
        self._db.execute("DELETE FROM jobs WHERE id = ? AND version = ?", [job.id, job.version])

    def _count(self, column: str, job: Job) -> None:
        query = f"UPDATE lanes SET {column} = {column} + 1 WHERE task = ? AND tenant = ?"
        self._db.execute(query, [job.task, job.event.tenant])

    @contextmanager
    def _outcome(self, job: Job) -> Iterator[None]:
        with transaction(self._db):
            self._db.execute("UPDATE jobs SET unfinished = 0 WHERE id = ?", [job.id])
            yield

    def counts(self, tenant: str | None = None) -> JobCounts:
        row = self._db.execute(
            f"""
            SELECT
                count(run_at),
                (SELECT coalesce(sum(done), 0) FROM lanes
                 WHERE task = {Task.EVENT} AND tenant = coalesce(:tenant, tenant)),
                count(*) - count(run_at)
            FROM jobs WHERE task != {Task.SWEEP} AND tenant = coalesce(:tenant, tenant) AND {_IS_SERVED}
            """,
            {"tenant": tenant},
        ).fetchone()
        return JobCounts(*row)

    def task_counts(self, task: Task) -> TaskCounts:
        row = self._db.execute(
            f"""
            SELECT * FROM
                (SELECT count(run_at), count(*) - count(run_at), min(queued_at) FILTER (WHERE run_at NOT NULL)
                 FROM jobs WHERE task = :task AND {_IS_SERVED}),
                (SELECT total(done), total(failures), total(postponements) FROM lanes WHERE task = :task)
            """,
            {"task": task},
        ).fetchone()
        return TaskCounts(*row)

    def failed(self, tenant: str | None = None, limit: int = -1) -> list[Job]:
        return self._jobs("run_at IS NULL", tenant, limit)

    def delayed(self, tenant: str | None = None, limit: int = -1) -> list[Job]:
        """Return the pending jobs whose last attempt failed or met a rate limit."""
        return self._jobs("run_at IS NOT NULL AND cause IS NOT NULL", tenant, limit)

    def pending(self, tenant: str | None = None, limit: int = -1) -> list[Job]:
        return self._jobs("run_at IS NOT NULL", tenant, limit)

    def has_event_held_by(self, cause: str, queued_before: float = math.inf) -> bool:
        """Whether a webhook's job last failed for a cause that begins with this text."""
        query = f"""SELECT 1 FROM jobs WHERE task <= {Task.EVENT} AND instr(cause, ?) = 1 AND queued_at < ?
                    AND {_IS_SERVED} LIMIT 1"""
        return self._db.execute(query, [cause, queued_before]).fetchone() is not None

    def of_task(self, task: Task, tenant: str) -> list[Job]:
        """Return a tenant's pending and failed jobs of one task."""
        return self._jobs(f"task = {task}", tenant, -1)

    def is_last_of_task(self, job: Job) -> bool:
        """Whether the tenant has no other pending job of this one's task."""
        query = "SELECT 1 FROM jobs WHERE task = ? AND tenant = ? AND run_at IS NOT NULL AND id != ? LIMIT 1"
        return self._db.execute(query, [job.task, job.event.tenant, job.id]).fetchone() is None

    def about(self, repo_key: str, number: int) -> list[Job]:
        """Return one pull request's jobs, whether pending, held or failed."""
        query = f"{_SELECT} WHERE repo = ? AND number = ? AND kind = '{SubjectKind.CHANGE}' ORDER BY id"
        return [_job(row) for row in self._db.execute(query, [repo_key, number])]

    def _jobs(self, condition: str, tenant: str | None, limit: int) -> list[Job]:
        query = f"""{_SELECT} WHERE {condition} AND {_IS_SERVED} AND tenant = coalesce(?, tenant)
                    ORDER BY id LIMIT ?"""
        return [_job(row) for row in self._db.execute(query, [tenant, limit])]


def _job(row: tuple[Any, ...]) -> Job:
    job_id, version, attempts, unfinished, cause, delivery, queued_at, due_at, task, *subject = row
    tenant, kind, repo, number, intent = subject
    event = Event(tenant, SubjectKind(kind), msgspec.json.decode(repo, type=Repo), number, Intent(intent))
    return Job(job_id, version, attempts, unfinished, cause, delivery, queued_at, due_at, Task(task), event)
