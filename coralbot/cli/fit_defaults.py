"""`coralbot fit-defaults`."""

from pathlib import Path

import click

from coralbot.cli.options import OUTPUT, SOURCE, check_replaceable, echo_progress, finite


@click.command(
    "fit-defaults",
    epilog="\b\nExample:\n  coralbot fit-defaults one.jsonl two.jsonl --out default_weights.json",
)
@click.argument("histories", nargs=-1, required=True, type=SOURCE)
@click.option("--out", required=True, type=OUTPUT, help="The file of weights to write.")
@click.option(
    "--share",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.8,
    show_default=True,
    callback=finite,
    help="The older share of each history's reviewed changes to learn from.",
)
def fit_defaults(histories: tuple[Path, ...], out: Path, share: float) -> None:
    """Refit the weights that coralbot ships."""
    from coralbot.exporters.bundle import is_default_weights, write_default_weights
    from coralbot.importers.sources import read_changes
    from coralbot.training import require_torch

    check_replaceable(out, is_default_weights, "file of weights")
    require_torch("Fitting")
    from coralbot.training.reviewers.default_weights import examples_from, fit_default_weights

    examples = []
    for path in histories:
        echo_progress(f"Gathering evidence from {path}")
        examples.append(examples_from(read_changes(path), share))
    echo_progress(f"Fitting the network on {sum(map(len, examples)):,} examples")
    names = [path.name.partition(".")[0] for path in histories]
    write_default_weights(fit_default_weights(examples), examples[0][0].feature_names, names, out)
    click.echo(f"Wrote {out}.")
