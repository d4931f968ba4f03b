"""The commands that connect the bot to a forge."""

import json
import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from coralbot.cli.options import echo_json, echo_progress, json_option
from coralbot.domain import ForgeKind, UserError

if TYPE_CHECKING:
    from coralbot.config.forges import GitLabAccess
    from coralbot.forges.github.schemas import NewApp
    from coralbot.setup.github import Registration
    from coralbot.setup.gitlab import Hooked

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FLOW_SECONDS = 3_600

public_url_option = click.option(
    "--public-url",
    metavar="URL",
    help="Where the forge can reach `coralbot serve`. Without it, the bot polls.",
)
ca_file_option = click.option(
    "--ca-file", type=FILE, help="The certificate of the forge's private authority."
)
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
    from coralbot.forges.addresses import ForgeSite
    from coralbot.setup import addresses, settings_file
    from coralbot.setup.github import Registration, checked_ca_file, code_in

    site_url = addresses.clean_url(url, "--url", allow_http).removesuffix("/api/v3")
    site = ForgeSite(ForgeKind.GITHUB, site_url.replace("//api.", "//").replace("//www.", "//"), ())
    hook_url = addresses.hook_url(site.kind, public_url, site.url, allow_http) if public_url else None
    ca_file = checked_ca_file(settings_file.held("github").get("ca_file", ca_file))
    registration = Registration(site, org, hook_url, ca_file)
    registration.check()
    if code:
        files = registration.save(app := registration.convert(code_in(code)))
    else:
        app, files = _register_in_browser(registration, name, host, port, not no_browser)
    click.echo(f"Registered {app.slug}. Its credentials are in {files[0]} and {files[1]}.")
    click.echo(f"Install it on your repositories: {app.install_url}")
    click.echo(_last_words(site.kind, hook_url))


def _register_in_browser(
    registration: "Registration", name: str | None, host: str, port: int, opens_browser: bool
) -> tuple["NewApp", list[Path]]:
    import threading
    import webbrowser
    from urllib.parse import urlsplit

    from coralbot.webhooks.setup import ManifestFlow
    from coralbot.webhooks.threaded import LOOPBACK, ThreadedServer

    flow = ManifestFlow(
        registration.manifest(name), registration.form_url, registration.convert, registration.save
    )
    try:
        server = ThreadedServer(flow.app, host, port)
    except OSError as error:
        raise UserError(f"Cannot listen: {error.strerror}. Choose another --host or --port.") from error
    with server:
        link, bound = server.url + flow.start_path, urlsplit(server.url).port
        echo_progress(f"Open this link in a browser that is signed in to {registration.site.url}:\n")
        echo_progress(f"  {link}\n")
        echo_progress("If the browser is on another machine, first run this there:\n")
        echo_progress(f"  ssh -N -L {bound}:{LOOPBACK}:{bound} THIS-SERVER\n")
        # Over SSH a text browser would take the terminal. Opening some others blocks until they close.
        if opens_browser and "SSH_CONNECTION" not in os.environ:
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
        return flow.wait(FLOW_SECONDS)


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
    from coralbot.forges.protocol import ForgeError
    from coralbot.setup import addresses, settings_file
    from coralbot.setup import gitlab as steps

    held = settings_file.held("gitlab")
    access = _gitlab_access(held, url, token_file, ca_file, allow_http)
    hook_url = public_url and addresses.hook_url(ForgeKind.GITLAB, public_url, access.base_url, allow_http)
    if paths and not hook_url:
        raise UserError("Hooks need --public-url. To poll, name no group or project: the bot finds its own.")
    bot, admin = Admin(access), Admin(with_token(access, admin_token_file))
    hooked: list[Hooked] = []
    try:
        login, joined = bot.login(), bot.joined()
        steps.check_token(bot)
        places = steps.find_places(admin, paths, access.base_url) or joined
        if steps.save(access, held, takes_webhooks=bool(hook_url)):
            echo_progress("Saved the settings in coralbot.yaml. If the bot is running, restart it.")
        if hook_url:
            secret = settings_file.held("gitlab")["webhook_secret"].strip()
            hooks = steps.Hooks(admin, hook_name(login), hook_url, secret)
            for each in hooks.put_all(places, may_use_groups=not project_hooks):
                hooked.append(each)
                echo_progress(f"{each.outcome:<8} {each.name}{' (group)' if each.is_group else ''}")
    except ForgeError as error:
        raise UserError(f"Set-up stopped, and is safe to run again. {error}.") from error
    _report_hooks(login, len(joined), hooked, hook_url, as_json)


def _report_hooks(login: str, joined: int, hooked: list["Hooked"], url: str | None, as_json: bool) -> None:
    failures = [f"\n  {each.name}: {each.error}." for each in hooked if each.error]
    if as_json:
        echo_json({"account": login, "projects": joined, "url": url, "hooks": [asdict(x) for x in hooked]})
    else:
        click.echo(f"Projects that {login} has joined: {joined:,}. Add it to any other as a Developer.")
        if url:
            click.echo(f"Hooks in place: {len(hooked) - len(failures):,}.")
        if not failures:
            click.echo(_last_words(ForgeKind.GITLAB, url))
    if failures:
        raise UserError(f"These have no hook, so only sweeps find their changes:{''.join(failures)}")


def _gitlab_access(
    held: dict[str, str], url: str | None, token_file: Path | None, ca_file: Path | None, allows_http: bool
) -> "GitLabAccess":
    """A token that is already set goes only to the address that is set beside it."""
    from coralbot.forges.gitlab.server import checked_access
    from coralbot.setup.addresses import clean_url

    if not (url or "url" in held):
        raise UserError("Say which GitLab with --url, such as https://gitlab.com.")
    given = {"url": clean_url(url, "--url", allows_http)} if url else {}
    if token_file:
        given["token"] = _read_token(token_file)
    elif "token" not in held:
        if not sys.stdin.isatty():
            raise UserError("Give the bot's token with --token-file, or in CORALBOT_GITLAB__TOKEN.")
        given["token"] = click.prompt("The bot's access token", hide_input=True, err=True)
    kept, asked = (
        checked_access(values["url"], values["token"], values.get("ca_file", ca_file))
        for values in (given | held, held | given)
    )
    for name, is_same in (("url", kept.base_url == asked.base_url), ("token", kept.token == asked.token)):
        if not is_same:
            raise UserError(f"gitlab.{name} is already set to another, and set-up overwrites nothing.")
    return kept


def with_token(access: "GitLabAccess", file: Path | None) -> "GitLabAccess":
    from coralbot.forges.gitlab.server import checked_access

    return checked_access(access.base_url, _read_token(file), access.ca_file) if file else access


def _read_token(file: Path) -> str:
    """PowerShell's `>` writes UTF-16."""
    content = file.read_bytes()
    return content.decode(json.detect_encoding(content), errors="replace")


def _last_words(kind: ForgeKind, hook_url: str | None) -> str:
    from coralbot.setup.settings_file import takes_webhooks

    way = "Its hooks are as they were." if takes_webhooks(kind) else "Without hooks it polls."
    way = f"{hook_url} must lead to it." if hook_url else way
    return f"Start the bot with `coralbot serve`. {way} `coralbot doctor` checks the whole."
