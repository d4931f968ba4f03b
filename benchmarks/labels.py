"""Time the label model: the default preset from ONNX against the paper's in eager PyTorch, in one run.

Both are trained here, briefly, so this also shows the paper preset taking steps and exporting.
"""

import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import psutil
import torch

from benchmarks.figures import Figure, echo_figures
from benchmarks.inputs import serve_label_bundle
from benchmarks.organisation import word
from coralbot.cli.options import echo_progress
from coralbot.domain import LATEST_TIME, Change, Label
from coralbot.domain.labels import LabelRequest
from coralbot.exporters.bundle import write_label_bundle
from coralbot.models.labels.changes import request_for
from coralbot.models.labels.inputs import code_arrays, prompt_arrays
from coralbot.models.labels.knowledge import builtin_terms
from coralbot.models.labels.labeller import Labeller
from coralbot.models.labels.predictor import read_predictor
from coralbot.sandbox.sample import generate_history
from coralbot.storage.data_folder import DataFolder
from coralbot.training.labels.blend_fit import MAX_FEATURES
from coralbot.training.labels.examples import common_tags, requests_from, targets_of
from coralbot.training.labels.fit import Eager, exported, fit_labels, untrained
from coralbot.training.labels.loop import as_tensors, tune
from coralbot.training.labels.presets import PRESETS

ROOT = Path(__file__).parents[1]
ROUNDS = 3
CPU = torch.device("cpu")


def diff_of(path: str, code: str) -> str:
    lines = code.splitlines()
    added = "".join(f"+{line}\n" for line in lines)
    return f"diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n@@ -0,0 +1,{len(lines)} @@\n{added}"


def training_changes() -> list[Change]:
    """Each two share words that no others have, which fills the lexicon as a real history does."""
    return [
        replace(
            change,
            body=" ".join([change.body, *(word(change.number // 2 * 400 + n) for n in range(400))]),
            labels=(Label(change.files[0].split("/")[1]),),
            diff=diff_of(change.files[0], "value = load(key)\ncached = value"),
        )
        for change in generate_history(140)
    ]


def full_requests(base: Change) -> list[Change]:
    """Pages of these docs and modules of this package, long enough to fill both presets' inputs."""
    pages, modules = sorted(ROOT.glob("docs/*.md")), sorted(ROOT.glob("coralbot/storage/**/[a-z]*.py"))
    return [
        replace(base, body=page.read_text()[:2_500], diff=diff_of(base.files[0], module.read_text()))
        for page, module in zip(pages, modules, strict=False)
    ]


def odd_requests(base: Change) -> dict[str, Change]:
    return {
        "5 MB diff": replace(base, diff=diff_of(base.files[0], "total = total + price * count\n" * 170_000)),
        "binary file": replace(base, diff=diff_of("logo.png", bytes(range(256)).decode("latin-1") * 4_000)),
        "empty description": replace(base, body=""),
        "Chinese": replace(base, title="缓存发票查询", body="每张发票都在等待退款。" * 2_000),
    }


def write_briefly_trained(path: Path) -> None:
    """A bundle of the default preset's size and speed. Its answers are switched on, though worth nothing."""
    preset = replace(PRESETS["default"], epochs=1)
    trained = fit_labels(requests_in(training_changes()), builtin_terms(), preset, echo_progress)
    assert trained is not None and trained.predictor is not None
    assert len(trained.predictor.lexicon.names) == MAX_FEATURES
    write_label_bundle(replace(trained.manifest, off={}), trained.predictor, path)


def requests_in(history: Sequence[Change]) -> list[LabelRequest]:
    return requests_from(history, LATEST_TIME, frozenset())


def paper_model(requests: Sequence[LabelRequest], code_encoder: str | None) -> Eager:
    paper = PRESETS["paper"]
    preset = replace(paper, code_encoder=code_encoder or paper.code_encoder, epochs=1)
    tags = common_tags(requests, 1)
    eager = untrained(requests, len(requests), tags, builtin_terms()[:60], preset)
    tune(eager.network, eager.prompts, targets_of(requests, tags), preset, None, echo_progress)
    exported(eager)
    echo_progress(f"Paper preset: {preset.encoder} and {preset.code_encoder} exported, with parity")
    return eager


@torch.inference_mode()
def answer_eagerly(eager: Eager, change: Change) -> None:
    reading = eager.reader.read(request_for(change))
    code = eager.reader.code_input(reading)
    assert code is not None and eager.code_encoder is not None
    states = eager.code_encoder(**as_tensors(code_arrays(code), CPU))
    prompt = eager.reader.prompt(reading, code.pooling @ states[0].numpy())
    eager.network(**as_tensors(prompt_arrays([prompt], eager.network.code_width), CPU))


def milliseconds(answer: Callable[[Change], object], change: Change) -> float:
    started = time.perf_counter()
    answer(change)
    return 1_000 * (time.perf_counter() - started)


def megabytes_loaded(bundle: Path, request: LabelRequest) -> float:
    """Return the resident memory that loading and using a model adds, its libraries aside."""
    before = psutil.Process().memory_info().rss
    predictor = read_predictor(bundle)
    predictor.forecast(request)
    return float(psutil.Process().memory_info().rss - before) / 1e6


@click.command(help=__doc__)
@click.option("--code-encoder", metavar="NAME_OR_FOLDER", help="In place of GraphCodeBERT.")
def main(code_encoder: str | None) -> None:
    history, figures = training_changes(), []
    with TemporaryDirectory() as folder:
        tenant, bundle = DataFolder(Path(folder)).tenant("local"), Path(folder, "labels.npz")
        write_briefly_trained(bundle)
        figures.append(Figure("Bundle", bundle.stat().st_size / 1e6, "MB", at_most=60))
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            held = fresh.submit(megabytes_loaded, bundle, request_for(history[-1])).result()
        figures.append(Figure("Memory of a loaded model", held, "MB", at_most=130))
        serve_label_bundle(tenant, bundle)
        eager, labeller = paper_model(requests_in(history)[:24], code_encoder), Labeller(tenant)
        for name, change in odd_requests(history[-1]).items():
            cold = milliseconds(lambda c: read_predictor(bundle).forecast(request_for(c)), change)
            outcome = "answered" if labeller.forecast(change) else "abstained"
            warm = milliseconds(labeller.forecast, change)
            figures.append(Figure(f"{name}: {outcome} in", warm, "ms"))
            figures.append(Figure(f"{name}: with loading the bundle", cold, "ms"))
        pairs = [
            (
                milliseconds(labeller.forecast, change),
                milliseconds(lambda c: answer_eagerly(eager, c), change),
            )
            for change in full_requests(history[-1]) * ROUNDS
        ]
    onnx, torch_time = map(statistics.median, zip(*pairs, strict=True))
    figures += [
        Figure(f"Default preset in ONNX, median of {len(pairs)}", onnx, "ms", at_most=20),
        Figure("Paper preset in eager PyTorch", torch_time, "ms"),
        Figure("Against it", torch_time / onnx, "times"),
    ]
    echo_figures("One request, parsing included", figures)


if __name__ == "__main__":
    main()
