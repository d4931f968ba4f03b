"""Registering a GitHub App, and saving its credentials."""

import os
import re
import secrets
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import TypeAdapter, ValidationError

from coralbot.config import ENV_PREFIX, SETTINGS_FILE
from coralbot.config.field_types import CaFile
from coralbot.config.forges import PUBLIC_API_URL
from coralbot.domain import HOUR, UserError
from coralbot.forges.addresses import ForgeSite
from coralbot.forges.errors import ForgeError, Refused
from coralbot.forges.github import manifest
from coralbot.forges.github.schemas import NewApp
from coralbot.forges.http import Untrusted, seconds_ahead_of
from coralbot.setup import settings_file
from coralbot.setup.addresses import bot_port, serve_command
from coralbot.setup.settings_file import Additions, with_settings
from coralbot.webhooks.setup import ManifestFlow
from coralbot.webhooks.threaded import LOOPBACK, ThreadedServer

MAX_NAME_LENGTH = 34
BROWSER_TIMEOUT_SECONDS = HOUR
_CREDENTIALS = ("app_id", "private_key_file", "webhook_secret")


def checked_ca_file(path: Path | str | None) -> Path | None:
    try:
        return TypeAdapter[Path | None](CaFile | None).validate_python(path)
    except ValidationError as error:
        raise UserError(f"GitHub's CA file: {error.errors()[0]['ctx']['error']}.") from None


def code_in(pasted: str) -> str:
    """Return the code from whatever part of the address bar was pasted."""
    return pasted.rpartition("code=")[2].partition("&")[0].strip()


@dataclass(frozen=True)
class Registration:
    """A GitHub App that is about to be registered. With no `hook_url`, the bot polls."""

    site: ForgeSite
    organisation: str | None
    hook_url: str | None
    ca_file: Path | None

    def manifest(self, name: str | None) -> dict[str, Any]:
        # No two Apps on a host may share a name.
        default = f"coralbot-{self.organisation or secrets.token_hex(3)}"[:MAX_NAME_LENGTH]
        homepage = f"{self.site.url}/{self.organisation or ''}"
        is_server = self.site.github_api_url.endswith("/api/v3")
        return manifest.manifest_for(
            name or default, homepage, self.hook_url, self.organisation is not None, is_server
        )

    @property
    def form_url(self) -> str:
        return manifest.form_url(self.site.url, self.organisation)

    def flow(self, name: str | None) -> ManifestFlow:
        port = bot_port(self.hook_url)
        next_steps = {"serve_command": serve_command(port), "port": port}
        return ManifestFlow(self.manifest(name), self.form_url, self.convert, self.save, next_steps)

    def check(self) -> None:
        """Fail now on anything that would keep the key from being saved, since GitHub gives it only once."""
        if self.organisation is not None and not re.fullmatch(r"[\w-]{1,100}", self.organisation, re.ASCII):
            raise UserError("--org must be the organisation's name as it stands in its URL, such as example.")
        if urlsplit(self.site.url).path:
            raise UserError("--url must be the site's address with no path. Name an organisation with --org.")
        saved, api_url = settings_file.read_section("github"), self.site.github_api_url
        if taken := [name for name in _CREDENTIALS if name in saved]:
            raise UserError(
                f"github.{taken[0]} is already set, and set-up overwrites nothing. To register another App, "
                f"remove the github section of {SETTINGS_FILE} and any {ENV_PREFIX}GITHUB__ variables."
            )
        if str(saved.get("api_url", api_url)).rstrip("/").lower() != api_url:
            raise UserError(
                f"github.api_url is set, and is not {api_url}. Pass --url, or remove the setting."
            )
        settings_file.check_can_add(self._additions({"app_id": 1}))
        try:
            seconds_ahead_of(api_url, self.ca_file)
        except Untrusted as error:
            raise UserError(f"{error}. If a private CA signed it, pass --ca-file.") from error
        except ForgeError as error:
            raise UserError(f"{error}. Check --url, and this machine's DNS, firewall and proxy.") from error

    @contextmanager
    def in_browser(
        self, name: str | None, host: str, port: int, opens_browser: bool, echo: Callable[[str], None]
    ) -> Iterator[tuple[NewApp, list[Path]]]:
        """Serve GitHub's manifest flow, and yield the App and its files. The pages close after the block."""
        flow = self.flow(name)
        try:
            server = ThreadedServer(flow.app, host, port)
        except OSError as error:
            raise UserError(f"Cannot listen: {error.strerror}. Choose another --host or --port.") from error
        with server:
            link, bound = server.url + flow.start_path, urlsplit(server.url).port
            echo(f"Open this link in a browser that is signed in to {self.site.url}:\n\n  {link}\n")
            echo("If the browser is on another machine, first run this there:\n")
            echo(f"  ssh -N -L {bound}:{LOOPBACK}:{bound} THIS-SERVER\n")
            # Over SSH a text browser would take the terminal. Opening some others blocks until they close.
            if opens_browser and "SSH_CONNECTION" not in os.environ:
                threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
            yield flow.wait(BROWSER_TIMEOUT_SECONDS)

    def convert(self, code: str) -> NewApp:
        """Exchange the code from GitHub's redirect for the App's credentials."""
        try:
            return manifest.convert(self.site.github_api_url, code, self.ca_file)
        except ForgeError as error:
            # The request's path holds the code, which may still be good for the key.
            cause = re.sub(r"^POST \S+", "The request", str(error))
            advice = "A code works once, within an hour" if isinstance(error, Refused) else "Try again"
            raise UserError(f"The App's key could not be fetched. {cause.rstrip('.')}. {advice}.") from None

    def save(self, app: NewApp) -> list[Path]:
        """Write the App's key and settings, and return the files that hold them."""
        key_file = Path(f"coralbot-app-{app.id}-{secrets.token_hex(2)}.pem")
        settings_file.write_private(key_file, app.pem.encode())
        values: dict[str, str | int | bool] = {"app_id": app.id, "private_key_file": str(key_file)}
        values |= {"webhook_secret": app.webhook_secret} if app.webhook_secret else {}
        additions = self._additions(values)
        try:
            if any(name in settings_file.read_section("github") for name in _CREDENTIALS):
                raise UserError(f"Another App was put in {SETTINGS_FILE} meanwhile.")
            settings_file.add(additions)
        except (UserError, OSError) as error:
            # It ends in .pem too, so that what keeps keys out of git keeps this out.
            fallback = key_file.with_suffix(".yaml.pem")
            settings_file.write_private(fallback, with_settings(b"", additions))
            raise UserError(
                f"{error}\nThe App is registered. Move its settings from {fallback} into {SETTINGS_FILE}, "
                f"and install it at {app.install_url}"
            ) from error
        return [SETTINGS_FILE, key_file]

    def _additions(self, credentials: dict[str, str | int | bool]) -> Additions:
        values = dict(credentials)
        if self.site.github_api_url != PUBLIC_API_URL:
            values["api_url"] = self.site.github_api_url
        if self.ca_file:
            values["ca_file"] = str(self.ca_file.resolve())
        if self.hook_url and "webhook_secret" in values:
            return {"github": values, **settings_file.status_token()}
        return {
            "github": {**values, "polling": True},
            **settings_file.POLLING,
            **settings_file.status_token(),
        }
