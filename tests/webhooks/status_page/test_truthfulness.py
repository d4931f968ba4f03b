"""The pages say what is so, and the overview is green only while the bot works."""

import html
import re
import time

import pytest
from click.testing import CliRunner

from coralbot.cli import main
from coralbot.config import load_settings
from coralbot.domain import DAY, Event, ForgeKind, Repo, SubjectKind
from coralbot.sandbox.playback import put_history
from coralbot.sandbox.sample import generate_history
from coralbot.storage import model_registry
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.database import connect
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.queue import Queue
from coralbot.storage.queue.worker_state import HeartbeatRecord
from coralbot.webhooks.app import create_app
from tests.bot.scenes import command, configure, explained, named, opened, restart
from tests.stage import AUTH_FILES, SEARCH_FILES, only_on
from tests.webhooks.status_page.client import MARKUP, TOKEN, PageClient, admit_candidate, text_of

FORGES = {ForgeKind.GITHUB: "GitHub", ForgeKind.GITLAB: "GitLab"}
BROWSER = {"Accept": "text/html,*/*;q=0.8"}


def beat(queue):
    queue.heartbeat.put(HeartbeatRecord(time.time(), time.time() + 600))


def is_green(operator, stage):
    beat(stage.queue)
    return "alert good" in operator.get("").text


def test_a_bot_that_watches_nothing_is_not_green(operator, tmp_path):
    data = DataFolder(tmp_path / "unused")
    beat(Queue.open(data))
    page = PageClient(data).get("").text
    assert "watches no repository" in page and "alert good" not in page


@only_on(ForgeKind.GITHUB)
def test_the_last_training_is_the_latest_and_no_model_is_said_to_be_live(operator, stage):
    stage.load_history()
    trainings = stage.data.tenant(stage.tenant).trainings
    trainings.end(trainings.of(ModelKind.REVIEWERS), int(time.time()) - 60, "no memory", has_failed=True)
    assert not is_green(operator, stage)
    admit_candidate(stage)
    second = admit_candidate(stage)
    assert re.search(r"Last training [^:]+: model 2,", operator.read("models")) and is_green(operator, stage)
    rolled = CliRunner().invoke(main, ["models", "rollback", f"--data={stage.data.root}"])
    page = operator.read("models")
    assert rolled.exit_code == 0 and f"Serving Model {second.id}" not in page and "is live" not in page


@only_on(ForgeKind.GITHUB)
def test_an_outdated_model_is_named_until_another_is_trained(operator, stage):
    stage.load_history()
    outdated = admit_candidate(stage)
    with connect(stage.data.tenant(stage.tenant).models_path) as db:
        model_registry.retrain_reviewer_models(db)
    page = operator.read("models")
    assert f"After the upgrade Model {outdated.id} is from an earlier version" in page
    assert "Serving The default weights" in page

    admit_candidate(stage)
    assert "After the upgrade" not in operator.read("models")


def test_stored_outcomes_lose_the_present_tense_and_outdated_ones_go(tmp_path):
    db = connect(tmp_path / "models.db")
    model_registry.migrations.apply(db, stop_before="update_training_outcomes")
    for kind, trained_at in (("reviewers", 5), ("labels", 20)):
        sql = "INSERT INTO trainings (kind, ended_at, outcome) VALUES (?, 10, 'model 1, is live: it won')"
        db.execute(sql, [kind])
        db.execute(
            "INSERT INTO models VALUES (NULL, ?1, ?1, ?2, 0, '', 'live', '', '{}', 1, 0)", [kind, trained_at]
        )
    model_registry.migrations.apply(db)
    outcomes = dict(db.execute("SELECT kind, outcome FROM trainings"))
    assert outcomes == {"reviewers": "model 1, went live: it won", "labels": None}


@only_on(ForgeKind.GITHUB)
def test_a_training_that_is_off_is_not_queued(operator, stage):
    stage.load_history()
    stage.worker.retraining.request(stage.tenant, "the first backfill ended")
    restart(stage, 'training: {labels_cron: "off"}')
    reviewers, labels = PageClient(stage.data).read("models").split("KP-PCR")
    assert "Next training Queued" in reviewers and "Next training Off" in labels
    assert "labels model: a training is queued" not in stage.status()


