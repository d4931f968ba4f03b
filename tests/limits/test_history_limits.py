import gzip
import json

import pytest

from tests.limits.capped import CORALBOT, refusal, run


def line(**fields):
    return json.dumps({"repo": "acme/api", "number": 1, "created_at": "2024-08-13"} | fields).encode() + b"\n"


def packed(content, times):
    return gzip.compress(content) * times


# Each file's name, its content, and the words that must name its fault.
PAST_A_LIMIT = {
    "long-line.jsonl": (lambda: line(body="a" * 16_000_000), "line 1: over 16,000,000 characters"),
    "nested.jsonl": (lambda: b'{"a":' * 1_000_000, "line 1: not one whole JSON object"),
    "long-path.jsonl": (lambda: line(files=["a/" * 500_000]), "line 1: a file's path is over 4,096"),
    "long-login.jsonl": (lambda: line(author="a" * 4_097), "line 1: a login is over 4,096"),
    "reviews.jsonl": (lambda: line(reviews=[{}] * 100_001), "line 1: a list has over 100,000"),
    "keys.jsonl": (lambda: line(**{f"k{n}": 0 for n in range(200_000)}), "line 1: the file has over 10,000"),
    "number.jsonl": (lambda: line().replace(b": 1,", b": %s," % (b"9" * 100_000)), "line 1: "),
    "all-bad.jsonl": (lambda: b"x\n" * 5_000_000, "line 10: "),
    "a-gigabyte-of-blanks.jsonl.gz": (lambda: packed(b"\n" * 2**20, 1_024), "unpacks to over 100 times"),
    "a-gigabyte-of-text.jsonl.gz": (lambda: packed(line(body="a" * 2**20), 1_024), "unpacks to over 100"),
}


def test_each_file_past_a_limit_is_refused_with_its_cause_and_nothing_is_written(tmp_path):
    for name, (content, _) in PAST_A_LIMIT.items():
        (tmp_path / name).write_bytes(content())
    message = refusal("import", *(tmp_path / name for name in PAST_A_LIMIT), "--data", tmp_path / "data")
    for name, (_, cause) in PAST_A_LIMIT.items():
        assert any(f"/{name}" in said and cause in said for said in message.splitlines()), name
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    "fields",
    [
        {"files": [f"{n}/{'a/' * 2_000}b" for n in range(300)]},
        {
            "files": [f"src/{n % 100}/{n}.c" for n in range(10_000)],
            "title": "a b " * 10**6,
            "body": "<!--" * 10**6,
        },
    ],
    ids=["paths thousands of folders deep", "many files and megabytes of text"],
)
def test_a_huge_change_within_the_limits_is_imported(tmp_path, fields):
    path = tmp_path / "history.jsonl"
    path.write_bytes(line(author="dev-1", **fields))
    assert "Imported 1 change" in run(CORALBOT, "import", path, "--data", tmp_path / "data")


def test_long_commit_messages_and_posts_are_read_in_time():
    script = r"""
from coralbot.importers.git import messages
from coralbot.importers.git.clone import GitCommit
from coralbot.importers.post_html import to_markdown

for unit in ("@", "a@", "<", " ", "a-", "fix a/"):
    body = "Text\n<" + unit * 200_000 + "\n\nReviewed-by: dev-2 <dev-2@example.com>"
    commit = GitCommit("c", ("a",), ("", ""), 0, 0, "Title", body)
    assert messages.reviewers(commit) == [("dev-2", "dev-2@example.com")]
    assert "dev-2" not in messages.title_and_body(commit)[1]
    assert messages.work_item_keys(commit, "acme/api") == []
assert to_markdown("<p>Text</p>" + "<p>" * 5_000_000).startswith("Text")
"""
    run(script)
