from coralbot.domain import DAY
from coralbot.domain.state import Decision
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.graph import retention
from coralbot.storage.state import BotState
from coralbot.storage.state.decision_log import MAX_DECISIONS_PER_PULL, RETENTION_SECONDS
from coralbot.storage.state.schema import PullKey
from tests.bot.scenes import command, filled_tables, opened


def test_one_pull_requests_decisions_are_bounded_but_keep_the_comment(tmp_path):
    decisions, pull = BotState.inspect(DataFolder(tmp_path)).decisions, PullKey("github-1", "repo", 7)
    decisions.put(pull, Decision(0, "", comment="The comment"))
    for at in range(1, 50):
        decisions.put(pull, Decision(at, ""))
    assert [each.at for each in decisions.about("repo", 7)] == [0, *range(50 - MAX_DECISIONS_PER_PULL, 50)]


def test_short_lived_records_expire_though_nothing_happens(shop):
    short_lived = {"decisions", "handled_notes", "open_reviews", "survey_consents"}
    pull = opened(shop)
    shop.forge.request_review(pull, "dev-2", "dev-3")
    command(shop, pull, "dev-2", "survey off")
    shop.sweep()
    assert filled_tables(shop) >= short_lived

    shop.seconds_ahead += RETENTION_SECONDS + DAY
    shop.sweep()
    assert filled_tables(shop) & short_lived == set() and "named" in filled_tables(shop)


def test_only_the_newest_changes_keep_their_diffs(stage, monkeypatch):
    monkeypatch.setattr(retention, "MAX_CHANGES_WITH_DIFFS", 2)
    for number in range(1, 4):
        stage.open_pull(number, files=["a.py"], is_draft=True).patches["a.py"] = "@@ -1 +1 @@\n-old\n+new"
        stage.wait_out(DAY)
    assert ["+new" in change.diff for change in stage.graph.changes()] == [False, True, True]
