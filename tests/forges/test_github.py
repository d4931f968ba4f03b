import gzip
import json
from pathlib import Path

import msgspec
import pytest
import yaml

from coralbot.forges.github import replies
from coralbot.forges.github.client import PERMISSIONS, GitHubApp
from coralbot.forges.github.events import INTENTS, is_authentic
from coralbot.forges.github.names import MAX_LINKED_ISSUES, closed_issues
from coralbot.forges.patches import MAX_DIFF_CHARACTERS, bounded_diff
from coralbot.forges.protocol import ForgeError
from coralbot.models.labels.changes import paths_in
from coralbot.sandbox.demo import TENANT


def test_githubs_published_signature_is_accepted():
    signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    assert is_authentic(b"Hello, World!", signature, "It's a Secret to Everybody")
    assert not is_authentic(b"Hello, World?", signature, "It's a Secret to Everybody")


def test_the_manifest_asks_for_exactly_what_the_bot_uses():
    manifest = yaml.safe_load((Path(__file__).parents[2] / "app.yaml").read_text())
    assert manifest["default_permissions"] == PERMISSIONS
    assert set(manifest["default_events"]) == set(INTENTS)
    assert manifest["public"] is False


@pytest.mark.parametrize(
    ("body", "keys"),
    [
        ("Fixes #7", ["acme/api#7"]),
        ("CLOSED: #7\r\nresolves Acme/Web.js#8, fix #7", ["acme/api#7", "acme/web.js#8"]),
        ("Fixes https://forge.example/acme/web/issues/9.", ["acme/web#9"]),
        ("Fixes #7, #8", ["acme/api#7"]),
        ("Fixes https://elsewhere.example/acme/web/issues/9", []),
        ("See #7; prefixes #8; fixes #9th; fixes ../..#1", []),
        ("<!-- Fixes #1 --> `fixes #2`\n```\nfixes #3\n```", []),
    ],
)
def test_closing_keywords_link_issues(body, keys):
    assert closed_issues(body, "acme/api", "forge.example") == keys


def test_linked_issues_are_bounded():
    body = " ".join(f"Fixes #{number}" for number in range(1, 500))
    assert len(closed_issues(body, "acme/api", "forge.example")) == MAX_LINKED_ISSUES


def test_a_rename_counts_both_paths(stage):
    pull = msgspec.convert(stage.forge.shapes.pull(stage.open_pull()), replies.Pull)
    change = replies.to_change(pull, [replies.File("new/a.py", "old/a.py")], [], [], [])
    assert change.files == ("new/a.py", "old/a.py")


def test_a_diff_is_bounded_in_whole_lines_and_one_long_file_leaves_room_for_others():
    long = "@@ -0,0 +1,500000 @@" + "\n+total += 1" * 500_000
    unusable = [("logo.png", None), ("app.min.js", "@@ -0,0 +1 @@\n+" + "x" * 9_000), ("a\n+++ b/c", long)]
    diff = bounded_diff([*unusable, *((f"{number}.py", long) for number in range(20))])
    assert len(diff) <= MAX_DIFF_CHARACTERS and paths_in(diff) == ["0.py", "1.py", "2.py", "3.py"]
    assert {line for line in diff.splitlines() if line[:2] not in ("di", "--", "++", "@@")} == {"+total += 1"}


def test_only_label_events_become_edits():
    at, label = "2026-01-01T00:00:00Z", {"name": "bug", "color": "ededed"}
    events = [
        {"event": "closed"},
        {"event": "labeled", "label": label},
        {"event": "unlabeled", "label": label},
    ]
    given = [
        msgspec.convert({**each, "actor": None, "created_at": at}, replies.IssueEvent) for each in events
    ]
    edits = replies.to_label_edits(given, "forge.example")
    assert [(edit.name, edit.user, edit.is_removal) for edit in edits] == [
        ("bug", None, False),
        ("bug", None, True),
    ]


def test_a_link_to_a_pull_request_is_no_work_item(stage):
    stage.open_pull(7)
    assert GitHubApp(stage.settings.github).forge(TENANT).work_items("example/shop#7") == []


def test_a_reply_that_is_not_githubs_is_named(stage):
    stage.tamper = lambda reply: reply.status_code != 201 and "<html>Sign in</html>"
    with pytest.raises(ForgeError, match="not GitHub's"):
        GitHubApp(stage.settings.github).forge(TENANT).pull_request("example/shop", 1)


def test_githubs_example_pull_requests_become_changes(shared):
    with gzip.open(shared / "forges/github/webhook-examples.json.gz") as file:
        (examples,) = (event["examples"] for event in json.load(file) if event["name"] == "pull_request")
    for example in examples:
        change = replies.to_change(msgspec.convert(example["pull_request"], replies.Pull), [], [], [], [])
        assert (change.repo.host, change.number) == ("github.com", example["number"])