@only_on(ForgeKind.GITHUB)
def test_with_a_damaged_bundle_every_page_names_the_model_that_serves(operator, stage):
    stage.load_history()
    live = admit_candidate(stage)
    assert is_green(operator, stage) and "Model 1" in operator.read("")
    (stage.data.tenant(stage.tenant).bundles / live.bundle).write_bytes(b"cut short")
    url, overview = stage.forge.url_of(opened(stage)), operator.read("")
    assert not is_green(operator, stage)
    assert "default weights serve in its place" in overview and "Model 1" not in overview
    assert "Serving The default weights" in operator.read("models")
    assert "model: the default weights" in operator.read("pull", url=url)
    assert f"(model {live.bundle})" not in stage.status()


@only_on(ForgeKind.GITHUB)
@pytest.mark.parametrize(
    ("file", "cause", "remedy"),
    [
        ("people.json", "No job is being worked on", "Put back a sound copy"),
        ("tenants/local/graph.db", "graph.db is damaged", "backfills its repositories again"),
        ("queue.db.damaged-1", "the bot began a new file", "Check the disk"),
    ],
)
def test_a_damaged_file_is_on_the_overview_beside_what_still_works(operator, stage, file, cause, remedy):
    stage.data.tenant("local")
    assert is_green(operator, stage)
    (stage.data.root / file).write_bytes(b"not what it should be" * 100)
    page = operator.read("")
    assert cause in page and remedy in page and "1 of 1 backfilled" in page and not is_green(operator, stage)


@only_on(ForgeKind.GITHUB)
def test_an_event_that_has_waited_long_is_not_green(operator, stage):
    stage.jobs.add(Event(stage.tenant, SubjectKind.CHANGE, Repo("example/shop"), 7), time.time())
    assert is_green(operator, stage)
    stage.jobs.add(Event(stage.tenant, SubjectKind.CHANGE, Repo("example/shop"), 8), time.time() - 3_600)
    assert not is_green(operator, stage) and "arrived 60 minutes ago" in operator.read("")


def test_refused_webhooks_are_shown_until_one_is_accepted(operator, stage):
    stage.open_pull()
    webhook, route = stage.forge.outbox[0], f"/webhooks/{stage.forge.kind}"
    is_secret = re.compile("signature|token", re.IGNORECASE).search
    wrong = {name: "wrong" if is_secret(name) else value for name, value in webhook.headers.items()}

    def send(headers):
        return operator.client.post(
            route, data=webhook.body, headers=headers, content_type="application/json"
        )

    assert send({}).status_code == 401 and is_green(operator, stage)
    assert send(wrong).status_code == 401 and not is_green(operator, stage)
    assert f"{FORGES[stage.forge.kind]}'s webhooks are being refused" in operator.read("")
    assert send(dict(webhook.headers)).status_code == 202 and is_green(operator, stage)
    # One hook of several has the wrong secret.
    send(wrong), send(dict(webhook.headers))
    assert "wrong on 2 of the last 4" in operator.read("")


@pytest.mark.parametrize(
    ("status", "cause", "remedy"),
    [
        (503, " is answering with errors", "tries again by itself"),
        (401, " refuses the bot's credentials", "Waiting will not help"),
        (429, "'s rate limit is delaying work", "tries again by itself"),
    ],
)
def test_a_delay_names_the_forge_the_cause_and_the_remedy(operator, stage, status, cause, remedy):
    stage.tamper = lambda reply: ({"message": "No"}, status)
    opened(stage)
    beat(stage.queue)
    for page in (operator.read(""), operator.read("queue")):
        assert FORGES[stage.forge.kind] + cause in page and remedy in page
        assert ("by itself" in page) == (status != 401)
    stage.queue.heartbeat.put(None)
    for page in (operator.read(""), operator.read("queue")):
        assert "Nothing is retried until the worker runs" in page and "by itself" not in page


def test_an_invalid_settings_file_is_shown_until_it_is_mended(operator, stage):
    configure(stage, f"mode: {MARKUP}")
    assert not is_green(operator, stage)
    assert f"example/shop has an invalid settings file. {stage.forge.settings_path}" in operator.read("")
    assert re.search(r"example/shop invalid settings .*line 1", operator.read("repositories"))
    assert MARKUP not in operator.get("").text + operator.get("repositories").text
    stage.forge.sends_webhooks = False
    configure(stage, "mode: command")
    stage.seconds_ahead += DAY
    stage.sweep()
    assert "invalid" not in operator.read("") + operator.read("repositories")


