"""Real history, through webhooks, the queue, the forge's API and the graph."""

import random

import pytest

from coralbot.bot.sync.backfill import Backfill
from coralbot.config import load_settings
from coralbot.domain import ForgeKind, SkipReason
from coralbot.forges.hosts import connect
from coralbot.importers.history import read_history
from coralbot.sandbox.playback import play, put_history
from coralbot.storage.state import BotState
from coralbot.webhooks.app import create_app

REPO = "bitcoin-core/secp256k1"
PAST, REPLAYED = 30, 500
STEPS_IN_A_BATCH = 100
REPEATED_SHARE = 0.2
LATE_SHARE = 0.01


@pytest.fixture
def history(shared):
    changes = read_history(shared / "data/history/bitcoin-core.jsonl.gz")
    ours = sorted((each for each in changes if each.repo.name == REPO), key=lambda each: each.created_at)
    return ours[-PAST - REPLAYED :]


def excuse_for_silence(stage, pull):
    """By the manual's rules, in the state in which the bot first hears of it. None where it is eligible."""
    # GitLab has no review without a verdict, so there an inline comment stands for one.
    acts = pull.reviews + (pull.review_comments if stage.forge.kind is ForgeKind.GITLAB else [])
    reviewers = {act.user for act in acts if act.user is not pull.user and not act.user.is_bot}
    rules = {
        SkipReason.CLOSED: pull.closed_at is not None,
        SkipReason.DRAFT: pull.is_draft,
        SkipReason.BY_BOT: pull.user.is_bot,
        SkipReason.NO_FILES: not pull.files,
        SkipReason.ENOUGH: len(reviewers) >= stage.settings.reviewers.count,
    }
    return next((quiet for quiet, applies in rules.items() if applies), None)


class Post:
    """Delivers in shuffled batches, with some of each batch twice and some earlier ones again."""

    def __init__(self, stage, repo):
        self.stage, self.repo, self.rng = stage, repo, random.Random(0)
        self.client = create_app(stage.settings, stage.data).test_client()
        self.instance = BotState.open(stage.data)
        self.seen, self.excuses = set(repo.issues), {}

    def deliver(self):
        stage, rng = self.stage, self.rng
        new, stage.forge.outbox = stage.forge.outbox, []
        late = rng.sample(stage.sent, min(len(stage.sent), int(LATE_SHARE * STEPS_IN_A_BATCH)))
        batch = new + rng.sample(new, int(REPEATED_SHARE * len(new))) + late
        stage.sent += new
        for webhook in rng.sample(batch, len(batch)):
            reply = self.client.post(
                f"/webhooks/{stage.forge.kind}", data=webhook.body, headers=webhook.headers
            )
            assert reply.status_code in (200, 202)
        # Judged from the forge's state, before the bot has acted.
        excuses = {
            pull: excuse_for_silence(stage, pull)
            for number, pull in self.repo.issues.items()
            if number not in self.seen
        }
        self.seen = set(self.repo.issues)
        self.excuses |= excuses
        stage.settle()
        stage.exchanges.clear()
        # Silence must be a decision on record, since a lost event is silent too.
        for pull, excuse in excuses.items():
            decisions = self.instance.decisions.about(f"127.0.0.1#{self.repo.id}", pull.number)
            assert excuse in [decision.quiet for decision in decisions], pull.number


def test_500_changes_end_in_one_comment_each_and_the_graph_of_a_clean_import(stage, history, monkeypatch):
    # With no floor on confidence, who is eligible does not depend on the ranker.
    monkeypatch.setenv("CORALBOT_REVIEWERS__LEAST_PROBABILITY", "0")
    stage.settings, forge = load_settings(), stage.forge
    stage.worker = stage.new_worker(stage.data)
    began, past, replayed = forge.now(), history[:PAST], history[PAST:]
    shift = began - replayed[0].created_at
    put_history(forge, past, shift)
    repo = forge.state.repos[REPO]
    post = Post(stage, repo)

    for step, at in enumerate(play(forge, replayed, shift), 1):
        stage.seconds_ahead = at - began
        if step % STEPS_IN_A_BATCH == 0:
            post.deliver()
    post.deliver()

    assert stage.jobs.pending() == stage.jobs.failed() == []
    comments = {pull: len(stage.bot_comments(pull)) for pull in repo.issues.values()}
    eligible = [pull for pull, excuse in post.excuses.items() if excuse is None]
    assert len(post.excuses) == REPLAYED and len(eligible) > 150
    assert {pull.number: count for pull, count in comments.items() if count} == {
        pull.number: 1 for pull in eligible
    }

    served, clean = stage.data.tenant(forge.tenant_of(repo)), stage.data.tenant("local")
    archive = connect(stage.settings)[forge.kind].forge(served.name)
    backfill = Backfill(
        archive, archive.repositories()[0].repo, clean, stage.queue.backfills, BotState.open(stage.data)
    )
    while not backfill.step(began).is_done:
        pass
    assert served.graph.count_changes() == PAST + REPLAYED
    assert served.graph.describe() == clean.graph.describe()
