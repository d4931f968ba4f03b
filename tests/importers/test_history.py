import gzip
import json
import re
from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coralbot.domain import LATEST_TIME, Change, Comment, Label, Person, Repo, Review, UserError, WorkItem
from coralbot.importers import json_lines
from coralbot.importers.history import read_history
from coralbot.importers.records import NESTED_RECORDS, ChangeRecord
from coralbot.importers.times import parse_time
from tests.manual import DOCS, code_blocks

OPENED = 1_723_579_677
LATER = "2024-08-13T20:08:57Z"
FORMAT_PAGE = DOCS / "file-formats.md"


def test_three_fields_are_enough_and_nulls_are_absent(history_file):
    optional = set(ChangeRecord.__struct_fields__) - {"repo", "number", "created_at"}
    path = history_file({}, dict.fromkeys(optional))
    assert read_history(path) == [Change(Repo("acme/api"), number, OPENED) for number in (1, 2)]


def test_a_rename_adds_both_of_its_paths_to_the_files(history_file):
    (moved,) = read_history(history_file({"files": ["b.py"], "renames": [{"Old": "./a.py", "new": "b.py"}]}))
    assert (moved.files, moved.renames) == (("b.py", "a.py"), (("a.py", "b.py"),))
    with pytest.raises(UserError, match="line 1: a rename has an empty path"):
        read_history(history_file({"renames": [{"old": "", "new": "b.py"}]}))


def test_every_field_is_read(history_file):
    host = "forge.example"
    line = {
        "repo": {"name": "acme/api", "id": 5, "private": False},
        "host": host,
        "title": "Cache tokens",
        "body": "Fixes #7",
        "author": {"login": "dev-4", "id": 4, "name": "Dev 4"},
        "merged_at": LATER,
        "updated_at": LATER,
        "draft": True,
        "diff": "@@ -0,0 +1 @@\n+cache = {}\n",
        "files": ["./auth/tokens.py", None],
        "reviews": [{"user": "@dev-9", "state": "APPROVED"}],
        "comments": [{"user": "dev-9", "at": LATER, "inline": True}],
        "labels": ["bug", {"name": "auth", "at": LATER, "user": "dev-9"}],
        "work_items": ["#7", {"key": "API-1"}, {"key": "API-2", "title": "Slow", "parent": "API-1"}],
    }
    peer = Person("dev-9", host)
    assert read_history(history_file(line)) == [
        Change(
            repo=Repo("acme/api", host, 5, is_private=False),
            number=1,
            created_at=OPENED,
            title="Cache tokens",
            body="Fixes #7",
            author=Person("dev-4", host, 4, "Dev 4"),
            closed_at=OPENED + 60,
            updated_at=OPENED + 60,
            is_merged=True,
            is_draft=True,
            diff="@@ -0,0 +1 @@\n+cache = {}\n",
            files=("auth/tokens.py",),
            reviews=(Review(peer, OPENED + 60, "approved"),),
            comments=(Comment(peer, OPENED + 60, inline=True),),
            labels=(Label("bug"), Label("auth", OPENED + 60, peer)),
            work_items=(
                WorkItem("acme/api#7"),
                WorkItem("API-1"),
                WorkItem("API-2", "Slow", parent="API-1", created_at=OPENED, updated_at=OPENED),
            ),
        )
    ]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"requests": [{"user": "dev-2"}]}, "a request has no `at`"),
        ({"requests": [{"user": "a", "at": "2024-08-15", "removed_at": "2024-08-14"}]}, "before its `at`"),
        ({"requests": [{"user": "a", "at": "2024-08-15", "removed_by": "a"}]}, "no `removed_at`"),
        ({"requests": [{"reviewer": "a", "at": "2024-08-15"}]}, "Rename it to `user`"),
        ({"work_items": [{"key": "#7", "participants": [{"user": "a"}]}]}, "a participant has no `at`"),
        ({"additions": -1}, "additions"),
    ],
)
def test_a_bad_request_size_or_participant_names_its_cause(history_file, fields, cause):
    with pytest.raises(UserError, match=f"line 1: .*{cause}"):
        read_history(history_file(fields))


def test_the_documented_examples_read_and_every_field_is_documented(history_file, caplog):
    page = FORMAT_PAGE.read_text()
    records = map(json.loads, code_blocks(FORMAT_PAGE, "json"))
    examples = [record for record in records if "repo" in record]
    assert len(read_history(history_file(*examples))) == len(examples) > 0
    assert not caplog.text
    fields = {
        name for record in [ChangeRecord, *NESTED_RECORDS.values()] for name in record.__struct_fields__
    }
    assert {name for name in fields if f"`{name}`" not in page} == set()


def test_deleted_accounts_are_skipped(history_file):
    gone = [{"user": None}, {"at": LATER}, {"user": "ghost", "at": LATER}, None]
    [change] = read_history(history_file({"author": "ghost", "reviews": gone, "comments": gone}))
    assert (change.author, change.reviews, change.comments) == (None, (), ())


