"""What the pages say of what the real bot did."""

import re
import time
from urllib.parse import unquote

from coralbot.domain import Event, ForgeKind, Note, Repo, SubjectKind
from coralbot.domain.state import Relevance
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.queue.worker_state import HeartbeatRecord
from coralbot.storage.state.schema import PullKey
from coralbot.webhooks.status_page import models, overview
from tests.bot.scenes import instance
from tests.bot.sync.helpers import over_two_pages, repo_with_a_past, work_until_backfill
from tests.retraining.bundles import upside_down_network
from tests.stage import only_on
from tests.webhooks.status_page.client import PAGES, PageClient, admit_candidate

pytestmark = only_on(ForgeKind.GITHUB)


def beat(stage):
    stage.queue.heartbeat.put(HeartbeatRecord(time.time(), time.time() + 600))


def test_a_new_instance_says_what_to_do_and_nothing_is_created(operator, tmp_path):
    visitor = PageClient(DataFolder(tmp_path / "unused"))
    hints = [
        "not installed anywhere",
        "as soon as there is history",
        "No repositories",
        "No job",
        "No pull request",
        "no history",
        "is off",
    ]
    for page, hint in zip(PAGES, hints, strict=True):
        assert hint in visitor.read(page)
    assert not (tmp_path / "unused").exists()


def test_a_backfill_shows_its_progress_and_comes_first(operator, stage, monkeypatch):
    total = over_two_pages(stage)
    repo_with_a_past(stage, "example/warehouse", total)
    work_until_backfill(stage)
    stage.worker.run_next()
    assert re.search(rf"warehouse running \d+ of {total} .* example/shop done", operator.read("repositories"))
    assert "example/shop" not in operator.read("repositories", q=" WARE ")

    (key,) = re.findall(r"suggestions\?repo=([^\"]+)", operator.get("repositories", q="shop").text)
    assert "Suggestions in example/shop" in operator.read("suggestions", repo=unquote(key))

    monkeypatch.setattr(overview, "REPOS_PER_PAGE", 1)
    last = operator.read("repositories", page=99)
    assert "example/shop" in last and "warehouse" not in last and "Page 2 of 2" in last


def test_the_overview_is_calm_only_while_nothing_needs_the_operator(operator, stage):
    calm, now = "no job is delayed or has failed", time.time()
    assert "The worker is not running" in operator.read("")
    stage.queue.heartbeat.put(HeartbeatRecord(now - 300, now))
    assert "dead or frozen" in operator.read("") and "heartbeat 5 minutes ago" in operator.read("queue")
    beat(stage)
    assert calm in operator.read("")

    stage.queue.pauses.put(stage.tenant, int(now))
    assert "example is paused" in operator.read("")
    stage.queue.pauses.put(None, int(now))
    assert "The bot is paused" in operator.read("queue")
    stage.queue.pauses.lift(None)

    stage.jobs.add(Event(stage.tenant, SubjectKind.CHANGE, Repo("example/shop"), 7), now)
    stage.jobs.fail(stage.jobs.claim(now + 1), "The disk is on fire.", retry_at=None)
    assert "1 job has failed" in operator.read("") and calm not in operator.read("")
    assert "The disk is on fire." in operator.read("queue")


def test_models_show_the_gates_figures_and_a_damaged_bundle(operator, stage, monkeypatch):
    stage.load_history()
    refused, live = admit_candidate(stage, upside_down_network()), admit_candidate(stage)
    checks, check = [], models.serving_model
    monkeypatch.setattr(models, "serving_model", lambda *given: checks.append(given[1]) or check(*given))

    page, markup = operator.read("models"), operator.get("models").text
    assert "Serving Model 2" in page and "#1 refused" in page and refused.note[1:] in page
    assert f"Model 2, live: {live.figures['MRR'].candidate:.3f}" in page
    low, high = map(float, re.findall(r'cy="([\d.]+)%"', markup)[:2])
    assert f"↓{refused.figures['MRR'].candidate:.2f}" in page
    assert 0 < high < low == 100 and checks.count(ModelKind.REVIEWERS) == 1

    (stage.data.tenant(stage.tenant).bundles / live.bundle).write_bytes(b"cut short")
    assert "skipped" in operator.read("models") and "Serving The default weights" in operator.read("models")


def test_survey_groups_under_five_are_hidden(operator, stage):
    survey, note = instance(stage).survey, Note(1, "", is_ours=False, at=1)

    def take_part(numbers, answering):
        for number in numbers:
            pull, key = PullKey(stage.tenant, "repo", number), f"person-{number}"
            survey.join(key, "wording", note)
            survey.put_questions(pull, [key], 1)
            survey.confirm_questions(pull, [key])
            if number in answering:
                survey.put_answer(pull, key, note, (Relevance.NONE, None, "my own words"), [])
        return operator.read("survey")

    assert "example Under 5 Under 5 hidden" in take_part(range(4), range(4))
    assert "example 7 Under 5 hidden" in take_part(range(4, 7), ())
    page = take_part(range(7, 10), [7])
    assert "example 10 5 50%" in page and "opted in: 10" in page and "own words" not in page


def test_odd_addresses_get_a_page_that_says_so(operator, stage):
    key = stage.queue.repos.of(stage.tenant)[0].listing.repo.key
    assert "seen no pull request" in operator.read("pull", repo=key, number=5)
    assert "no such pull request" in operator.read("pull", 404, repo=key, number=2**70)
    assert "no such repository" in operator.read("suggestions", 404, repo="elsewhere")
    assert "Give the URL of a pull request" in operator.read("pull", 404, url="http://[")
    assert "no such tenant" in operator.read("models", 404, tenant="../..")
    assert "No repository matches" in operator.read("repositories", q="%", page="x")


def test_the_label_model_says_which_answers_are_on(operator, stage, model):
    page = operator.read("models")
    assert re.search(r"Tags On, with \d of 3 on the allowlist Review effort On", page)
