"""Whole-file work on a data folder's databases: copying, compacting and checking them."""

import sqlite3
from pathlib import Path

from coralbot.domain import ForgeKind, Timestamp, UserError
from coralbot.storage import model_registry
from coralbot.storage.damage import damage_in, file_id, quarantine_if_damaged
from coralbot.storage.data_folder import GRAPH_FILE, MODELS_FILE, QUEUE_FILE, STATE_FILE, DataFolder, Tenant
from coralbot.storage.database import connect, is_disk_trouble, open_database, refuse_newer
from coralbot.storage.graph import schema as graph_schema
from coralbot.storage.model_registry import ModelKind, ModelRegistry
from coralbot.storage.people_file import PeopleFile
from coralbot.storage.queue import schema as queue_schema
from coralbot.storage.state import schema as state_schema

# Each may refer to what is in a later one, and never the reverse. So copies taken in this order agree: a job
# that is missing from the queue's copy has left its results in the others, and a bundle's nodes are all in
# the graph's.
SHARED_DATABASES = {QUEUE_FILE: queue_schema.migrations, STATE_FILE: state_schema.migrations}
TENANT_DATABASES = {MODELS_FILE: model_registry.migrations, GRAPH_FILE: graph_schema.migrations}
DATABASES = SHARED_DATABASES | TENANT_DATABASES


def database_files(data: DataFolder) -> list[Path]:
    paths = [data.root / name for name in SHARED_DATABASES]
    paths += [folder / name for folder in sorted(data.tenants_folder.glob("*")) for name in TENANT_DATABASES]
    return [path for path in paths if path.exists()]


def shared_file_ids(data: DataFolder) -> list[int | None]:
    return [file_id(data.root / name) for name in SHARED_DATABASES]


def refuse_newer_databases(data: DataFolder) -> None:
    for path in database_files(data):
        try:
            with connect(path) as db:
                refuse_newer(db, DATABASES[path.name], path)
        except sqlite3.Error:
            # Damage is reported by whatever needs that file, so that the other tenants are still served.
            continue


def prepare(data: DataFolder) -> None:
    """Create and migrate the shared databases, after checking that this version can open every file."""
    refuse_newer_databases(data)
    _ = PeopleFile(data.root).entries
    data.create()
    # Sweeps rebuild the queue. Nothing rebuilds all of coralbot.db, so that is left to the operator.
    quarantine_if_damaged(data.queue_path, is_thorough=False)
    for name, migrations in SHARED_DATABASES.items():
        open_database(data.root / name, migrations).close()


class UnreadableDatabase(UserError):
    """A database that cannot be copied, for a reason that says nothing of the others."""


def copy_database(path: Path, target: Path) -> None:
    """Copy one committed state of a database, without deleted rows. Writers do not wait."""
    try:
        with connect(path) as db:
            db.execute("VACUUM INTO ?", [str(target.absolute())])
    except sqlite3.Error as error:
        kind = UserError if is_disk_trouble(error) else UnreadableDatabase
        raise kind(f"Cannot copy {path}: {error}.") from error
    # A damaged index is copied as it is, and a restore would refuse the whole backup for it.
    if damage := damage_in(target):
        raise UnreadableDatabase(f"Cannot copy {path}: {damage}.")


def registry_of(tenant: Tenant) -> tuple[str | None, set[str]]:
    """Return a tenant's lineage and kept bundles, without migrating: an older version may be serving."""
    if not tenant.models_path.exists():
        return None, set()
    with connect(tenant.models_path) as db:
        models = ModelRegistry(db)
        kept = {each.bundle for kind in ModelKind for each in models.models(kind) if each.is_kept}
        return models.lineage(), kept


def latest_delivery(data: DataFolder, kind: ForgeKind, except_id: str) -> Timestamp | None:
    """Return when a forge's latest webhook arrived, ignoring deliveries with the id `except_id`."""
    if not data.queue_path.exists():
        return None
    with connect(data.queue_path) as db:
        query = "SELECT max(at) FROM deliveries WHERE tenant LIKE ? AND id != ?"
        latest: Timestamp | None = db.execute(query, [f"{kind}%", except_id]).fetchone()[0]
    return latest
