"""The `evaluate` command: scoring reviewer suggestions on a replayed history."""

from pathlib import Path

import click
from tqdm import tqdm

from coralbot.cli.data import apply_rules, with_current_rules
from coralbot.cli.options import (
    OUTPUT,
    SOURCE,
    check_outputs,
    common_options,
    echo_json,
    echo_progress,
    finite,
)
from coralbot.domain import Change, UserError
from coralbot.domain.choice import DEFAULT_STRENGTH
from coralbot.evaluation.metrics import MIN_SAMPLE, Prediction, balanced, to_json_line
from coralbot.evaluation.replay import CALIBRATED, DESCRIPTIONS, Rankers, check_names
from coralbot.evaluation.results import measure
from coralbot.evaluation.splits import Split, split_history
from coralbot.evaluation.table import as_text
from coralbot.importers.history import reconcile
from coralbot.importers.sources import read_changes
from coralbot.storage.data_folder import DataFolder

DEFAULT_RANKER = "coralbot"
SIMPLE_RULES = ("most-active", "whodo")
BACKFILL_ADVICE = (
    "A git clone does not record who reviewed a squashed or rebased pull request, "
    "but `coralbot backfill URL` fetches the reviews from the forge."
)


class _CommandWithRankerList(click.Command):
    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Rankers"):
            formatter.write_dl(list(DESCRIPTIONS.items()))
        super().format_epilog(ctx, formatter)


@click.command(
    cls=_CommandWithRankerList, epilog="\b\nExample:\n  coralbot evaluate history.jsonl --report report.html"
)
@click.argument("history", required=False, type=SOURCE)
@click.option(
    "--ranker",
    "rankers",
    metavar="NAME",
    multiple=True,
    default=[DEFAULT_RANKER],
    show_default=True,
    help="What to replay. Repeat it to compare others with the first.",
)
@click.option(
    "--test-share",
    metavar="SHARE",
    type=click.FloatRange(0, 1, min_open=True),
    default=0.2,
    show_default=True,
    callback=finite,
    help="The share of the reviewed changes to test.",
)
@click.option(
    "--validation", is_flag=True, help="Cut the test set off, and test the newest fifth of what is left."
)
@click.option(
    "--split",
    "split_by",
    type=click.Choice(["time", "random"]),
    default="time",
    show_default=True,
    help="Test the newest changes, or a random draw as the Coral paper does, which shows the future.",
)
@click.option(
    "--balance",
    "strength",
    metavar="[STRENGTH]",
    type=click.FloatRange(0),
    is_flag=False,
    flag_value=DEFAULT_STRENGTH,
    default=0.0,
    callback=finite,
    help=f"Score whom the bot would choose, at strength {DEFAULT_STRENGTH} unless one is given.",
)
@click.option("--predictions", metavar="OUT.jsonl", type=OUTPUT, help="Write the first ranker's rankings.")
@click.option("--report", metavar="OUT.html", type=OUTPUT, help="Write a page with plots, to pass on.")
@common_options
def evaluate(
    history: Path | None,
    rankers: tuple[str, ...],
    test_share: float,
    validation: bool,
    split_by: str,
    strength: float,
    predictions: Path | None,
    report: Path | None,
    data: Path,
    tenant: str | None,
    as_json: bool,
) -> None:
    """Replay a history, and score the reviewers that would have been suggested.

    HISTORY is a history file or a git clone. Without it, the imported graph is replayed.
    """
    names, is_random = list(dict.fromkeys(rankers)), split_by == "random"
    check_names(names, is_random)
    if report and len(names) == 1 and not is_random:
        names += [name for name in SIMPLE_RULES if name not in names]
    source, changes = _read(history, data, tenant, [path for path in (predictions, report) if path])
    split = _split(changes, test_share, is_random, validation)
    predicted = _predict(split, names, with_areas=strength > 0)
    results = measure(split, predicted, CALIBRATED, strength)
    if predictions:
        predictions.write_text("".join(map(to_json_line, balanced(predicted[names[0]], strength))))
        echo_progress(f"Wrote {click.format_filename(predictions)}")
    if report:
        # Only a report needs matplotlib, which is slow to load.
        from coralbot.evaluation.report import as_html

        report.write_text(as_html(results, source), encoding="utf-8")
        echo_progress(f"Wrote {click.format_filename(report)}")
    if as_json:
        echo_json(results.to_json())
    else:
        click.echo(as_text(results))


def _read(
    history: Path | None, data: Path, tenant: str | None, outputs: list[Path]
) -> tuple[str, list[Change]]:
    """Check that the outputs can be written, and return the history's name and its changes."""

    if history:
        check_outputs(outputs, [history])
        echo_progress(f"Reading {click.format_filename(history)}")
        return click.format_filename(history.resolve().name), apply_rules(read_changes(history))
    imported = DataFolder(data).existing_tenant(tenant)
    check_outputs(outputs, list(imported.folder.glob("graph.db*")))
    echo_progress(f"Reading the tenant {imported.display_name}")
    return f"the tenant {imported.display_name}", reconcile(with_current_rules(imported).graph.changes())


def _split(changes: list[Change], share: float, is_random: bool, is_validation: bool) -> Split:
    """Split the history, and refuse a test set too small for its figures to mean anything."""

    try:
        split = split_history(changes, share, is_random=is_random, is_validation=is_validation)
    except UserError as error:
        raise UserError(f"{error} {BACKFILL_ADVICE}") from error
    if len(split.tested) >= MIN_SAMPLE:
        return split
    reviewed = len(split_history(changes, 1).tested)
    option = "Leave out --validation" if is_validation else "Raise --test-share"
    remedy = f"{option}, or use" if reviewed >= MIN_SAMPLE else "Use"
    raise UserError(
        f"Too few changes to test: {len(split.tested)}, and at least {MIN_SAMPLE} are needed. "
        f"Changes with a reviewer: {reviewed:,} of {len(changes):,}. "
        f"{remedy} a history with more reviews. {BACKFILL_ADVICE}"
    )


def _predict(split: Split, names: list[str], with_areas: bool) -> dict[str, list[Prediction]]:
    rankers = Rankers(split, with_areas)
    predicted = {}
    for name in names:
        with tqdm(total=len(split.tested), desc=name, unit=" changes", mininterval=0.5) as progress:
            predicted[name] = rankers.predict(name, progress.update)
    return predicted
