import time
from pathlib import Path

import click

from coralbot.cli.options import data_option, echo_json, echo_progress, json_option, tenant_option


@click.command(epilog="Example: coralbot train --recipe published")
@click.option(
    "--recipe",
    type=click.Choice(["default", "published"]),
    default="default",
    show_default=True,
    help="How to train Coral. `published` is the paper's link loss.",
)
@data_option
@tenant_option
@json_option
def train(recipe: str, data: Path, tenant: str | None, as_json: bool) -> None:
    """Train Coral and the head on the graph, and serve the result."""
    from coralbot.exporters.bundle import write_bundle
    from coralbot.storage.graph_arrays import newest_event
    from coralbot.storage.tenants import DataFolder
    from coralbot.training import require_torch

    chosen = DataFolder(data).existing_tenant(tenant)
    require_torch("Training")
    from coralbot.training.device import training_device
    from coralbot.training.past import Past
    from coralbot.training.ranker_fit import FEWEST_LESSONS, fit_ranker
    from coralbot.training.recipes import RECIPES

    started, graph = time.monotonic(), chosen.graph
    echo_progress(
        f"Reading {graph.count_changes():,} changes, to train on the {training_device().type.upper()}"
    )
    with graph.snapshot():
        past = Past(graph, graph.changes())
        trained = fit_ranker(past, newest_event(graph) + 1, RECIPES[recipe], echo_progress)
    bundle = chosen.new_bundle_path(int(time.time()))
    write_bundle(trained.ranker, bundle)
    chosen.promote(bundle, int(time.time()))

    seconds = round(time.monotonic() - started, 1)
    if as_json:
        echo_json({"bundle": str(bundle), "coral_epochs": trained.coral_epochs, "seconds": seconds})
    elif trained.lessons < FEWEST_LESSONS:
        click.echo(
            f"Training needs {FEWEST_LESSONS} reviewed changes and found {trained.lessons}, "
            f"so {bundle} holds the shipped weights."
        )
    else:
        click.echo(f"Trained in {seconds} s, Coral for {trained.coral_epochs} epochs. {bundle} is live.")


@click.command(
    "fit-defaults", epilog="Example: coralbot fit-defaults one.jsonl two.jsonl --out default_head.json"
)
@click.argument("histories", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True, type=click.Path(dir_okay=False, writable=True, path_type=Path))
@click.option(
    "--share",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.8,
    show_default=True,
    help="The older share of each history's reviewed changes to learn from.",
)
def fit_defaults(histories: tuple[Path, ...], out: Path, share: float) -> None:
    """Refit the weights that coralbot ships."""
    from coralbot.exporters.bundle import write_default_head
    from coralbot.importers.sources import read_changes
    from coralbot.training import require_torch

    require_torch("Fitting")
    from coralbot.training.defaults import examples_from, fit_default_head

    examples = []
    for path in histories:
        echo_progress(f"Gathering evidence from {path}")
        examples.append(examples_from(read_changes(path), share))
    echo_progress(f"Fitting the head on {sum(map(len, examples)):,} examples")
    names = [path.name.partition(".")[0] for path in histories]
    write_default_head(fit_default_head(examples), examples[0][0].feature_names, names, out)
    click.echo(f"Wrote {out}.")
