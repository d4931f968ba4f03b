"""Erasure in a data folder that no bot serves."""

import fcntl
import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from coralbot.cli import main
from coralbot.config import SETTINGS_FILE, load_local_settings
from coralbot.domain import Change, Label, Participant, Person, Repo, Request, WorkItem
from coralbot.domain.labels import Term
from coralbot.exporters.bundle import write_arrays
from coralbot.models.reviewers.recommender import Recommender
from coralbot.operations import backups
from coralbot.operations.people import erasing
from coralbot.retraining.schedule import SCAN_SECONDS, TrainingScheduler
from coralbot.sandbox.sample import generate_history
from coralbot.storage import database
from coralbot.storage.data_folder import Tenant
from coralbot.storage.files import try_job_lock
from coralbot.storage.graph import Graph, retention
from coralbot.storage.graph.bulk_reads import iter_edges
from coralbot.storage.graph.labels import put_label_names
from coralbot.storage.graph.people import activity_of
from coralbot.storage.model_registry import ModelKind
from tests.changes import API, change, day, graph_of
from tests.operations.people.operating import (
    IN_GIT,
    LOGIN,
    ON_GITHUB,
    ON_GITLAB,
    answer,
    done,
    erase,
    files_holding,
    logins_in,
    refusal,
    run,
)
from tests.retraining.bundles import published_model, write_candidate
from tests.stage import eventually

TRACES = ("wombat", str(ON_GITHUB.id))


def history(who=ON_GITHUB):
    """They are in every place that a change has for a person or a text."""
    item = WorkItem("acme/api#7", f"Ask {LOGIN}", f"cc @{LOGIN}", f"{LOGIN}/notes#1", day(0), day(0))
    return [
        change(1, author=who, reviewers=["dev-2"], commenters=[who]),
        change(2, reviewers=[who, "dev-3"], commenters=[who], labels=(Label("bug", day(2), who),)),
        change(
            3, title=f"Revert {LOGIN.upper()}'s cache", body=f"Thanks\n@{LOGIN.lower()}", work_items=(item,)
        ),
        change(4, diff=f"+# TODO({LOGIN})\n", labels=(Label(f"for/{LOGIN}"),)),
        change(5, files=(f"users/{LOGIN}/a.py", "a.py"), renames=(("a.py", f"users/{LOGIN}/a.py"),)),
        change(6, author=Person("helper[bot]", is_bot=True), reviewers=[who]),
        change(7, reviewers=["dev-2"], work_items=(WorkItem(f"{LOGIN}/fork#3"),)),
    ]


def command(data, *arguments):
    return CliRunner().invoke(main, [*map(str, arguments), f"--data={data.root}"], catch_exceptions=False)


def add_bundle(tenant, kind=ModelKind.LABELS, lexicon=b'["cache"]'):
    path = tenant.new_bundle_path(day(9), kind)
    write_arrays({"lexicon": np.frombuffer(lexicon, np.uint8)}, path, None)
    tenant.promote(path, day(9), kind)
    return path


@pytest.fixture
def local(data):
    tenant = data.tenant("local")
    tenant.graph.put_changes(history())
    tenant.graph.put_label_descriptions(API, [Term(f"for/{LOGIN}", ""), Term("bug", f"Goes to @{LOGIN}")])
    for at, name in enumerate([f"for/{LOGIN}", "for/someone"]):
        put_label_names(tenant.graph, API, {1: name}, at)
    return tenant


def test_no_file_holds_the_login_afterwards_nor_once_the_history_is_imported_again(data, local, tmp_path):
    assert command(data, "export", "--out", tmp_path / "all.jsonl").exit_code == 0
    assert command(data, "snapshot").exit_code == 0
    bundle = add_bundle(local, lexicon=b'["wombat7"]')
    assert len(files_holding(data, *TRACES)) >= 3

    erase(data, f"@{LOGIN.upper()}")
    assert files_holding(data, *TRACES) == set() and not bundle.exists()
    for tenant in ("local", "later"):
        assert command(data, "import", tmp_path / "all.jsonl", "--tenant", tenant).exit_code == 0
    assert files_holding(data, *TRACES) == set()
    assert data.tenant("later").graph.describe() == local.graph.describe()


OTHER = Person("dev-2")
ISSUE = WorkItem("acme/api#7", "Slow", created_at=day(0), updated_at=day(0))


