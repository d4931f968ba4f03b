import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from coralbot.cli import main
from coralbot.domain import DAY, Repo
from coralbot.sandbox.sample import REPO, generate_history
from coralbot.storage.data_folder import DataFolder
from tests.changes import change

ASK = ["suggest", "--author", "dev-7", "--title", "Cache token look-ups", "--file", "src/auth/token.py"]


def run(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def reviewers(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["reviewers"]


@pytest.fixture
def data(tmp_path):
    DataFolder(tmp_path / "data").tenant("local").graph.put_changes(generate_history(200, end=1_000_000_000))
    return tmp_path / "data"


def test_an_old_export_is_ranked_as_of_its_own_end(data, tmp_path):
    found = reviewers("--data", data, *ASK)
    assert [set(row) for row in found] == [{"login", "probability", "reason", "files", "is_needed"}] * 3
    assert found[0]["login"] == "dev-1"
    later = generate_history(200, end=1_000_000_000 + 7_000 * DAY)
    DataFolder(tmp_path / "later").tenant("local").graph.put_changes(later)
    assert reviewers("--data", tmp_path / "later", *ASK) == found


@pytest.mark.parametrize("recipe", ["default", "published"])
def test_training_changes_what_is_served_and_serving_needs_no_torch(data, recipe):
    untrained = reviewers(*ASK, "--data", data)
    assert (
        json.loads(run("train", "--data", data, "--recipe", recipe, "--force", "--json").stdout)[
            "coral_epochs"
        ]
        > 0
    )

    without_torch = "import sys; sys.modules['torch'] = None; from coralbot.cli import main; main()"
    served = subprocess.check_output([sys.executable, "-c", without_torch, *ASK, "--data", data, "--json"])
    trained = json.loads(served)["reviewers"]
    assert trained[0]["login"] == "dev-1"
    assert trained != untrained


def test_one_date_in_the_future_changes_nothing(data):
    before = reviewers("--data", data, *ASK)
    DataFolder(data).tenant("local").graph.put_changes(
        [change(999, on=25_000, repo=REPO, reviewers=["dev-9"])]
    )
    assert reviewers("--data", data, *ASK) == before


def test_an_empty_graph_trains_and_names_nobody(tmp_path):
    assert reviewers(*ASK, "--data", tmp_path) == []
    DataFolder(tmp_path).tenant("local").graph.put_changes([])
    assert "The shipped weights serve" in run("train", "--data", tmp_path).stdout
    assert reviewers(*ASK, "--data", tmp_path) == []


def test_several_repositories_or_tenants_need_a_choice(data):
    DataFolder(data).tenant("local").graph.put_changes([change(1, repo=Repo("acme/api"))])
    assert "--repo: acme/api, example/shop" in run(*ASK, "--data", data).stderr
    DataFolder(data).tenant("other").graph.put_changes([])
    assert "--tenant: local, other" in run(*ASK, "--data", data).stderr


def test_in_a_clone_it_ranks_for_the_current_branch_or_a_described_change(tmp_path, monkeypatch):
    def git(*arguments):
        subprocess.run(["git", *arguments], check=True, capture_output=True)

    def commit(path, message, author):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        with (tmp_path / path).open("a") as file:
            file.write("line\n")
        git("add", ".")
        git("commit", "-m", message, f"--author={author} <{author}@example.com>")

    monkeypatch.chdir(tmp_path)
    git("init", "-b", "main")
    git("config", "user.email", "dev-1@example.com")
    git("config", "user.name", "dev-1")
    for _ in range(4):
        commit("auth/tokens.py", "Cache tokens\n\nReviewed-by: dev-2 <dev-2@example.com>", "dev-4")
        commit("search/index.py", "Rank synonyms\n\nReviewed-by: dev-3 <dev-3@example.com>", "dev-1")
    git("switch", "-c", "topic")
    commit("search/index.py", "Rank facets", "dev-1")

    git("config", "user.email", "dev-5@example.com")  # Someone else has checked the branch out.
    found = reviewers("suggest")
    assert found[0]["login"] == "dev-3@example.com"
    assert "dev-1@example.com" not in [row["login"] for row in found]

    assert reviewers("suggest", "--file", "auth/tokens.py")[0]["login"] == "dev-2@example.com"
    assert reviewers("suggest", "--file", "auth/tokens.py", "--data", "elsewhere") == []
    monkeypatch.chdir("search")
    for path in ("search/index.py", "index.py", tmp_path / "search/index.py"):
        assert reviewers("suggest", "--file", path)[0]["login"] == "dev-3@example.com"
    git("config", "user.email", "dev-3@example.com")
    assert "dev-3@example.com" not in [row["login"] for row in reviewers("suggest", "--file", "index.py")]
    assert not (tmp_path / "coralbot-data").exists()
