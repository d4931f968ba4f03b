"""Saving GitLab's settings, and putting the bot's hook on groups and projects."""

import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from coralbot.config import SETTINGS_FILE
from coralbot.config.forges import GitLabAccess
from coralbot.domain import UserError
from coralbot.forges.gitlab.admin import Admin, HookTarget, leads_to_a_bot, name_of, url_with_name
from coralbot.forges.gitlab.names import FULL_PATH
from coralbot.forges.protocol import Refused
from coralbot.setup import settings_file

_NO_RIGHTS = "the token is not a Maintainer's. Pass one that is, with --admin-token-file"
_LOCAL_NETWORK = "If the bot is on GitLab's own network, an administrator must allow webhooks to reach it"


@dataclass(frozen=True)
class Hooked:
    """`outcome` is "created", "updated" or "failed"."""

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


def save(access: GitLabAccess, held: Mapping[str, str], takes_webhooks: bool) -> bool:
    """Says whether anything was added. What a variable supplies is not copied into the file."""
    values: dict[str, str | int | bool] = {"url": access.base_url, "token": access.token.get_secret_value()}
    if access.ca_file:
        values["ca_file"] = str(access.ca_file.resolve())
    if takes_webhooks:
        values["webhook_secret"] = secrets.token_hex(32)
    elif not settings_file.takes_webhooks("gitlab"):
        values["polling"] = True
    new = {name: value for name, value in values.items() if name not in held}
    if new:
        settings_file.add({"gitlab": new, **(settings_file.POLLING if "polling" in new else {})})
    return bool(new)


def find_places(admin: Admin, paths: Sequence[str], site_url: str) -> list[HookTarget]:
    places = []
    for path in paths:
        name = unquote(path.strip()).removeprefix(site_url).partition("/-/")[0].strip("/")
        name = name.removeprefix("groups/").removesuffix(".git")
        if not re.fullmatch(FULL_PATH, name):
            raise UserError(
                f"Name each group or project by its path, as example/shop, or its URL on {site_url}."
            )
        if (place := admin.place(name)) is None:
            raise UserError(
                f"The token sees no group or project called {name}. Add its account there. "
                f"{SETTINGS_FILE} is unchanged."
            )
        places.append(place)
    return list(dict.fromkeys(places))


@dataclass(frozen=True)
class Hooks:
    admin: Admin
    name: str
    url: str
    secret: str

    def put_all(self, places: Sequence[HookTarget], may_use_groups: bool) -> Iterator[Hooked]:
        """Groups go first, so that nothing under a hooked group gets a second hook."""
        done: set[HookTarget] = set()
        for place in sorted(places, key=lambda place: place.name.count("/")):
            if done.intersection(place.ancestors):
                continue
            is_paid = place.is_group and may_use_groups and self.admin.sends_group_hooks(place)
            targets = [place]
            if place.is_group and not (is_paid and self.admin.hooks(place) is not None):
                targets = self.admin.projects_in(place)
            yield from (self._put(target) for target in targets if target not in done)
            done.update(targets)

    def _put(self, place: HookTarget) -> Hooked:
        if (hooks := self.admin.hooks(place)) is None:
            return Hooked(place.name, place.is_group, "failed", _NO_RIGHTS)
        url = self.url
        same = [x for x in hooks if x.url == url] or [x for x in hooks if name_of(x) == self.name]
        if not self.admin.keeps_hook_names():
            url = url_with_name(url, self.name)
            # One that was made without a name would go on sending the secret to the former address.
            same = same or [hook for hook in hooks if leads_to_a_bot(hook) and not name_of(hook)]
        try:
            self.admin.put_hook(place, next(iter(same), None), self.name, url, self.secret)
        except Refused as refusal:
            advice = _LOCAL_NETWORK if refusal.status == 422 else "Check the token's role"
            return Hooked(place.name, place.is_group, "failed", f"{refusal}. {advice}")
        return Hooked(place.name, place.is_group, "updated" if same else "created")