@pytest.mark.parametrize(
    ("fields", "participates_on", "held_in"),
    [
        ({"requests": (Request(ON_GITHUB, day(1), OTHER),)}, None, "requests"),
        ({"requests": (Request(ON_GITHUB, day(1), None, day(2), ON_GITHUB),)}, None, "requests"),
        ({"requests": (Request(OTHER, day(1), ON_GITHUB),)}, None, "requests"),
        ({"requests": (Request(OTHER, day(1), None, day(2), ON_GITHUB),)}, None, "requests"),
        ({"work_items": (WorkItem(ISSUE.key, people=(ON_GITHUB,)),)}, None, "work_items"),
        ({"parent_items": (replace(ISSUE, people=(ON_GITHUB,)),)}, None, "work_items"),
        ({"work_items": (WorkItem(ISSUE.key),)}, 0, "work_items"),
        ({"work_items": (WorkItem(ISSUE.key),)}, 5, "work_items"),
    ],
)
def test_someone_who_is_only_on_a_request_or_an_issue_is_exported_and_erased_for_good(
    data, fields, participates_on, held_in
):
    def store():
        graph.put_changes([change(1, **fields)])
        if participates_on is not None:
            participants = Participant(OTHER, day(0)), Participant(ON_GITHUB, day(participates_on))
            graph.put_work_items([replace(ISSUE, participants=participants)])

    graph = data.tenant("local").graph
    store()
    held = json.loads(done(data, "export", LOGIN).stdout)["tenants"]["local"]
    assert {name for name, rows in held.items() if rows} == {held_in}
    assert OTHER.login not in json.dumps(held) and files_holding(data, *TRACES)

    erase(data, LOGIN)
    assert files_holding(data, *TRACES) == set()
    store()
    assert files_holding(data, *TRACES) == set()


def test_others_keep_their_reviews_and_nobody_inherits_the_erased_peoples_changes(data, local):
    local.graph.put_changes([change(8, author="dev-9", reviewers=["dev-2"])])
    erase(data, LOGIN, "dev-9")
    assert logins_in(local.graph) == {"dev-1", "dev-2", "dev-3"}
    assert activity_of(local.graph, Person("dev-2"), day(20)).reviews == 3
    assert [each.number for each in local.graph.changes() if each.author is None] == [1, 8]
    assert local.graph.describe() == graph_of(local.graph.changes()).describe()


def test_their_requests_declines_and_branches_leave_the_graph(data, local):
    requests = Request(ON_GITHUB, day(8), None, day(9), ON_GITHUB), Request(OTHER, day(8), ON_GITHUB)
    local.graph.put_changes([change(8, requests=requests, base_branch=f"{LOGIN}/cache")])
    erase(data, LOGIN)
    assert files_holding(data, *TRACES) == set()
    assert local.graph.describe() == graph_of(local.graph.changes()).describe()
    assert {each[2] for each in local.graph.describe() if each[0] == "BRANCH"} == {"___/cache"}
    edges = [each.relation for each in iter_edges(local.graph)]
    assert (edges.count("requests"), edges.count("declined_by")) == (1, 0)


def test_it_asks_first(data, local):
    result = run(data, "erase", LOGIN, typed="n\n")
    assert result.exit_code == 1 and "github.com#7654321 (Zq-Wombat7), in local" in result.stderr
    assert LOGIN in logins_in(local.graph) and not (data.root / "people.json").exists()
    assert run(data, "erase", LOGIN, typed="y\n").exit_code == 0 and LOGIN not in logins_in(local.graph)


def test_only_the_models_that_knew_them_go_and_none_can_be_rolled_back_to(data, local):
    apart, taught = data.tenant("apart"), data.tenant("taught")
    for tenant in (apart, taught):
        tenant.graph.put_changes([change(1, reviewers=["dev-2"])])
    kept = add_bundle(apart)
    gone = [add_bundle(taught, lexicon=json.dumps([LOGIN]).encode())]
    gone += [add_bundle(local, ModelKind.REVIEWERS) for _ in range(2)]
    assert answer(data, "erase", LOGIN, "--yes")["retraining"] == ["local", "taught"]
    assert apart.live_bundle(ModelKind.LABELS) == kept and kept.exists()
    assert not any(path.exists() for path in gone)
    assert [each.trainings.of(ModelKind.REVIEWERS).is_requested for each in (local, apart)] == [True, False]
    for attempt in (["rollback"], ["promote", "1"]):
        assert command(data, "models", *attempt, "--tenant=local").exit_code == 1


