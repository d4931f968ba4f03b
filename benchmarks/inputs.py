"""What the benchmarks of the running bot start from: a history that ends now, with both models trained."""

import json
import random
import shutil
import tarfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from benchmarks.figures import QUICK_SIZE, Cost, Figure, coralbot, echo_figures, write_generated
from benchmarks.organisation import word
from coralbot.domain import Change, ForgeKind, Repo
from coralbot.importers.sources import read_changes
from coralbot.sandbox.demo_history import hold_back_newest
from coralbot.storage.data_folder import LOCAL_TENANT, DataFolder, Tenant
from coralbot.storage.model_registry import ModelKind

TINY_SIZE, SMALL_SIZE = 60, 500
MAX_HELD_BACK = 1_000
FEW_FILES, MANY_FILES = 3, 3_000
PATCH_LINES = 30
OWNER = "example"
# Each archive has a tiny label model, which was trained on a generated history.
SAVED = Path(__file__).parents[1] / "tests/formats/saved"


@dataclass(frozen=True)
class Input:
    """All that is trained stays in `work`, for the next benchmark. A tiny input trains nothing."""

    path: Path
    work: Path
    is_tiny: bool
    latency: float

    @property
    def name(self) -> str:
        return self.path.name.partition(".")[0]

    @cached_property
    def history(self) -> list[Change]:
        """Oldest first, and with one owner, so that it is one tenant."""
        changes = sorted(read_changes(self.path), key=lambda change: change.created_at)
        owned = [replace(each, repo=Repo(f"{OWNER}/{each.repo.name}")) for each in changes]
        return hold_back_newest(owned, int(time.time()), ForgeKind.GITHUB).past

    @property
    def held_back(self) -> list[Change]:
        """The newest changes, which neither the graph nor a model has seen."""
        changes = [each for each in self.history[self._cut :] if each.files and not each.is_by_bot]
        # The label model abstains unless it knows a word, and it has only seen generated changes.
        return [replace(each, body=f"Generated sample.\n\n{each.body}") for each in changes]

    def files_for(self, change: Change, size: int) -> list[str]:
        """Return this many files: the change's own, then others of the history, then new ones."""
        known = random.Random(change.number).sample(self._paths, min(size, len(self._paths)))
        return list(dict.fromkeys([*change.files, *known, *(f"new/{word(n)}.c" for n in range(size))]))[:size]

    @cached_property
    def _paths(self) -> list[str]:
        return sorted({path for change in self.past for path in change.files})

    @cached_property
    def past(self) -> list[Change]:
        return hold_back_newest(self.history[: self._cut], int(time.time()), ForgeKind.GITHUB).past

    @property
    def _cut(self) -> int:
        return -min(len(self.history) // 5, MAX_HELD_BACK)

    def install(self, data: DataFolder, tenant: str) -> None:
        """The past and both models."""
        source = self._trained / "tenants" / LOCAL_TENANT
        shutil.copytree(source, data.tenant(tenant).folder, dirs_exist_ok=True)

    def remove_ranker(self, tenant: Tenant) -> None:
        """Leave an installed tenant with the label model alone, as if its ranker had never been trained."""
        tenant.close()
        for path in tenant.folder.glob("models.db*"):
            path.unlink()
        shutil.rmtree(tenant.bundles)
        serve_label_bundle(tenant, self._label_bundle)

    @property
    def _label_bundle(self) -> Path:
        if self.is_tiny:
            return tiny_label_bundle(self.work)
        return _kept(self.work / "labels.npz", lambda path: apart(_train_label_model, path))

    @property
    def training_cost(self) -> Cost:
        return Cost(*json.loads((self._trained / "training.json").read_text()))

    @property
    def _trained(self) -> Path:
        return _kept(self.work / self.name, self._train)

    def _train(self, folder: Path) -> None:
        tenant = DataFolder(folder).tenant(LOCAL_TENANT)
        tenant.graph.put_changes(self.past)
        tenant.graph.db.close()
        if not self.is_tiny:
            cost = coralbot("train", "--force", f"--data={folder}")
            (folder / "training.json").write_text(json.dumps(cost))
        serve_label_bundle(tenant, self._label_bundle)


def generated_patch(seed: int) -> str:
    """Return assignments, which most languages parse, so that the encoder of code runs too."""
    names = ["key", *map(word, random.Random(seed).choices(range(1_000), k=PATCH_LINES))]
    lines = (f"+{name} = load({names[place]}, value);" for place, name in enumerate(names[1:]))
    return "\n".join([f"@@ -0,0 +1,{PATCH_LINES} @@", *lines])


def diff_of(patches: Mapping[str, str]) -> str:
    return "".join(f"--- a/{path}\n+++ b/{path}\n{patch}\n" for path, patch in patches.items())


def _kept(path: Path, make: Callable[[Path], object]) -> Path:
    if not path.exists():
        with TemporaryDirectory(dir=path.parent) as scratch:
            make(Path(scratch, path.name))
            Path(scratch, path.name).rename(path)
    return path


def _train_label_model(path: Path) -> None:
    from benchmarks.labels import write_briefly_trained

    write_briefly_trained(path)


def apart(function: Callable[..., Any], *arguments: object) -> Any:
    """In a new process, which shares neither this one's memory nor its interpreter lock."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def tiny_label_bundle(folder: Path) -> Path:
    with tarfile.open(max(SAVED.glob("*.tar.xz"))) as archive:
        archive.extractall(folder / "saved", filter="data")
    return next((folder / "saved").rglob("labels-*.npz"))


def serve_label_bundle(tenant: Tenant, bundle: Path) -> None:
    now = int(time.time())
    path = shutil.copyfile(bundle, tenant.new_bundle_path(now, ModelKind.LABELS))
    tenant.promote(path, now, ModelKind.LABELS)


def _inputs(
    paths: Iterable[Path], work: Path, is_tiny: bool, has_small: bool, latency: float
) -> Iterator[Input]:
    sizes = [TINY_SIZE] if is_tiny else [SMALL_SIZE] * has_small + [QUICK_SIZE] * (not paths)
    for size in sizes:
        path = _kept(work / f"generated-{size}.jsonl", lambda path, size=size: write_generated(path, size))
        yield Input(path, work, is_tiny, latency)
    yield from (Input(path.absolute(), work, is_tiny, latency) for path in paths)


def on_each_input(has_small: bool) -> Callable[[Callable[[Input], Iterable[Figure]]], click.Command]:
    """Makes a benchmark's command from the function that measures one input."""

    def command(measure: Callable[[Input], Iterable[Figure]]) -> click.Command:
        @click.command()
        @histories_argument
        @keep_option
        @tiny_option
        @latency_option
        @wraps(measure)
        def main(paths: tuple[Path, ...], keep: Path | None, tiny: bool, latency: float) -> None:
            with TemporaryDirectory() as scratch:
                work = Path(keep or scratch).absolute()
                work.mkdir(parents=True, exist_ok=True)
                for each in _inputs(paths, work, tiny, has_small, latency):
                    echo_figures(f"{each.name}, {latency:g} s a request", measure(each))

        return main

    return command


histories_argument = click.argument(
    "paths", metavar="[HISTORY]...", nargs=-1, type=click.Path(exists=True, path_type=Path)
)
keep_option = click.option(
    "--keep",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep what is trained here, and use it again.",
)
latency_option = click.option(
    "--latency",
    type=click.FloatRange(0),
    default=0.2,
    show_default=True,
    help="The seconds that the sandbox takes for each request.",
)
tiny_option = click.option("--tiny", is_flag=True, help="Only show that it runs. The figures mean nothing.")
