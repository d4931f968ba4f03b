"""The `import` and `export` commands: moving history between files and a tenant's graph."""

import gc
import gzip
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import TextIOWrapper
from pathlib import Path

import click
from tqdm import tqdm

from coralbot.cli.data import apply_rules, with_current_rules
from coralbot.cli.options import OUTPUT, SOURCE, check_replaceable, common_options, echo_json, echo_progress
from coralbot.domain import Change, UserError
from coralbot.domain.relations import participation
from coralbot.domain.text import plural
from coralbot.domain.values import CLOCK_SKEW_SECONDS
from coralbot.exporters.graphml import write_graphml
from coralbot.exporters.history import write_history
from coralbot.importers.sources import read_all
from coralbot.storage import StorageError
from coralbot.storage.data_folder import LOCAL_TENANT, DataFolder, Tenant
from coralbot.storage.files import atomic_write, folder_locked
from coralbot.storage.graph.retention import drop_old_diffs


@click.command("import", epilog="\b\nExample:\n  coralbot import history.jsonl.gz ../shop")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=SOURCE)
@common_options
def import_history(paths: tuple[Path, ...], data: Path, tenant: str | None, as_json: bool) -> None:
    """Add history files (.jsonl, .jsonl.gz) and git clones to the graph.

    They go to the tenant "local" unless another is named. Importing again is safe, and a fault in any
    path leaves the graph as it was.
    """

    # Nearly all that an import builds lives until its end, so looking for cycles only costs time.
    gc.disable()
    click.get_current_context().call_on_close(gc.enable)
    folder, name = DataFolder(data), LOCAL_TENANT if tenant is None else tenant
    existing = folder.tenant(name) if name in folder.tenant_names() else None
    changes = read_all(
        paths,
        announce=lambda path: echo_progress(f"Reading {click.format_filename(path)}"),
        graph=existing.graph if existing else None,
    )
    _warn_of_future_dates(changes)
    target = existing or folder.tenant(name)
    with _removed_on_failure_if_new(target):
        new = _store(changes, target)
    if any(change.diff for change in changes):
        drop_old_diffs(target.graph)
    counts = {**_count(apply_rules(changes)), "new": new, "total": target.graph.count_changes()}
    if as_json:
        echo_json({"tenant": target.name, **counts})
    else:
        click.echo(_summary(counts, target.display_name))


@click.command(epilog="\b\nExample:\n  coralbot export --out history.jsonl.gz")
@click.option(
    "--out",
    required=True,
    type=OUTPUT,
    help="A .jsonl file for the history format, or a .graphml file. Add .gz to compress it.",
)
@click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
@common_options
def export(out: Path, overwrite: bool, data: Path, tenant: str | None, as_json: bool) -> None:
    """Write a tenant's graph as a history file, which `coralbot import` reads, or as GraphML."""

    writers, name = {".jsonl": write_history, ".graphml": write_graphml}, out.name.lower()
    if (write := writers.get(Path(name.removesuffix(".gz")).suffix)) is None:
        raise UserError(f"The name {out} gives no format. End it in .jsonl or .graphml, with or without .gz.")
    if out.exists() and not overwrite:
        raise UserError(f"{out} exists, so it is left as it is. Choose another --out, or add --overwrite.")
    check_replaceable(out, Path.is_file, "plain file")
    chosen = DataFolder(data).existing_tenant(tenant)
    with (
        atomic_write(out) as partial,
        partial.open("wb") as raw,
        # A gzip file holds the name that archivers unpack it under, which must not be the partial one.
        TextIOWrapper(
            gzip.GzipFile(out, fileobj=raw, mode="wb") if name.endswith(".gz") else raw, "utf-8"
        ) as file,
        tqdm(desc="Exporting", unit=" records", delay=1, mininterval=0.5) as progress,
    ):
        counts = write(chosen.graph, file, progress.update)
    if as_json:
        echo_json({"tenant": chosen.name, "file": str(out), **counts})
    else:
        click.echo(f"Wrote {out}: {', '.join(f'{count:,} {what}' for what, count in counts.items())}.")


@contextmanager
def _removed_on_failure_if_new(tenant: Tenant) -> Iterator[None]:
    """Remove a new tenant if its import fails. The lock keeps one import from removing another's graph."""
    # Not the tenant's own folder, which opening its graph locks.
    click.get_current_context().with_resource(folder_locked(tenant.folder.parent))
    is_new = not tenant.has_graph
    try:
        yield
    except BaseException:
        if is_new:
            tenant.close()
            for path in tenant.folder.glob("graph.db*"):
                path.unlink()
            with suppress(OSError):
                tenant.folder.rmdir()
        raise


def _store(changes: list[Change], tenant: Tenant) -> int:
    """Write the changes to the graph, and return how many were new."""

    try:
        before = with_current_rules(tenant).graph.count_changes()
        tenant.graph.prepare_for_import()
        with tqdm(total=len(changes), desc="Importing", unit=" changes", mininterval=0.5) as progress:
            tenant.graph.put_changes(changes, progress=progress.update)
    except StorageError as error:
        raise UserError(f"Cannot write to {tenant.folder}: {error}. Nothing was imported.") from error
    return tenant.graph.count_changes() - before


def _warn_of_future_dates(changes: list[Change]) -> None:
    end = time.time() + CLOCK_SKEW_SECONDS
    late = [change for change in changes if any(at > end for _, _, at in participation(change))]
    if late:
        echo_progress(
            f"Dates in the future, which count for nothing until then, are in {len(late):,} of the changes. "
            f"The first is {late[0].repo.name}#{late[0].number}."
        )


def _count(changes: list[Change]) -> dict[str, int]:
    reviewers = [people for change in changes if (people := change.reviewers)]
    return {
        "changes": len(changes),
        "repositories": len({change.repo.key for change in changes}),
        "reviewed": len(reviewers),
        "reviewers": len({person.key for people in reviewers for person in people}),
    }


def _summary(counts: dict[str, int], tenant: str) -> str:
    reviews = "None names a reviewer, so they tell only who wrote what."
    if counts["reviewed"]:
        reviewers = plural(counts["reviewers"], "person", "people")
        reviews = f"{plural(counts['reviewed'], 'was', 'were')} reviewed, by {reviewers}."
    return (
        f"Imported {plural(counts['changes'], 'change')} ({counts['new']:,} new) "
        f"from {plural(counts['repositories'], 'repository', 'repositories')}. {reviews}\n"
        f"The tenant {tenant} now holds {plural(counts['total'], 'change')}."
    )
