import re

from coralbot.domain import ForgeKind
from coralbot.webhooks.status_page import suggestions
from tests.bot.scenes import command, configure, explained, is_comment_post, named, opened
from tests.stage import only_on


def test_a_suggestion_is_explained_as_the_command_explains_it(operator, stage):
    stage.load_history()
    pull = opened(stage, is_draft=True)
    assert "No comment, as it is a draft. Quiet" in operator.read("suggestions")
    command(stage, pull, "dev-1", "opt-out")
    stage.forge.set_draft(pull, False)
    stage.settle()

    listed = operator.read("")
    assert "Tidy look-ups example/shop#1000" in listed and "Commented" in listed
    assert named(stage, pull) and all(f"{login} " in listed for login in named(stage, pull))
    page, told = operator.read("pull", url=stage.forge.url_of(pull)), explained(stage, pull)
    latest = told["decisions"][-1]
    assert latest["named"] and latest["dropped"]
    for fact in (
        *(each["why"] for each in latest["named"] + latest["dropped"]),
        *(event["id"] for event in told["events"]),
        " ".join(told["comment"].split()),
        "opt-out by dev-1: stored",
        "it is a draft",
        "model: the default weights",
    ):
        assert fact in page


@only_on(ForgeKind.GITHUB)
def test_shadow_mode_and_a_failed_write_are_never_called_a_comment(operator, stage):
    stage.load_history()
    stage.tamper = lambda reply: is_comment_post() and ({"message": "No luck"}, 502)
    opened(stage, 1000)
    stage.tamper = lambda reply: None
    assert "502" in operator.read("suggestions") and "Failed" in operator.read("suggestions")
    assert "Commented" not in operator.read("suggestions")
    assert re.search(r"Delayed .* example/shop#1000 .* 502.* Next try", operator.read("queue"))
    assert "GitHub is answering with errors" in operator.read("")

    configure(stage, "mode: shadow")
    url = stage.forge.url_of(opened(stage, 1001))
    page = operator.read("pull", url=url)
    assert "Shadow mode: nothing was written" in page and "would have commented" in page
    assert "Commented" not in page


@only_on(ForgeKind.GITHUB)
def test_suggestions_are_filtered_and_paged(operator, stage, monkeypatch):
    def numbers(**query):
        return re.findall(r"example/shop#(\d+)", operator.read("suggestions", **query))

    stage.load_history()
    first, *_ = (opened(stage, number, is_draft=number == 1001) for number in (1000, 1001, 1002))
    command(stage, first, "dev-1", "help")
    assert numbers() == ["1000", "1002", "1001"]
    assert (numbers(show="quiet"), numbers(show="comments")) == (["1001"], ["1000", "1002"])

    monkeypatch.setattr(suggestions, "PULLS_PER_PAGE", 2)
    (before,) = re.findall(r"before=(\d+)", operator.get("suggestions").text)
    assert (numbers(), numbers(before=before)) == (["1000", "1002"], ["1001"])