def test_a_deleted_comment_is_listed_as_deleted_until_a_command_brings_it_back(operator, stage):
    stage.load_history()
    pull = opened(stage)
    stage.forge.delete_comment(pull, stage.bot_comments(pull)[0], "dev-2")
    stage.forge.push(pull, SEARCH_FILES)
    stage.settle()
    for page in (operator.read("suggestions"), operator.read("pull", url=stage.forge.url_of(pull))):
        assert "Deleted" in page and "Commented" not in page
    command(stage, pull, "dev-2")
    assert "Commented" in operator.read("suggestions")


def test_help_on_a_draft_hides_nothing_and_the_next_best_are_shown(operator, stage):
    stage.load_history()
    pull = opened(stage, is_draft=True)
    url = stage.forge.url_of(pull)
    command(stage, pull, "dev-2", "help")
    assert "as it is a draft" in operator.read("suggestions")
    assert "There is no comment, as it is a draft" in operator.read("pull", url=url)
    command(stage, pull, "dev-2")
    runners_up = explained(stage, pull)["decisions"][-1]["runners_up"]
    shown = operator.read("pull", url=url).partition("Next best")[2]
    assert runners_up and all(each["login"] in shown and each["why"] in shown for each in runners_up)


def test_a_pull_requests_page_says_who_reviewed_it_in_the_end(operator, stage):
    stage.load_history()
    pull = opened(stage)
    url, names = stage.forge.url_of(pull), named(stage, pull)
    assert "Nobody has reviewed it yet" in operator.read("pull", url=url)
    other = next(login for login in ("dev-21", "dev-22", "dev-23", "dev-24") if login not in names)
    stage.seconds_ahead += 3 * 3_600
    stage.forge.review(pull, names[1])
    stage.forge.review(pull, other)
    stage.forge.close(pull, is_merged=True)
    stage.settle()
    page = operator.read("pull", url=url)
    assert f"{names[1]} Approved 3 hours after it opened Named as number 2" in page and ", merged" in page
    assert f"{other} Approved 3 hours after it opened Not among the names" in page


def test_a_look_up_that_finds_nothing_gives_the_true_reason_and_a_box(operator, stage, monkeypatch):
    def look_up(visitor, url, status=200):
        reply = visitor.get("pull", url=url)
        assert reply.status_code == status and f'name="url" value="{html.escape(url)}"' in reply.text
        return text_of(reply.text)

    put_history(stage.forge, generate_history(count=1, end=int(time.time())))
    stage.load_history()
    old = stage.forge.url_of(stage.repo.issues[1])
    page = look_up(operator, old)
    assert "opened before the bot was installed" in page and "webhook" not in page
    assert "seen no pull request with this number" in look_up(operator, old + "999")
    page = look_up(operator, old.replace("shop", "other"), 404)
    assert "knows no repository" in page and "webhook" not in page
    look_up(operator, MARKUP, 404)
    monkeypatch.setenv(f"CORALBOT_{stage.forge.kind.upper()}__POLLING", "true")
    page = look_up(PageClient(stage.data), old + "999")
    assert "The bot polls every" in page and "webhook" not in page


@only_on(ForgeKind.GITHUB)
def test_signing_in_leads_to_the_pull_request_that_was_asked_for_and_signing_out_says_so(operator, stage):
    pull = stage.forge.open_pull(stage.repo, 7, "dev-2", "Cache tokens", "", AUTH_FILES)
    stage.settle()
    form = operator.client.get("/status/pull", query_string={"url": stage.forge.url_of(pull)}).text
    fields = {"token": TOKEN, "next": html.unescape(re.search(r'name="next" value="(.*?)"', form)[1])}
    assert "signed out" not in form

    def submit(action):
        location = operator.client.post(f"/status/{action}", data=fields).location
        return operator.client.get(f"/status/{location.removeprefix('./')}").text

    assert "Cache tokens" in submit("sign-in") and "You have signed out" in submit("sign-out")


@only_on(ForgeKind.GITHUB)
def test_a_404_in_a_browser_is_a_page_that_says_why(stage, monkeypatch):
    without_token = create_app(load_settings(), stage.data).test_client()
    reply = without_token.get("/status/", headers=BROWSER)
    assert reply.status_code == 404 and "The status page is off" in reply.text
    assert without_token.get("/status/", headers={"Accept": "*/*"}).json["error"]
    monkeypatch.setenv("CORALBOT_OPERATIONS__TOKEN", TOKEN)
    reply = PageClient(stage.data).client.get("/status/typo", headers=BROWSER)
    assert reply.status_code == 404 and 'href="./../status/"' in reply.text