@pytest.mark.parametrize(
    ("login", "is_bot"),
    [
        ("updater[bot]", True),
        ("project_7_bot_ab12", True),
        ("project_7_bot", True),
        ("group_12_bot3", True),
        ("dev-bot", False),
        ("project_7_botanist", False),
        ("my_project_7_bot", False),
    ],
)
def test_bots_are_known_by_reserved_patterns(history_file, login, is_bot):
    assert read_history(history_file({"author": login}))[0].author.is_bot is is_bot


def test_a_flag_or_id_given_once_holds_throughout_the_file(history_file):
    first, second = read_history(
        history_file(
            {"author": "CI", "reviews": [{"user": "ci", "at": LATER}]},
            {"repo": {"name": "acme/api", "id": 5}, "author": {"login": "ci", "id": 3, "is_bot": True}},
        )
    )
    assert first.repo.key == second.repo.key
    assert first.author.key == second.author.key
    assert first.is_by_bot and first.reviews[0].user.is_bot


def test_a_login_that_changed_hands_joins_nobody(history_file):
    authors = [{"login": "dev-1", "id": 1}, {"login": "dev-1", "id": 2}, "dev-1"]
    changes = read_history(history_file(*({"author": author} for author in authors)))
    assert [change.author.id for change in changes] == [1, 2, None]


