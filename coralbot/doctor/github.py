"""The checks of the GitHub App's credentials, permissions and webhooks."""

from collections.abc import Iterator, Mapping

from coralbot.config.forges import GitHubSettings
from coralbot.config.operator import WatchingSettings
from coralbot.doctor.checks import Check, Finding, check_connection, check_polling, delivery_fix
from coralbot.domain import ForgeKind
from coralbot.domain.text import display_time
from coralbot.forges.errors import ForgeError
from coralbot.forges.github import schemas
from coralbot.forges.github.app import GitHubApp
from coralbot.forges.github.manifest import (
    GLOBAL_EVENTS,
    NEWER_EVENTS,
    ORGANISATION_EVENTS,
    ORGANISATION_PERMISSIONS,
    read_manifest,
)
from coralbot.setup.addresses import is_loopback

CREDENTIALS, PERMISSIONS, HOOKS = (
    Check(f"github {name}") for name in ("credentials", "permissions", "hooks")
)
_LEVELS = ("read", "write", "admin")
_APP_SETTINGS = "In the App's settings on GitHub"
_SEND_ONE = "Open or edit a pull request, and run this again."
_CREATE_LABEL = "GitHub may not let the App create the label in labels.in_depth_label: create it by hand."
# These usually come before the bot's first start, and its first sweep makes up for them.
_SENT_DURING_SET_UP = ("ping", "installation", "installation_repositories")


def check_github(settings: GitHubSettings, watching: WatchingSettings) -> Iterator[Finding]:
    found, is_reachable = check_connection(ForgeKind.GITHUB, str(settings.api_url), settings.ca_file)
    yield from found
    if not is_reachable:
        return
    github = GitHubApp(settings)
    try:
        app = github.describe()
    except ForgeError as error:
        fix = f"{_APP_SETTINGS}, compare the App ID with github.app_id, or generate a new private key."
        yield CREDENTIALS.fail(f"{error}.", f"Check github.api_url, which ends in /api/v3 on a server. {fix}")
        return
    yield CREDENTIALS.ok(f"GitHub knows the key as that of {app.slug}.")
    yield from PERMISSIONS.catch_forge_errors(_permissions(github, app))
    yield from HOOKS.catch_forge_errors(_hooks(github, app, settings, watching))


def _permissions(github: GitHubApp, app: schemas.App) -> Iterator[Finding]:
    if lacking := _missing_permissions(app.permissions):
        yield PERMISSIONS.fail(f"The App lacks {lacking}.", f"{_APP_SETTINGS}, add that under Permissions.")
        return
    installations = github.installations()
    if not installations:
        yield PERMISSIONS.fail("The App is installed nowhere.", f"Install it at {app.install_url}")
    for each in installations:
        holder = each.account or schemas.InstallationAccount()
        name, page = holder.login or f"installation {each.id}", each.html_url
        if each.suspended_at:
            yield PERMISSIONS.fail(f"The App is suspended on {name}.", f"Unsuspend it at {page}")
        elif lacking := _missing_permissions(each.permissions):
            yield PERMISSIONS.fail(f"{name} has not granted {lacking}.", f"Accept the request at {page}")
        elif not (count := len(github.forge(ForgeKind.GITHUB.tenant(each.id)).repositories())):
            yield PERMISSIONS.warn(f"The App has no repository on {name}.", f"Choose some at {page}")
        elif holder.type == "Organization" and ORGANISATION_PERMISSIONS - each.permissions.keys():
            fix = f"{_APP_SETTINGS}, add members: read. Then accept the request at {page}"
            effects = (
                "teams in CODEOWNERS and pools supply no names, and private members may count as outsiders"
            )
            yield PERMISSIONS.warn(f"On {name}, {effects}.", fix)
        else:
            caveat = "" if each.permissions["issues"] == "write" else f" {_CREATE_LABEL}"
            yield PERMISSIONS.ok(f"{name} has granted all that is needed. Repositories: {count:,}.{caveat}")


def _missing_permissions(granted: Mapping[str, str]) -> str:
    return ", ".join(
        f"{name}: {level}"
        for name, level in read_manifest()["default_permissions"].items()
        if name not in ORGANISATION_PERMISSIONS and granted.get(name) not in _LEVELS[_LEVELS.index(level) :]
    )


def _hooks(
    github: GitHubApp, app: schemas.App, settings: GitHubSettings, watching: WatchingSettings
) -> Iterator[Finding]:
    hook = github.hook() if settings.takes_webhooks else None
    if hook is None and settings.polling:
        yield check_polling(HOOKS, watching)
        return
    if hook is None:
        fix = f"{_APP_SETTINGS}, set a URL that ends in /webhooks/github, and the secret."
        yield HOOKS.fail("The App has no webhook.", f"{fix} Or set github.polling to true.")
        return
    needed = set(read_manifest()["default_events"]) - ORGANISATION_EVENTS - NEWER_EVENTS - GLOBAL_EVENTS
    if missing := ", ".join(sorted(needed - set(app.events))):
        yield HOOKS.fail(f"The App does not subscribe to {missing}.", f"{_APP_SETTINGS}, tick those events.")
    if str(hook.insecure_ssl) == "1" or not (hook.url.startswith("https:") or is_loopback(hook.url)):
        fix = f"{_APP_SETTINGS}, use an https:// URL and enable SSL verification."
        yield HOOKS.warn("Webhooks travel without verified TLS.", fix)
    yield _last_delivery(github.recent_attempts())


def _last_delivery(attempts: list[schemas.HookAttempt]) -> Finding:
    if not attempts:
        return HOOKS.warn("GitHub has sent no webhook lately.", _SEND_ONE)
    last = max(attempts, key=lambda attempt: attempt.delivered_at)
    when = f"The last delivery, at {display_time(last.delivered_at.timestamp())},"
    if 200 <= last.status_code < 300:
        return HOOKS.ok(f"{when} arrived.")
    if all(attempt.event in _SENT_DURING_SET_UP for attempt in attempts):
        return HOOKS.warn(f"{when} was sent during set-up, and failed: {last.status}.", _SEND_ONE)
    fix = (
        f"{delivery_fix(ForgeKind.GITHUB, last.status_code)} Then redeliver it from the App's Advanced page."
    )
    return HOOKS.fail(f"{when} failed: {last.status}.", fix)
