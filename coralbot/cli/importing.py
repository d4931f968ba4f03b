import fcntl
import gc
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from coralbot.cli.options import (
    counted,
    data_option,
    echo_json,
    echo_progress,
    json_option,
    tenant_option,
    with_current_rules,
)
from coralbot.domain import Change, Person, UserError
from coralbot.domain.relations import participation
from coralbot.domain.values import CLOCK_SKEW

if TYPE_CHECKING:
    from coralbot.storage.data_folder import Tenant


@click.command("import", epilog="\b\nExample:\n  coralbot import history.jsonl.gz ../shop")
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@data_option
@tenant_option
@json_option
def import_history(paths: tuple[Path, ...], data: Path, tenant: str | None, as_json: bool) -> None:
    """Add history files (.jsonl, .jsonl.gz) and git clones to the graph.

    They go to the tenant "local" unless another is named. Importing again is safe, and a fault in any
    path leaves the graph as it was.
    """
    from coralbot.importers.sources import read_all
    from coralbot.storage.data_folder import LOCAL_TENANT, DataFolder
    from coralbot.storage.graph.retention import drop_old_diffs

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
        new = _store(changes, with_current_rules(target))
    if any(change.diff for change in changes):
        drop_old_diffs(target.graph)
    counts = {**_count(counted(changes)), "new": new, "total": target.graph.count_changes()}
    if as_json:
        echo_json({"tenant": target.name, **counts})
    else:
        click.echo(_summary(counts, target.name))


@contextmanager
def _removed_on_failure_if_new(tenant: "Tenant") -> Iterator[None]:
    """Imports into one tenant take turns, so that none removes a graph that another is filling."""
    lock = os.open(tenant.folder, os.O_RDONLY)
    click.get_current_context().call_on_close(lambda: os.close(lock))
    fcntl.flock(lock, fcntl.LOCK_EX)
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


def _store(changes: list[Change], tenant: "Tenant") -> int:
    """Returns how many of the changes were new."""
    from tqdm import tqdm

    from coralbot.storage import StorageError

    try:
        before = tenant.graph.count_changes()
        tenant.graph.prepare_for_import()
        with tqdm(total=len(changes), desc="Importing", unit=" changes", mininterval=0.5) as progress:
            tenant.graph.put_changes(changes, progress=progress.update)
    except StorageError as error:
        raise UserError(f"Cannot write to {tenant.folder}: {error}. Nothing was imported.") from error
    return tenant.graph.count_changes() - before


def _warn_of_future_dates(changes: list[Change]) -> None:
    end = time.time() + CLOCK_SKEW
    late = [change for change in changes if any(at > end for _, _, at in participation(change))]
    if late:
        echo_progress(
            f"Dates in the future, which count for nothing until then, are in {len(late):,} of the changes. "
            f"The first is {late[0].repo.name}#{late[0].number}."
        )


def _count(changes: list[Change]) -> dict[str, int]:
    reviewers: set[Person] = set()
    reviewed = 0
    for change in changes:
        people = change.reviewers
        reviewers.update(people)
        reviewed += bool(people)
    return {
        "changes": len(changes),
        "repositories": len({change.repo.key for change in changes}),
        "reviewed": reviewed,
        "reviewers": len({person.key for person in reviewers}),
    }


def _summary(counts: dict[str, int], tenant: str) -> str:
    def amount(key: str, one: str, many: str) -> str:
        return f"{counts[key]:,} {one if counts[key] == 1 else many}"

    reviews = (
        f"{amount('reviewed', 'was', 'were')} reviewed, by {amount('reviewers', 'person', 'people')}."
        if counts["reviewed"]
        else "None names a reviewer, so they tell only who wrote what."
    )
    return (
        f"Imported {amount('changes', 'change', 'changes')} ({counts['new']:,} new) "
        f"from {amount('repositories', 'repository', 'repositories')}. {reviews}\n"
        f"The tenant {tenant} now holds {amount('total', 'change', 'changes')}."
    )
