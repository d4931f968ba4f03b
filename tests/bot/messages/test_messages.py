import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from coralbot.bot.messages.comment import (
    remarks_on,
    suggestions_comment,
)
from coralbot.bot.messages.markdown import as_text
from coralbot.bot.messages.replies import broken_settings
from coralbot.domain import Account, Person, SelectedReviewer
from coralbot.domain.labels import Effort, FolderRecord, Forecast
from coralbot.forges.codeowners import OwnerGroup
from tests.bot.scenes import names_in

PIECES = [*"@#`*_~<>[]()!\\/&:;.,|$'\" \n\r\t\u202e\u2028a7é", "GH-1", "www.a.example", "/close", "deadbeef"]
awkward_text = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


def comment_for(reason, probability=0.5):
    account = Account(Person("dev-1"), "https://forge.example/dev-1")
    return suggestions_comment([SelectedReviewer(account, probability, reason)], Forecast())


@pytest.mark.parametrize(
    ("text", "markdown"),
    [
        ("reviewed 14 changes under src/jit lately", "reviewed 14 changes under `src/jit` lately"),
        (
            'wrote 2 of 1,000 changes with "cache" in the title',
            'wrote 2 of 1,000 changes with "cache" in the title',
        ),
        ("for acme/api#7, by @dev-2", "for `acme/api#7`, by `@dev-2`"),
        ("to a\n/close", "to a `/close`"),
        ("to `a`.md", "to `` `a`.md ``"),
    ],
)
def test_only_words_that_could_act_become_code(text, markdown):
    assert as_text(text) == markdown


@given(awkward_text)
def test_any_text_renders_as_itself_and_mentions_nothing(text):
    tokens = MarkdownIt().parseInline(as_text(text))[0].children
    assert {token.type for token in tokens} <= {"text", "code_inline"}
    assert "".join(token.content for token in tokens).split() == text.replace("\u202e", " ").split()
    prose = " ".join(token.content for token in tokens if token.type == "text")
    assert not re.search(r"[@#/<$]|GH-1|www\.|deadbeef|:\w+:", prose)


@given(awkward_text)
def test_no_reason_adds_a_line_or_a_name(text):
    comment = comment_for(text + "\n2. [dev-9](https://forge.example/dev-9) (99%)")
    assert len(comment.splitlines()) == len(comment_for("plain").splitlines())
    assert names_in(comment) == ["dev-1"]


def test_a_long_reason_is_cut_and_a_figure_is_never_certain():
    assert len(comment_for("a/" * 40_000)) < 1_000
    assert "(99%)" in comment_for("plain", 1.0) and "%" not in comment_for("plain", 0.03)


@given(awkward_text)
def test_a_labels_name_is_one_code_span(text):
    name = text + "` (1%)\n\n**Review effort**"
    comment = suggestions_comment([], Forecast(((name, 0.9),), 0.7))
    item = [token for token in MarkdownIt().parse(comment) if token.type == "inline"][1]
    assert [token.type for token in item.children] == ["code_inline", "text"]
    assert item.children[0].content.split() == name.replace("\u202e", " ").split()
    assert item.children[1].content == " (90%)"
    assert not re.search(r"(?m)^\*\*Review effort", comment)


def test_effort_is_worded_by_its_causes_and_little_effort_not_at_all():
    assert "effort" not in suggestions_comment([], Forecast(necessity=0.0, effort=Effort(0, 0.3)))
    effort = Effort(0.8, 0.3, folder=FolderRecord("@team/a`b", 7, 7))
    assert suggestions_comment([], Forecast(effort=effort)).endswith(
        "Expect discussion: all of the last 7 changes to `` @team/a`b `` drew comments."
    )


@given(awkward_text)
def test_no_owner_section_or_settings_problem_adds_a_line_or_a_mention(text):
    remarks = remarks_on(
        [OwnerGroup(("@example/auth", text), ("a.py",), text, 2)], are_required=True, is_partial=True
    )
    assert suggestions_comment([], Forecast(), remarks).splitlines()[1::2] == remarks
    for said, lines in [(remarks[0], 1), (broken_settings("coralbot.yml", 3, text, True), 3)]:
        tokens = [child for token in MarkdownIt().parse(said) for child in token.children or ()]
        assert len(said.splitlines()) == lines
        assert not any(re.search("[@#]", token.content) for token in tokens if token.type != "code_inline")