def test_of_duplicates_the_later_update_wins_and_then_the_later_line(history_file):
    path = history_file(
        {"number": 9, "title": "new", "updated_at": LATER},
        {"number": 2, "title": "old"},
        {"number": 9, "title": "old", "updated_at": "2024-08-13", "repo": "ACME/api"},
        {"number": 2, "title": "new"},
    )
    assert [(change.number, change.title) for change in read_history(path)] == [(9, "new"), (2, "new")]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("2024-08-13t20:07:57z", OPENED),
        ("2024-08-13 20:07:57", OPENED),
        ("2024-08-13 20:07:57.999999999 UTC", OPENED),
        ("2024-08-13T22:07:57,5+02:00", OPENED),
        ("2024-08-13 22:07:57 +0200", OPENED),
        ("2024-08-13 15:07:57-05", OPENED),
        ("2024-08-13 20:07:57 +0000 UTC", OPENED),
        ("2024-08-14 1:37:57 GMT+05:30", OPENED),
        ("20240813T200757Z", OPENED),
        (" 2024/08/13 20:07 ", OPENED - 57),
        ("1970-01-02", 86_400),
        ("1970-01-02+02:00", 79_200),
    ],
)
def test_times_as_people_write_them(text, seconds):
    assert parse_time(text) == seconds


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{", "not one whole JSON object"),
        ("[" * 100_000, "not one whole JSON object"),
        ("12", "Expected `object`"),
        ('{"repo": "acme/api", "number": 1}', "missing required field `created_at`"),
        ({"repo": " "}, "`repo` is empty"),
        ({"created_at": ""}, "`created_at` is empty"),
        ({"number": 2**63}, "`number`"),
        ({"number": True}, "`number`"),
        ({"author": {"login": "dev-1", "id": 10**30}}, "`author.id`"),
        ({"author": {"id": 3}}, "no `login`"),
        ({"author": "dev\0"}, "NUL"),
        ({"title": "\udc00"}, "surrogate"),
        ({"files": "a.py"}, "`files`"),
        ({"created_at": "01/02/2024"}, "'01/02/2024', is not an ISO 8601 time"),
        ({"created_at": "2024-08-13 20:07 CST"}, "not an ISO 8601 time"),
        ({"created_at": OPENED}, "`created_at`"),
        ({"closed_at": "2024-02-30"}, "not a real time"),
        ({"closed_at": "0001-01-01T00:00:00+01:00"}, "between 1970 and 2106"),
        ({"closed_at": "2107-01-01"}, "between 1970 and 2106"),
        ({"reviews": [{"user": "dev-2"}]}, "a review has no `at`"),
        ({"title": "a", "Title": "b"}, "given twice"),
        ({"reviewers": ["dev-2"]}, "Rename it to `reviews`"),
        ({"reveiws": []}, "Rename it to `reviews`"),
        ({"reviews": [{"author": "dev-2", "at": LATER}]}, "Rename it to `user`"),
        ({"closed_at": LATER, "reviews": [{"user": "dev-2", "submitted_at": LATER}]}, "Rename it to `at`"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_bad_line_is_named_with_its_cause(history_file, line, cause):
    with pytest.raises(UserError, match=rf"history.jsonl, line 3: .*{re.escape(cause)}"):
        read_history(history_file({}, "", line))


def test_the_first_ten_bad_lines_are_reported(history_file):
    with pytest.raises(UserError) as error:
        read_history(history_file(*["oops"] * 30))
    assert re.findall(r"line (\d+)", str(error.value)) == [str(number) for number in range(1, 11)]


def test_keys_may_differ_in_case_and_separators(history_file):
    line = {"Reviews": [{"User": "dev-2"}], "closedAt": LATER, "Work Items": ["API-1"], "number": "12"}
    [change] = read_history(history_file(line))
    assert change.reviewers == {Person("dev-2"): OPENED + 60}
    assert (change.number, change.work_items) == (12, (WorkItem("API-1"),))


def test_extra_keys_are_named_once_and_block_nothing(history_file, caplog):
    extra = {"merged_by": "x", "comments_url": "x", "reviewers": ["dev-3"]}
    assert len(read_history(history_file(extra, extra | {"reviews": []}))) == 2
    [warning] = caplog.messages
    assert warning.endswith("'merged_by' (line 1), 'comments_url' (line 1), 'reviewers' (line 1).")


def test_a_file_saved_on_windows_reads_the_same(history_file):
    path = history_file({"title": "Größe\u2028\0"}, "  ", {})
    expected = read_history(path)
    zipped = path.with_name("HISTORY.JSONL.GZ")
    zipped.write_bytes(gzip.compress(path.read_text().replace("\n", "\r\n").strip().encode("utf-8-sig")))
    assert read_history(zipped) == expected
    assert expected[0].title == "Größe\u2028"


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("h.jsonl.gz", lambda data: gzip.compress(data)[:-12], "cut short"),
        ("h.jsonl.gz", lambda data: data, "not a sound gzip file"),
        ("h.jsonl.gz", lambda data: gzip.compress(data)[:10] + b"\xff" * 40, "not a sound gzip file"),
        ("h.jsonl", gzip.compress, "name it .gz"),
        ("h.jsonl", lambda data: data.decode().encode("utf-16"), "line 1: not UTF-8"),
        ("h.jsonl", lambda data: data + b'{"title": "\xe9"}', "line 2: not UTF-8"),
        ("h.jsonl", lambda data: b"\n[\n" + data + b"]", "a JSON array"),
        ("h.jsonl", lambda data: data + b"x" * 1_001, "line 2: over 1,000 characters"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(history_file, monkeypatch, name, damage, cause):
    monkeypatch.setattr(json_lines, "MAX_LINE_CHARACTERS", 1_000)
    sound = history_file({})
    path = sound.with_name(name)
    path.write_bytes(damage(sound.read_bytes()))
    with pytest.raises(UserError, match=cause):
        read_history(path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"Cannot read .*absent"):
        read_history(tmp_path / "absent.jsonl")


@given(st.integers(0, LATEST_TIME), st.integers(-1_439, 1_439), st.sampled_from("T "))
def test_any_time_at_any_offset_reads_back(seconds, minutes, separator):
    moment = datetime.fromtimestamp(seconds, timezone(timedelta(minutes=minutes)))
    assert parse_time(moment.isoformat(separator)) == seconds


FIELDS = st.sampled_from(sorted({name for r in NESTED_RECORDS.values() for name in r.__struct_fields__}))
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.just(LATER),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(FIELDS, inner, max_size=3),
    max_leaves=5,
)


@pytest.mark.parametrize("field", ["repo", "number", "author", "files", "reviews", "labels", "work_items"])
@given(value=JSON_VALUES)
def test_any_value_gives_a_change_or_a_message_with_the_line(tmp_path_factory, field, value):
    path = tmp_path_factory.getbasetemp() / "any.jsonl"
    path.write_text(json.dumps({"repo": "acme/api", "number": 1, "created_at": LATER, field: value}))
    try:
        [change] = read_history(path)
    except UserError as error:
        assert "line 1: " in str(error)
    else:
        assert change.repo.name and 0 <= change.number < 2**63
        assert all(change.files) and all(item.key for item in change.work_items)


def test_every_real_history_reads_whole(shared, caplog):
    paths = sorted((shared / "data" / "history").glob("*.jsonl.gz"))
    assert paths
    for path in paths:
        lines = gzip.decompress(path.read_bytes())
        changes = read_history(path)
        assert len(changes) == lines.count(b"\n"), path.name
        acts = sum(len(change.reviews) + len(change.comments) for change in changes)
        assert acts == lines.count(b'{"user":'), path.name
    assert not caplog.text


def test_parent_items_are_read_apart_from_the_linked_ones(history_file):
    line = {"work_items": ["#7"], "parent_items": [{"key": "#1", "title": "Uploads", "parent": "API-1"}]}
    [change] = read_history(history_file(line))
    assert [item.key for item in change.work_items] == ["acme/api#7"]
    assert [(item.key, item.title, item.parent) for item in change.parent_items] == [
        ("acme/api#1", "Uploads", "API-1")
    ]


def test_people_take_the_lines_host_even_an_empty_one_and_else_the_repositorys(history_file):
    line = {"repo": {"name": "acme/api", "host": "forge.example"}, "author": "dev-1"}
    changes = read_history(history_file(line, line | {"host": ""}, line | {"host": "other.example"}))
    assert [change.author.host for change in changes] == ["forge.example", "", "other.example"]


def test_what_is_not_json_is_quoted(history_file):
    with pytest.raises(UserError, match=r"line 1: not one whole JSON object .*, at 'NaN}'"):
        read_history(history_file('{"title": "Größe", "number": NaN}'))
