"""Prometheus metrics. Every label comes from a fixed set, so none names a person, repository or tenant."""

import shutil
import time
from collections.abc import Callable, Iterator

from flask import Flask, Response, g, request
from flask.typing import ResponseReturnValue
from prometheus_client import CollectorRegistry, Counter, Histogram, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from pydantic import SecretStr

from coralbot.domain import ForgeKind
from coralbot.domain.sync import TenantStatus
from coralbot.operations.status import each_tenant, why_not_working
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.queue import Queue
from coralbot.storage.queue.jobs import Task
from coralbot.webhooks.operator import is_operator

_FORGE_OF_ROUTE = {f"/webhooks/{kind}": kind for kind in ForgeKind}


def add_metrics(app: Flask, token: SecretStr, data: DataFolder, queue: Callable[[], Queue]) -> None:
    """Add the /metrics route, and count and time the webhooks."""
    registry = CollectorRegistry()
    registry.register(_StoredMetrics(data, queue))
    replies = Counter("coralbot_webhooks", "Webhooks answered.", ["forge", "status"], registry=registry)
    seconds = Histogram("coralbot_webhook_seconds", "Time to answer a webhook.", ["forge"], registry=registry)

    @app.before_request
    def start_timing() -> None:
        g.started_at = time.perf_counter()

    @app.after_request
    def count_webhook(response: Response) -> Response:
        if forge := _FORGE_OF_ROUTE.get(str(request.url_rule)):
            replies.labels(forge, response.status_code).inc()
            seconds.labels(forge).observe(time.perf_counter() - g.started_at)
        return response

    @app.get("/metrics")
    def metrics() -> ResponseReturnValue:
        if not is_operator(token):
            return {"error": "This needs the operator's token."}, 401, {"WWW-Authenticate": "Bearer"}
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return Response(encode(registry), content_type=content_type)


class _StoredMetrics(Collector):
    """The metrics that are read from the databases at each scrape."""

    def __init__(self, data: DataFolder, queue: Callable[[], Queue]) -> None:
        self._data = data
        self._queue = queue

    def collect(self) -> Iterator[Metric]:
        queue, now = self._queue(), time.time()
        is_up = why_not_working(self._data, queue, now) is None
        yield GaugeMetricFamily("coralbot_worker_up", "1 while the worker is alive and can work.", is_up)
        yield GaugeMetricFamily("coralbot_paused", "1 while the whole bot is paused.", queue.is_paused())
        free = shutil.disk_usage(self._data.root).free
        yield GaugeMetricFamily("coralbot_disk_free_bytes", "Free space for the data folder.", free)
        yield from _job_metrics(queue, now)
        yield from _tenant_metrics(queue)
        yield self._failed_trainings()

    def _failed_trainings(self) -> Metric:
        failed = GaugeMetricFamily(
            "coralbot_trainings_failed", "Tenants whose latest training failed.", labels=["model"]
        )
        failures = [
            kind
            for tenant in each_tenant(self._data)
            for kind in ModelKind
            if tenant.trainings.of(kind).has_failed
        ]
        for kind in ModelKind:
            failed.add_metric([kind], failures.count(kind))
        return failed


def _job_metrics(queue: Queue, now: float) -> list[Metric]:
    jobs = GaugeMetricFamily("coralbot_jobs", "Jobs in the queue.", labels=["task", "state"])
    age = GaugeMetricFamily("coralbot_oldest_job_seconds", "Age of the oldest pending job.", labels=["task"])
    attempts = CounterMetricFamily("coralbot_job_attempts", "How attempts ended.", labels=["task", "outcome"])
    for task in Task:
        tally, name = queue.jobs.task_counts(task), task.name.lower()
        jobs.add_metric([name, "pending"], tally.pending)
        jobs.add_metric([name, "set_aside"], tally.failed_jobs)
        age.add_metric([name], now - (tally.oldest_queued_at or now))
        for outcome in ("done", "failed", "postponed"):
            attempts.add_metric([name, outcome], getattr(tally, outcome))
    return [jobs, age, attempts]


def _tenant_metrics(queue: Queue) -> list[Metric]:
    known = queue.tenants.all()
    tenants = GaugeMetricFamily("coralbot_tenants", "Tenants on the forges.", labels=["standing"])
    for standing in TenantStatus:
        tenants.add_metric([standing], sum(each.standing is standing for each in known))
    served = sum(repo.removed_at is None for each in known for repo in queue.repos.of(each.name))
    return [tenants, GaugeMetricFamily("coralbot_repositories", "Repositories that are served.", served)]
