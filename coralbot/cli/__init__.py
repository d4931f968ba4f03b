"""The command line: the table of commands. A command's module is imported only when the command is used."""

import click

from coralbot.cli.group import MAINTAINER_TOOLS, CommandGroup
from coralbot.cli.options import data_option, tenant_option

# Under each heading of the help page: a command's name, its `module:function` and its one-line summary.
SECTIONS = {
    "Try it": {
        "demo": ("demo:demo", "Watch the bot work on a local stand-in for a forge."),
        "suggest": ("suggest:suggest", "Suggest reviewers for a change or the current branch."),
        "backfill": ("backfill:backfill", "Fetch history from a forge with a read-only token."),
        "evaluate": ("evaluate:evaluate", "Replay a history, and score the suggested reviewers."),
    },
    "Install and run it": {
        "setup": ("setup:setup", "Connect the bot to GitHub or GitLab."),
        "serve": ("serve:serve", "Run the bot: the web server and the worker."),
        "doctor": ("doctor:doctor", "Check the installation, and say how to fix it."),
        "settings": ("settings:settings", "Check settings files, and list what they may hold."),
    },
    "See how it is doing": {
        "status": ("status:status", "Show repositories, models and the queue."),
        "explain": ("status:explain", "Tell what the bot did on one pull request, and why."),
        "report": ("report:report", "Show whether the bot is helping."),
        "survey": ("survey:survey", "Report on the opt-in survey, or export its answers."),
    },
    "Operate it": {
        "pause": ("jobs:pause", "Stop work, and keep storing webhooks."),
        "resume": ("jobs:resume", "End a pause."),
        "jobs": ("jobs:jobs", "List and retry jobs that failed."),
        "web": ("serve:web", "Run only the web server."),
        "worker": ("serve:worker", "Run only the worker."),
        "completion": ("group:completion", "Print a shell's completion script."),
    },
    "Manage its data": {
        "import": ("import_export:import_history", "Add history files and git clones."),
        "export": ("import_export:export", "Write the graph as a history file or GraphML."),
        "backup": ("backup:backup", "Write all data and models to one file."),
        "restore": ("backup:restore", "Unpack a backup into an empty data folder."),
        "people": ("people:people", "Export, erase or link one person's data."),
    },
    "Train its models": {
        "train": ("train:train", "Train a model, and serve it if it passes the gate."),
        "snapshot": ("models:snapshot", "Write all that training on another host needs."),
        "models": ("models:models", "List, promote, roll back and import models."),
    },
    "Work with labels": {
        "label": ("label:label", "Forecast a change's tags and review effort."),
        "train-labels": ("train_labels:train_labels", "Train the label model, also from a file."),
        "evaluate-labels": (
            "evaluate_labels:evaluate_labels",
            "Train and score the label model on a history.",
        ),
        "glossary": ("glossary:glossary", "Gather definitions for the label model."),
    },
    MAINTAINER_TOOLS: {
        "fit-defaults": ("train:fit_defaults", "Refit the weights that coralbot ships."),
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
