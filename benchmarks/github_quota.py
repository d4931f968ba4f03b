"""What importing each HISTORY from the GitHub sandbox costs, by GitHub's formula for GraphQL points.

It also reads every hundredth pull request through REST, and counts those on which the two APIs differ.
With no HISTORY, 13,000 changes are generated.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from tabulate import tabulate

from benchmarks.figures import histories
from benchmarks.inputs import histories_argument
from coralbot.config.forges import GitHubSettings
from coralbot.domain import Change, Repo
from coralbot.forges.github.app import GitHubApp
from coralbot.forges.protocol import Forge
from coralbot.sandbox.github.sandbox import GitHubSandbox
from coralbot.sandbox.playback import put_history

HEADERS = ["History", "Pull requests", "Points", "Per 4,000 points", "Compared", "Differ"]


def imported(forge: Forge, repo: Repo) -> Iterator[Change]:
    page = forge.history(repo, None)
    yield from page.changes
    while page.cursor:
        page = forge.history(repo, page.cursor)
        yield from page.changes


def measure(name: str, history: list[Change]) -> list[object]:
    with GitHubSandbox() as github, TemporaryDirectory() as folder:
        github.access.hourly_limits["graphql"] = 10**9
        put_history(github, history)
        variables = github.environment(Path(folder))
        options = {name.partition("__")[2].lower(): value for name, value in variables.items()}
        app = GitHubApp(GitHubSettings.model_validate(options))
        changes, differences = [], []
        for forge in map(app.forge, app.tenants()):
            found = [change for each in forge.repositories() for change in imported(forge, each.repo)]
            changes += found
            for change in found[::100]:
                live = forge.pull_request(change.repo, change.number).change
                differences.append(replace(live, diff="") != change)
        points = sum(github.access.quota(owner, "graphql").used for owner in github.state.owners.values())
    return [name, len(changes), points, 4_000 * len(changes) // points, len(differences), sum(differences)]


@click.command(help=__doc__)
@histories_argument
def main(paths: tuple[Path, ...]) -> None:
    with TemporaryDirectory() as folder:
        rows = [measure(*each) for each in histories(paths, Path(folder))]
    click.echo(tabulate(rows, HEADERS, "github", intfmt=",") + "\n")


if __name__ == "__main__":
    main()