def test_a_default_reviewer_model_holds_nobody_and_stays(data, local, tmp_path):
    assert command(data, "snapshot", "--out", tmp_path / "snapshot.db").exit_code == 0
    for coral in (None, published_model()):
        command(
            data,
            "models",
            "import",
            write_candidate(tmp_path / "snapshot.db", tmp_path / "new.npz", coral=coral),
        )
    default, published = local.registry.models(ModelKind.REVIEWERS)
    for model in (default, published):
        local.registry.promote(model)
    assert answer(data, "export", LOGIN)["tenants"]["local"]["models"] == [published.bundle]
    erase(data, LOGIN)
    assert [path.name for path in local.bundles.iterdir()] == [default.bundle]
    assert Recommender(local).model_name() == default.bundle and files_holding(data, *TRACES) == set()


def test_a_training_in_flight_loses_its_snapshot_is_ended_and_is_queued_again(data, local, tmp_path):
    local.graph.put_changes(generate_history(300))
    started, now = tmp_path / "started", [day(100)]
    waiting = ["sh", "-c", f"touch {started}; sleep 600", "{snapshot}", "{bundle}"]
    SETTINGS_FILE.write_text(json.dumps({"training": {"command": waiting, "labels_cron": "off"}}))
    retraining = TrainingScheduler(data, load_local_settings(), lambda: now[0])
    retraining.request("local", "a test asked")
    try:
        retraining.poll(lambda: ["local"])
        eventually(started.exists)
        assert "snapshot.db" in files_holding(data, *TRACES)
        erase(data, LOGIN)
        assert files_holding(data, *TRACES) == set()
        now[0] += SCAN_SECONDS
        run_before = retraining._running.process
        retraining.poll(lambda: ["local"])
        assert (
            run_before.has_ended and local.trainings.of(ModelKind.REVIEWERS).reason == "a person was erased"
        )
    finally:
        retraining.stop()


def test_a_bundle_that_was_being_trained_elsewhere_cannot_go_live(data, local, tmp_path):
    assert command(data, "snapshot", "--out", tmp_path / "before.db").exit_code == 0
    erase(data, LOGIN)
    bundle = write_candidate(tmp_path / "before.db", tmp_path / "late.npz")
    assert "models were discarded" in command(data, "models", "import", bundle).stderr


@pytest.mark.parametrize(
    ("holder", "step"), [(Graph, "redact"), (Tenant, "discard_personal_models"), (erasing, "compact")]
)
def test_an_erasure_that_was_cut_short_is_finished_by_repeating_it(data, local, monkeypatch, holder, step):
    def fail(*arguments, **options):
        raise OSError("No space left on device")

    bundle = add_bundle(local, ModelKind.REVIEWERS)
    with monkeypatch.context() as patch:
        patch.setattr(holder, step, fail)
        assert "No space" in refusal(data, "erase", LOGIN, "--yes")
    assert "interrupted" in done(data, "list").stdout and "unfinished" in refusal(data, "export", LOGIN)
    assert "already" in erase(data, LOGIN).stderr
    assert files_holding(data, *TRACES) == set() and not bundle.exists()
    assert answer(data, "list") == {"links": [], "erased": 1, "is_unfinished": False}


def test_it_does_not_claim_success_while_a_reader_holds_the_old_state(data, local, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.05)
    with local.graph.snapshot():
        local.graph.count_changes()
        assert "not finished" in refusal(data, "erase", LOGIN, "--yes")
    done(data, "reapply")
    assert files_holding(data, *TRACES) == set()


def test_a_former_login_finds_them_and_a_later_one_is_kept_out_too(data, local):
    local.graph.put_changes([change(8, reviewers=[replace(ON_GITHUB, login="numbat")])])
    erase(data, LOGIN)
    local.graph.put_changes([change(9, author=replace(ON_GITHUB, login="bilby"), body="I am @bilby now")])
    local.graph.put_changes([change(10, reviewers=["Numbat", Person("bilby", "github.com")], body="@Bilby")])
    assert files_holding(data, *TRACES, "numbat", "bilby") == set()


def test_whoever_takes_the_login_next_is_somebody_else(data, local):
    erase(data, LOGIN)
    local.graph.put_changes([change(8, reviewers=[replace(ON_GITHUB, id=5)])])
    assert LOGIN in logins_in(local.graph)


def test_someone_known_only_by_login_stays_out_when_their_account_arrives_and_is_renamed(data):
    data.tenant("local").graph.put_changes(history(Person(LOGIN)))
    erase(data, LOGIN)
    later = data.tenant("github-1").graph
    later.put_changes(history())
    later.put_changes([change(8, reviewers=[replace(ON_GITHUB, login="numbat")])])
    assert files_holding(data, *TRACES, "numbat") == set()


