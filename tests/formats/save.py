"""Saves a tiny data folder as this version writes it: `python -m tests.formats.save`.

All in it is generated. Run it before a release that adds a migration or raises a FORMAT, and commit the
archive. An archive of a released version is never replaced.
"""

import json
import os
import tarfile
import time
import tomllib
from contextlib import ExitStack, chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from coralbot.config import ENV_PREFIX
from coralbot.domain import ForgeKind
from coralbot.models import bundles
from coralbot.sandbox.sample import generate_history
from coralbot.storage import model_registry, snapshots
from coralbot.storage.database import open_database
from coralbot.storage.files import atomic_write
from coralbot.storage.graph import schema as graph_schema
from coralbot.storage.queue import schema as queue_schema
from coralbot.storage.state import schema as instance_schema
from tests.bot.scenes import comment, named, opened
from tests.label_histories import run
from tests.stage import SEARCH_FILES, Stage
from tests.tiny_encoder import write_tiny_encoder

SAVED = Path(__file__).with_name("saved")
DATABASES = {
    "coralbot.db": instance_schema.migrations,
    "queue.db": queue_schema.migrations,
    "graph.db": graph_schema.migrations,
    "models.db": model_registry.migrations,
}
CHANGES = 130
ANSWERED, QUEUED = 1000, 1001


def formats():
    """What must be the same for one archive to stand for two versions."""
    steps = {
        name: [step.name for step in each.applied(open_database(None, each))]
        for name, each in DATABASES.items()
    }
    return steps | {"bundle": bundles.FORMAT, "snapshot": snapshots.FORMAT}


def stage_in(folder, stack):
    """On GitLab, whose tokens do not mind a clock that is years behind."""
    stack.enter_context(chdir(folder))
    stage = Stage(ForgeKind.GITLAB, folder, stack)
    kept = {name: value for name, value in os.environ.items() if not name.upper().startswith(ENV_PREFIX)}
    own = {"no_proxy": "127.0.0.1", "CORALBOT_GITLAB__THROTTLE_WRITES": "false"}
    stack.enter_context(mock.patch.dict(os.environ, kept | own | stage.forge.environment(folder), clear=True))
    for area in ("auth", "search"):
        stage.forge.create_label(stage.repo, f"area/{area}")
    return stage


def open_queued_pull(stage):
    return stage.forge.open_pull(stage.repo, QUEUED, "dev-2", "Cache index look-ups", "", SEARCH_FILES)


def answer(stage, *arguments):
    result = run(*arguments, "--data", stage.data.root, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def fill(stage):
    stage.graph.put_changes(generate_history(CHANGES, end=int(time.time())))
    answer(stage, "train", "--force")
    with TemporaryDirectory() as encoder:
        answer(stage, "train-labels", "--encoder", write_tiny_encoder(Path(encoder)), "--epochs=1")
    pull = opened(stage, ANSWERED)
    text, names = comment(stage, pull), named(stage, pull)
    stage.forge.comment(pull, "dev-24", "/suggest-reviewers opt-out")
    stage.forge.review(pull, names[0])
    stage.forge.close(pull, is_merged=True)
    stage.settle()
    answer(stage, "snapshot", "--out", "snapshot.db", "--model=reviewers")
    open_queued_pull(stage)
    stage.forge.deliver(stage.webhook_url)
    return {
        "formats": formats(),
        "saved_at": stage.forge.now(),
        "ids": {"repo": stage.repo.id, "owner": stage.repo.owner.id},
        "comment": text,
        "models": answer(stage, "models", "list")["models"],
    }


def save(archive):
    with TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        stage = stage_in(folder, stack)
        stage.start_in_process(stack)
        (folder / "facts.json").write_text(json.dumps(fill(stage)))
        for path in stage.data.root.rglob("*.db"):
            open_database(path, DATABASES[path.name]).execute("PRAGMA wal_checkpoint(TRUNCATE)")
        archive.parent.mkdir(exist_ok=True)
        with atomic_write(archive) as partial, tarfile.open(partial, "w:xz") as packed:
            for member in ("facts.json", "snapshot.db", "data"):
                packed.add(member, filter=_anonymous)


def _anonymous(member):
    return (
        None
        if member.name.endswith(("-wal", "-shm"))
        else member.replace(uid=0, gid=0, uname="", gname="", deep=False)
    )


if __name__ == "__main__":
    version = tomllib.loads((SAVED.parents[2] / "pyproject.toml").read_text())["project"]["version"]
    if (path := SAVED / f"{version}.tar.xz").exists():
        raise SystemExit(
            f"{path} exists. Raise the version, or delete it if that version was never released."
        )
    save(path)
    print(f"Wrote {path}, {path.stat().st_size:,} bytes.")
