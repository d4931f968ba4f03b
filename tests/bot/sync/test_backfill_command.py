import json

import pytest
from click.testing import CliRunner

from coralbot.bot.sync import backfill as backfill_module
from coralbot.cli import main
from coralbot.domain import ForgeKind, UserError
from coralbot.forges.addresses import ForgeSite, read_site
from tests.bot.sync.helpers import PAST, open_pull, over_two_pages, repo_with_a_past

GITHUB, GITLAB = ForgeKind


@pytest.fixture
def backfill(stage, monkeypatch):
    """As on a laptop: a token, and none of the bot's settings."""
    for name in [
        *stage.forge.environment(stage.folder),
        f"CORALBOT_{stage.forge.kind.upper()}__THROTTLE_WRITES",
    ]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("CORALBOT_BACKFILL_TOKEN", stage.forge.token)

    def wait(seconds):
        stage.seconds_ahead += seconds

    monkeypatch.setattr(backfill_module, "sleep", wait)
    base = stage.forge.url + stage.forge.api_path.rpartition("/api/")[0]

    def backfill(path, *options):
        arguments = [
            f"{base}/{path}",
            f"--forge={stage.forge.kind}",
            f"--base-url={base}",
            "--json",
            *options,
        ]
        result = CliRunner().invoke(main, ["backfill", *arguments], catch_exceptions=False)
        assert stage.forge.token not in result.output
        return result

    return backfill


def fetched(result):
    assert result.exit_code == 0, result.output
    return {each["name"]: each["fetched"] for each in json.loads(result.stdout)["repositories"]}


def test_a_deleted_graph_is_imported_again(stage, backfill):
    repo_with_a_past(stage, "other/api")
    assert fetched(backfill("other/api")) == {"other/api": PAST}
    (stage.folder / "coralbot-data/tenants/local/graph.db").unlink()
    assert fetched(backfill("other/api")) == {"other/api": PAST}


def test_an_owners_history_is_imported_and_can_be_evaluated(stage, backfill):
    for name, count in [("other/api", 20), ("other/web", 5), ("otherwise/api", 5)]:
        repo_with_a_past(stage, name, count)
    result = backfill("Other")
    assert fetched(result) == {"other/api": 20, "other/web": 5} and "20/20" in result.stderr
    assert stage.writes == []

    evaluation = CliRunner().invoke(main, ["evaluate", "--ranker=most-active", "--test-share=1"])
    assert evaluation.exit_code == 0 and "most-active" in evaluation.stdout
    assert "other/api: imported; backfill done, 20" in CliRunner().invoke(main, ["status"]).stdout


def test_it_resumes_after_an_outage_and_later_fetches_only_what_changed(stage, backfill):
    count = over_two_pages(stage)
    repo = repo_with_a_past(stage, "other/api", count)
    local = stage.data.tenant("local")
    data = f"--data={stage.data.root}"
    stage.tamper = lambda reply: (
        stage.data.tenant("local").graph.count_changes() and ({"message": "Down"}, 502)
    )
    result = backfill("other/api", data)
    first = local.graph.count_changes()
    assert result.exit_code == 1 and "Run this again" in result.stderr and 0 < first < count

    stage.tamper = lambda reply: None
    assert fetched(backfill("other/api", data)) == {"other/api": count - first}
    stage.exchanges.clear()
    assert fetched(backfill("other/api", data)) == {"other/api": 0} and len(stage.exchanges) <= 4

    stage.forge.review(repo.issues[min(repo.issues)], "latecomer")
    open_pull(stage, repo)
    between = repo.issues[count // 2 - 1]
    between.title = "Changed with no new time, so seen only if its page is read"
    assert fetched(backfill("other/api", data)) == {"other/api": 2}
    assert between.title not in [change.title for change in local.graph.changes()]
    assert local.graph.count_changes() == count + 1
    assert "latecomer" in [person.login for person in local.graph.changes()[0].reviewers]


def test_it_waits_out_a_rate_limit_and_says_so(stage, backfill):
    repo_with_a_past(stage, "other/api").owner.limited_until = stage.forge.now() + 900
    result = backfill("other/api")
    assert fetched(result) == {"other/api": PAST} and "Waiting for the rate limit until" in result.stderr


def test_a_token_file_may_have_a_byte_order_mark_and_a_line_end(stage, backfill, monkeypatch):
    monkeypatch.delenv("CORALBOT_BACKFILL_TOKEN")
    (stage.folder / "token").write_bytes(f"\ufeff{stage.forge.token}\r\n".encode())
    assert fetched(backfill("example/shop.git", "--token-file=token")) == {"example/shop": 0}


def test_the_public_services_tokens_go_to_no_other_host(stage, backfill, monkeypatch):
    monkeypatch.delenv("CORALBOT_BACKFILL_TOKEN")
    monkeypatch.setenv(f"{stage.forge.kind.upper()}_TOKEN", stage.forge.token)
    assert "CORALBOT_BACKFILL_TOKEN" in backfill("example/shop").stderr and stage.exchanges == []


def test_a_wrong_name_or_token_is_named_and_creates_nothing(stage, backfill, monkeypatch):
    assert "can read no repository at" in backfill("example/absent").stderr
    monkeypatch.setenv("CORALBOT_BACKFILL_TOKEN", "expired")
    assert "401" in backfill("example/shop").stderr
    assert not (stage.folder / "coralbot-data").exists()


@pytest.mark.parametrize(
    ("url", "site"),
    [
        (
            "https://WWW.GitHub.com:443/example/shop/pull/7?x=1",
            ForgeSite(GITHUB, "https://github.com", ("example/shop",)),
        ),
        ("github.com/orgs/example/repositories", ForgeSite(GITHUB, "https://github.com", ("example",))),
        ("git@github.com:example/shop.git", ForgeSite(GITHUB, "https://github.com", ("example/shop",))),
        ("https://gitlab.com/a/b/c/-/merge_requests/7", ForgeSite(GITLAB, "https://gitlab.com", ("a/b/c",))),
        (
            "gitlab.example.com:8443/groups/a/b/",
            ForgeSite(GITLAB, "https://gitlab.example.com:8443", ("a/b",)),
        ),
    ],
)
def test_urls_are_read_as_people_paste_them(url, site):
    assert read_site([url], None, None) == site


def test_each_kind_of_github_has_its_api_on_its_own_host():
    hosts = ["github.com", "example.ghe.com", "github.com.example.com"]
    assert [read_site([f"{host}/example"], None, None).github_api_url for host in hosts] == [
        "https://api.github.com",
        "https://api.example.ghe.com",
        "https://github.com.example.com/api/v3",
    ]


def test_a_sub_path_is_no_part_of_a_projects_name():
    site = read_site(["example.com/git/a/b"], GITLAB, "https://example.com/git/")
    assert site == ForgeSite(GITLAB, "https://example.com/git", ("a/b",))


@pytest.mark.parametrize(
    ("urls", "problem"),
    [
        (["github.com/a/b", "github.example.com/a/b"], "several"),
        (["https://hunter2@github.com/a/b"], "holds a user name or a token"),
        (["http://gitlab.example.com/a/b"], "https://"),
        (["https://github.com:hunter2/a"], "malformed"),
        (["git.example.com/a/b"], "--forge"),
        (["github.com"], "must name a repository"),
        (["gitlab.com/a/../b"], "must name a repository"),
    ],
)
def test_an_unusable_url_is_refused_without_being_repeated(urls, problem):
    with pytest.raises(UserError, match=problem) as refusal:
        read_site(urls, None, None)
    assert "hunter2" not in str(refusal.value)
