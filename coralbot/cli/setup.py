"""The `setup` commands, which connect the bot to a forge. Each imports its forge's SDK when it runs."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from coralbot.cli.options import FILE, echo_json, echo_progress, json_option
from coralbot.config.forges import GitLabAccess
from coralbot.domain import ForgeKind, UserError
from coralbot.forges.addresses import ForgeSite
from coralbot.forges.errors import ForgeError
from coralbot.setup import addresses, settings_file

if TYPE_CHECKING:
    from coralbot.forges.github.schemas import NewApp
    from coralbot.setup.gitlab import HookResult


public_url_option = click.option(
    "--public-url",
    metavar="URL",
    help="Where the forge can reach `coralbot serve`. Without it, the bot polls.",
)
ca_file_option = click.option("--ca-file", type=FILE, help="The certificate of the forge's private CA.")
allow_http_option = click.option(
    "--allow-http", is_flag=True, help="Accept addresses that start with http://."
)
admin_token_option = click.option(
    "--admin-token-file",
    type=FILE,
    help="A file with a GitLab Maintainer's or Owner's token, for hooks alone. It is never stored.",
)


@click.group(epilog="\b\nExample:\n  coralbot setup github --org example")
def setup() -> None:
    """Connect the bot to GitHub or GitLab, and write its settings."""


@setup.command(
    epilog="\b\nExample:\n  coralbot setup github --org example --public-url https://coralbot.example.com"
)
@click.option("--org", metavar="NAME", help="The organisation that will own the App. Without it, you own it.")
@public_url_option
@click.option("--url", default="https://github.com", show_default=True, help="GitHub's own address.")
@ca_file_option
@allow_http_option
@click.option("--name", help="The App's name, under which its comments appear.")
@click.option("--host", default="127.0.0.1", show_default=True, help="Use 0.0.0.0 inside a container.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8765, show_default=True, help="The page's port."
)
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@click.option("--code", help="Finish with the code in the address bar, if GitHub's redirect did not load.")
def github(
    org: str | None,
    public_url: str | None,
    url: str,
    ca_file: Path | None,
    allow_http: bool,
    name: str | None,
    host: str,
    port: int,
    no_browser: bool,
    code: str | None,
) -> None:
    """Register a private GitHub App in the browser.

    Its key and secret are saved in the current folder, readable by you alone. No setting is overwritten.
    """
    from coralbot.setup.github import Registration, checked_ca_file, code_in

    site_url = addresses.clean_url(url, "--url", allow_http).removesuffix("/api/v3")
    site = ForgeSite(ForgeKind.GITHUB, site_url.replace("//api.", "//").replace("//www.", "//"), ())
    hook_url = addresses.hook_url(site.kind, public_url, site.url, allow_http) if public_url else None
    ca_file = checked_ca_file(settings_file.read_section("github").get("ca_file", ca_file))
    registration = Registration(site, org, hook_url, ca_file)
    registration.check()
    if code:
        app = registration.convert(code_in(code))
        _report_app(app, registration.save(app), hook_url)
        return
    with registration.in_browser(name, host, port, not no_browser, echo_progress) as (app, files):
        _report_app(app, files, hook_url)
        # This returns at once where there is no terminal.
        click.pause("The page in your browser stays open until you press a key.", err=True)


def _report_app(app: "NewApp", files: list[Path], hook_url: str | None) -> None:
    click.echo(f"Registered {app.slug}. Its credentials are in {files[0]} and {files[1]}.")
    click.echo(f"Install it on your repositories: {app.install_url}")
    click.echo(_next_steps(ForgeKind.GITHUB, hook_url))


@setup.command(
    epilog="\b\nExample:\n  coralbot setup gitlab example --url https://gitlab.com "
    "--public-url https://coralbot.example.com"
)
@click.argument("paths", metavar="[GROUP_OR_PROJECT]...", nargs=-1)
@click.option("--url", help="GitLab's own address. Needed the first time.")
@public_url_option
@click.option("--token-file", type=FILE, help="A file with the bot's token. Without it, you are asked.")
@admin_token_option
@ca_file_option
@allow_http_option
@click.option("--project-hooks", is_flag=True, help="Hook each project, even where a group hook would work.")
@json_option
def gitlab(
    paths: tuple[str, ...],
    url: str | None,
    public_url: str | None,
    token_file: Path | None,
    admin_token_file: Path | None,
    ca_file: Path | None,
    allow_http: bool,
    project_hooks: bool,
    as_json: bool,
) -> None:
    """Save the bot's token, and create or repair its hooks.

    With no group or project, it hooks each project that the bot's account has joined. A group gets one
    hook on a paid tier, and else one on each of its projects. It is safe to run again.
    """
    from coralbot.forges.gitlab.admin import Admin, hook_name
    from coralbot.setup import gitlab as steps

    saved = settings_file.read_section("gitlab")
    access = _gitlab_access(saved, url, token_file, ca_file, allow_http)
    hook_url = public_url and addresses.hook_url(ForgeKind.GITLAB, public_url, access.base_url, allow_http)
    if paths and not hook_url:
        raise UserError("Hooks need --public-url. To poll, name no group or project: the bot finds its own.")
    bot, admin = Admin(access), Admin(with_token(access, admin_token_file))
    results: list[HookResult] = []
    try:
        login, joined = bot.login(), bot.joined()
        steps.check_token(bot)
        targets = steps.find_targets(admin, paths, access.base_url) or joined
        if steps.save(access, saved, takes_webhooks=bool(hook_url)):
            echo_progress("Saved the settings in coralbot.yaml. If the bot is running, restart it.")
        if hook_url:
            secret = settings_file.read_section("gitlab")["webhook_secret"].strip()
            hooks = steps.HookInstaller(admin, hook_name(login), hook_url, secret)
            for each in hooks.put_all(targets, may_use_groups=not project_hooks):
                results.append(each)
                echo_progress(f"{each.outcome:<8} {each.name}{' (group)' if each.is_group else ''}")
    except ForgeError as error:
        raise UserError(f"Set-up stopped, and is safe to run again. {error}.") from error
    _report_hooks(login, len(joined), results, hook_url, as_json)


def _report_hooks(
    login: str, joined: int, results: list["HookResult"], url: str | None, as_json: bool
) -> None:
    failures = [f"\n  {each.name}: {each.error}." for each in results if each.error]
    if as_json:
        echo_json({"account": login, "projects": joined, "url": url, "hooks": list(map(asdict, results))})
    else:
        click.echo(f"Projects that {login} has joined: {joined:,}. Add it to any other as a Developer.")
        if url:
            click.echo(f"Hooks in place: {len(results) - len(failures):,}.")
        if not failures:
            click.echo(_next_steps(ForgeKind.GITLAB, url))
    if failures:
        raise UserError(f"These have no hook, so only sweeps find their changes:{''.join(failures)}")


def _gitlab_access(
    saved: dict[str, str], url: str | None, token_file: Path | None, ca_file: Path | None, allows_http: bool
) -> GitLabAccess:
    """Combine the options with the saved settings. A saved token is sent only to the saved address."""
    from coralbot.forges.gitlab.server import checked_access

    if not (url or "url" in saved):
        raise UserError("Say which GitLab with --url, such as https://gitlab.com.")
    given = {"url": addresses.clean_url(url, "--url", allows_http)} if url else {}
    if token_file:
        given["token"] = _read_token(token_file)
    elif "token" not in saved:
        if not sys.stdin.isatty():
            raise UserError("Give the bot's token with --token-file, or in CORALBOT_GITLAB__TOKEN.")
        given["token"] = click.prompt("The bot's access token", hide_input=True, err=True)
    current, requested = (
        checked_access(values["url"], values["token"], values.get("ca_file", ca_file))
        for values in (given | saved, saved | given)
    )
    if current.base_url != requested.base_url or current.token != requested.token:
        name = "url" if current.base_url != requested.base_url else "token"
        raise UserError(f"gitlab.{name} is already set to another, and set-up overwrites nothing.")
    return current


def with_token(access: GitLabAccess, file: Path | None) -> GitLabAccess:
    """Return the same access with the token in the file, if one is given."""
    from coralbot.forges.gitlab.server import checked_access

    return checked_access(access.base_url, _read_token(file), access.ca_file) if file else access


def _read_token(file: Path) -> str:
    # PowerShell's `>` writes UTF-16.
    content = file.read_bytes()
    return content.decode(json.detect_encoding(content), errors="replace")


def _next_steps(kind: ForgeKind, hook_url: str | None) -> str:
    if hook_url:
        hooks = f"{hook_url} must lead to it."
    elif settings_file.takes_webhooks(kind):
        hooks = "Its hooks are as they were."
    else:
        hooks = "Without hooks it polls."
    port = addresses.bot_port(hook_url)
    return (
        f"Start the bot with `{addresses.serve_command(port)}`. {hooks} `coralbot doctor` checks the whole.\n"
        f"Its status page is then at http://127.0.0.1:{port}/status/. "
        "Sign in with the setting operations.token, which a first set-up adds to coralbot.yaml."
    )