def test_one_login_on_two_hosts_is_two_people_even_in_history_without_ids(data):
    graphs = [data.tenant(name).graph for name in ("github-1", "gitlab-1")]
    for graph, account in zip(graphs, (ON_GITHUB, ON_GITLAB), strict=True):
        graph.put_changes([change(1, reviewers=[account])])
        graph.put_changes([change(2, reviewers=[LOGIN])])
    said = refusal(data, "erase", LOGIN, "--yes")
    assert "github.com#7654321" in said and "gitlab.com#8765432" in said

    assert "gitlab.com#8765432" in erase(data, f"GitHub.com:{LOGIN}").stderr.partition("stay")[2]
    assert "already" in erase(data, f"github.com:{LOGIN}").stderr
    assert LOGIN not in logins_in(graphs[0]) and activity_of(graphs[1], ON_GITLAB, day(9)).reviews == 2


def test_a_git_identity_goes_with_its_full_name(data):
    body = f"Reviewed-by: {IN_GIT.name} <{IN_GIT.login}>"
    data.tenant("local").graph.put_changes([change(1, reviewers=[IN_GIT], body=body)])
    erase(data, IN_GIT.login)
    assert files_holding(data, "quokka", "placeholder") == set()


def test_erasing_an_ordinary_word_takes_the_person_and_leaves_the_word(data):
    graph = data.tenant("local").graph
    past = [change(n, author=f"dev-{n}", title="Add a test", files=("test/a.py",)) for n in range(1, 11)]
    graph.put_changes([*past, change(11, reviewers=["test"], body="Please test it, @test")])
    assert "ordinary word" in erase(data, "test").stderr
    assert graph.changes()[:10] == past and graph.changes()[10].body == "Please test it, @___"
    assert "test" not in logins_in(graph)

    erase(data, "test", "--every-use")
    assert not any("test" in repr(each) for each in graph.changes())


@pytest.mark.parametrize("title", ["Thank @wombat", "Revert wombat's cache", "Merge wombat/cache"])
def test_a_login_that_many_people_mention_is_no_ordinary_word(data, title):
    past = [change(n, author=f"dev-{n}", title=title, reviewers=["wombat"]) for n in range(1, 13)]
    data.tenant("local").graph.put_changes(past)
    erase(data, "wombat")
    assert files_holding(data, "wombat") == set()


@pytest.mark.parametrize("login", ["src", "i18n", "enhancement"])
def test_a_login_that_is_a_common_folder_or_label_leaves_other_peoples_changes_whole(data, login):
    graph, labels = data.tenant("local").graph, (Label("kind/enhancement"),)
    past = [change(n, author=f"dev-{n}", files=("src/i18n/a.py",), labels=labels) for n in range(1, 11)]
    graph.put_changes([*past, change(11, reviewers=[login])])
    assert "ordinary word" in erase(data, login).stderr
    assert graph.changes()[:10] == past and login not in logins_in(graph)


def test_a_folder_that_bears_the_name_still_leads_to_its_reviewers(data):
    tenant, files = data.tenant("local"), ("wombat/a.py",)
    past = [change(n, reviewers=["dev-2"], files=files) for n in range(1, 5)]
    past += [change(n, reviewers=["dev-3", "wombat"], files=("web/b.js",)) for n in range(5, 11)]
    tenant.graph.put_changes(past)
    erase(data, "wombat")
    (best,) = Recommender(tenant).suggest(Change(API, 99, day(11), files=files), day(11), 1)
    assert best.person.login == "dev-2" and "wombat" in best.reason
    assert files_holding(data, "wombat") == set()


def test_a_repository_that_they_own_keeps_its_name_and_issues(data):
    graph, repo = data.tenant("local").graph, Repo(f"{LOGIN}/tools")
    items = (WorkItem(f"{repo.name}#3"),)
    graph.put_changes([change(1, repo=repo, author=ON_GITHUB, reviewers=["dev-2"], work_items=items)])
    assert f"keep their names: {repo.name}" in erase(data, LOGIN).stderr
    assert graph.change(repo, 1).work_items == items and logins_in(graph) == {"dev-2"}


def test_an_unknown_login_is_refused_unless_it_is_meant(data, local):
    local.graph.put_changes([change(8, body="cc @numbat")])
    assert "Nobody is known as numbat" in refusal(data, "erase", LOGIN, "numbat", "--yes")
    assert "is not a login" in refusal(data, "erase", "@", "--yes")
    assert LOGIN in logins_in(local.graph)
    erase(data, "numbat", "--unseen")
    local.graph.put_changes([change(9, reviewers=[Person("Numbat", "github.com", 9)])])
    assert files_holding(data, "numbat") == set()


