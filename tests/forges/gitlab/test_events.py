import base64
import hmac
import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coralbot.config import load_settings
from coralbot.config.forges import GitLabSettings
from coralbot.domain import Delivery, Event, Intent, Repo, SubjectKind, UserError
from coralbot.forges.gitlab.events import is_authentic, read_delivery
from coralbot.forges.gitlab.names import closed_issues, is_reserved_for_bots

KEY = b"a key of thirty-two bytes, fixed"
SIGNING_TOKEN = f"whsec_{base64.b64encode(KEY).decode()}"
SITE = "https://git.example.com/gitlab"
SHOP = Repo("example/web/shop", "git.example.com", 7)
PROJECT = {
    "id": 7,
    "path_with_namespace": SHOP.name,
    "web_url": f"{SITE}/{SHOP.name}",
    "default_branch": "main",
}

CHANGE, WORK_ITEM = SubjectKind.CHANGE, SubjectKind.WORK_ITEM
RECORD, REFRESH, SUGGEST = Intent
PUBLISHED = {
    "emoji_award.docs": None,
    "issue_close.go-scm": (WORK_ITEM, 4861503, 1, RECORD),
    "issue_open.docs": (WORK_ITEM, 1, 23, RECORD),
    "issue_open.go-scm": (WORK_ITEM, 4861503, 1, RECORD),
    "issue_update_labels.go-scm": (WORK_ITEM, 4861503, 1, RECORD),
    "mr_approved.zulip": (CHANGE, 3319043, 1, RECORD),
    "mr_close.go-scm": (CHANGE, 4861503, 1, RECORD),
    "mr_close.packit": (CHANGE, 19258958, 19, RECORD),
    # Its keys end in a space, so it names no merge request.
    "mr_group_hook.go-gitlab": None,
    "mr_merge.go-scm": (CHANGE, 4861503, 1, RECORD),
    "mr_no_action.packit": (CHANGE, 18032222, 1, RECORD),
    "mr_open.atlantis": (CHANGE, 4580910, 12, SUGGEST),
    "mr_open.docs": (CHANGE, 1, 1, SUGGEST),
    "mr_open.go-scm": (CHANGE, 4861503, 1, SUGGEST),
    "mr_open_2026.docs": (CHANGE, 2, 16, SUGGEST),
    "mr_open_subgroup.atlantis": (CHANGE, 7804027, 2, SUGGEST),
    "mr_reopen.go-scm": (CHANGE, 4861503, 1, SUGGEST),
    "mr_system_hook.go-playground": (CHANGE, 14, 1, RECORD),
    "mr_update_description.atlantis": (CHANGE, 910, 3, REFRESH),
    "mr_update_labels.atlantis": (CHANGE, 910, 3, RECORD),
    "mr_update_new_commit.atlantis": (CHANGE, 910, 3, REFRESH),
    "mr_update_ready.atlantis": (CHANGE, 2, 3, SUGGEST),
    "mr_update_reviewer.atlantis": (CHANGE, 2, 3, RECORD),
    "mr_update_target_branch.atlantis": (CHANGE, 910, 3, REFRESH),
    "mr_update_title.atlantis": (CHANGE, 910, 3, REFRESH),
    "note_confidential.go-playground": None,
    "note_issue.go-scm": None,
    "note_mr.atlantis": (CHANGE, 5, 1, RECORD),
    "note_mr.docs": (CHANGE, 5, 1, RECORD),
    "note_mr.go-gitlab": (CHANGE, 5, 1, RECORD),
    "note_mr.go-scm": (CHANGE, 4861503, 1, RECORD),
    "note_mr_diff.go-scm": (CHANGE, 4861503, 1, RECORD),
    # An epic belongs to no project.
    "work_item.gitlab4j": None,
}


def settings(**secrets):
    return GitLabSettings(url=SITE, token="glpat-x", **secrets)


def signed(body, age=0, key=KEY):
    stamp = str(int(time.time()) - age)
    digest = base64.b64encode(hmac.digest(key, f"id-1.{stamp}.".encode() + body, "sha256")).decode()
    return {"Webhook-Id": "id-1", "Webhook-Timestamp": stamp, "Webhook-Signature": f"v1,AAAA v1,{digest}"}


def events(payload, **headers):
    return read_delivery(headers, json.dumps(payload).encode()).events


def update(changes, username="dev-1", **attributes):
    attributes = {"iid": 3, "action": "update", **attributes}
    payload = {"object_kind": "merge_request", "project": PROJECT, "user": {"username": username}}
    return [
        event.intent for event in events({**payload, "object_attributes": attributes, "changes": changes})
    ]


def test_every_published_payload_gives_the_right_event(shared):
    found = {}
    for path in (shared / "forges/gitlab/webhooks").iterdir():
        delivery = read_delivery({}, path.read_bytes())
        assert delivery.name != "unreadable", path.name
        assert all(event.tenant == "gitlab" and event.repo.host for event in delivery.events)
        found[path.stem] = next(((x.kind, x.repo.id, x.number, x.intent) for x in delivery.events), None)
    assert found == PUBLISHED


