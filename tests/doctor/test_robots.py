from dataclasses import replace

import pytest
import yaml

from coralbot.config.operator import AccountSettings
from coralbot.doctor.advice import check_robots, likely_robots
from coralbot.doctor.checks import Status
from coralbot.domain import Person, Review
from coralbot.domain.accounts import AccountRules
from coralbot.domain.values import GIT_HOST
from coralbot.storage.data_folder import DataFolder
from tests.changes import change, day

APPROVER = Person("ci-approver")


def history(count=20, approver=APPROVER, seconds=20, every=1, state="approved"):
    """dev-2 reviews every change after an hour."""
    changes = [change(number, reviewers=["dev-2"]) for number in range(count)]
    for number in range(0, count, every):
        approval = Review(approver, day(number) + seconds, state)
        changes[number] = replace(changes[number], reviews=(approval, *changes[number].reviews))
    return changes


def test_a_robot_is_pointed_out_until_the_given_lines_are_pasted(tmp_path):
    data = DataFolder(tmp_path)
    data.tenant("local").graph.put_changes(history())
    finding = check_robots(data, AccountRules(bots=("svc-*",)))
    assert finding.status is Status.WARN and "ci-approver" in finding.detail and "dev-2" not in finding.detail

    pasted = AccountSettings(**yaml.safe_load(finding.fix.partition("\n")[2])["accounts"])
    assert pasted.bots == ("svc-*", "ci-approver")
    assert check_robots(data, pasted.rules).status is Status.OK


@pytest.mark.parametrize(
    "difference",
    [
        {"count": 5},
        {"seconds": 1_800},
        {"every": 2},
        {"state": "commented"},
        {"approver": Person("dev-1")},
        {"approver": Person("dev-3@example.com", GIT_HOST)},
    ],
    ids=str,
)
def test_people_are_not_taken_for_robots(difference):
    assert not list(likely_robots(history(**difference)))


def test_a_damaged_graph_is_left_to_the_database_check(tmp_path):
    (DataFolder(tmp_path).tenant("local").folder / "graph.db").write_text("not a database" * 100)
    assert check_robots(DataFolder(tmp_path), AccountRules()).status is Status.SKIP
