import os

import pytest

from coralbot.domain import UserError
from coralbot.operations.explain import explain_url
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.queue import Queue
from coralbot.storage.state import BotState
from tests.bot.scenes import command, comment, explained, is_comment_post, opened, run_explain


def explain(url, data):
    return explain_url(url, Queue.inspect(data), BotState.inspect(data))


def test_it_tells_the_whole_story_with_no_credentials_and_no_request(shop, monkeypatch):
    pull = opened(shop, is_draft=True)
    command(shop, pull, "dev-1", "opt-out")
    shop.forge.set_draft(pull, False)
    shop.settle()
    for name in [name for name in os.environ if name.startswith("CORALBOT_")]:
        monkeypatch.delenv(name)
    shop.exchanges.clear()

    shown = run_explain(shop, shop.forge.url_of(pull)).output
    for fact in (
        "_request.open",
        "quiet: it is a draft",
        "command: opt-out by dev-1: stored",
        "dropped: dev-1 (",
        "model: the default weights",
        "settings: mode comment, from the instance's defaults",
        "count=3",
        comment(shop, pull),
    ):
        assert fact in shown
    as_json = explained(shop, pull)
    assert as_json["comment"] == comment(shop, pull) != "" and len(as_json["events"]) == 3
    assert shop.exchanges == []


def test_urls_are_read_as_people_paste_them(shop):
    pull = opened(shop)
    old = shop.forge.url_of(pull)
    shop.forge.move_repo(shop.repo, "example/store")
    shop.settle()
    url = shop.forge.url_of(pull)
    tails = ("/", "/files", "/diffs?view=inline#note_1", "#issuecomment-5", ".diff", ".")
    others = (old, url.upper(), url.removeprefix("http://"), f" <{url}>\n", url.replace("/-/", "/"))
    for pasted in (*(url + tail for tail in tails), *others):
        shown = explain(pasted, shop.data)
        assert (shown.repo.name, shown.number, len(shown.decisions)) == ("example/store", 1000, 1), pasted

    assert "none on record" in run_explain(shop, url + "1").output
    assert run_explain(shop, url.replace("/example/", "/elsewhere/example/")).exit_code == 1


def test_a_pull_request_with_no_decision_gets_a_next_step(shop):
    pull = shop.open_pull()
    url = shop.forge.url_of(pull)
    unheard_of = run_explain(shop, url).output
    assert "`coralbot doctor`" in unheard_of and "`/suggest-reviewers`" in unheard_of

    shop.forge.deliver(shop.webhook_url)
    queued = run_explain(shop, url).output
    assert "`coralbot status`" in queued and "`coralbot doctor`" not in queued

    shop.settle()
    assert "`coralbot " not in run_explain(shop, url).output


def test_a_failure_and_the_job_that_waits_on_it_are_shown(shop):
    shop.tamper = lambda reply: is_comment_post() and ("", 502)
    shown = run_explain(shop, shop.forge.url_of(opened(shop))).output
    assert "A job is waiting: " in shown and "failed: " in shown and "502" in shown


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("https://forge.example/example/shop/issues/7", "Give the URL of a pull request"),
        ("http://[", "Give the URL of a pull request"),
        ("", "Give the URL of a pull request"),
        ("https://forge.example/example/shop/pull/7", "knows no repository example/shop on forge.example"),
    ],
)
def test_a_url_that_leads_nowhere_gets_a_message_and_creates_nothing(tmp_path, url, message):
    with pytest.raises(UserError, match=message):
        explain(url, DataFolder(tmp_path / "data"))
    assert not (tmp_path / "data").exists()
