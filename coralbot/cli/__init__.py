"""The command line. Each command imports what is heavy inside its own body, so that --help is quick."""

import click

from coralbot.cli.backfill import backfill
from coralbot.cli.backup import backup, restore
from coralbot.cli.completion import completion
from coralbot.cli.demo import demo
from coralbot.cli.doctor import doctor
from coralbot.cli.evaluate import evaluate
from coralbot.cli.evaluate_labels import evaluate_labels
from coralbot.cli.explain import explain
from coralbot.cli.export import export
from coralbot.cli.fit_defaults import fit_defaults
from coralbot.cli.glossary import glossary
from coralbot.cli.group import CommandGroup
from coralbot.cli.importing import import_history
from coralbot.cli.jobs import jobs, pause, resume
from coralbot.cli.label import label
from coralbot.cli.models import models, snapshot
from coralbot.cli.options import data_option, tenant_option
from coralbot.cli.people import people
from coralbot.cli.report import report
from coralbot.cli.serve import serve, web, worker
from coralbot.cli.settings import settings
from coralbot.cli.setup import setup
from coralbot.cli.status import status
from coralbot.cli.suggest import suggest
from coralbot.cli.survey import survey
from coralbot.cli.train import train
from coralbot.cli.train_labels import train_labels

SECTIONS: dict[str, dict[click.Command, str]] = {
    "Try it": {
        demo: "Watch the bot work on a local stand-in for a forge.",
        suggest: "Suggest reviewers for a change or the current branch.",
        label: "Forecast a change's tags and review effort.",
    },
    "Install it": {
        setup: "Connect the bot to GitHub or GitLab.",
        settings: "Check settings files, and list what they may hold.",
        doctor: "Check the installation, and say how to fix it.",
        completion: "Print a shell's completion script.",
    },
    "Run it": {
        serve: "Run the bot: the web server and the worker.",
        web: "Run only the web server.",
        worker: "Run only the worker.",
        pause: "Stop work, and keep storing webhooks.",
        resume: "End a pause.",
        jobs: "List and retry jobs that failed.",
    },
    "See how it is doing": {
        status: "Show repositories, models and the queue.",
        explain: "Tell what the bot did on one pull request, and why.",
        report: "Show whether the bot is helping.",
        survey: "Report on the opt-in survey, or export its answers.",
    },
    "Look after its data": {
        import_history: "Add history files and git clones.",
        backfill: "Fetch history from a forge with a read-only token.",
        export: "Write the graph as a history file or GraphML.",
        backup: "Write all data and models to one file.",
        restore: "Unpack a backup into an empty data folder.",
        people: "Export, erase or link one person's data.",
    },
    "Train its models": {
        train: "Train a model, and serve it if it passes the gate.",
        train_labels: "Train the label model, also from a file.",
        snapshot: "Write all that training on another host needs.",
        models: "List, promote, roll back and import models.",
        glossary: "Gather definitions for the label model.",
        fit_defaults: "Refit the weights that coralbot ships.",
    },
    "Measure its accuracy": {
        evaluate: "Replay a history, and score the suggested reviewers.",
        evaluate_labels: "Train and score the label model on a history.",
    },
}


@click.group(
    cls=CommandGroup,
    sections=SECTIONS,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="\b\nExample:\n  coralbot demo\n  coralbot setup github --help",
)
@click.version_option(package_name="coralbot")
@data_option
@tenant_option
def main(**shared_options: object) -> None:
    """Suggest reviewers and labels for pull requests on GitHub and GitLab."""
