"""Labels as teams use them: beside other bots, renamed, chosen by hand and outdated by a push."""

import pytest

from coralbot.bot.label_events import with_own_labels_marked
from coralbot.bot.sync.repositories import RepositorySync
from coralbot.domain import Change, ForgeKind, Label, Note, Person, Repo
from coralbot.domain.labels import Forecast
from coralbot.retraining.gate import Gate
from coralbot.storage.model_registry import ModelKind
from coralbot.training.holdout import label_changes, label_requests
from coralbot.training.labels.workflow import Overrides
from tests.bot.scenes import MARKER, comment, instance, labels, opened, restart, writes
from tests.stage import AUTH_FILES, SEARCH_FILES, only_on

AUTH = Forecast((("area/auth", 0.95), ("bug", 0.3), ("area/search", 0.02)))
SEARCH = Forecast((("area/search", 0.95), ("bug", 0.3), ("area/auth", 0.02)))
ACTION = "labeler[bot]"


@pytest.fixture(autouse=True)
def tags_alone(stage, model):
    model.answer = AUTH
    stage.forge.state.user(ACTION).is_bot = True


def examples(stage):
    gate = Gate.of(stage.data, stage.data.tenant(stage.tenant), Overrides(), keep_bundles=1)
    requests = label_requests(label_changes(stage.graph, ModelKind.LABELS), gate.training_inputs)
    return [(each.tags, each.bot_tags, each.removed_tags) for each in requests]


def backfill(stage):
    stage.forge.outbox.clear()
    repo = stage.queue.repos.of(stage.tenant)[0].listing.repo
    RepositorySync(stage.queue, None, stage.settings.watching).start_backfill(stage.tenant, repo, 0)
    stage.settle()


def pushed(stage, model, pull, answer):
    model.answer = answer
    stage.forge.push(pull, SEARCH_FILES if answer is SEARCH else AUTH_FILES)
    stage.wait_out(60)
    return labels(pull)


def rename(stage, old, new):
    stage.seconds_ahead += 60
    stage.repo.find_label(old).name = new
    if stage.forge.kind is ForgeKind.GITLAB:
        # Its events hold the label itself, where GitHub's hold the name that it had then.
        for event in (event for pull in stage.repo.issues.values() for event in pull.events):
            event.label_name = new if event.label_name == old else event.label_name


@pytest.mark.parametrize("is_backfilled", [False, True])
def test_peoples_and_other_bots_labels_teach_beside_our_own(stage, is_backfilled):
    pull = stage.open_pull(is_draft=True)
    for login, name in [(stage.forge.state.bot.login, "area/auth"), (ACTION, "docs"), ("dev-3", "bug")]:
        stage.forge.label(pull, login, name)
    backfill(stage) if is_backfilled else stage.settle()
    assert examples(stage) == [(("docs", "bug"), ("area/auth",), ())]


def test_under_a_persons_token_our_labels_are_known_by_our_comment():
    ours, other, person = Person("coralbot", is_bot=True), Person(ACTION, is_bot=True), Person("dev-3")
    change = Change(Repo("a/b"), 1, 0, labels=tuple(Label(x.login, 0, x) for x in (ours, other, person)))
    notes = [Note(1, MARKER, False, ours), Note(2, "Hello", False, other), Note(3, MARKER, False, person)]
    assert [each.is_ours for each in with_own_labels_marked(change, notes, "").labels] == [True, False, False]


def test_our_label_teaches_once_a_person_removes_it_or_applies_it(stage):
    removed, confirmed = opened(stage, 1), opened(stage, 2)
    for pull in (removed, confirmed):
        stage.forge.unlabel(pull, "dev-3", "area/auth")
    stage.forge.label(confirmed, "dev-3", "area/auth")
    stage.settle()
    assert examples(stage) == [((), (), ("area/auth",)), (("area/auth",), (), ())]


@pytest.mark.parametrize("name", ["area/login", "🔑 Auth"])
def test_a_renamed_label_is_still_applied_and_is_learned_under_one_name(stage, name):
    stage.forge.label(stage.open_pull(1, is_draft=True), "dev-3", "area/auth")
    backfill(stage)
    rename(stage, "area/auth", name)
    assert labels(opened(stage, 2)) == [name]
    assert f"`{name}`" in comment(stage, opened(stage, 3))
    assert examples(stage)[0] == ((name,), (), ())


def test_a_rename_is_noticed_when_a_person_uses_the_new_name(stage):
    for number, name in enumerate(["area/auth", "area/login"], 1):
        rename(stage, "area/auth", name)
        stage.forge.label(stage.open_pull(number, is_draft=True), "dev-3", name)
        stage.settle()
    assert examples(stage) == [(("area/login",), (), ())] * 2


