"""The `status` and `explain` commands, which read the data folder alone."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

import click

from coralbot.cli.options import common_options, data_option, echo_json, echo_progress, json_option
from coralbot.config import LocalSettings, load_local_settings
from coralbot.domain import UserError
from coralbot.domain.sync import TenantStatus
from coralbot.operations.explain import explain_url, explanation_json, explanation_lines
from coralbot.operations.status import (
    FileProblem,
    JobStatus,
    QueueStatus,
    RepoStatus,
    SyncStatus,
    file_problems,
    missing_graphs,
    queue_status,
    sync_status,
    tenant_names,
)
from coralbot.operations.training_status import (
    LabellingStatus,
    TrainingStatus,
    labelling_status,
    training_lines,
    training_status,
)
from coralbot.storage import StorageError
from coralbot.storage.data_folder import GRAPH_FILE, DataFolder, Tenant
from coralbot.storage.database import is_damage
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.queue import Queue
from coralbot.storage.state import BotState

MAX_JOBS_SHOWN = 10
MAX_REPOS_SHOWN = 10


@dataclass(frozen=True)
class _TenantSummary:
    """Everything shown about one tenant. One without a readable graph has only `sync`."""

    sync: SyncStatus
    changes: int = 0
    model: str | None = None
    labels: LabellingStatus | None = None
    forecast_failure: str | None = None
    training: TrainingStatus | None = None


@click.command(epilog="\b\nExample:\n  coralbot status --json")
@common_options
def status(data: Path, tenant: str | None, as_json: bool) -> None:
    """Show each tenant's repositories, backfill, models and labelling, and the job queue."""
    folder, settings = DataFolder(data), load_local_settings()
    if not data.is_dir():
        echo_progress(f"There is no folder {data}. If the bot has run, name its data folder with --data.")
    try:
        _show(folder, tenant, settings, file_problems(folder), as_json)
    except (StorageError, UserError) as error:
        if not is_damage(error):
            raise
        _show(folder, tenant, settings, file_problems(folder, is_thorough=True), as_json)


def _show(
    folder: DataFolder,
    tenant: str | None,
    settings: LocalSettings,
    problems: list[FileProblem],
    as_json: bool,
) -> None:
    """Print the status, without reading the files that have failed."""
    failed = {Path(problem.path) for problem in problems if problem.is_failure}
    queue = Queue.empty() if folder.queue_path in failed else Queue.inspect(folder)
    state = None if folder.state_path in failed else BotState.inspect(folder)
    names = tenant_names(folder, queue)
    if tenant is not None:
        names = [tenant if tenant in names else folder.existing_tenant(tenant).name]
    problems = [
        each
        for each in (*problems, *missing_graphs(folder, queue))
        if tenant is None or each.tenant in (None, *names)
    ]
    syncs = [sync_status(queue, name, settings.watching) for name in names]
    tenants = [_summary(folder, sync, state, settings, failed) for sync in syncs]
    shown = queue.repos.tenant_names().full
    changes, work = sum(each.changes for each in tenants), queue_status(queue, tenant, time.time())
    if as_json:
        lists = {"tenants": list(map(_tenant_json, tenants)), "file_problems": list(map(asdict, problems))}
        echo_json({"changes": changes, **lists, **asdict(work)})
        return
    for problem in problems:
        click.echo(f"{problem.detail}\n  {problem.fix}")
    if work.paused_since:
        click.echo(f"Paused since {work.paused_since}. Webhooks are stored until `coralbot resume`.")
    click.echo(f"Changes: {changes:,}")
    for each in tenants:
        model = f"model {each.model}" if each.model else "default weights, not yet trained"
        is_lost = any(x.tenant == each.sync.name and x.path.endswith(GRAPH_FILE) for x in problems)
        history = "its graph cannot be read" if is_lost else f"{each.changes:,} ({model})"
        click.echo(f"  {shown(each.sync.name)}: {history}")
        for line in _tenant_lines(each, is_bot_paused=bool(work.paused_since)):
            click.echo(f"    {line}")
    if folder.queue_path not in failed:
        click.echo("\n".join(_queue_lines(work, shown)))


def _summary(
    data: DataFolder, sync: SyncStatus, state: BotState | None, settings: LocalSettings, failed: set[Path]
) -> _TenantSummary:
    with closing(Tenant(data.tenants_folder / sync.name)) as tenant:
        if not tenant.has_graph or tenant.graph_path in failed:
            return _TenantSummary(sync)
        if tenant.models_path in failed:
            return _TenantSummary(sync, tenant.graph.count_changes())
        training = training_status(data, tenant, settings)
        serving = training.models[ModelKind.REVIEWERS].serving
        return _TenantSummary(
            sync,
            tenant.graph.count_changes(),
            serving.bundle if serving else None,
            labelling_status(tenant, settings.shared_labels),
            state.forecast_failures.get(sync.name) if state else None,
            training,
        )


