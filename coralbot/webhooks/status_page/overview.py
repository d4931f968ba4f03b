"""The first page: whether anything needs the operator. It opens no model bundle."""

from typing import Any

from coralbot.config import Settings
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.read_only import ReadOnlyData
from coralbot.webhooks.status_page.rendering import render
from coralbot.webhooks.status_page.suggestions import summaries
from coralbot.webhooks.status_page.work import backfill_totals, queue_state, watched_tenants

PULLS_SHOWN = 5


def overview(read: ReadOnlyData, settings: Settings) -> str:
    tenants = [{**each, **_learning(read, each["name"])} for each in watched_tenants(read, settings)]
    return render(
        "overview",
        **queue_state(read.queue),
        tenants=[{**each, "backfill": backfill_totals([each]), "owner": _owner(each)} for each in tenants],
        backfill=backfill_totals(tenants),
        delayed=next(iter(read.queue.jobs.delayed(limit=1)), None),
        pulls=summaries(read, read.recent.newest(PULLS_SHOWN)),
    )


def _owner(tenant: dict[str, Any]) -> str:
    """A tenant's own name is only a number."""
    present = (repo["name"] for repo in tenant["repositories"] if repo["state"] != "removed")
    return str(next(present, "").partition("/")[0])


def _learning(read: ReadOnlyData, name: str) -> dict[str, Any]:
    with read.tenant(name) as tenant:
        return {
            "changes": tenant.graph.count_changes(),
            "live": {kind: next(iter(tenant.registry.succession(kind)), None) for kind in ModelKind},
            "failed_trainings": [each for each in map(tenant.trainings.of, ModelKind) if each.has_failed],
            "forecast_failure": read.state.forecast_failures.get(name),
        }
