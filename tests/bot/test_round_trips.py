"""How many requests in a row, and in all, an event takes."""

import threading
import time

import flask
import pytest

from coralbot.domain import ForgeKind
from coralbot.sandbox.state import Commit
from tests.stage import AUTH_FILES

# Requests that are sent together arrive well within this time of each other, even on a busy machine.
QUIET_SECONDS = 0.3


class RoundTrips:
    """Holds each request until no more arrive, and then answers them all as one round trip."""

    def __init__(self, stage):
        self.rounds = []
        self._waiting, self._arrived_at = [], 0
        self._lock = threading.Lock()
        self._stage = stage

    def until_comment(self):
        self._stage.tamper = self._hold
        self._stage.settle()
        self._stage.tamper = lambda response: None
        return self.rounds

    def _hold(self, response):
        if any(each.endswith(("/notes POST", "/comments POST")) for batch in self.rounds for each in batch):
            return
        with self._lock:
            batch, self._arrived_at = self._waiting, time.monotonic()
            batch.append(f"{flask.request.path} {flask.request.method}")
        while True:
            with self._lock:
                if batch is not self._waiting:
                    return
                if time.monotonic() - self._arrived_at > QUIET_SECONDS:
                    self.rounds.append(batch)
                    self._waiting = []
            time.sleep(0.01)


@pytest.fixture
def owned(shop):
    """A repository with settings, required code owners and an issue."""
    forge = shop.forge
    forge.add_team(shop.repo.owner, "auth", ["dev-1", "dev-13"])
    forge.commit(shop.repo, "docs/CODEOWNERS", "/src/auth/ @example/auth @dev-5 @dev-6\n")
    forge.commit(shop.repo, forge.settings_path, "reviewers: {load_balancing: 0}")
    shop.repo.code_owner_branches.add("main")
    forge.open_issue(shop.repo, 7, "dev-3", "Tokens", "")
    shop.settle()
    return shop


def opened(stage, number=1000, **options):
    pull = stage.open_pull(number, **options)
    stage.settle()
    return pull


def test_a_comment_takes_at_most_six_round_trips_cold_and_two_warm(owned):
    owned.worker = owned.new_worker(owned.data)
    first = owned.open_pull(1000, body="Fixes #7")
    cold = RoundTrips(owned).until_comment()
    assert owned.bot_comments(first) and len(cold) <= 6, cold

    second = owned.open_pull(1001, body="Fixes #7", author="dev-20")
    owned.forge.request_review(second, "dev-20", "dev-2")
    warm = RoundTrips(owned).until_comment()
    assert owned.bot_comments(second) and len(warm) == 2, warm


def test_an_issue_that_was_never_read_costs_a_round_trip_only_on_gitlab(owned):
    opened(owned)
    owned.open_pull(1001, body="Fixes #7")
    rounds = RoundTrips(owned).until_comment()
    assert len(rounds) == (2 if owned.forge.kind is ForgeKind.GITHUB else 3), rounds
    assert [item.title for item in owned.graph.work_items()] == ["Tokens"]


def test_busy_people_are_replaced_without_another_round_trip(shop):
    before = opened(shop).comments[0].body
    for user in shop.forge.state.users.values():
        user.is_busy = f"@{user.login} " in before or f"/{user.login})" in before
    shop.worker = shop.new_worker(shop.data)
    pull = shop.open_pull(1001)
    rounds = RoundTrips(shop).until_comment()
    assert any(user.is_busy for user in shop.forge.state.users.values())
    assert shop.bot_comments(pull) and len(rounds) <= 5, rounds


def test_a_plain_comment_on_1000_files_costs_at_most_8_requests_and_a_push_is_still_seen(shop):
    files = [f"src/{number}.py" for number in range(1_000)]
    pull = opened(shop, files=files)
    shop.exchanges.clear()
    shop.forge.comment(pull, "dev-3", "Thanks")
    shop.settle()
    assert 0 < len(shop.exchanges) <= 8
    assert shop.graph.changes()[-1].files == tuple(files) and shop.graph.changes()[-1].comments

    shop.forge.sends_webhooks = False
    shop.forge.push(pull, [*files[:-1], "other.py"])
    shop.forge.sends_webhooks = True
    shop.forge.comment(pull, "dev-3", "Again")
    shop.settle()
    assert shop.graph.changes()[-1].files[-1] == "other.py"


def test_without_graphql_the_bot_records_comments_and_runs_commands(shop):
    shop.tamper = lambda response: ("<html>No</html>", 403) if "graphql" in flask.request.path else None
    shop.forge.open_issue(shop.repo, 7, "dev-3", "Tokens", "")
    pull = shop.open_pull(body="Fixes #7")
    pull.commits.append(Commit(pull.user))
    shop.settle()
    command = shop.forge.comment(pull, "dev-2", "/suggest-reviewers next")
    shop.settle()
    assert pull.comments[0].edited_at and command.reactions
    assert shop.graph.changes()[-1].files == tuple(AUTH_FILES)
    assert [item.title for item in shop.graph.work_items()] == ["Tokens"]