def test_a_new_label_with_the_old_name_is_not_taken_for_the_renamed_one(stage):
    opened(stage, 1)
    rename(stage, "area/auth", "area/login")
    stage.forge.create_label(stage.repo, "area/auth")
    assert labels(opened(stage, 2)) == labels(opened(stage, 3)) == ["area/login"]


def test_a_label_that_is_renamed_to_a_command_is_no_longer_applied(stage):
    opened(stage, 1)
    rename(stage, "area/auth", "auto-merge")
    assert labels(opened(stage, 2)) == labels(opened(stage, 3)) == []


def test_a_removed_label_stays_off_under_its_new_name(stage, model):
    pull = opened(stage)
    stage.forge.unlabel(pull, "dev-3", "area/auth")
    rename(stage, "area/auth", "area/login")
    assert pushed(stage, model, pull, AUTH) == pushed(stage, model, pull, AUTH) == []


@pytest.mark.parametrize(
    ("past", "chosen", "added"),
    [
        (["area/catalog"], "area/catalog", ["bug"]),
        (["area/catalog", "area/search"], "area/catalog", ["area/auth", "bug"]),
        (["area/catalog", "docs"], "docs", ["area/auth"]),
        (["bug", "docs"], "docs", ["area/auth", "bug"]),
        (["bug"], "good first issue", ["area/auth", "bug"]),
    ],
)
def test_a_persons_choice_stands_where_changes_rarely_have_two_of_a_group(stage, model, past, chosen, added):
    model.answer = Forecast((("area/auth", 0.95), ("bug", 0.9), ("docs", 0.1)))
    repo = stage.queue.repos.of(stage.tenant)[0].listing.repo
    stage.graph.put_changes(Change(repo, n, n, labels=tuple(map(Label, past))) for n in range(1, 21))
    pull = stage.open_pull()
    stage.forge.label(pull, "dev-3", chosen)
    stage.settle()
    assert labels(pull) == [chosen, *added]


def test_a_push_to_another_area_replaces_our_label_but_not_without_end(stage, model):
    pull = opened(stage)
    assert pushed(stage, model, pull, SEARCH) == ["area/search"]
    assert "`area/search`" in comment(stage, pull) and "area/auth" not in comment(stage, pull)
    assert not any(each.removed_at for each in instance(stage).added_labels.of_tenant(stage.tenant))

    later = [pushed(stage, model, pull, answer) for answer in (AUTH, SEARCH, AUTH, SEARCH)]
    assert later == [["area/auth"], ["area/search"], [], []]


def test_the_comment_drops_a_withdrawn_tag_among_many(stage, model):
    pull, others = (
        opened(stage),
        [(stage.forge.create_label(stage.repo, f"t{n}").name, 0.1) for n in range(12)],
    )
    opened(stage, 1001)
    assert pushed(stage, model, pull, Forecast((*others, ("area/auth", 0.01)))) == []
    assert "area/auth" not in comment(stage, pull)


@pytest.mark.parametrize("login", ["dev-3", ACTION])
def test_a_label_that_someone_else_applied_is_never_withdrawn(stage, model, login):
    pull = opened(stage)
    stage.forge.unlabel(pull, login, "area/auth")
    stage.forge.label(pull, login, "area/auth")
    assert "area/auth" in pushed(stage, model, pull, SEARCH)


def test_our_label_stays_while_it_is_likely_or_the_model_is_silent_and_after_a_review(stage, model):
    pull = opened(stage)
    for answer in (Forecast((("area/auth", 0.5),)), None, RuntimeError()):
        assert pushed(stage, model, pull, answer) == ["area/auth"]
    stage.forge.review(pull, "dev-3", "COMMENTED")
    assert pushed(stage, model, pull, SEARCH) == ["area/auth"]


def test_shadow_mode_withdraws_nothing(stage, model):
    pull = opened(stage)
    restart(stage, "mode: shadow")
    before = writes(stage)
    assert pushed(stage, model, pull, SEARCH) == ["area/auth"] and writes(stage) == before


@only_on(ForgeKind.GITLAB)
def test_a_scoped_label_of_ours_gives_way_to_another_of_its_scope(stage, model):
    old, new = (stage.forge.create_label(stage.repo, name).name for name in ("type::bug", "type::feature"))
    model.answer = Forecast(((old, 0.9), (new, 0.1)))
    assert pushed(stage, model, opened(stage), Forecast(((new, 0.9), (old, 0.1)))) == [new]
