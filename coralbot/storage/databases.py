"""Every database of a data folder, taken as a whole file."""

import sqlite3
from contextlib import closing
from pathlib import Path

from coralbot.domain import UserError
from coralbot.storage import graph_schema, instance_schema, registry
from coralbot.storage.database import connect, open_database, refuse_newer
from coralbot.storage.queue import schema as queue_schema
from coralbot.storage.register import PeopleFile
from coralbot.storage.tenants import DataFolder, Tenant

# Each may refer to what is in a later one, and never the reverse. So copies taken in this order agree: a job
# that is missing from the queue's copy has left its results in the others, and a bundle's nodes are all in
# the graph's.
SHARED_DATABASES = {"queue.db": queue_schema.migrations, "coralbot.db": instance_schema.migrations}
TENANT_DATABASES = {"models.db": registry.migrations, "graph.db": graph_schema.migrations}


def database_files(data: DataFolder) -> list[Path]:
    paths = [data.root / name for name in SHARED_DATABASES]
    paths += [folder / name for folder in sorted(data.root.glob("tenants/*")) for name in TENANT_DATABASES]
    return [path for path in paths if path.exists()]


def refuse_newer_databases(data: DataFolder) -> None:
    for path in database_files(data):
        try:
            with closing(connect(path)) as db:
                refuse_newer(db, (SHARED_DATABASES | TENANT_DATABASES)[path.name], path)
        except sqlite3.Error:
            # Damage is reported by whatever needs that file, so that the other tenants are still served.
            continue


def prepare(data: DataFolder) -> None:
    """Before serving. Nothing is migrated unless this version can open everything."""
    refuse_newer_databases(data)
    _ = PeopleFile(data.root).entries
    data.create()
    for name, migrations in SHARED_DATABASES.items():
        open_database(data.root / name, migrations).close()


def copy_database(path: Path, target: Path) -> None:
    """One committed state, without what was deleted. Writers do not wait for it."""
    try:
        with closing(connect(path)) as db:
            db.execute("VACUUM INTO ?", [str(target.absolute())])
    except sqlite3.Error as error:
        raise UserError(f"Cannot copy {path}: {error}.") from error


def registry_of(tenant: Tenant) -> tuple[str | None, set[str]]:
    """Its lineage and the bundles that it keeps. It migrates nothing: an older version may be serving."""
    if not (path := tenant.folder / "models.db").exists():
        return None, set()
    with closing(connect(path)) as db:
        models = registry.ModelRegistry(db)
        kept = {each.bundle for kind in registry.ModelKind for each in models.models(kind) if each.is_kept}
        return models.lineage(), kept


def damage_in(path: Path) -> str | None:
    try:
        with closing(connect(path)) as db:
            (verdict,) = db.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.Error as error:
        return str(error)
    return None if verdict == "ok" else str(verdict)
