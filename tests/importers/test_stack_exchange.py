import re
import tracemalloc
from xml.sax.saxutils import quoteattr

import pytest

from coralbot.domain import UserError
from coralbot.domain.labels import LabelRequest, Term
from coralbot.importers.stack_exchange import drop_rare_tags, read_posts, read_tag_wikis


def write(path, *rows):
    lines = (" ".join(f"{key}={quoteattr(str(value))}" for key, value in row.items()) for row in rows)
    body = "".join(f"<row {line} />\n" for line in lines)
    path.write_text(f'\ufeff<?xml version="1.0" encoding="utf-8"?>\n<rows>\n{body}</rows>')
    return path


def question(number=1, **fields):
    created = "1970-01-02T00:00:00.383"
    return {"Id": number, "PostTypeId": 1, "CreationDate": created, "Score": 1, "Title": "Why?"} | fields


@pytest.fixture
def posts(tmp_path):
    return tmp_path / "Posts.xml"


@pytest.mark.parametrize("tags", ["<c++><unit-testing>", "|c++|unit-testing|"])
def test_questions_are_read_and_answers_are_not(posts, tags):
    body = "<p>See\nthis:</p><pre><code>a &lt; b\n</code></pre>"
    write(posts, question(Tags=tags, Body=body, OwnerUserId=7), {"Id": 2, "PostTypeId": 2})
    text, tags = "See this:\n\n```\na < b\n```", ("c++", "unit-testing")
    expected = [LabelRequest("1", "Why?", text, author="7", created_at=86_400, tags=tags, necessary=True)]
    assert read_posts(posts) == read_posts(posts.parent) == expected


def test_the_good_score_comes_nearest_to_the_paper_s_share(posts):
    write(
        posts, *(question(score, Score=score) for score in range(9)), question(9, Score=9, ClosedDate="2024")
    )
    assert [request.key for request in read_posts(posts) if request.necessary] == ["5", "6", "7", "8"]


def test_rare_tags_go_and_so_do_requests_with_no_other():
    requests = [LabelRequest("both", "", tags=("common", "rare"))] * 49
    requests += [LabelRequest("common", "", tags=("common",)), LabelRequest("odd", "", tags=("odd",))]
    assert [request.tags for request in drop_rare_tags(requests)] == [("common",)] * 50
    assert drop_rare_tags(requests, 1) == requests


def test_rows_that_are_passed_over_take_no_memory(posts):
    write(posts, *[{"PostTypeId": 2, "Body": "a" * 5_000}] * 1_000, question())
    tracemalloc.start()
    count, peak = len(read_posts(posts)), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 1
    assert peak < posts.stat().st_size / 10


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"Id": 1, "PostTypeId": 1}, "line 3: the row has no `CreationDate`"),
        (question(Score="many"), "line 3: `Score`, 'many', is not a whole number"),
        (question(CreationDate="today"), "line 3: `CreationDate`, 'today', is not an ISO 8601 time"),
        ({"Id": 1, "TagName": "git"}, "holds no questions"),
    ],
)
def test_a_fault_names_its_line_and_cause(posts, row, cause):
    with pytest.raises(UserError, match=f"Posts.xml.*{re.escape(cause)}"):
        read_posts(write(posts, row))


def test_files_that_are_absent_cut_short_or_packed(posts):
    with pytest.raises(UserError, match=r"Cannot read .*Posts\.xml"):
        read_posts(posts.parent)
    posts.write_bytes(write(posts, question()).read_bytes()[:-20])
    with pytest.raises(UserError, match="line 3: not whole"):
        read_posts(posts)
    with pytest.raises(UserError, match=r"Tags\.xml is missing"):
        read_tag_wikis(posts)
    with pytest.raises(UserError, match="Unpack it"):
        read_posts(posts.with_name("site.7z"))


def test_a_tag_is_defined_by_its_excerpt_else_by_its_wiki(posts):
    write(
        posts,
        {"Id": 1, "PostTypeId": 4, "Body": "Such as\nList<T>."},
        {"Id": 2, "PostTypeId": 5, "Body": "<h1>Git</h1><p>Tracks <b>versions</b>.</p><p>More.</p>"},
        {"Id": 3, "PostTypeId": 4, "Body": ""},
    )
    write(
        posts.with_name("Tags.xml"),
        {"TagName": "generics", "ExcerptPostId": 1, "WikiPostId": 2},
        {"TagName": "git", "ExcerptPostId": 3, "WikiPostId": 2},
        {"TagName": "bare"},
    )
    write(posts.with_name("TagSynonyms.xml"), {"SourceTagName": "git-scm", "TargetTagName": "git"})
    expected = [Term("generics", "Such as List<T>."), Term("git", "Tracks versions.", ("git-scm",))]
    assert read_tag_wikis(posts) == read_tag_wikis(posts.parent) == expected


def test_a_real_dump(shared):
    dump = shared / "data" / "stackexchange-dump"
    assert (len(read_posts(dump)), len(read_tag_wikis(dump))) == (301, 17)
