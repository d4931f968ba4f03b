import json

from coralbot.domain import Person
from coralbot.domain.accounts import AccountRules
from coralbot.storage.data_folder import DataFolder
from tests.changes import change
from tests.label_histories import run


def test_an_export_has_a_persons_assignments_and_branches_as_the_forge_gave_them(tmp_path):
    agent = Person("agent[bot]", is_bot=True)
    graph = DataFolder(tmp_path).tenant("local").graph
    graph.put_changes([change(1, author=agent, assignees=(Person("quillon"),), head_branch="quillon/fix")])
    graph.use_account_rules(AccountRules(agents=(agent.login,)))
    held = json.loads(run("people", "export", "quillon", "--data", tmp_path).stdout)["tenants"]["local"]
    where = {"repo": "acme/api", "number": 1}
    assert (held["changes"], held["assignments"]) == ([], [where])
    assert held["mentions"] == [where | {"text": "quillon/fix"}]
