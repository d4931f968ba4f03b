import pytest
from markdown_it import MarkdownIt

from coralbot.bot.messages.comment import LIFTED_REASON
from coralbot.bot.messages.markdown import as_reason
from coralbot.domain import Person, Repo, WorkItem
from coralbot.models.reviewers.reasons import ELSEWHERE, reasons_for
from coralbot.storage.graph.neighbourhoods import find_query, read_neighbourhood
from tests.changes import change, graph_of

TOKENS = ("src/auth/tokens.py",)
NAMES = ["files", "Makefile", "my docs", "文档", "v1.", "a`b", "`", "@dev-9 #1", "[x](y) <b>", "changes to x"]


def reason(history, on=300, files=TOKENS, **fields):
    """The reason for dev-2 on a new change by dev-1."""
    graph, new = graph_of(history), change(9_999, on=on, files=files, **fields)
    near = read_neighbourhood(graph, find_query(graph, new, new.created_at))
    return reasons_for(near, [graph.nodes.find_identity(Person("dev-2"))])[0]


def changes(numbers, path="src/auth/{}.py", author="dev-3", **fields):
    return [change(n, author=author, files=(path.format(n),), **fields) for n in numbers]


# dev-2 reviews every third change elsewhere under `src`.
BUSY_SRC = [
    change(n, author="dev-3", reviewers=["dev-4" if n % 3 else "dev-2"], files=(f"src/web/{n}.py",))
    for n in range(100, 280)
]


def test_writing_a_narrow_folder_comes_before_reviewing_a_broad_one():
    auth = [*changes(range(30), author="dev-2"), *changes(range(30, 38))]
    assert reason([*auth, *BUSY_SRC]) == "wrote 30 of the last 38 changes under src/auth"


def test_a_file_comes_before_its_folder():
    history = [*changes(range(40), reviewers=["dev-2"]), *BUSY_SRC]
    history += [*changes(range(40, 43), TOKENS[0], reviewers=["dev-2"]), *changes([43], TOKENS[0])]
    assert reason(history) == "reviewed 3 of the last 4 changes to src/auth/tokens.py"


def test_one_stray_review_of_the_file_gives_way_to_many_in_its_folder():
    history = [*changes([0], TOKENS[0], reviewers=["dev-2"]), *changes(range(1, 9), TOKENS[0]), *BUSY_SRC]
    history += changes(range(10, 30), reviewers=["dev-2"])
    assert reason(history) == "reviewed the last 20 changes under src/auth"


def test_what_someone_wrote_follows_a_narrower_fact_that_does_not_say_it():
    history = [*changes(range(30), author="dev-2"), *changes(range(30, 33), TOKENS[0], reviewers=["dev-2"])]
    text = reason([*history, *BUSY_SRC])
    assert as_reason(text) == (
        "reviewed the last 3 changes to `src/auth/tokens.py`; "
        "wrote 30 of the last 33 changes under `src/auth`"
    )


def test_writing_and_reviewing_in_one_place_are_one_fact():
    history = [*changes(range(4), author="dev-2"), *changes([4, 5], reviewers=["dev-2"]), *changes([6])]
    assert reason(history) == "wrote 4 and reviewed 2 of the last 7 changes under src/auth"


def test_the_author_of_a_new_file_is_said_to_have_written_it():
    history = [*changes([0], TOKENS[0], author="dev-2"), *BUSY_SRC]
    assert reason(history) == "wrote the last change to src/auth/tokens.py"


def test_the_authors_changes_come_before_a_broad_folder_and_count_only_here():
    theirs = changes(range(4), "docs/{}.md", author="dev-1", reviewers=["dev-2"])
    elsewhere = changes(range(4, 8), author="dev-1", reviewers=["dev-2"], repo=Repo("acme/other"))
    assert reason([*theirs, *elsewhere, *BUSY_SRC]) == "reviewed the last 4 changes here by this author"
    assert reason(BUSY_SRC) == "reviewed 60 of the last 180 changes under src"


def test_a_work_item_is_a_reason():
    items = (WorkItem("acme/api#7"),)
    history = [*changes([1, 2], "docs/{}.md", reviewers=["dev-2"], work_items=items), *BUSY_SRC]
    assert reason(history, work_items=items) == "reviewed the last 2 changes here for acme/api#7"


def test_a_newcomer_is_counted_over_the_latest_changes():
    history = [*changes(range(150)), *changes(range(150, 154), reviewers=["dev-2"])]
    assert reason(history) == "reviewed 4 of the last 5 changes under src/auth"


def test_old_work_says_so_and_gives_way_to_recent_work():
    old = changes(range(-500, -497), TOKENS[0], reviewers=["dev-2"])
    assert reason(old) == "reviewed the last 3 changes to src/auth/tokens.py, but none from the past year"
    recent = changes(range(20), reviewers=["dev-2"])
    assert reason([*old, *recent, *BUSY_SRC]) == "reviewed the last 20 changes under src/auth"


def test_comments_count_once_for_a_change_and_give_way_to_reviews():
    history = changes(range(6), TOKENS[0], commenters=["dev-2", "dev-2"])
    assert reason(history) == "commented on the last 6 changes to src/auth/tokens.py"
    assert reason([*history, *BUSY_SRC]).startswith("reviewed")


def test_a_shared_word_is_never_a_reason():
    titled = changes(range(10), "docs/{}.md", title="Update def", reviewers=["dev-2"])
    history = [*titled, *changes(range(10, 200), "docs/{}.md")]
    assert reason(history, title="Update def") == "reviewed 10 of the last 200 changes in this repository"


def test_work_beyond_every_count_is_given_by_its_date():
    history = [change(0, author="dev-2", title="Zeppelin", files=("a.c",))]
    history += [change(n, on=1, author=None, title="", files=()) for n in range(1, 1_001)]
    assert reason(history, title="Zeppelin") == "worked on a change in this repository 300 days ago"


@pytest.mark.parametrize("here", [[], changes([20])])
def test_a_reason_tells_nothing_of_another_repository(here):
    secret = {"title": "Acquire rival", "work_items": (WorkItem("PROJ-1"),)}
    history = [change(n, repo=Repo("acme/private"), reviewers=["dev-2"], **secret) for n in range(10)]
    assert reason([*history, *here], **secret) == ELSEWHERE


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("pattern", ["{0}", "{0}/{1}.py"], ids=["file", "folder"])
@pytest.mark.parametrize(("count", "opened"), [(1, 2), (4, 900), (12, 20)])
def test_the_path_in_a_reason_is_one_code_span(name, pattern, count, opened):
    history = changes(range(count), pattern.format(name, "{}"), reviewers=["dev-2"])
    found = reason(history, opened, files=(pattern.format(name, "new"),))
    for text in (found, f"code owner; {found}; {LIFTED_REASON}"):
        tokens = MarkdownIt().parseInline(as_reason(text))[0].children
        assert [token.content for token in tokens if token.type != "text"] == [name]
        assert "".join(token.content for token in tokens) == text
