"""The `backup` and `restore` commands."""

import time
from dataclasses import asdict
from pathlib import Path

import click

from coralbot.cli.options import FILE, check_folder, data_option, echo_json, echo_progress, json_option
from coralbot.config import load_local_settings
from coralbot.domain import UserError
from coralbot.domain.text import format_time
from coralbot.operations.backups import read_manifest, restore_backup, write_backup
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.people_file import FILE_NAME


@click.command(epilog="\b\nExample:\n  coralbot backup /var/backups/coralbot.zip")
@click.argument("name", metavar="[FILE_OR_FOLDER]", type=click.Path(), default=".")
@data_option
@json_option
def backup(name: str, data: Path, as_json: bool) -> None:
    """Write every tenant's databases and models to one file, also while the bot serves.

    In a folder, by default the current one, the file is named after the time. Settings and keys are left out.
    """

    target, now = Path(name), int(time.time())
    # If a missing folder were taken for a file name, each backup would replace the last.
    if target.is_dir() or name.endswith("/"):
        target /= time.strftime("coralbot-backup-%Y%m%d-%H%M%S.zip", time.gmtime(now))
    check_folder(target)
    if target.exists() and not (target.is_file() and target.stat().st_size == 0):
        try:
            read_manifest(target)
        except UserError as error:
            raise UserError(f"{error} Choose another name, since it will not be overwritten.") from error
    echo_progress(f"Copying {data}...")
    target, manifest = write_backup(DataFolder(data), target, now)
    for bundle in manifest.missing:
        echo_progress(f"The model {bundle} is missing, so the backup lacks it too.")
    if as_json:
        echo_json({"path": str(target), **asdict(manifest)})
    else:
        click.echo(f"Wrote {target}: {len(manifest.files):,} files, {target.stat().st_size / 1e6:,.1f} MB.")
    if manifest.unreadable:
        advice = "The backup holds all the rest. `coralbot doctor` says what to do."
        raise UserError("\n".join([*manifest.unreadable, advice]))


@click.command(epilog="\b\nExample:\n  coralbot restore /var/backups/coralbot.zip --data /var/lib/coralbot")
@click.argument("file", type=FILE)
@data_option
@json_option
def restore(file: Path, data: Path, as_json: bool) -> None:
    """Check a backup, and unpack it into a data folder that holds no data.

    Copy today's people.json into that folder first, and whoever was erased since the backup stays erased.
    """

    echo_progress(f"Checking {file}...")
    has_people_file = (data / FILE_NAME).exists()
    manifest = restore_backup(file, DataFolder(data), load_local_settings())
    for cause in manifest.unreadable:
        echo_progress(f"The backup was incomplete. {cause}")
    if not has_people_file:
        echo_progress(
            f"If anyone was erased after the backup, copy today's {FILE_NAME} into {data} "
            "and run `coralbot people reapply` before you start the bot."
        )
    if as_json:
        echo_json({"data": str(data), **asdict(manifest)})
    else:
        click.echo(f"Restored {data} as it was at {format_time(manifest.taken_at)}.")
        click.echo("`coralbot serve` catches up with what has happened since.")
