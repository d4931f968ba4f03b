"""A reason's path is one code span, whatever it is called."""

import pytest
from markdown_it import MarkdownIt

from coralbot.bot.messages.comment import LIFTED_REASON
from coralbot.bot.messages.markdown import as_reason
from coralbot.models.reviewers.ranker import Ranker
from coralbot.models.reviewers.recommender import suggest_from
from tests.changes import change, graph_of

NAMES = ["files", "Makefile", "my docs", "文档", "v1.", "a`b", "`", "@dev-9 #1", "[x](y) <b>", "changes to x"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("pattern", ["{}", "{}/a.py"], ids=["file", "folder"])
@pytest.mark.parametrize(("count", "opened"), [(1, 2), (4, 900), (210, 210)])
def test_the_path_in_a_reason_is_one_code_span(name, pattern, count, opened):
    files = (pattern.format(name),)
    history = [change(n, author=None, reviewers=["dev-2"], title="", files=files) for n in range(count)]
    new = change(999, on=opened, author="dev-1", title="", files=files)
    (found,) = suggest_from(graph_of(history), Ranker(), new, new.created_at, 1)
    for reason in (found.reason, f"code owner; {found.reason}; {LIFTED_REASON}"):
        tokens = MarkdownIt().parseInline(as_reason(reason))[0].children
        assert [token.content for token in tokens if token.type != "text"] == [name]
        assert "".join(token.content for token in tokens) == reason
