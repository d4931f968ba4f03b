"""The Outcomes page and its file."""

import re
import time
from dataclasses import replace

import pytest

from coralbot.config import load_settings
from coralbot.domain import DAY, ForgeKind, Person, Repo, Review
from coralbot.domain.state import FollowUpKind
from coralbot.storage.state import BotState
from coralbot.storage.state.schema import PullKey
from coralbot.webhooks.app import create_app
from coralbot.webhooks.status_page import outcomes
from coralbot.webhooks.threaded import ThreadedServer
from tests.bot.scenes import named, opened, restart
from tests.changes import START, change
from tests.label_histories import run
from tests.stage import eventually, only_on
from tests.webhooks.status_page.client import MARKUP, TOKEN, text_of

on_one_forge = only_on(ForgeKind.GITHUB)
TODAY = (time.time() - START) / DAY
WEB = Repo(f"acme/{MARKUP}")


def recent(number, **fields):
    return change(number, on=TODAY - 60 + number, **fields)


def fill(data):
    """dev-2 alone reviews billing/, and several people review the rest."""
    billing = ("billing/tax/rates.py", "yarn.lock")
    changes = [recent(n, files=billing, reviewers=["dev-2"], author="dev-5") for n in range(6)]
    changes += [recent(n, reviewers=[f"dev-{3 + n % 2}"]) for n in range(6, 24)]
    changes += [
        recent(n, repo=WEB, files=(f"{MARKUP}/a",), reviewers=[f"dev-{MARKUP}"]) for n in range(24, 30)
    ]
    changes += [recent(50, title=f"Thanks to dev-9 {MARKUP}"), recent(51, is_draft=True)]
    data.tenant("local").graph.put_changes(changes)
    return changes


def section(markup, name):
    return text_of(re.search(rf'aria-labelledby="{name}">(.*?)</section>', markup, re.DOTALL)[1])


def test_it_shows_who_is_waited_for_and_how_suggestions_did(stage, operator):
    stage.load_history()
    restart(stage, "mode: request")
    done, waiting = opened(stage, 1000), opened(stage, 1001)
    stage.forge.review(done, named(stage, done)[0])
    stage.forge.close(done, is_merged=True)
    stage.settle()
    page = operator.get("outcomes", tenant="example").text
    assert "Outcomes of example" in text_of(page) and "a suggested person reviewed 1 of 1" in text_of(page)
    assert re.search(rf"example/shop#1001 \d+ min {named(stage, waiting)[0]}\b", section(page, "waiting"))
    assert "#1000" not in section(page, "waiting") and "not requested" not in section(page, "waiting")


@on_one_forge
def test_history_alone_shows_load_and_the_areas_with_one_reviewer(stage, operator):
    assert "No pull requests to report on" in operator.read("outcomes")
    fill(stage.data)
    page = operator.get("outcomes").text
    areas = section(page, "areas")
    assert "billing/ acme/api dev-2 reviewed 6 of 6 dev-5 wrote 6 changes here dev-3 reviewed 9" in areas
    assert "auth/" not in areas and "billing/tax" not in areas and "the whole repository" in areas
    assert "dev-3 30% (9)" in section(page, "load")
    assert "#50 10.0 days" in section(page, "waiting") and "#51" not in section(page, "waiting")
    assert "set experiment.holdout" in section(page, "experiment")
    assert "billing/" not in operator.read("outcomes", repo=WEB.name)
    for wrong in ({"repo": "acme/app"}, {"tenant": "../local"}):
        operator.read("outcomes", 404, **wrong)


@on_one_forge
def test_follow_ups_count_only_the_reviews_that_came_after_them(stage, operator):
    changes = [recent(1, reviewers=["dev-2"]), recent(2, reviewers=["dev-3"]), recent(3)]
    changes.append(replace(recent(4), reviews=(Review(Person("dev-2"), recent(4).created_at),)))
    stage.data.tenant("local").graph.put_changes(changes)
    log = BotState.open(stage.data).follow_ups
    for one in changes:
        log.put(PullKey.of("local", one), False, FollowUpKind.REMINDER, ["@dev-2"], one.created_at + 600)
        log.put(PullKey.of("local", one), True, FollowUpKind.ADDED, ["@dev-3"], one.created_at)
    found = section(operator.get("outcomes").text, "follow-ups")
    assert "Reminded 4 25% 50% 50 min 2" in found and "Asked as well" not in found


@on_one_forge
def test_a_large_history_is_read_outside_the_request_and_again_after_an_erasure(stage, operator, monkeypatch):
    fill(stage.data)
    at_once = section(operator.get("outcomes").text, "areas")
    monkeypatch.setattr(outcomes, "MAX_CHANGES_READ_AT_ONCE", 10)

    def read_page():
        first = operator.get("outcomes")
        assert "Reading the history" in first.text and first.headers["Refresh"]
        eventually(lambda: "Refresh" not in operator.get("outcomes").headers)
        return operator.get("outcomes").text

    assert section(read_page(), "areas") == at_once
    assert run("people", "erase", "dev-2", "--yes", "--data", stage.data.root).exit_code == 0
    assert "dev-2" not in read_page()


@on_one_forge
def test_the_file_has_names_only_on_request_and_replaces_no_other_file(stage, tmp_path):
    fill(stage.data)
    file, options = tmp_path / "outcomes.html", ["report", "--data", stage.data.root]
    assert run(*options, "--html", file).exit_code == 0
    assert "dev-" not in file.read_text() and "Person 1 30% (9)" in section(file.read_text(), "load")
    run(*options, "--html", file, "--names")
    assert "dev-3 30% (9)" in section(file.read_text(), "load") and "Thanks to dev-9" in file.read_text()
    assert "--html" in run(*options, "--names").stderr
    file.write_text("my notes")
    assert "Choose another --html" in run(*options, "--html", file).stderr and file.read_text() == "my notes"


@on_one_forge
@pytest.mark.parametrize("history", ["generated", "real"])
def test_the_page_and_the_file_in_a_browser(stage, operator, browser, request, tmp_path, history):
    if history == "generated":
        fill(stage.data)
    else:
        path = request.getfixturevalue("shared") / "data/history/mathlib.jsonl.gz"
        assert run("import", path, "--data", stage.data.root).exit_code == 0
    file, fetched, complaints = tmp_path / "outcomes.html", [], []
    run("report", "--data", stage.data.root, "--html", file, "--names")
    with (
        ThreadedServer(create_app(load_settings(), stage.data)) as server,
        browser.new_context(extra_http_headers={"Authorization": f"Bearer {TOKEN}"}) as context,
    ):
        context.set_default_timeout(60_000)
        page, texts = context.new_page(), []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda request: fetched.append(request.url))
        for url in (f"{server.url}/status/outcomes", file.as_uri()):
            fetched.clear()
            page.goto(url)
            page.get_by_role("img", name="Time to first review by week").wait_for()
            for width in (1280, 320):
                page.set_viewport_size({"width": width, "height": 640})
                assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.locator("main img").count() == 0
            texts.append(page.get_by_role("region", name="Load by person").inner_text())
        assert texts[0] == texts[1] and "dev-" in texts[0] and fetched == [file.as_uri()]
        assert history == "real" or MARKUP in texts[0]
    assert complaints == []
