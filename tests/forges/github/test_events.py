import gzip
import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from pydantic import SecretStr

from coralbot.domain import Event, Intent, SubjectKind
from coralbot.forges.errors import MalformedWebhook
from coralbot.forges.github.events import INTENTS, is_authentic, read_delivery
from coralbot.sandbox.github.access import PERMISSIONS

ROOT = Path(__file__).parents[3]


def read(event, payload):
    return read_delivery({"x-github-event": event}, json.dumps(payload).encode())


def test_githubs_published_signature_is_accepted():
    settings = SimpleNamespace(webhook_secret=SecretStr("It's a Secret to Everybody"))
    digest = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    assert is_authentic({"X-Hub-Signature-256": f"sha256={digest}"}, b"Hello, World!", settings)
    assert not is_authentic({"X-Hub-Signature-256": f"sha256={digest}"}, b"Hello, World?", settings)
    assert not is_authentic({}, b"Hello, World!", settings)


def test_the_manifest_asks_for_exactly_what_the_bot_uses_and_the_docs_say_why():
    manifest = yaml.safe_load((ROOT / "app.yaml").read_text())
    always_sent = {"installation", "installation_repositories"}
    assert (manifest["default_permissions"], manifest["public"]) == (PERMISSIONS, False)
    assert set(manifest["default_events"]) == set(INTENTS) - always_sent
    rows = (line for line in (ROOT / "docs/github.md").read_text().splitlines() if line.startswith("| "))
    explained = {
        name.lower().replace(" ", "_") for row in rows for name in row.split(" | ")[0][2:].split(", ")
    }
    assert {*PERMISSIONS, *manifest["default_events"]} <= explained


def test_every_example_payload_is_accepted(shared):
    with gzip.open(shared / "forges/github/webhook-examples.json.gz") as file:
        kinds = json.load(file)
    heard = set()
    for kind in kinds:
        for example in kind["examples"]:
            read(kind["name"], example)
            for event in read(kind["name"], {"installation": {"id": 1}, **example}).events:
                heard.add(kind["name"])
                assert event.kind is SubjectKind.TENANT or (event.repo.id and event.repo.host)
    # No example pushes a settings file or comments on a pull request, and the last two have none.
    assert set(INTENTS) - heard == {"push", "issue_comment", "installation_target", "sub_issues"}


def test_what_happens_to_a_pull_request_sets_the_intent(rig):
    github, pull = rig.github, rig.open_pull()
    github.retarget(pull, "release", ["b.py"])
    github.push(pull, ["c.py"])
    github.request_review(pull, "dev-1", "dev-2")
    github.request_review(pull, "dev-1", "dev-2", is_removal=True)
    github.comment(pull, "dev-2", "/suggest-reviewers")
    intents = [Intent.SUGGEST, Intent.REFRESH, Intent.REFRESH, Intent.RECORD, Intent.RECORD, Intent.RECORD]
    assert rig.events() == [Event("github-1", SubjectKind.CHANGE, rig.repo, 1, each) for each in intents]


def test_the_bots_own_writes_are_no_events(rig):
    found = rig.read(rig.open_pull())
    rig.events()
    rig.forge.edit_comment(found, rig.forge.post_comment(found, "Hello"), "Hi")
    rig.forge.add_labels(found, ["bug"])
    rig.forge.request_reviewers(found, [rig.person("dev-2")])
    assert (len(rig.github.outbox), rig.events()) == (4, [])


@pytest.mark.parametrize(
    ("path", "changes", "count"),
    [
        (".github/coralbot.yml", {}, 1),
        ("docs/CODEOWNERS", {}, 1),
        ("src/a.py", {}, 0),
        ("src/a.py", {"forced": True}, 1),
        ("src/a.py", {"commits": [{}] * 20}, 1),
        ("src/a.py", {"commits": [{"removed": ["CODEOWNERS"]}]}, 1),
        ("CODEOWNERS", {"ref": "refs/heads/topic"}, 0),
        ("CODEOWNERS", {"ref": "refs/tags/main"}, 0),
    ],
)
def test_a_push_counts_only_where_it_may_change_the_default_branchs_rules(rig, path, changes, count):
    rig.github.commit(rig.shop, path, "x")
    events = read("push", json.loads(rig.github.outbox[0].body) | changes).events
    assert events == (Event("github-1", SubjectKind.REPO, rig.repo),) * count


def test_a_repositorys_events_keep_its_key_and_a_transfer_reaches_both_tenants(rig):
    rig.github.announce_repo(rig.shop)
    rig.github.set_archived(rig.shop, True)
    rig.github.remove_member(rig.shop, "dev-2")
    rig.github.move_repo(rig.shop, "example/store")
    rig.github.move_repo(rig.shop, "other/store")
    about_it = [(each.tenant, each.repo.key) for each in rig.events() if each.kind is SubjectKind.REPO]
    assert about_it == [("github-1", rig.repo.key)] * 5 + [("github-2", rig.repo.key)]


def test_an_installations_events_are_about_its_tenant(rig):
    for change in (rig.github.install, rig.github.suspend, rig.github.install, rig.github.uninstall):
        change(rig.shop.owner)
    renamed = read("installation_target", {"action": "renamed", "installation": {"id": 1}})
    assert [*rig.events(), *renamed.events] == [Event("github-1", SubjectKind.TENANT)] * 5


def test_a_sub_issue_is_heard_of_in_its_own_repository(rig):
    plans = rig.github.add_repo("example/plans", [])
    task, epic = (rig.github.open_issue(repo, 7, "dev-1", "Slow", "") for repo in (rig.shop, plans))
    rig.github.set_parent(task, epic)
    from_child = json.loads(rig.github.outbox[-1].body)
    from_parent = from_child | {
        "action": "sub_issue_added",
        "repository": from_child["parent_issue_repo"],
        "sub_issue_repo": from_child["repository"],
    }
    for payload in (from_child, from_parent):
        assert read("sub_issues", payload).events == (Event("github-1", SubjectKind.WORK_ITEM, rig.repo, 7),)


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b"{}",
        b'{"action": "\xff"}',
        b'{"action": "opened"}',
        b'{"action": "opened", "repository": {"full_name": "example/shop"}}',
        b'{"action": "opened", "repository": {"full_name": "../.."}, "pull_request": {"number": 1}}',
    ],
)
def test_a_body_that_is_no_webhook_is_malformed(body):
    with pytest.raises(MalformedWebhook):
        read_delivery({"X-GitHub-Event": "pull_request"}, body)


def test_a_change_of_visibility_is_an_event_about_the_repository(rig):
    for is_private in (False, True):
        rig.github.set_private(rig.shop, is_private)
    assert [(each.kind, each.repo.is_private) for each in rig.events()] == [
        (SubjectKind.REPO, False),
        (SubjectKind.REPO, True),
    ]