def test_the_secret_token_must_match():
    mine = settings(webhook_secret="s3cret")
    assert is_authentic({"X-Gitlab-Token": "s3cret"}, b"{}", mine)
    for headers in (
        {},
        {"X-Gitlab-Token": ""},
        {"X-Gitlab-Token": "S3cret"},
        {"X-Gitlab-Token": "é€"},
        signed(b"{}"),
    ):
        assert not is_authentic(headers, b"{}", mine)


def test_a_signature_must_be_fresh_and_cover_the_body():
    mine, body = settings(signing_token=SIGNING_TOKEN), b"\xff not even text"
    assert is_authentic(signed(body), body, mine)
    for headers in (
        signed(body + b" "),
        signed(body, age=3_600),
        signed(body, key=b"another"),
        {**signed(body), "Webhook-Id": "id-2"},
        {**signed(body), "Webhook-Timestamp": "soon"},
        {**signed(body), "Webhook-Signature": "é"},
        {"X-Gitlab-Token": ""},
        {"X-Gitlab-Token": SIGNING_TOKEN},
    ):
        assert not is_authentic(headers, body, mine)


def test_with_both_tokens_set_either_will_do():
    both = settings(webhook_secret="s3cret", signing_token=SIGNING_TOKEN)
    assert is_authentic(signed(b"{}"), b"{}", both) and is_authentic(
        {"X-Gitlab-Token": "s3cret"}, b"{}", both
    )
    assert not is_authentic({}, b"{}", both)


@pytest.mark.parametrize(
    ("changed", "complaint"),
    [
        ({"URL": ""}, "gitlab.url is missing"),
        ({"URL": "https://me:hunter2@git.example.com"}, "address alone"),
        ({"TOKEN": "glpat-hunter2\nmore"}, "no spaces or line breaks"),
        ({"WEBHOOK_SECRET": ""}, "set webhook_secret, signing_token or both"),
        ({"WEBHOOK_SECRET": "  "}, "it is blank"),
        ({"SIGNING_TOKEN": " "}, "it is blank"),
        ({"SIGNING_TOKEN": "whsec_"}, "the whole token"),
        ({"SIGNING_TOKEN": "hunter2"}, "the whole token"),
        ({"CA_FILE": "absent.pem"}, "cannot be read"),
        ({"CA_FILE": __file__}, "a .pem file"),
    ],
)
def test_bad_settings_are_named_and_not_repeated(clean_settings, monkeypatch, changed, complaint):
    for name, value in {
        "URL": SITE,
        "TOKEN": "glpat-hunter2",
        "WEBHOOK_SECRET": "hunter2",
        **changed,
    }.items():
        monkeypatch.setenv(f"CORALBOT_GITLAB__{name}", value)
    with pytest.raises(UserError, match=complaint) as error:
        load_settings()
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("url", [SITE, f"{SITE}/", f"{SITE}/api/v4/"])
def test_the_address_is_taken_as_people_paste_it(url):
    given = GitLabSettings(url=url, token=" glpat-x\r\n", webhook_secret="s")
    assert (given.base_url, given.token.get_secret_value()) == (SITE, "glpat-x")


def test_a_delivery_is_known_by_the_key_that_survives_retries():
    headers = {"Idempotency-Key": "one", "X-Gitlab-Event-UUID": "shared"}
    body = json.dumps(
        {"object_kind": "issue", "project": PROJECT, "object_attributes": {"iid": 4, "action": "open"}}
    )
    assert read_delivery(headers, body.encode()) == Delivery(
        "one", "issue.open", (Event("gitlab", WORK_ITEM, SHOP, 4),)
    )


@pytest.mark.parametrize(
    ("before", "after", "intent"),
    [
        ("Draft: Cache", "Cache", SUGGEST),
        ("[draft] Cache", "Cache", SUGGEST),
        ("(Draft) Cache", "Cache", SUGGEST),
        ("WIP: Cache", "Cache", SUGGEST),
        ("Cache", "Draft: Cache", RECORD),
        ("Draft: Cache", "Draft: Cache more", REFRESH),
        ("Drafting rules", "Rules", REFRESH),
        (None, "Cache", REFRESH),
    ],
)
def test_older_servers_show_a_draft_only_in_the_title(before, after, intent):
    assert update({"title": {"previous": before, "current": after}}) == [intent]


def test_a_draft_made_ready_by_a_push_asks_for_names():
    assert update({"draft": {"previous": True, "current": False}}, oldrev="abc") == [SUGGEST]


@pytest.mark.parametrize("reviewers", [{"previous": [], "current": [{"id": 1}]}, [[], [{"id": 1}]]])
def test_what_the_bot_itself_sets_never_asks_for_names(reviewers):
    changes = {"reviewers": reviewers, "labels": {}, "updated_at": {}}
    assert update(changes, "group_9_bot_ab12") == []
    assert update(changes, "coralbot") == [RECORD]
    assert update(changes, "group_9_bot_ab12", oldrev="abc") == [REFRESH]


