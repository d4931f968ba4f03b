import re
import time

import pytest
from flask import request

from coralbot.bot.messages import MARKER
from coralbot.domain import DAY, Change, Person, Repo, Review
from coralbot.models.reviewers.recommender import Recommender
from coralbot.sandbox.demo import TENANT
from coralbot.storage.jobs import JobCounts
from tests.stage import AUTH_FILES, SEARCH_FILES


@pytest.fixture(autouse=True)
def history(stage):
    stage.load_history()


def named(stage, pull):
    (comment,) = stage.bot_comments(pull)
    return re.findall(r"^\d\. \[(.+?)\]", comment.body, re.MULTILINE)


def ranking(stage):
    """The recommender's own order for the newest change, which is the pull request under test."""
    suggestions = Recommender(stage.data.tenant(TENANT)).suggest(
        stage.graph.changes()[-1], int(time.time()), 9
    )
    return [suggestion.person.login for suggestion in suggestions]


def best_reviewer(stage, pull):
    """Leaves the pull request ready, with its webhook unsent."""
    stage.forge.set_draft(pull, True)
    stage.settle()
    stage.forge.set_draft(pull, False)
    return stage.forge.state.user(ranking(stage)[0])


def add_expert(stage, person, pull):
    """Someone who has just reviewed these very files for this author many times."""
    at = pull.created_at - DAY
    stage.graph.put_changes(
        Change(
            Repo(stage.repo.full_name),
            500 + n,
            at,
            author=Person(pull.user.login),
            closed_at=at,
            files=tuple(AUTH_FILES),
            reviews=(Review(person, at),),
        )
        for n in range(30)
    )


def test_a_new_pull_request_gets_the_three_best_names_as_links(stage):
    pull = stage.open_pull()
    stage.settle()

    names = named(stage, pull)
    assert names == ranking(stage)[:3] and "dev-2" not in names
    assert f"[{names[0]}]({stage.forge.url}/{names[0]})" in pull.comments[0].body
    assert "@" not in pull.comments[0].body
    assert stage.jobs.counts() == JobCounts(pending=0, done=1, failed=0)


def test_redelivery_and_a_push_that_changes_no_name_write_nothing(stage):
    pull = stage.open_pull()
    stage.settle()
    stage.forge.outbox += stage.sent
    stage.settle()
    stage.forge.push(pull, AUTH_FILES)
    stage.settle()

    assert stage.jobs.counts().done == 3
    assert stage.writes == ["POST"]


def test_a_push_to_other_files_edits_the_comment_in_place(stage):
    pull = stage.open_pull()
    stage.settle()
    stage.forge.push(pull, SEARCH_FILES)
    stage.settle()

    assert named(stage, pull) == ranking(stage)[:3]
    assert stage.writes == ["POST", "PATCH"]


def test_a_draft_gets_its_comment_once_it_is_ready(stage):
    pull = stage.open_pull(is_draft=True)
    stage.settle()
    assert pull.comments == []

    for is_draft in (False, True, False):
        stage.forge.set_draft(pull, is_draft)
        stage.settle()
    assert stage.writes == ["POST"]


def test_a_late_opened_event_for_a_closed_pull_request_writes_nothing(stage):
    pull = stage.open_pull()
    late = stage.forge.outbox.pop()
    stage.forge.close(pull, is_merged=True)
    stage.settle()
    stage.forge.outbox.append(late)
    stage.settle()

    assert stage.writes == []
    assert stage.graph.changes()[-1].is_merged


def test_a_bots_pull_request_gets_nothing(stage):
    stage.open_pull(author="updater[bot]")
    stage.settle()
    assert stage.writes == [] and stage.jobs.counts().done == 1


def test_a_deleted_comment_is_not_posted_again(stage):
    pull = stage.open_pull()
    stage.settle()
    stage.forge.delete_comment(pull, pull.comments[0], "dev-2")
    stage.forge.set_draft(pull, False)
    stage.worker = stage.new_worker(stage.data)
    stage.settle()
    assert pull.comments == []


def test_a_review_on_an_old_pull_request_is_recorded_without_a_comment(stage):
    pull = stage.open_pull()
    stage.forge.outbox.clear()
    stage.forge.review(pull, "dev-7")
    stage.settle()
    stage.forge.push(pull, SEARCH_FILES)
    stage.settle()

    assert [person.login for person in stage.graph.changes()[-1].reviewers] == ["dev-7"]
    assert stage.writes == []


@pytest.mark.parametrize("login", ["dev-3", "another-app[bot]"])
def test_someone_elses_copy_of_the_marker_is_left_alone(stage, login):
    pull = stage.open_pull()
    copy = stage.forge.comment(pull, login, MARKER)
    stage.settle()
    assert copy.body == MARKER and len(stage.bot_comments(pull)) == 1


def test_a_post_that_fails_after_succeeding_is_found_on_the_second_page(stage):
    pull = stage.open_pull()
    for _ in range(130):
        stage.forge.comment(pull, "dev-3", "A remark")
    del stage.forge.outbox[1:]
    stage.tamper = lambda reply: request.method == "POST" and "comments" in request.path and ("", 502)
    stage.settle()
    assert stage.jobs.counts().pending == 1

    stage.wait_out(10)
    assert stage.writes == ["POST"]
    assert stage.jobs.counts() == JobCounts(pending=0, done=1, failed=0)

    stage.forge.delete_comment(pull, stage.bot_comments(pull)[0], "dev-2")
    stage.forge.set_draft(pull, False)
    stage.settle()
    assert stage.bot_comments(pull) == []


def test_someone_who_cannot_read_the_repository_gives_way_to_the_next(stage):
    pull = stage.open_pull()
    stage.repo.collaborators.remove(best_reviewer(stage, pull))
    stage.settle()
    assert named(stage, pull) == ranking(stage)[1:4]


@pytest.mark.parametrize(
    ("expert", "is_named"),
    [
        pytest.param(Person("DEV-24"), True, id="a login in other letter case"),
        pytest.param(Person("dev-24", "127.0.0.1", 5), False, id="a login that passed to another account"),
        pytest.param(Person("dev-24", "git"), False, id="an identity from a git clone"),
        pytest.param(Person("dev-99"), False, id="an account that is gone"),
    ],
)
def test_only_the_same_account_on_this_forge_is_named(stage, expert, is_named):
    pull = stage.open_pull()
    add_expert(stage, expert, pull)
    stage.settle()
    assert (expert.login.lower() in named(stage, pull)) is is_named


def test_a_login_that_the_forge_says_is_a_bot_is_not_named(stage):
    pull = stage.open_pull()
    best_reviewer(stage, pull).is_bot = True
    stage.settle()
    assert named(stage, pull) == ranking(stage)[1:4]


def test_with_nobody_to_name_there_is_no_comment(stage):
    stage.repo.collaborators.clear()
    stage.open_pull()
    stage.settle()
    assert stage.writes == [] and stage.jobs.counts().done == 1
