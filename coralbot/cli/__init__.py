"""The command line. Each command imports what is heavy inside its own body, so that --help is quick."""

from typing import Any

import click

from coralbot.cli.backfill import backfill
from coralbot.cli.demo import demo
from coralbot.cli.evaluate import evaluate
from coralbot.cli.evaluate_labels import evaluate_labels
from coralbot.cli.explain import explain
from coralbot.cli.glossary import glossary
from coralbot.cli.importing import import_history
from coralbot.cli.jobs import jobs
from coralbot.cli.label import label
from coralbot.cli.models import models, snapshot
from coralbot.cli.options import data_option, tenant_option
from coralbot.cli.serve import serve, web, worker
from coralbot.cli.settings import settings
from coralbot.cli.status import status
from coralbot.cli.suggest import suggest
from coralbot.cli.train import fit_defaults, train
from coralbot.cli.train_labels import train_labels
from coralbot.domain import UserError
from coralbot.storage import StorageError


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (UserError, OSError) as error:
            raise click.ClickException(str(error)) from error
        except UnicodeEncodeError as error:
            raise click.ClickException(f"{error.object!r} cannot be written as {error.encoding}.") from error
        except StorageError as error:
            raise click.ClickException(f"The database is unavailable: {error}.") from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="coralbot")
@data_option
@tenant_option
def main(**shared_options: object) -> None:
    """Suggest reviewers for pull requests."""


main.add_command(import_history)
main.add_command(evaluate)
main.add_command(suggest)
main.add_command(train)
main.add_command(fit_defaults)
main.add_command(glossary)
main.add_command(label)
main.add_command(train_labels)
main.add_command(evaluate_labels)
main.add_command(serve)
main.add_command(web)
main.add_command(worker)
main.add_command(status)
main.add_command(demo)
main.add_command(backfill)
main.add_command(explain)
main.add_command(jobs)
main.add_command(settings)
main.add_command(models)
main.add_command(snapshot)
