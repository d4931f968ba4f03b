"""Saving GitLab's settings, and putting the bot's hook on groups and projects."""

import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from coralbot.config import SETTINGS_FILE
from coralbot.config.forges import GitLabAccess
from coralbot.domain import UserError
from coralbot.forges.errors import Refused
from coralbot.forges.gitlab.admin import Admin, HookTarget, leads_to_a_bot, name_of, url_with_name
from coralbot.forges.gitlab.names import FULL_PATH
from coralbot.setup import settings_file

_NO_RIGHTS = "the token is not a Maintainer's. Pass one that is, with --admin-token-file"
_LOCAL_NETWORK = "If the bot is on GitLab's own network, an administrator must allow webhooks to reach it"


@dataclass(frozen=True)
class HookResult:
    """The result of putting a hook on a group or project: "created", "updated" or "failed"."""

    name: str
    is_group: bool
    outcome: str
    error: str | None = None


def check_token(bot: Admin) -> None:
    token = bot.token()
    if token and not token.may_write:
        raise UserError(
            "The token lacks the scope api, so the bot could not comment. "
            "Create one that has it, or a fine-grained one."
        )


def save(access: GitLabAccess, saved: Mapping[str, str], takes_webhooks: bool) -> bool:
    """Add the settings that neither the file nor a variable supplies, and return whether there were any."""
    values: dict[str, str | int | bool] = {"url": access.base_url, "token": access.token.get_secret_value()}
    if access.ca_file:
        values["ca_file"] = str(access.ca_file.resolve())
    if takes_webhooks:
        values["webhook_secret"] = secrets.token_hex(32)
    elif not settings_file.takes_webhooks("gitlab"):
        values["polling"] = True
    new = {name: value for name, value in values.items() if name not in saved}
    if new:
        polling = settings_file.POLLING if "polling" in new else {}
        settings_file.add({"gitlab": new, **polling, **settings_file.status_token()})
    return bool(new)


def find_targets(admin: Admin, paths: Sequence[str], site_url: str) -> list[HookTarget]:
    """Look up each group or project by its path or URL."""
    targets = []
    for path in paths:
        name = unquote(path.strip()).removeprefix(site_url).partition("/-/")[0].strip("/")
        name = name.removeprefix("groups/").removesuffix(".git")
        if not re.fullmatch(FULL_PATH, name):
            raise UserError(
                f"Name each group or project by its path, as example/shop, or its URL on {site_url}."
            )
        if (target := admin.place(name)) is None:
            raise UserError(
                f"The token sees no group or project called {name}. Add its account there. "
                f"{SETTINGS_FILE} is unchanged."
            )
        targets.append(target)
    return list(dict.fromkeys(targets))


@dataclass(frozen=True)
class HookInstaller:
    """Creates or updates the bot's hook on groups and projects."""

    admin: Admin
    name: str
    url: str
    secret: str

    def put_all(self, targets: Sequence[HookTarget], may_use_groups: bool) -> Iterator[HookResult]:
        """Put a hook on each target, groups first so that nothing under a hooked group gets a second."""
        done: set[HookTarget] = set()
        for target in sorted(targets, key=lambda target: target.name.count("/")):
            if done.intersection(target.ancestors):
                continue
            is_paid = target.is_group and may_use_groups and self.admin.sends_group_hooks(target)
            hooked = [target]
            if target.is_group and not (is_paid and self.admin.hooks(target) is not None):
                hooked = self.admin.projects_in(target)
            yield from (self._put(each) for each in hooked if each not in done)
            done.update(hooked)

    def _put(self, target: HookTarget) -> HookResult:
        if (hooks := self.admin.hooks(target)) is None:
            return HookResult(target.name, target.is_group, "failed", _NO_RIGHTS)
        url = self.url
        same = [hook for hook in hooks if hook.url == url]
        same = same or [hook for hook in hooks if name_of(hook) == self.name]
        if not self.admin.keeps_hook_names():
            url = url_with_name(url, self.name)
            # One that was made without a name would go on sending the secret to the former address.
            same = same or [hook for hook in hooks if leads_to_a_bot(hook) and not name_of(hook)]
        try:
            self.admin.put_hook(target, next(iter(same), None), self.name, url, self.secret)
        except Refused as refusal:
            advice = _LOCAL_NETWORK if refusal.status == 422 else "Check the token's role"
            return HookResult(target.name, target.is_group, "failed", f"{refusal}. {advice}")
        return HookResult(target.name, target.is_group, "updated" if same else "created")
