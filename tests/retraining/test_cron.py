from datetime import datetime

import pytest
from pydantic import ValidationError

from coralbot.config.training import TrainingSettings, next_time

MONDAY_NOON = "2027-01-04T12:00+00:00"


def at(text):
    return int(datetime.fromisoformat(text).timestamp())


@pytest.mark.parametrize(
    ("line", "day"),
    [
        ("0 3 * * *", 5),
        ("0 3 * * 0", 10),
        ("0 3 * * 7", 10),
        ("0  3 * *  SUN", 10),
        ("0 3 * * 1", 11),
        ("0 3 * * 4-6", 7),
        ("0 3 * * 0-2", 5),
        ("0 3 * * sat-sun", 9),
        ("0 3 * * 0,5", 8),
        ("0 3 * * */3", 6),
        ("0 3 6 * 0", 6),
        ("0 3 20 * 0", 10),
    ],
)
def test_days_are_read_as_cron_reads_them(line, day):
    line = TrainingSettings(reviewers_cron=line).reviewers_cron
    assert next_time(line, "UTC", at(MONDAY_NOON)) == at(f"2027-01-{day:02}T03:00+00:00")


def test_times_follow_the_zone_through_a_change_of_clocks():
    zone, times = TrainingSettings(timezone="europe/berlin").timezone, [at("2027-03-26T12:00+00:00")]
    for _ in range(2):
        times.append(next_time("0 4 * * *", zone, times[-1]))
    assert times[1:] == [at("2027-03-27T03:00+00:00"), at("2027-03-28T02:00+00:00")]


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ({"reviewers_cron": "nightly"}, "as in a crontab"),
        ({"reviewers_cron": "0 25 * * *"}, "as in a crontab"),
        ({"reviewers_cron": "0 3 * * 8"}, "as in a crontab"),
        ({"labels_cron": "0 3 31 2 *"}, "never comes"),
        ({"timezone": "Berlin"}, "name of a time zone"),
        ({"command": ["train.sh", "{snapshot}"]}, "must hold both"),
        ({"command": ["train.sh", "{snapshot}", "{bundle}", "{out}"]}, "only the placeholders"),
    ],
)
def test_a_wrong_setting_is_named(given, problem):
    with pytest.raises(ValidationError, match=problem):
        TrainingSettings(**given)