@pytest.mark.parametrize("hidden", [{"system": True}, {"internal": True}, {"action": "update"}])
def test_only_new_public_notes_count(hidden):
    note = {"object_kind": "note", "project": PROJECT, "merge_request": {"iid": 3}}
    assert events({**note, "object_attributes": {}}) == (Event("gitlab", CHANGE, SHOP, 3),)
    assert events({**note, "object_attributes": hidden}) == ()


@pytest.mark.parametrize(
    ("changed", "is_news"),
    [
        ({}, False),
        ({"commits": [{"removed": ["docs/CODEOWNERS"]}]}, True),
        ({"commits": [{"added": [".gitlab/coralbot.yml"]}], "ref": "refs/heads/topic"}, False),
        ({"total_commits_count": 21}, True),
        ({"commits": [], "total_commits_count": 0}, True),
    ],
)
def test_a_push_counts_where_it_may_have_changed_the_rules(changed, is_news):
    push = {"object_kind": "push", "project": PROJECT, "ref": "refs/heads/main", "total_commits_count": 1}
    found = events({**push, "commits": [{"modified": ["a.py"]}], **changed})
    assert found == ((Event("gitlab", SubjectKind.REPO, SHOP),) if is_news else ())


def test_a_system_hook_takes_its_host_from_the_header_or_else_checks_everything():
    renamed = {"event_name": "project_rename", "project_id": 7, "path_with_namespace": SHOP.name}
    assert events(renamed, **{"X-Gitlab-Instance": SITE}) == (Event("gitlab", SubjectKind.REPO, SHOP),)
    assert events(renamed) == (Event("gitlab", SubjectKind.TENANT),)
    assert events({"event_name": "key_create"}) == ()


@pytest.mark.parametrize(
    "body", [b"", b"[]", b"\xff", b"[" * 100_000, b'{"object_kind": "a\\nb"}', b'{"project": 1}']
)
def test_what_cannot_be_read_is_accepted_with_no_events(body):
    assert read_delivery({}, body).events == ()


@given(
    st.sampled_from(["project", "object_attributes", "changes", "user"]),
    st.sampled_from(["id", "iid", "web_url", "path_with_namespace", "title", "draft", "username"]),
    st.sampled_from([None, -1, 2**70, "", "../x", "http://[", [], {"previous": []}, True, 1.5]),
)
def test_no_value_in_a_payload_raises_or_yields_an_unsafe_event(part, field, value):
    payload = {
        "object_kind": "merge_request",
        "project": PROJECT,
        "object_attributes": {"iid": 3, "action": "update"},
    }
    for event in events({**payload, part: {**payload.get(part, {}), field: value}}):
        assert (event.repo.name, event.number) == (SHOP.name, 3)


def test_bots_are_known_by_whole_patterns():
    bots = [
        "project_7_bot_ab12",
        "project_7_bot",
        "project_7_bot2",
        "group_9_bot_0f",
        "service_account_group_3_a1b2",
    ]
    people = ["abbot", "bot", "talbot_7", "my_project_7_bot_ab12", "project_bot", "service_account_manager"]
    assert [
        login for login in [*bots, "GitLab-Security-Bot", *people] if not is_reserved_for_bots(login)
    ] == people


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        (
            "Closes #4, #6 and issue #5. Related to #9",
            ["example/web/shop#4", "example/web/shop#6", "example/web/shop#5"],
        ),
        ("IMPLEMENTS: api#2 Other/Sub/App#3", ["example/web/api#2", "other/sub/app#3"]),
        (f"Fixing {SITE}/a/b/c/-/issues/7, {SITE}/a/b/-/work_items/8", ["a/b/c#7", "a/b#8"]),
        ("fixes https://elsewhere.example/a/b/-/issues/7, prefixes #1, fixes !2, fixes ../x#3", []),
        ("`fixes #1` <!-- closes #2 -->\n```\nfixes #3\n```", []),
    ],
)
def test_a_description_closes_issues_by_gitlabs_pattern(text, keys):
    assert closed_issues([text], SHOP.name, SITE) == keys


@pytest.mark.parametrize(("name", "count"), [("example/.dotfiles", 1), ("example/..", 0), ("./shop", 0)])
def test_a_path_may_start_with_a_dot_but_never_leads_upwards(name, count):
    project = PROJECT | {"path_with_namespace": name}
    payload = {"object_kind": "issue", "project": project, "object_attributes": {"iid": 1}}
    assert len(read_delivery({}, json.dumps(payload).encode()).events) == count


def test_a_system_hooks_list_of_changes_is_readable():
    body = b'{"event_name": "repository_update", "changes": [{"ref": "refs/heads/main"}]}'
    assert read_delivery({}, body).name == "repository_update"
