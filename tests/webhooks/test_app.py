import gzip
import hmac
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from coralbot.domain import ForgeKind
from coralbot.storage.queue.jobs import JobCounts
from coralbot.webhooks.app import MAX_BODY_BYTES, create_app
from tests.stage import only_on

NOTHING = JobCounts(pending=0, done=0, failed=0)
OPENED = {
    "action": "opened",
    "installation": {"id": 1},
    "repository": {"full_name": "example/shop"},
    "pull_request": {"number": 1, "title": "A private title"},
}


@pytest.fixture
def post(stage, client):
    def post(payload, event="pull_request", signature=None):
        body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        if signature is None:
            signature = "sha256=" + hmac.digest(stage.forge.webhook_secret.encode(), body, "sha256").hex()
        headers = {"X-GitHub-Event": event, "X-Hub-Signature-256": signature}
        given = {name: value for name, value in headers.items() if value}
        return client.post("/webhooks/github", data=body, headers=given).status_code

    return post


@pytest.fixture
def client(stage):
    return create_app(stage.settings, stage.data).test_client()


def test_an_event_is_acknowledged_once_stored_and_none_of_its_text_is_kept(stage):
    stage.open_pull(body="A private plan")
    stage.forge.outbox *= 2
    assert stage.forge.deliver(stage.webhook_url) == [202, 202]
    assert [job.event.tenant for job in stage.jobs.pending()] == [stage.tenant] and stage.exchanges == []
    first, again = stage.queue.deliveries.about(f"127.0.0.1#{stage.repo.id}", 1000)
    assert first.id == again.id == stage.jobs.pending()[0].delivery and "open" in first.name
    stored = b"".join(path.read_bytes() for path in stage.data.root.glob("queue.db*"))
    assert b"example/shop" in stored and b"private plan" not in stored and b"Tidy" not in stored


def test_a_forge_that_is_not_in_the_settings_has_no_route(stage, client):
    statuses = {kind: client.post(f"/webhooks/{kind}", data="{}").status_code for kind in ForgeKind}
    assert statuses == {kind: 401 if kind is stage.forge.kind else 404 for kind in ForgeKind}


@only_on(ForgeKind.GITLAB)
def test_gitlab_gets_200_for_all_that_is_authentic_and_of_no_use(stage, client):
    headers = {"X-Gitlab-Token": stage.forge.webhook_secret, "X-Gitlab-Event": "Merge Request Hook"}
    bodies = [
        b"",
        b"{",
        b"[]",
        b"[" * 100_000,
        b'{"object_kind": "merge_request"}',
        b'{"object_kind": "new"}',
    ]
    assert {client.post("/webhooks/gitlab", data=body, headers=headers).status_code for body in bodies} == {
        200
    }
    assert stage.jobs.counts() == NOTHING


@only_on(ForgeKind.GITHUB)
def test_a_deliverys_id_is_kept_short_and_plain(stage, client):
    stage.open_pull()
    (webhook,) = stage.forge.outbox
    headers = {**webhook.headers, "X-GitHub-Delivery": "\x1b[2J" + "x" * 500}
    client.post("/webhooks/github", data=webhook.body, headers=headers)
    assert stage.jobs.pending()[0].delivery == "?[2J" + "x" * 96


@only_on(ForgeKind.GITHUB)
@pytest.mark.parametrize("signature", ["", "sha256=", "sha256=" + "0" * 64, "sha256=é"])
def test_a_bad_signature_gets_401(stage, post, signature):
    assert post(OPENED, signature=signature) == post(b"{", signature=signature) == 401
    assert stage.jobs.counts() == NOTHING


@only_on(ForgeKind.GITHUB)
def test_a_malformed_body_gets_400(stage, post):
    payloads = [
        b"",
        b"{",
        b"[]",
        b"{}",
        b'{"action": "\xff"}',
        b'{"deep": ' + b"[" * 100_000,
        {**OPENED, "pull_request": None},
        {**OPENED, "pull_request": {"number": "1"}},
        {**OPENED, "pull_request": {"number": 2**64}},
        {**OPENED, "installation": {"id": -1}},
        *(
            {**OPENED, "repository": {"full_name": name}}
            for name in ["shop", "a/..", "a/b/c", "a/b?c", "a/b\n"]
        ),
    ]
    assert [post(payload) for payload in payloads] == [400] * len(payloads)
    assert post(OPENED, event="") == post(b"{", event="ping") == 400
    assert stage.jobs.counts() == NOTHING


@only_on(ForgeKind.GITHUB)
def test_a_body_over_githubs_own_limit_gets_413(stage, post):
    body = json.dumps(OPENED).encode()
    assert post(body.ljust(MAX_BODY_BYTES + 1)) == post(body.ljust(MAX_BODY_BYTES + 100)) == 413
    assert stage.jobs.counts() == NOTHING
    assert post(body.ljust(MAX_BODY_BYTES)) == 202


@only_on(ForgeKind.GITHUB)
def test_500_levels_of_json_are_read_and_a_body_of_nothing_but_nesting_is_refused(stage, post):
    def nested(depth):
        return b'{"deep": ' + b"[" * depth + b"]" * depth + b", " + json.dumps(OPENED).encode()[1:]

    assert post(nested(MAX_BODY_BYTES // 2 - 1_000)) == 400
    assert post(nested(500)) == 202


@only_on(ForgeKind.GITHUB)
def test_what_the_bot_has_no_use_for_gets_200(stage, post):
    on_a_pull = {**OPENED, "action": "created", "issue": {"number": 1, "pull_request": {}}}
    assert post({"zen": "Hello"}, event="ping") == 200
    assert post({**OPENED, "action": "milestoned"}) == 200
    assert post({**OPENED, "installation": None}) == 200
    assert post({**on_a_pull, "sender": {"type": "Bot"}}, event="issue_comment") == 200
    assert post({**on_a_pull, "issue": {"number": 1}}, event="issue_comment") == 200
    assert stage.jobs.counts() == NOTHING
    assert post(on_a_pull, event="issue_comment") == 202


@only_on(ForgeKind.GITHUB)
def test_a_queue_that_cannot_be_written_gives_503(stage, post):
    stage.graph.db.execute("ATTACH ? AS queue", [str(stage.data.root / "queue.db")])
    stage.graph.db.execute("DROP TABLE queue.jobs")
    assert post(OPENED) == 503


def test_deliveries_at_the_same_moment_are_all_stored(stage):
    for number in range(1, 41):
        stage.open_pull(number)
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda each: each.send(stage.webhook_url), stage.forge.outbox))
    assert {reply.status_code for reply in replies} == {202}
    assert stage.jobs.counts().pending == 40


@only_on(ForgeKind.GITHUB)
def test_all_of_githubs_example_payloads_are_accepted(stage, shared, post):
    with gzip.open(shared / "forges/github/webhook-examples.json.gz") as file:
        examples = [(event["name"], payload) for event in json.load(file) for payload in event["examples"]]
    assert {post(payload, event) for event, payload in examples} == {200, 202}
