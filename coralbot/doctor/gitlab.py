"""The checks of the GitLab account's token, roles and hooks."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache

from coralbot.bot.sync.sweep import SWEEP
from coralbot.config.forges import GitLabAccess, GitLabSettings
from coralbot.config.operator import WatchingSettings
from coralbot.doctor.checks import Check, Finding, check_connection, check_polling, delivery_fix
from coralbot.domain import ForgeKind, UserError
from coralbot.domain.text import display_time, short_list
from coralbot.forges.errors import ForgeError
from coralbot.forges.gitlab import schemas
from coralbot.forges.gitlab.admin import EVENTS, Admin, HookTarget, hook_name, leads_to_a_bot, name_of
from coralbot.setup.addresses import is_loopback
from coralbot.storage import StorageError
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.maintenance import latest_delivery

CREDENTIALS, PERMISSIONS, HOOKS = (
    Check(f"gitlab {name}") for name in ("credentials", "permissions", "hooks")
)
EXPIRY_NOTICE_DAYS = 30
_NEW_TOKEN = "Give the bot's account a token with the scope api, or a fine-grained one, in gitlab.token."
_SET_UP = "Run `coralbot setup gitlab --public-url URL`, with --admin-token-file."
_REFUSED = "Add this host to the group's IP allow-list, or give the token the permission that is named."
_UNKNOWN_DELIVERIES = HOOKS.skip("GitLab does not list the hook's deliveries")
_TEST = "Then press Test on the hook's page."


def check_gitlab(
    settings: GitLabSettings, admin: GitLabAccess, watching: WatchingSettings, data: DataFolder
) -> Iterator[Finding]:
    found, is_reachable = check_connection(ForgeKind.GITLAB, settings.base_url, settings.ca_file)
    yield from found
    if not is_reachable:
        return
    bot = Admin(settings)
    try:
        login, token = bot.login(), bot.token()
    except ForgeError as error:
        yield CREDENTIALS.fail(f"{error}.", f"Check gitlab.url. {_NEW_TOKEN}")
        return
    yield _token(login, token)
    yield from PERMISSIONS.catch_forge_errors(_permissions(bot))
    if settings.takes_webhooks:
        yield from HOOKS.catch_forge_errors(_hooks(bot, Admin(admin), data))
    else:
        yield check_polling(HOOKS, watching)


def _token(login: str, token: schemas.Token | None) -> Finding:
    if token and not token.may_write:
        return CREDENTIALS.fail("The token lacks the scope api, so the bot cannot comment.", _NEW_TOKEN)
    if token and token.expires_at and (token.expires_at - datetime.now(UTC).date()).days < EXPIRY_NOTICE_DAYS:
        return CREDENTIALS.warn(f"The token expires on {token.expires_at}.", _NEW_TOKEN)
    return CREDENTIALS.ok(f"GitLab knows the token as that of {login}.")


def _permissions(bot: Admin) -> Iterator[Finding]:
    for group, refusal in bot.refusals().items():
        yield PERMISSIONS.fail(f"The group {group} refuses the bot: {refusal}.", _REFUSED)
    writable = set(bot.joined(schemas.DEVELOPER))
    if read_only := [target.name for target in bot.joined(schemas.GUEST) if target not in writable]:
        report = PERMISSIONS.warn if writable else PERMISSIONS.fail
        detail = f"The bot cannot add labels or reviewers in {short_list(read_only)}."
        yield report(detail, f"Give {bot.login()} the role Developer there.")
    elif not writable:
        fix = f"Add {bot.login()} to a group or a project, as a Developer."
        yield PERMISSIONS.fail("The bot's account has joined no project.", fix)
    else:
        yield PERMISSIONS.ok(f"The bot is at least a Developer in all of its projects: {len(writable):,}.")


def _hooks(bot: Admin, admin: Admin, data: DataFolder) -> Iterator[Finding]:
    """Check each project's hook. Projects with the same finding share a line."""
    name, sends, hooks_of = hook_name(bot.login()), cache(admin.sends_group_hooks), cache(admin.hooks)

    @cache
    def check_hook_on(target: HookTarget) -> Finding | None:
        ours = [hook for hook in hooks_of(target) or () if name_of(hook) == name or leads_to_a_bot(hook)]
        ours.sort(key=lambda hook: name_of(hook) != name)
        if not ours or (target.is_group and not sends(target)):
            return None
        return _hook(ours[0], admin.recent_attempts(target, ours[0]))

    def may_hide_hook(target: HookTarget) -> bool:
        """Return whether it can send webhooks, and this token cannot read its hooks."""
        return hooks_of(target) is None and (not target.is_group or sends(target))

    projects: dict[Finding | None, list[str]] = defaultdict(list)
    for project in bot.joined():
        targets = [*project.ancestors, project]
        finding = next(filter(None, map(check_hook_on, targets)), None)
        if not finding and not any(map(may_hide_hook, targets)):
            finding = HOOKS.fail("There is no hook", _SET_UP)
        projects[finding].append(project.name)
    for finding, names in projects.items():
        if finding is _UNKNOWN_DELIVERIES:
            fix = "Press Test on the hook's page. If it gets 401, run `coralbot setup gitlab` again."
            yield _check_last_arrival(
                data, f"GitLab does not list the deliveries of {short_list(names)}", fix
            )
        elif finding:
            yield Finding(
                finding.check, finding.status, f"{finding.detail}: {short_list(names)}.", finding.fix
            )
        else:
            fix = "Edit a merge request and run this again, or pass --admin-token-file."
            yield _check_last_arrival(data, f"This token cannot read the hooks of {short_list(names)}", fix)


def _hook(hook: schemas.Hook, attempts: list[schemas.HookAttempt] | None) -> Finding:
    reply = str(attempts[0].response_status) if attempts else ""
    status = int(reply) if reply.isdecimal() else 0
    fix = f"{delivery_fix(ForgeKind.GITLAB, status)} {_TEST}"
    if hook.alert_status != "executable":
        return HOOKS.fail("GitLab has disabled the hook after failures", fix)
    if not all(getattr(hook, event) for event in EVENTS):
        return HOOKS.fail("The hook lacks some events", _SET_UP)
    if attempts and not 200 <= status < 300:
        return HOOKS.fail(f"The last delivery got {status or 'no reply'}", fix)
    if not hook.enable_ssl_verification or not (hook.url.startswith("https:") or is_loopback(hook.url)):
        return HOOKS.warn("The hook's secret travels without verified TLS", f"{_SET_UP} Use an https:// URL.")
    if not hook.confidential_issues_events:
        return HOOKS.warn("The hook does not report issues that turn confidential", _SET_UP)
    if attempts is None:
        return _UNKNOWN_DELIVERIES
    return HOOKS.ok("The last delivery arrived" if attempts else "The hook is in place, and has been idle")


def _check_last_arrival(data: DataFolder, reason: str, fix: str) -> Finding:
    """Check when a webhook last reached the queue, for hooks that GitLab does not show."""
    try:
        latest = latest_delivery(data, ForgeKind.GITLAB, except_id=SWEEP)
    except (StorageError, UserError, OSError):
        return HOOKS.skip(f"{reason}, and the queue cannot be read.")
    if latest is None:
        return HOOKS.warn(f"{reason}, and no webhook has arrived lately.", fix)
    return HOOKS.ok(f"{reason}. A webhook last arrived at {display_time(latest)}.")
