"""Writing and restoring backups. A backup is one zip file with every database and model bundle."""

import re
import shutil
import time
import zlib
from contextlib import closing, suppress
from dataclasses import dataclass, field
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
from coralbot.storage.damage import damage_in
from coralbot.storage.data_folder import DataFolder, Tenant
from coralbot.storage.database import NewerVersion
from coralbot.storage.files import atomic_write, exclusive_of_erasures
from coralbot.storage.maintenance import (
    SHARED_DATABASES,
    UnreadableDatabase,
    copy_database,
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
    """A backup's table of contents.

    `missing` lists bundles that were already gone, and `unreadable` says why any database is left out.
    """

    taken_at: Timestamp
    files: list[str]
    missing: list[str]
    format: int = FORMAT
    unreadable: list[str] = field(default_factory=list)


def write_backup(data: DataFolder, path: Path, now: Timestamp) -> tuple[Path, BackupManifest]:
    """Write a consistent backup of the data folder, which may be in use, and return where it is.

    An incomplete one never replaces a file, which may hold the last sound copy of what it lacks.
    """
    if not database_files(data):
        raise UserError(f"There is nothing to back up in {data.root}. Name the data folder with --data.")
    refuse_newer_databases(data)
    with TemporaryDirectory(".partial", "coralbot-", path.parent) as scratch:
        copy, missing, unreadable = DataFolder(Path(scratch)), [], list[str]()
        with exclusive_of_erasures(data.root):
            for name in SHARED_DATABASES:
                _copy_if_readable(data.root / name, copy.root / name, unreadable)
            for name in data.tenant_names():
                missing += _copy_tenant(data.tenant(name), copy, unreadable)
            _copy_people_file(data, copy)
        files = [*database_files(copy), *sorted(copy.root.glob("tenants/*/models/*"))]
        files += copy.root.glob(people_file.FILE_NAME)
        names = [str(each.relative_to(copy.root)) for each in files]
        manifest = BackupManifest(now, names, missing, unreadable=unreadable)
        if unreadable and path.exists() and path.stat().st_size:
            path = path.with_stem(f"{path.stem}-incomplete")
        with atomic_write(path) as partial, ZipFile(partial, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr(MANIFEST, msgspec.json.encode(manifest))
            for name in manifest.files:
                archive.write(copy.root / name, name)
    return path, manifest


def _copy_if_readable(path: Path, target: Path, unreadable: list[str]) -> bool:
    """Copy a database if it exists, or add to `unreadable` why that fails. Return whether it was copied."""
    if path.exists():
        try:
            copy_database(path, target)
        except UnreadableDatabase as error:
            target.unlink(missing_ok=True)
            unreadable.append(str(error))
    return target.exists()


def _copy_people_file(data: DataFolder, into: DataFolder) -> None:
    with suppress(FileNotFoundError):
        shutil.copyfile(data.root / people_file.FILE_NAME, into.root / people_file.FILE_NAME)


def _copy_tenant(tenant: Tenant, into: DataFolder, unreadable: list[str]) -> list[str]:
    """Copy a tenant's databases and bundles, and return the bundles that are missing.

    The copy starts again if a bundle was pruned or the models were discarded meanwhile.
    """
    while True:
        copy = into.tenant(tenant.name)
        has_models = _copy_if_readable(tenant.models_path, copy.models_path, unreadable)
        lineage, named = registry_of(copy)
        missing = {name for name in named if not _copy_bundle(name, tenant, copy)}
        if not _copy_if_readable(tenant.graph_path, copy.graph_path, unreadable):
            # Its models are of no use without it.
            shutil.rmtree(copy.folder)
            return []
        lineage_now, named_now = registry_of(tenant) if has_models else (lineage, named)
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
