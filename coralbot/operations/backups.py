"""Writing and restoring backups. A backup is one zip file with every database and model bundle."""

import re
import shutil
import time
import zlib
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import msgspec

from coralbot.config import LocalSettings
from coralbot.domain import Timestamp, UserError
from coralbot.models.bundles import open_bundle
from coralbot.operations.people.erasing import erase_marked
from coralbot.retraining.schedule import TrainingScheduler
from coralbot.storage import people_file
from coralbot.storage.data_folder import DataFolder, Tenant
from coralbot.storage.database import NewerVersion
from coralbot.storage.files import atomic_write, exclusive_of_erasures
from coralbot.storage.maintenance import (
    SHARED_DATABASES,
    copy_database,
    damage_in,
    database_files,
    refuse_newer_databases,
    registry_of,
)
from coralbot.storage.queue import Queue

FORMAT = 1
MANIFEST = "coralbot-backup.json"

_ALLOWED_FILE = re.compile(r"\w+\.(db|json)|tenants/\w[\w.-]*/(\w+\.db|models/\w[\w.-]*)")


@dataclass(frozen=True)
class BackupManifest:
    """A backup's table of contents. `missing` lists bundles that were already gone from the data folder."""

    taken_at: Timestamp
    files: list[str]
    missing: list[str]
    format: int = FORMAT


def write_backup(data: DataFolder, path: Path, now: Timestamp) -> BackupManifest:
    """Write a consistent backup of the data folder, which may be in use."""
    if not database_files(data):
        raise UserError(f"There is nothing to back up in {data.root}. Name the data folder with --data.")
    refuse_newer_databases(data)
    with atomic_write(path) as partial, TemporaryDirectory(".partial", "coralbot-", path.parent) as scratch:
        copy, missing = DataFolder(Path(scratch)), []
        with exclusive_of_erasures(data.root):
            for name in SHARED_DATABASES:
                if (data.root / name).exists():
                    copy_database(data.root / name, copy.root / name)
            for name in data.tenant_names():
                missing += _copy_tenant(data.tenant(name), copy)
            _copy_people_file(data, copy)
        files = [*database_files(copy), *sorted(copy.root.glob("tenants/*/models/*"))]
        files += copy.root.glob(people_file.FILE_NAME)
        manifest = BackupManifest(now, [str(each.relative_to(copy.root)) for each in files], missing)
        with ZipFile(partial, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr(MANIFEST, msgspec.json.encode(manifest))
            for name in manifest.files:
                archive.write(copy.root / name, name)
    return manifest


def _copy_people_file(data: DataFolder, into: DataFolder) -> None:
    with suppress(FileNotFoundError):
        shutil.copyfile(data.root / people_file.FILE_NAME, into.root / people_file.FILE_NAME)


def _copy_tenant(tenant: Tenant, into: DataFolder) -> list[str]:
    """Copy a tenant's databases and bundles, and return the bundles that are missing.

    The copy starts again if a bundle was pruned or the models were discarded meanwhile.
    """
    while True:
        copy = into.tenant(tenant.name)
        if (tenant.folder / "models.db").exists():
            copy_database(tenant.folder / "models.db", copy.folder / "models.db")
        lineage, named = registry_of(copy)
        missing = {name for name in named if not _copy_bundle(name, tenant, copy)}
        copy_database(tenant.folder / "graph.db", copy.folder / "graph.db")
        lineage_now, named_now = registry_of(tenant)
        if lineage == lineage_now and missing <= named_now:
            return [str(tenant.bundles / name) for name in sorted(missing)]
        shutil.rmtree(copy.folder)


def _copy_bundle(name: str, tenant: Tenant, copy: Tenant) -> bool:
    copy.bundles.mkdir(exist_ok=True)
    try:
        shutil.copyfile(tenant.bundles / name, copy.bundles / name)
    except FileNotFoundError:
        return False
    return True


def restore_backup(path: Path, data: DataFolder, settings: LocalSettings) -> BackupManifest:
    """Restore a backup into an empty data folder, after checking all of it. Nothing is overwritten."""
    manifest = read_manifest(path)
    if database_files(data) or any(data.root.glob("tenants/*")):
        raise UserError(
            f"{data.root} already holds data. Stop the bot and move that folder aside, or restore into a new "
            f"one with --data. Copy its {people_file.FILE_NAME}, if any, into the empty folder first."
        )
    data.create()
    data.root.chmod(0o700)
    with TemporaryDirectory(".partial", "restore-", data.root) as scratch:
        copy = DataFolder(Path(scratch))
        _unpack(path, manifest, copy)
        _check(path, copy)
        with closing(Queue.open(copy)) as queue:
            queue.heartbeat.put(None)
        # A people.json that is already there may hold later erasures.
        _copy_people_file(data, copy)
        if people_file.PeopleFile(copy.root).erased:
            scheduler = TrainingScheduler(copy, settings, time.time)
            erase_marked(copy, scheduler.request, announce=lambda step: None)
        for name in (people_file.FILE_NAME, "tenants", *reversed(SHARED_DATABASES)):
            # The write-ahead log of a deleted database would be replayed into the restored one.
            (data.root / f"{name}-wal").unlink(missing_ok=True)
            if (copy.root / name).exists() and not (data.root / name).is_file():
                (copy.root / name).rename(data.root / name)
    return manifest


def read_manifest(path: Path) -> BackupManifest:
    try:
        with ZipFile(path) as archive:
            fields = msgspec.json.decode(archive.read(MANIFEST), type=dict[str, object])
        if msgspec.convert(fields["format"], int) > FORMAT:
            raise NewerVersion(path)
        manifest = msgspec.convert(fields, BackupManifest)
    except (BadZipFile, KeyError, zlib.error, msgspec.DecodeError) as error:
        raise UserError(f"{path} is not a whole file from `coralbot backup`.") from error
    if not all(map(_ALLOWED_FILE.fullmatch, manifest.files)):
        raise UserError(f"{path} names a file that belongs in no data folder.")
    return manifest


def _unpack(path: Path, manifest: BackupManifest, into: DataFolder) -> None:
    try:
        with ZipFile(path) as archive:
            for name in manifest.files:
                (into.root / name).parent.mkdir(parents=True, exist_ok=True)
                with atomic_write(into.root / name) as partial, partial.open("wb") as file:
                    shutil.copyfileobj(archive.open(name), file)
    except (BadZipFile, KeyError, EOFError, zlib.error) as error:
        raise UserError(f"{path} is damaged: {error}. Nothing was restored.") from error


def _check(path: Path, copy: DataFolder) -> None:
    for each in database_files(copy):
        if damage := damage_in(each):
            raise UserError(f"{each.name} in {path} is damaged: {damage}. Nothing was restored.")
    try:
        refuse_newer_databases(copy)
        _ = people_file.PeopleFile(copy.root).entries
        refuse_newer_bundles(copy)
    except NewerVersion:
        raise NewerVersion(path) from None


def refuse_newer_bundles(data: DataFolder) -> None:
    """Raise if a newer version wrote any bundle, which a worker would skip as damaged and later prune."""
    for path in data.root.glob("tenants/*/models/*.npz"):
        try:
            with open_bundle(path):
                pass
        except NewerVersion:
            raise
        except UserError:
            continue
