import gzip
from io import TextIOWrapper
from pathlib import Path

import click

from coralbot.cli.options import OUTPUT, check_out, data_option, echo_json, json_option, tenant_option
from coralbot.domain import UserError


@click.command(epilog="\b\nExample:\n  coralbot export --out history.jsonl.gz")
@click.option(
    "--out",
    required=True,
    type=OUTPUT,
    help="A .jsonl file for the history format, or a .graphml file. Add .gz to compress it.",
)
@click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
@data_option
@tenant_option
@json_option
def export(out: Path, overwrite: bool, data: Path, tenant: str | None, as_json: bool) -> None:
    """Write a tenant's graph as a history file, which `coralbot import` reads, or as GraphML."""
    from tqdm import tqdm

    from coralbot.exporters.graphml import write_graphml
    from coralbot.exporters.history import write_history
    from coralbot.storage.data_folder import DataFolder
    from coralbot.storage.files import atomic_write

    writers, name = {".jsonl": write_history, ".graphml": write_graphml}, out.name.lower()
    if (write := writers.get(Path(name.removesuffix(".gz")).suffix)) is None:
        raise UserError(f"The name {out} gives no format. End it in .jsonl or .graphml, with or without .gz.")
    if out.exists() and not overwrite:
        raise UserError(f"{out} exists, so it is left as it is. Choose another --out, or add --overwrite.")
    check_out(out, Path.is_file, "plain file")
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
