"""The `backfill` command: importing history from a forge's API."""

import os
import re
import sys
import time
from pathlib import Path
from typing import Any

import click
from tqdm import tqdm

from coralbot.bot.sync.backfill import Backfill, with_retries
from coralbot.cli.data import with_current_rules
from coralbot.cli.options import FILE, common_options, echo_json, echo_progress
from coralbot.domain import ForgeKind, Repo, UserError
from coralbot.forges.addresses import ForgeSite, read_site
from coralbot.forges.errors import ForgeError
from coralbot.forges.protocol import Archive
from coralbot.storage.data_folder import LOCAL_TENANT, DataFolder
from coralbot.storage.queue import Queue
from coralbot.storage.state import BotState

TOKEN_VARIABLE = "CORALBOT_BACKFILL_TOKEN"


@click.command(
    epilog="\b\nExample:\n  coralbot backfill https://github.com/example/shop && coralbot evaluate\n"
    "  coralbot backfill https://git.example.com/platform --forge gitlab --token-file token.txt"
)
@click.argument("urls", metavar="URL...", nargs=-1, required=True)
@click.option("--token-file", type=FILE, help=f"A file that holds the token, in place of {TOKEN_VARIABLE}.")
@click.option(
    "--forge",
    type=click.Choice(ForgeKind, case_sensitive=False),
    help="Needed where the host's name does not say.",
)
@click.option("--base-url", metavar="URL", help="The address of a GitLab that is served under a sub-path.")
@click.option("--ca-file", type=FILE, help="The certificate of the host's private CA.")
@common_options
def backfill(
    urls: tuple[str, ...],
    token_file: Path | None,
    forge: ForgeKind | None,
    base_url: str | None,
    ca_file: Path | None,
    data: Path,
    tenant: str | None,
    as_json: bool,
) -> None:
    """Import pull requests from GitHub or GitLab with a read-only token.

    Each URL is a repository's, or an owner's or group's. It resumes where it stopped, and a later run
    fetches only what has changed. History goes to the tenant "local" unless another is named.

    The token is read from CORALBOT_BACKFILL_TOKEN or --token-file. GITHUB_TOKEN serves for github.com
    alone, and GITLAB_TOKEN for gitlab.com.
    """

    site = read_site(urls, forge, base_url)
    archive = _archive(site, _token(site, token_file), ca_file)
    try:
        repos = with_retries(lambda: _repositories(archive, site), echo_progress)
    except ForgeError as error:
        raise UserError(f"Cannot read from {site.host}: {error}. Check the URL and the token.") from error
    folder = DataFolder(data)
    target = with_current_rules(folder.tenant(LOCAL_TENANT if tenant is None else tenant))
    backfills, state = Queue.open(folder).backfills, BotState.open(folder)
    results = [_import(Backfill(archive, repo, target, backfills, state)) for repo in repos]
    total = target.graph.count_changes()
    if as_json:
        echo_json({"tenant": target.name, "repositories": results, "total": total})
    else:
        click.echo(f"Fetched {sum(each['fetched'] for each in results):,} pull requests.")
        click.echo(
            f"The tenant {target.display_name} now holds {total:,}. "
            "`coralbot evaluate` scores the bot on them."
        )
    if failures := [f"\n  {each['name']}: {each['error']}" for each in results if each["error"]]:
        raise UserError(f"These are incomplete. Run this again to resume them.{''.join(failures)}")


def _token(site: ForgeSite, file: Path | None) -> str:
    # The usual variables are for the public services, so no other host may be sent them.
    variables = [TOKEN_VARIABLE, *([f"{site.kind.upper()}_TOKEN"] if site.is_public_service else [])]
    if file:
        token = file.read_text("utf-8-sig", errors="replace").strip()
    elif not (token := next(filter(None, map(os.environ.get, variables)), "").strip()):
        raise UserError(
            f"Put a read-only token for {site.host} in {' or '.join(variables)}, or use --token-file."
        )
    if not re.fullmatch(r"[!-~]+", token):
        raise UserError(f"{file or 'The variable'} must hold the token alone, on one line of UTF-8 text.")
    return token


def _archive(site: ForgeSite, token: str, ca_file: Path | None) -> Archive:
    """Connect to the forge. Only its own SDK is imported, since each is slow to load."""
    match site.kind:
        case ForgeKind.GITHUB:
            from coralbot.forges.github import app

            return app.archive_for(site.github_api_url, token, ca_file)
        case ForgeKind.GITLAB:
            from coralbot.forges.gitlab import server

            return server.archive_for(site.url, token, ca_file)


def _repositories(archive: Archive, site: ForgeSite) -> list[Repo]:
    found: dict[str, Repo] = {}
    for path in site.paths:
        if "/" in path and (listing := archive.repository(Repo(path, site.host))):
            listings = [listing]
        else:
            below = f"{path.lower()}/"
            listings = [each for each in archive.repositories() if each.repo.name.lower().startswith(below)]
        if not listings:
            raise UserError(
                f"The token can read no repository at {site.url}/{path}. An owner's or group's URL covers "
                "only those that the token's account is a member of; name any other by its own URL."
            )
        found.update((each.repo.key, each.repo) for each in listings)
    return list(found.values())


def _import(backfill: Backfill) -> dict[str, Any]:
    """Backfill one repository with a progress bar, and return its row of the result."""

    def log(message: str) -> None:
        tqdm.write(message, file=sys.stderr)

    name, error, changed = backfill.repo.name, None, 0
    progress = before = backfill.progress(int(time.time()))
    try:
        if not progress.is_done:
            with tqdm(desc=name, initial=progress.imported, total=progress.total, unit=" changes") as bar:
                while not progress.is_done:
                    progress = with_retries(lambda: backfill.step(before.started_at), log)
                    bar.total = progress.total and max(progress.total, progress.imported)
                    bar.update(progress.imported - bar.n)
        if before.has_begun:
            changed = with_retries(lambda: backfill.catch_up(int(time.time())), log)
            log(f"{name}: {changed:,} changed since the last run.")
    except ForgeError as failure:
        error = str(failure)
    return {"name": name, "fetched": progress.imported - before.imported + changed, "error": error}
