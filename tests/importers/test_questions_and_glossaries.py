import json
import re

import pytest

from coralbot.domain import UserError
from coralbot.domain.labels import LabelRequest, Term
from coralbot.importers.glossary import read_glossary
from coralbot.importers.post_html import to_markdown
from coralbot.importers.questions import read_questions
from coralbot.models.labels.text import code_blocks, split_prose

TERM = {"term": "mutex", "definition": "A lock."}


@pytest.fixture
def file(tmp_path):
    def write(*rows):
        path = tmp_path / "rows.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    return write


def question(number=1, **fields):
    return {"id": number, "title": "Why?", "created": "1970-01-02T00:00:00"} | fields


def test_questions_are_read_oldest_first(file):
    older = question(
        7, title="A &amp; B", body_html="<p>Hi</p>", tags=["Git", " git", "ci"], created="1970-01-01"
    )
    assert read_questions(file(question(score=2), older)) == [
        LabelRequest("7", "A & B", "Hi", tags=("git", "ci")),
        LabelRequest("1", "Why?", created_at=86_400, necessary=True),
    ]


@pytest.mark.parametrize(
    ("fields", "necessary"),
    [
        ({"score": 1}, False),
        ({"score": 1, "url": "https://stackoverflow.com/q/1"}, True),
        ({"score": 0, "url": "https://stackoverflow.com/q/1"}, False),
        ({"score": 9, "closed": True}, False),
        ({}, None),
    ],
)
def test_necessity(file, fields, necessary):
    assert read_questions(file(question(**fields)))[0].necessary is necessary


def test_the_tag_that_a_file_was_selected_by_is_dropped(file):
    rows = [question(number, tags=["java", f"t{number % 2}"]) for number in range(20)]
    assert {request.tags for request in read_questions(file(*rows))} == {("t0",), ("t1",)}


@pytest.mark.parametrize(
    ("read", "rows", "cause"),
    [
        (read_questions, [question(), question("1")], "line 2: an earlier line has the same `id`"),
        (read_questions, [question(created="01/02/2024")], "line 1: `created`, '01/02/2024', is not"),
        (read_questions, [question(tags="<a><b>")], "line 1: Expected `array`, got `str` at `tags`"),
        (read_questions, [question(body="Lost")], "Rename it to `body_html`"),
        (read_questions, [], "holds no questions"),
        (read_glossary, [TERM, TERM | {"definition": " "}], "line 2: the `definition` of 'mutex' is empty"),
        (read_glossary, [TERM | {"term": ""}], "line 1: `term` is empty"),
        (read_glossary, [{"name": "mutex", "definition": "A lock."}], "Rename it to `term`"),
        (read_glossary, [TERM | {"synonyms": ["lock"]}], "Rename it to `aliases`"),
    ],
)
def test_a_fault_names_its_file_line_and_cause(file, read, rows, cause):
    with pytest.raises(UserError, match=f"rows.jsonl.*{re.escape(cause)}"):
        read(file(*rows))


def test_a_glossary_is_read_in_order(file):
    full = {
        "Term": " k8s ",
        "definition": "\x1b[32mRuns\ncontainers.\0",
        "aliases": ["kube", "", None],
        "license": "CC0",
    }
    assert read_glossary(file(full, TERM)) == [
        Term("k8s", "Runs containers.", ("kube",)),
        Term("mutex", "A lock."),
    ]


def test_html_becomes_prose_and_fenced_code_that_read_back_unchanged():
    markdown = to_markdown(
        '<p>A\t<a href="https://example.com">link</a>,\n<code>List&lt;T&gt;</code> https://example.com/a\ufffd'
        "</p><p>``` or ~~~ C:\\*</p><ul><li>One"
        '<pre class="lang-py s"><code>if a &lt; b:\n  c = "```"\n</code></pre>'
        '</li></ul><!-- unseen --><img alt="shot"><table><tr><td>a</td><td>b</td></tr></table><pre>open'
    )
    assert split_prose(markdown) == "A link, List<T>\n``` or ~~~ C:\\*\nOne\na b"
    assert code_blocks(markdown) == [("py", 'if a < b:\n  c = "```"\n'), ("", "open\n")]


def test_real_files(shared):
    requests = read_questions(shared / "data" / "questions" / "so-java.jsonl.gz")
    assert len(requests) == 3_761
    assert not any("java" in request.tags for request in requests)
    assert len(read_glossary(shared / "data" / "glossary.jsonl")) == 1_970
