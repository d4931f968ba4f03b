import json
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import click
import pytest

from benchmarks.review_history import DAY, NEVER, Period, SimulatedReviewers, seconds

MONDAY = seconds("2025-03-03T00:00:00Z")
HOUR = 3600


def generated(number, opened, delays):
    """A change on which these people were requested, and reviewed after these delays or, for None, never."""

    def at(delay):
        return datetime.fromtimestamp(opened + delay, UTC).isoformat()

    return {
        "repo": "example/shop",
        "number": number,
        "author": "dev-9",
        "created_at": at(0),
        "files": ["src/auth/token.py"],
        "requests": [{"user": user, "at": at(0), "by": "dev-9"} for user in delays],
        "reviews": [{"user": user, "at": at(delay)} for user, delay in delays.items() if delay],
    }


@pytest.fixture
def history(tmp_path):
    """dev-1 has always reviewed in an hour, and then ignores the second of two changes."""
    past = [generated(number, MONDAY - number * DAY, {"dev-1": HOUR}) for number in range(2, 60)]
    late = generated(1, MONDAY - DAY, {"dev-1": HOUR, "dev-2": 20 * DAY})
    played = [
        generated(100, MONDAY + HOUR, {"dev-1": HOUR}),
        generated(101, MONDAY + 3 * HOUR, {"dev-1": None}),
    ]
    path = tmp_path / "generated.jsonl"
    path.write_text("\n".join(map(json.dumps, [*past, late, *played])))
    return path


def test_the_bot_starts_with_nothing_from_after_the_start(history):
    period = Period(history, MONDAY, 1)
    assert [each["user"] for each in period.known_at_start(period.past[-1], 0)["reviews"]] == ["dev-1"]
    assert period.most_active(5) == {"example/shop": ["dev-1"]}


def test_a_real_answer_stands_and_others_are_drawn_unless_strict(history):
    period = Period(history, MONDAY, 1)
    usual, strict = (SimulatedReviewers(period, 0, is_strict) for is_strict in (False, True))
    assert [usual.after_request(change, "dev-1") for change in period.changes] == [HOUR, NEVER]
    assert [each.after_request(period.changes[0], "dev-2") for each in (usual, strict)] == [20 * DAY, NEVER]


def test_a_history_without_requests_is_refused(tmp_path):
    (path := tmp_path / "plain.jsonl").write_text(json.dumps(generated(1, MONDAY, {})))
    with pytest.raises(click.ClickException, match="has no `requests`"):
        Period(path, None, 30)


@pytest.mark.parametrize(
    ("policy", "forge", "in_three_days"),
    [("default", "github", "100%"), ("reminders-ignored", "gitlab", "50%")],
)
def test_a_reminder_brings_a_review_only_where_it_is_assumed_to(history, policy, forge, in_three_days):
    options = ["--start=2025-03-03", "--days=1", f"--policy={policy}", f"--forge={forge}"]
    command = [sys.executable, "-m", "benchmarks.reviews", history, *options]
    ended = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    headers, *_, row = ([cell.strip() for cell in line.split("|")] for line in ended.stdout.splitlines()[2:])
    figures = dict(zip(headers, row, strict=True))
    assert [figures[name] for name in ("In a day", "In 3 days", "Reminders")] == ["50%", in_three_days, "0.5"]
