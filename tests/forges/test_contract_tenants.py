"""Tenants, failures and webhooks against both sandboxes, expecting the same values."""

import time
from dataclasses import replace

import pytest

from coralbot.config import load_settings
from coralbot.domain import (
    DAY,
    ForgeKind,
    Intent,
    Repo,
    SubjectKind,
)
from coralbot.domain.sync import TenantStatus
from coralbot.forges.errors import ForgeError, RateLimited, Refused
from coralbot.forges.github import events as github_events
from coralbot.forges.gitlab import events as gitlab_events
from tests.forges.bench import HOST

PATCH = "@@ -0,0 +1 @@\n+cached = token"


def test_each_owner_is_a_tenant_with_its_own_repositories(bench):
    other = bench.site.add_repo("other/api", [])
    other.is_private, other.is_archived = False, True
    tenant, repo = bench.site.tenant_of(other), Repo("other/api", HOST, other.id, is_private=False)
    assert bench.tenants() == [bench.tenant, tenant] and bench.forge.kind is bench.kind
    assert bench.host.tenant_of(repo) == tenant
    listed = [(each.repo, each.tenant, each.is_archived) for each in bench.host.forge(tenant).repositories()]
    assert listed == [(repo, tenant, True)]


def test_a_renamed_repository_is_found_and_written_to_by_id(bench):
    pull = bench.open_pull()
    before = bench.read(pull)
    bench.site.move_repo(bench.home, "example/store")
    assert bench.read(pull).change.repo == replace(bench.repo, name="example/store")
    assert bench.forge.repository(bench.repo).repo.name == "example/store"
    bench.forge.post_comment(before, "Still here")
    assert [comment.body for comment in pull.comments] == ["Still here"]


def test_a_transferred_repository_belongs_to_its_new_tenant(bench):
    assert bench.host.tenant_of(bench.repo) == bench.tenant
    bench.site.move_repo(bench.home, "other/shop")
    assert bench.host.tenant_of(replace(bench.repo, name="other/shop")) == bench.site.tenant_of(bench.home)
    assert bench.forge.repositories() == []


def test_an_archived_repository_is_locked(bench):
    pull = bench.open_pull()
    bench.site.set_archived(bench.home, True)
    assert bench.forge.repository(bench.repo).is_archived and bench.read(pull).is_locked
    with pytest.raises(Refused):
        bench.forge.post_comment(bench.read(pull), "Hello")


def test_standing_follows_suspension_and_removal(bench):
    site, seen = bench.site, [bench.forge.standing()]
    for act in (site.suspend, site.install, site.uninstall):
        act(bench.home.owner)
        seen.append(bench.forge.standing())
    assert seen == [TenantStatus.ACTIVE, TenantStatus.SUSPENDED, TenantStatus.ACTIVE, TenantStatus.REMOVED]
    assert bench.tenants() == []


def test_a_rate_limit_is_reported_with_its_wait_and_not_slept_through(bench):
    pull = bench.open_pull()
    bench.now = int(time.time())
    bench.home.owner.limited_until = bench.now + 900
    with pytest.raises(RateLimited) as limit:
        bench.read(pull)
    assert 800 < limit.value.seconds <= 901


def test_a_post_whose_reply_is_lost_is_sent_once(bench):
    pull = bench.open_pull()
    read = bench.read(pull)
    bench.tamper = lambda response: ({"message": "Bad gateway"}, 502)
    with pytest.raises(ForgeError) as error:
        bench.forge.post_comment(read, "Once")
    assert not isinstance(error.value, Refused | RateLimited) and len(pull.comments) == 1


def test_webhooks_are_authentic_and_give_the_same_events(bench):
    events = github_events if bench.kind is ForgeKind.GITHUB else gitlab_events
    site, settings = bench.site, getattr(load_settings(), bench.kind)
    pull = bench.open_pull(is_draft=True)
    bench.now += DAY

    def heard(act, *arguments):
        site.outbox.clear()
        act(*arguments)
        assert all(events.is_authentic(hook.headers, hook.body, settings) for hook in site.outbox)
        assert not any(events.is_authentic({}, hook.body, settings) for hook in site.outbox)
        found = [
            event for hook in site.outbox for event in events.read_delivery(hook.headers, hook.body).events
        ]
        assert all(
            event.repo.key == bench.repo.key for event in found if event.kind is not SubjectKind.TENANT
        )
        return {(event.kind, event.number, event.intent) for event in found}

    suggest, refresh, record = ({(SubjectKind.CHANGE, pull.number, intent)} for intent in reversed(Intent))
    assert heard(site.set_draft, pull, False) == heard(site.reopen, pull) == suggest
    assert heard(site.push, pull, ["b.py"]) == heard(site.edit, pull, "New", "") == refresh
    assert heard(site.retarget, pull, "next", ["b.py"]) == refresh
    assert heard(site.review, pull, "dev-2") == heard(site.comment, pull, "dev-2", "Hello") == record
    assert heard(site.label, pull, "dev-2", "bug") == heard(site.set_draft, pull, True) == record
    assert heard(site.comment_inline, pull, "dev-2", "Why?") == heard(site.close, pull, True) == record
    assert heard(site.open_issue, bench.home, 9, "dev-2", "Slow", "") == {
        (SubjectKind.WORK_ITEM, 9, Intent.RECORD)
    }

    repo = {(SubjectKind.REPO, 0, Intent.RECORD)}
    assert (
        heard(site.commit, bench.home, site.settings_path, "")
        == heard(site.commit, bench.home, "CODEOWNERS", "")
        == repo
    )
    assert (
        heard(site.remove_member, bench.home, "dev-4")
        == heard(site.move_repo, bench.home, "example/store")
        == repo
    )
    assert heard(site.commit, bench.home, "README.md", "") == set()
    assert heard(site.comment, pull, site.state.bot.login, "Ours") == set()
    assert heard(site.label, pull, site.state.bot.login, "ours") == set()
    assert heard(site.suspend, bench.home.owner) == {(SubjectKind.TENANT, 0, Intent.RECORD)}