def _tenant_json(tenant: _TenantSummary) -> dict[str, object]:
    fields = asdict(tenant)
    sync, failure = fields.pop("sync"), fields.pop("forecast_failure")
    if tenant.labels:
        fields["labels"]["last_failure"] = failure
    if tenant.training:
        fields["training"].update(fields["training"].pop("models"))
    return {"name": tenant.sync.name, **fields, **sync}


def _queue_lines(queue: QueueStatus, display_name: Callable[[str], str]) -> Iterator[str]:
    yield f"Worker: {queue.worker}"
    yield f"Jobs: {queue.jobs.pending:,} pending, {queue.jobs.done:,} done, {queue.jobs.failed:,} failed"
    for state, jobs in (("delayed", queue.delayed_jobs), ("failed", queue.failed_jobs)):
        yield from (f"  {state}: {_job_line(job, display_name(job.tenant))}" for job in jobs[:MAX_JOBS_SHOWN])
        if len(jobs) > MAX_JOBS_SHOWN:
            yield f"  and {len(jobs) - MAX_JOBS_SHOWN:,} more {state}; --json lists them all"
    if queue.failed_jobs:
        yield "  `coralbot jobs retry --all` runs the failed ones again."


def _job_line(job: JobStatus, tenant: str) -> str:
    subject = tenant if job.subject == job.tenant else f"{tenant} {job.subject}"
    task = "" if job.task == "event" else f"{job.task} of "
    return f"{task}{subject}: {job.cause}" + (f" (next try {job.due_at})" if job.due_at else "")


def _tenant_lines(tenant: _TenantSummary, is_bot_paused: bool) -> Iterator[str]:
    if tenant.sync.paused_since and not is_bot_paused:
        yield f"paused since {tenant.sync.paused_since}"
    yield from _sync_lines(tenant.sync)
    if tenant.labels and tenant.training:
        yield from _label_lines(tenant.labels, tenant.forecast_failure)
        yield from training_lines(tenant.training)


def _label_lines(labels: LabellingStatus, forecast_failure: str | None) -> Iterator[str]:
    off, allowed, proposed = labels.off, labels.allowed, labels.proposed
    if "tags" in off and off["tags"] == off.get("necessity"):
        yield f"labelling is off: {off['tags']}"
    else:
        tags = f"on, with {len(allowed):,} of {len(allowed) + len(proposed):,} on the allowlist"
        yield f"tags: off: {off['tags']}" if "tags" in off else f"tags: {tags}"
    if labels.effort == "model":
        yield "review effort: on"
    elif labels.effort == "shipped":
        why = "" if off["necessity"] == off.get("tags") else f"; the model's is off: {off['necessity']}"
        yield f"review effort: from the shipped weights, which apply no label{why}"
    if labels.lines:
        yield "more tags are predicted well; `coralbot doctor` gives the lines that allow them"
    if forecast_failure:
        yield f"the latest forecast failed: {forecast_failure}"


def _sync_lines(sync: SyncStatus) -> list[str]:
    if sync.standing is TenantStatus.REMOVED:
        if sync.purge_at:
            return [f"uninstalled: its data will be purged after {sync.purge_at}"]
        return ["out of reach with the present credentials: its jobs are held, and its data is kept"]
    lines = ["suspended: its jobs are held"] if sync.standing is TenantStatus.SUSPENDED else []
    if sync.present or sync.standing:
        lines.append(f"repositories: {len(sync.present):,}, with {len(sync.backfilled):,} backfilled")
    # Those with something to report come first.
    repos = sorted(sync.repositories, key=lambda repo: (repo.is_backfilled, not repo.backfill.cause))
    lines += [f"  {repo.name}: {_repo_line(repo)}" for repo in repos[:MAX_REPOS_SHOWN]]
    if len(repos) > MAX_REPOS_SHOWN:
        lines.append(f"  and {len(repos) - MAX_REPOS_SHOWN:,} more; --json lists them all")
    return lines


def _repo_line(repo: RepoStatus) -> str:
    if repo.state == "removed":
        fate = f"will be purged after {repo.purge_at}" if repo.purge_at else "is kept"
        return f"out of reach; its data {fate}"
    backfill = repo.backfill
    of_total = f" of {backfill.total:,}" if backfill.total and backfill.state != "done" else ""
    until = f" until {backfill.resumes_at}" if backfill.resumes_at else ""
    return f"{repo.state}; backfill {backfill.state}{until}, {backfill.imported:,}{of_total} pull requests"


@click.command(epilog="\b\nExample:\n  coralbot explain https://github.com/example/shop/pull/7")
@click.argument("url")
@data_option
@json_option
def explain(url: str, data: Path, as_json: bool) -> None:
    """Tell what the bot did on one pull request, and why.

    URL is that of a pull request or a merge request. It reads only the data folder, and needs no credentials.
    """

    folder = DataFolder(data)
    explanation = explain_url(url, Queue.inspect(folder), BotState.inspect(folder))
    if as_json:
        echo_json(explanation_json(explanation))
    else:
        click.echo("\n".join(explanation_lines(explanation)))
