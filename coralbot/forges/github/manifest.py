"""Registering the App from app.yaml, by GitHub's manifest flow."""

from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml

import coralbot
from coralbot.forges.github import schemas
from coralbot.forges.github.rest import Connections, Rest

PURPOSES = {
    "pull_requests": "Read changes and reviews. Comment, add labels and request reviewers.",
    "issues": "Read linked issues, and hear commands in comments.",
    "contents": "Read CODEOWNERS and the bot's settings file. It never clones.",
    "metadata": "List repositories, and check a person's access before naming them.",
    "members": "List the members of a team that owns code, and recognise private members.",
}
# An App that a user owns has no teams to ask about, and the bot works without these.
ORGANISATION_PERMISSIONS = frozenset({"members"})
ORGANISATION_EVENTS = frozenset({"member", "membership", "organization", "team"})
# An older Enterprise Server refuses a manifest with an event that it does not know. Sweeps cover for it.
NEWER_EVENTS = frozenset({"sub_issues"})
# Every App receives this, and GitHub never lists it among an App's subscriptions.
GLOBAL_EVENTS = frozenset({"installation_target"})


def read_manifest() -> dict[str, Any]:
    """Read app.yaml, which is inside the package in a wheel, and beside it in a checkout."""
    package = Path(coralbot.__file__).parent
    path = package / "app.yaml" if (package / "app.yaml").exists() else package.parent / "app.yaml"
    manifest: dict[str, Any] = yaml.safe_load(path.read_bytes())
    return manifest


def manifest_for(
    name: str, homepage: str, hook_url: str | None, is_for_organisation: bool, is_enterprise_server: bool
) -> dict[str, Any]:
    """Return the manifest, without the permissions and events that this owner or server lacks."""
    manifest = {**read_manifest(), "name": name, "url": homepage}
    permissions, events = manifest["default_permissions"], manifest.pop("default_events")
    left_out = NEWER_EVENTS if is_enterprise_server else frozenset()
    if not is_for_organisation:
        left_out |= ORGANISATION_EVENTS
        for permission in ORGANISATION_PERMISSIONS:
            del permissions[permission]
    # GitHub wants a URL of even an inactive hook, and a hook wherever there are events.
    del manifest["hook_attributes"]
    if hook_url:
        manifest["hook_attributes"] = {"url": hook_url, "active": True}
        manifest["default_events"] = [event for event in events if event not in left_out]
    return manifest


def form_url(site_url: str, organisation: str | None) -> str:
    """Return the page to which the manifest is posted."""
    owner = f"/organizations/{quote(organisation, safe='')}" if organisation else ""
    return f"{site_url}{owner}/settings/apps/new"


def convert(api_url: str, code: str, ca_file: Path | None) -> schemas.NewApp:
    """Exchange the code for the App's credentials. It works once, within an hour of the form."""
    path = f"/app-manifests/{quote(code, safe='')}/conversions"
    return Rest(Connections(api_url, ca_file), lambda: "").write("POST", path, {}, schemas.NewApp)
