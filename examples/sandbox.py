"""A sandbox on which to rehearse an installation. docs/quickstart.md has the steps."""

import itertools
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import click

from coralbot.domain import Repo
from coralbot.domain.sync import TenantStatus
from coralbot.sandbox.github.sandbox import GitHubSandbox
from coralbot.sandbox.gitlab.sandbox import GitLabSandbox
from coralbot.sandbox.playback import put_history
from coralbot.sandbox.sample import generate_history
from coralbot.sandbox.state import Pull

REPOS = ("example/shop", "example/pilot")
FILES = ("src/auth/token.py", "src/auth/session.py")
PROMPT = f"Type `open REPOSITORY` or `draft REPOSITORY`, with {' or '.join(REPOS)}. Ctrl-C stops."


@click.command()
@click.argument("forge", type=click.Choice(["github", "gitlab"]))
@click.option("--bot-url", default="http://127.0.0.1:8000", help="Where `coralbot serve` will listen.")
def main(forge: str, bot_url: str) -> None:
    """Run a sandbox with two repositories of generated history, and open pull requests on it."""
    with GitHubSandbox() if forge == "github" else GitLabSandbox() as sandbox:
        history = generate_history(count=120, end=int(time.time()))
        put_history(sandbox, [replace(each, repo=Repo(REPOS[each.number % len(REPOS)])) for each in history])
        click.echo("In another terminal, in this folder, run:\n")
        click.echo(f"  coralbot setup {forge} {prepare_setup(sandbox)} --public-url {bot_url}\n\n{PROMPT}")
        pulls: list[Pull] = []
        threading.Thread(target=relay, args=(sandbox, pulls), daemon=True).start()
        numbers = itertools.count(len(history) + 1)
        for line in sys.stdin:
            match line.split():
                case ["open" | "draft" as verb, name] if name in REPOS:
                    repo, is_draft = sandbox.state.repos[name], verb == "draft"
                    pull = sandbox.open_pull(
                        repo, next(numbers), "dev-2", "Cache tokens", "", FILES, is_draft
                    )
                    pulls.append(pull)
                    click.echo(f"Opened {sandbox.url_of(pull)}")
                case _:
                    click.echo(PROMPT)


def prepare_setup(sandbox: GitHubSandbox | GitLabSandbox) -> str:
    """Put the forge in its state before an installation, and return the arguments for `coralbot setup`."""
    if isinstance(sandbox, GitHubSandbox):
        sandbox.state.owner("example").standing = TenantStatus.REMOVED
        return f"--org example --url {sandbox.url}"
    Path("bot-token.txt").write_text(sandbox.bot_token)
    Path("owner-token.txt").write_text(sandbox.owner_token)
    return f"example --url {sandbox.site_url} --token-file bot-token.txt --admin-token-file owner-token.txt"


def relay(sandbox: GitHubSandbox | GitLabSandbox, pulls: list[Pull]) -> None:
    """Send webhooks to the hooks that set-up made, and print each new comment."""
    hooks = sandbox.registration if isinstance(sandbox, GitHubSandbox) else sandbox.hooks
    shown = set()
    while True:
        hooks.send_webhooks()
        for pull in pulls:
            for comment in pull.comments:
                if comment.id not in shown:
                    shown.add(comment.id)
                    click.echo(f"\nThe bot commented on {sandbox.url_of(pull)}:\n\n{comment.body}\n")
        time.sleep(0.2)


if __name__ == "__main__":
    main()
