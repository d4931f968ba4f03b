"""The checks that advise a change of settings: for accounts that act as bots, and for tags left unused."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from coralbot.config import LabelSettings
from coralbot.doctor.checks import Check, Finding
from coralbot.domain import Change, UserError
from coralbot.domain.accounts import AccountRules
from coralbot.domain.text import short_list
from coralbot.domain.values import GIT_HOST
from coralbot.operations.training_status import TagStatus, allowlist_lines, labelling_status
from coralbot.storage import StorageError
from coralbot.storage.data_folder import DataFolder, Tenant
from coralbot.storage.read_only import open_read_only

ROBOTS, TAGS = Check("robots"), Check("tags")
MAX_CHANGES_READ = 5_000
MAX_CHANGES_PER_REPO = 100
MIN_APPROVALS = 10
MIN_SHARE = 0.8
MAX_DELAY_MINUTES = 10


def check_robots(data: DataFolder, rules: AccountRules) -> Finding:
    logins: set[str] = set()
    try:
        for tenant in _read_only_tenants(data):
            logins.update(likely_robots(map(rules.applied, tenant.graph.changes(limit=MAX_CHANGES_READ))))
    except (UserError, StorageError, OSError):
        return ROBOTS.skip("It needs the databases.")
    if not logins:
        return ROBOTS.ok("No ordinary account reviews like a robot.")
    found = sorted(logins)
    return ROBOTS.warn(
        f"{short_list(found)} approved nearly every change in a repository "
        f"within {MAX_DELAY_MINUTES} minutes.",
        "If that is automatic, put this in coralbot.yaml and restart the bot:\n"
        f"accounts:\n  bots: {json.dumps([*rules.bots, *found])}",
    )


def likely_robots(changes: Iterable[Change]) -> Iterator[str]:
    """Yield logins that quickly approved nearly all of a repository's newest changes, given oldest first."""
    by_repo: dict[str, list[Change]] = defaultdict(list)
    for change in changes:
        if change.is_counted and change.reviewers:
            by_repo[change.repo.key].append(change)
    for reviewed in by_repo.values():
        newest = reviewed[-MAX_CHANGES_PER_REPO:]
        approvals = Counter(login for change in newest for login in _quick_approvers(change))
        needed = max(MIN_APPROVALS, MIN_SHARE * len(newest))
        yield from (login for login, count in approvals.items() if count >= needed)


def _quick_approvers(change: Change) -> set[str]:
    """Return who approved at once. A history file may give no state, and a clone gives no review time."""
    return {
        review.user.login.lower()
        for review in change.reviews
        if review.state in ("approved", "")
        and review.at - change.created_at <= MAX_DELAY_MINUTES * 60
        and review.user.host != GIT_HOST
        and change.is_peer(review.user)
    }


def check_tags(data: DataFolder, settings: LabelSettings) -> Finding:
    measured: list[TagStatus] = []
    try:
        for tenant in _read_only_tenants(data):
            measured += labelling_status(tenant, settings).measured
    except (UserError, StorageError, OSError):
        return TAGS.skip("It needs the databases.")
    if not measured:
        return TAGS.skip("No model has measured tags. `coralbot train-labels` measures them.")
    if not (good := [tag for tag in measured if tag.is_predicted_well]):
        return TAGS.ok("No tag was yet right often enough, on held-out changes, to recommend it.")
    detail = "\n".join(["Predicted well, on held-out changes:", *map(_describe, good)])
    if (lines := allowlist_lines(measured, settings)) is None:
        return TAGS.ok(detail)
    fix = (
        "If none of them starts a merge or a build, put these lines in coralbot.yaml and restart the bot.\n"
        "If it has a labels section, put also_allow there, in place of any earlier one."
    )
    return replace(TAGS.warn(detail, fix), lines=lines)


def _describe(tag: TagStatus) -> str:
    state = "on" if tag.is_allowed else "not on the allowlist"
    return f"  {tag.name!r}: {tag.precision:.0%} right ({tag.right:,} of {tag.applied:,}), {state}"


def _read_only_tenants(data: DataFolder) -> Iterator[Tenant]:
    with open_read_only(data) as stores:
        for name in data.tenant_names():
            with stores.tenant(name) as tenant:
                yield tenant
