import json

import pytest

from coralbot.doctor.local import check_data
from coralbot.domain import Repo
from coralbot.domain.sync import RepoListing
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.queue import Queue
from coralbot.storage.queue.repositories import WatchedRepo
from tests.changes import change
from tests.label_histories import run


def watch(data, tenant, name, number, removed_at=None):
    repo = Repo(name, "example.com", number)
    data.tenant(tenant).graph.put_changes([change(1, repo=repo)])
    Queue.open(data).repos.put(WatchedRepo(RepoListing(repo, tenant), 0, 0, removed_at=removed_at))


@pytest.fixture
def data(tmp_path):
    data = DataFolder(tmp_path / "data")
    watch(data, "github-12", "Acme/api", 1)
    watch(data, "github-12", "former-name/old", 2, removed_at=1)
    watch(data, "gitlab-7", "shop/tools/ci", 3)
    return data


def test_a_tenant_is_accepted_by_its_organisation_wherever_the_options_stand(data):
    for arguments in (
        ["status", "--tenant", "acme", "--data", data.root],
        ["--tenant", "ACME", "status", "--data", data.root],
        ["--data", data.root, "status", "--tenant", "github-12"],
    ):
        assert [each["name"] for each in json.loads(run(*arguments, "--json").stdout)["tenants"]] == [
            "github-12"
        ]
    assert run("models", "--tenant", "shop", "list", "--data", data.root).exit_code == 0
    run("pause", "--tenant", "shop", "--data", data.root)
    assert Queue.open(data).is_paused("gitlab-7") and not Queue.open(data).is_paused("github-12")


def test_tenants_are_shown_by_their_organisation(data):
    assert "Acme (github-12): 2" in run("status", "--data", data.root).stdout
    for command in (["models", "list"], ["jobs", "list", "--tenant", "acne"]):
        assert "Acme (github-12), shop (gitlab-7)" in run(*command, "--data", data.root).stderr


def test_people_and_doctor_show_tenants_by_their_organisation(data):
    tenant = data.tenant("github-12")
    tenant.promote(tenant.new_bundle_path(0), 0)
    assert any(each.detail.startswith("Acme (github-12): ") for each in check_data(data))
    tenant.graph.put_changes([change(2, author="dev-2")])
    linked = run("people", "link", "dev-1", "dev-2", "--data", data.root).stdout
    assert " in Acme (github-12)" in linked
    erased = run("people", "erase", "dev-1", "--yes", "--data", data.root)
    assert "dev-1, in Acme (github-12), shop (gitlab-7)" in erased.stderr
    assert "Erasing from shop (gitlab-7)" in erased.stderr
    assert "Any models of Acme (github-12), shop (gitlab-7) that hold people" in erased.stdout


def test_an_organisation_with_two_tenants_is_refused_and_a_tenants_own_name_wins(data):
    watch(data, "gitlab-8", "acme/web", 4)
    assert (
        "Choose one of: github-12, gitlab-8" in run("pause", "--tenant", "acme", "--data", data.root).stderr
    )
    names = data.display_names()
    assert (names.short("gitlab-8"), names.short("gitlab-7")) == ("acme (gitlab-8)", "shop")
    data.tenant("shop").graph.put_changes([change(1)])
    found = json.loads(run("status", "--tenant", "shop", "--data", data.root, "--json").stdout)
    assert found["tenants"][0]["name"] == "shop"