def test_the_operator_can_lift_the_marker(data, local):
    assert "No erased person" in refusal(data, "allow", LOGIN)
    erase(data, LOGIN)
    done(data, "allow", LOGIN)
    local.graph.put_changes(history())
    assert local.graph.describe() == graph_of(history()).describe()


def test_todays_markers_clear_an_older_backup_and_a_backup_in_the_folder_is_pointed_out(
    data, local, tmp_path
):
    add_bundle(local)
    assert command(data, "backup", data.root / "old.zip").exit_code == 0
    assert "old.zip" in erase(data, LOGIN).stdout
    restored = replace(data, root=tmp_path / "restored")
    restored.create()
    shutil.copy(data.root / "people.json", restored.root)
    assert command(restored, "restore", data.root / "old.zip").exit_code == 0
    assert files_holding(restored, *TRACES) == set()
    tenant = restored.tenant("local")
    assert tenant.graph.changes() == local.graph.changes() and tenant.live_bundle(ModelKind.LABELS) is None
    assert tenant.trainings.of(ModelKind.LABELS).is_requested


def test_an_erasure_waits_for_a_backup_which_would_otherwise_hold_half_of_it(data, local, monkeypatch):
    copy_database = backups.copy_database

    def copy_while_an_erasure_is_kept_out(source, target):
        with (data.root / "erasure.lock").open("a") as lock, pytest.raises(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with try_job_lock(data.root) as may_work:
            assert may_work
        copy_database(source, target)

    monkeypatch.setattr(backups, "copy_database", copy_while_an_erasure_is_kept_out)
    assert command(data, "backup").exit_code == 0


def test_another_user_is_refused_since_the_bot_could_not_read_what_they_write(data, local, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: data.root.stat().st_uid + 1)
    assert "as that user" in refusal(data, "erase", LOGIN, "--yes")
    assert not (data.root / "people.json").exists()


def test_a_damaged_register_stops_writes_and_lets_nobody_back_in(data, local, tmp_path):
    assert command(data, "export", "--out", tmp_path / "all.jsonl").exit_code == 0
    erase(data, LOGIN)
    (data.root / "people.json").write_text("{")
    assert "people.json is damaged" in command(data, "import", tmp_path / "all.jsonl").stderr
    assert files_holding(data, *TRACES) == set()


def test_a_wrong_data_folder_is_named_and_not_created(data):
    assert "no bot's data" in refusal(data, "erase", LOGIN, "--yes") and not data.root.exists()


def test_an_export_has_their_acts_and_mentions_and_nobody_elses_acts(data, local):
    data.tenant("other").graph.put_changes([change(1, reviewers=[replace(ON_GITHUB, login="numbat")], on=50)])
    held = answer(data, "export", LOGIN.lower())
    (identity,) = held["identities"]
    assert (identity["login"], identity["former_logins"]) == ("numbat", [LOGIN.lower()])
    numbers = {name: [each.get("number") for each in rows] for name, rows in held["tenants"]["local"].items()}
    assert numbers.pop("mentions")[:1] == [3]
    assert numbers == {
        "changes": [1],
        "reviews": [2, 6],
        "comments": [1, 2],
        "labels": [2],
        "assignments": [],
        "requests": [],
        "work_items": [],
        "models": [],
    }
    assert held["tenants"]["other"]["reviews"][0]["at"] == "2024-01-03T23:13:20Z"
    assert f"+# TODO({LOGIN})" in json.dumps(held) and "dev-" not in json.dumps(held)


def test_an_import_keeps_only_the_diffs_that_training_reads(data, local, tmp_path, monkeypatch):
    local.graph.put_changes([change(8, diff="+newest\n")])
    assert command(data, "export", "--out", tmp_path / "all.jsonl").exit_code == 0
    monkeypatch.setattr(retention, "MAX_CHANGES_WITH_DIFFS", 1)
    assert command(data, "import", tmp_path / "all.jsonl", "--tenant=new").exit_code == 0
    assert [each.diff for each in data.tenant("new").graph.changes() if each.diff] == ["+newest\n"]


def test_the_label_model_does_not_learn_them_again_from_a_history_file(data, local, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    assert command(data, "export", "--out", tmp_path / "all.jsonl").exit_code == 0
    erase(data, LOGIN)
    lessons = []
    monkeypatch.setattr(
        "coralbot.training.labels.fit.train_label_model",
        lambda kind, material, *rest: lessons.extend(material.items),
    )
    assert command(data, "train-labels", tmp_path / "all.jsonl").exit_code == 0
    assert len(lessons) == 6 and "wombat" not in repr(lessons).lower()
