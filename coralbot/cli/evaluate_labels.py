"""The `evaluate-labels` command: training and scoring the label model on a history."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coralbot.cli.data import with_current_rules
from coralbot.cli.label_options import LabelOptions, training_options
from coralbot.cli.options import (
    OUTPUT,
    SOURCE,
    check_outputs,
    data_option,
    echo_json,
    echo_progress,
    json_option,
    tenant_option,
)
from coralbot.domain import UserError
from coralbot.evaluation.metrics import MIN_SAMPLE
from coralbot.storage.data_folder import DataFolder
from coralbot.training import require_torch
from coralbot.training.holdout import recent_changes

if TYPE_CHECKING:
    from coralbot.evaluation.labels.trial import LabelResults

DESIGNS = ("a", "b", "c", "d", "e")


@click.command(
    "evaluate-labels", epilog="\b\nExample:\n  coralbot evaluate-labels history.jsonl --tags 'area/*'"
)
@click.argument("source", required=False, type=SOURCE)
@click.option("--predictions", metavar="OUT.jsonl", type=OUTPUT, help="Write the blend's answers.")
@click.option(
    "--validation", is_flag=True, help="Cut the test set off, and test the newest fifth of what is left."
)
@click.option(
    "--tags", "patterns", metavar="PATTERN", multiple=True, help="Score only these tags. Repeatable."
)
@click.option(
    "--random-folds",
    metavar="N",
    type=click.IntRange(1, 10),
    help="Average over N of the paper's ten random folds, which show the future.",
)
@click.option(
    "--ablation",
    "designs",
    type=click.Choice([*DESIGNS, "all"]),
    multiple=True,
    help="The paper's prompt designs: (a) whole, (b) no knowledge, (c) b with an irrelevant prompt, "
    "(d) b with irrelevant words for code; and (e) b with no code. Repeatable.",
)
@click.option(
    "--limit",
    metavar="N",
    type=click.IntRange(1),
    help="Learn from the last N requests before the cut, and test the first N after it.",
)
@training_options
@data_option
@tenant_option
@json_option
def evaluate_labels(
    source: Path | None,
    predictions: Path | None,
    validation: bool,
    patterns: tuple[str, ...],
    random_folds: int | None,
    designs: tuple[str, ...],
    limit: int | None,
    data: Path,
    tenant: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Train the label model on the older four fifths of SOURCE, and score it on the rest.

    SOURCE is a history, a question file or a Posts.xml. Without it, the tenant's pull requests are used.
    """

    choices, outputs = LabelOptions(**options), [predictions] if predictions else []
    if source:
        check_outputs(outputs, [source])
        items, terms = choices.read(source), choices.terms(source, None)
    else:
        graph = with_current_rules(DataFolder(data).existing_tenant(tenant)).graph
        check_outputs(outputs, list(data.rglob("graph.db*")))
        items, terms = recent_changes(graph), choices.terms(None, graph)
    require_torch("Evaluating labels")
    # These need the `train` extra, which --help and the checks above do without.
    from coralbot.evaluation.labels import methods
    from coralbot.evaluation.labels.trial import run_trial
    from coralbot.training.device import process_group

    items = methods.older(items) if validation else items
    if random_folds:
        chosen = methods.random_folds(items, choices.overrides, patterns)[:random_folds]
    else:
        chosen = [methods.time_fold(items, choices.overrides, patterns)]
    chosen = [fold.limited_to(limit) for fold in chosen] if limit else chosen
    designs = DESIGNS if "all" in designs else tuple(dict.fromkeys(designs))
    with process_group():
        outcome = run_trial(chosen, terms, choices.preset, designs, echo_progress)
    if outcome is None:
        return
    results, lines = outcome
    results = without_small_samples(results)
    if predictions:
        predictions.write_text("".join(lines))
        echo_progress(f"Wrote {click.format_filename(predictions)}")
    if as_json:
        echo_json(asdict(results))
    else:
        _show(results, validation, bool(random_folds))


def without_small_samples(results: "LabelResults") -> "LabelResults":
    """Drop each figure that rests on too few requests, and fail if neither forecast can be scored."""

    if max(results.tagged, results.settled) < MIN_SAMPLE:
        raise UserError(
            f"Too few requests to test: {results.tagged} have a scored tag and {results.settled} a known "
            f"necessity, and at least {MIN_SAMPLE} are needed. `coralbot backfill URL` fetches more history."
        )

    def large_enough(figures: dict[str, float]) -> dict[str, float]:
        sizes = {name: results.settled if "necessity" in name else results.tagged for name in figures} | {
            "sure_tag_share": results.tested,
            "sure_tag_precision": round(results.tested * figures.get("sure_tag_share", 0)),
            "sure_necessity_precision": round(results.settled * figures.get("sure_necessity_share", 0)),
        }
        return {name: value for name, value in figures.items() if sizes[name] >= MIN_SAMPLE}

    return replace(results, methods={name: large_enough(each) for name, each in results.methods.items()})


def _show(results: "LabelResults", is_validation: bool, is_random: bool) -> None:
    from coralbot.evaluation.labels.ablation import as_table
    from coralbot.evaluation.labels.figures import as_tables

    tagged = f"{results.tagged:,} have one of the {results.tags} scored tags"
    click.echo(
        f"{'Validated on' if is_validation else 'Tested'} {results.tested:,} requests: "
        f"{tagged if results.tags else 'no tag is used often enough to score'}, "
        f"and {results.settled:,} have a known necessity."
    )
    if is_random:
        click.echo("The folds are random, so the models saw the future. Expect less in real use.")
    if results.workflow_labels:
        click.echo(f"Left out as workflow labels: {', '.join(results.workflow_labels)}.")
    for answer, reason in dict.fromkeys(item for run in results.runs for item in run.off.items()):
        click.echo(f"The bot would switch its forecast of {answer} off: {reason}.")
    click.echo(f"Training took {sum(run.seconds for run in results.runs):,.0f} s.\n")
    click.echo(as_tables(results.methods))
    if results.ablation:
        click.echo(f"\n{as_table(results.ablation)}")
