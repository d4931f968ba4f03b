import gzip
import json
import os
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime
from html.parser import HTMLParser
from itertools import islice

import pytest
from click.testing import CliRunner

from coralbot.cli import main
from coralbot.domain import Person, Request
from coralbot.domain.choice import DEFAULT_STRENGTH
from coralbot.sandbox.sample import generate_history

MARKUP = "<script>alert(1)</script>"


def write_history(path, changes, repo="example/shop"):
    def time(at):
        return datetime.fromtimestamp(at, UTC).isoformat()

    records = [
        {
            "repo": repo,
            "number": change.number,
            "title": change.title,
            "author": change.author.login,
            "created_at": time(change.created_at),
            "files": change.files,
            "reviews": [{"user": review.user.login, "at": time(review.at)} for review in change.reviews],
            "requests": [{"user": each.user.login, "at": time(each.at)} for each in change.requests],
        }
        for change in changes
    ]
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def newcomers_who_ask(count):
    """A generated history in which each change has a new author, who asks its reviewers and one more."""
    return [
        replace(
            change,
            author=Person(f"dev-{1_000 + change.number}"),
            requests=tuple(
                Request(each, change.created_at) for each in (*change.reviewers, Person("dev-999"))
            ),
        )
        for change in generate_history(count)
    ]


@pytest.fixture
def history(tmp_path):
    return write_history(tmp_path / "history.jsonl", generate_history(200))


def evaluate(*arguments):
    return CliRunner().invoke(main, ["evaluate", *map(str, arguments)], catch_exceptions=False)


def figures(*arguments):
    return json.loads(evaluate("--json", *arguments).stdout)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.text += text


def test_the_table_is_on_stdout_and_progress_on_stderr(history):
    result = evaluate(history, "--ranker", "untrained", "--ranker", "whodo")
    assert result.stdout.startswith("Tested 40 of 200 changes")
    for part in ("top-3", "minus untrained", "team of under 25", "Expected calibration error"):
        assert part in result.stdout
    assert "40/40" in result.stderr


def test_json_leads_with_the_first_ranker(history):
    found = figures(history, "--ranker", "whodo", "--ranker", "tie", "--ranker", "whodo")
    whodo, tie = found["rankers"]
    assert (found["ranker"], found["n"], found["busiest_share"]) == ("whodo", 40, whodo["busiest_share"])
    assert found["top1"] <= found["top3"] <= found["top5"] <= found["top7"]
    assert tie["difference"]["overall"]["mrr"] == pytest.approx(tie["overall"]["mrr"] - found["mrr"])


def test_the_author_slices_and_asking_one_are_in_every_output(tmp_path):
    history, report = write_history(tmp_path / "asked.jsonl", newcomers_who_ask(200)), tmp_path / "out.html"
    options = [history, "--ranker", "whodo", "--ranker", "most-active"]
    table, (first, second) = evaluate(*options, "--report", report).stdout, figures(*options)["rankers"]
    assert first["first_change"] == first["new_to_author"] == first["overall"]
    assert second["difference"]["first_change"] == second["difference"]["overall"]
    assert table.count("author's first change") == table.count("new to the author") == 2
    assert f"On {first['asking_one']['n']} changes, one is picked" in table
    text = Page(report).text
    assert "On 40 of the tested changes (100%), the author had no earlier change" in text
    assert "On 40 of the tested changes (100%), no reviewer had reviewed that author" in text
    assert f"reviewed within a day {first['asking_one']['ranked']:.0%} of the time" in text


def test_the_imported_graph_scores_as_its_file_does(tmp_path):
    history = write_history(tmp_path / "history.jsonl", newcomers_who_ask(200))
    data = ["--data", str(tmp_path / "data")]
    assert "coralbot import" in evaluate(*data).stderr
    CliRunner().invoke(main, ["import", str(history), *data])
    assert figures(*data, "--ranker", "whodo") == figures(history, "--ranker", "whodo")
    graph = tmp_path / "data/tenants/local/graph.db"
    assert "the history itself" in evaluate(*data, "--predictions", graph).stderr


def test_a_git_clone_is_replayed(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    git = ["git", "-C", tmp_path, "-c", "user.name=dev-1", "-c", "user.email=dev-1@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    for day in range(10, 30):
        (tmp_path / "a.py").write_text(str(day))
        monkeypatch.setenv("GIT_AUTHOR_DATE", f"2024-08-{day}T09:00:00Z")
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"2024-08-{day}T17:00:00Z")
        subprocess.run([*git, "add", "a.py"], check=True)
        subprocess.run([*git, "commit", "-qm", "Edit\n\nReviewed-by: dev-2 <dev-2@example.com>"], check=True)
    found = figures(tmp_path, "--ranker", "whodo", "--test-share", 1)
    assert (found["n"], found["top1"]) == (20, 19 / 20)


def test_rankings_are_balanced_only_when_asked(history):
    rule = [history, "--ranker", "most-active"]
    plain, default, strong = figures(*rule), figures(*rule, "--balance"), figures(*rule, "--balance", "1.5")
    assert (plain["balance"], default["balance"]) == (0, DEFAULT_STRENGTH)
    assert strong["busiest_share"] < plain["busiest_share"]
    assert plain["load_curve"][-1] == {"strength": 1.5, **{k: strong[k] for k in ("top3", "busiest_share")}}


@pytest.mark.parametrize(("name", "share", "more"), [("gitlab", 0.2, ["--balance"]), ("android", 1, [])])
def test_an_independent_scorer_agrees(shared, tmp_path, name, share, more):
    history, out = shared / f"data/history/{name}.jsonl.gz", tmp_path / "out.jsonl"
    ours = figures(history, "--ranker", "whodo", "--test-share", share, "--predictions", out, *more)
    scorer = [sys.executable, shared / "tools/score.py", history, out, str(share)]
    theirs = json.loads(subprocess.check_output(scorer))
    assert {figure: round(ours[figure], 3) for figure in theirs} == theirs


def test_an_independent_scorer_agrees_on_asking_one(shared, tmp_path):
    history, out = tmp_path / "history.jsonl", tmp_path / "out.jsonl"
    with gzip.open(shared / "data/detailed/openbmc.jsonl.gz") as lines:
        history.write_bytes(b"".join(islice(lines, 1_000)))
    ours = figures(history, "--ranker", "most-active", "--predictions", out)["rankers"][0]["asking_one"]
    scorer = [sys.executable, "-B", shared / "tools/score_requests.py", history, out]
    theirs = json.loads(subprocess.check_output(scorer))
    assert {figure: round(ours[figure], 3) for figure in theirs} == theirs


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--ranker", "whodo", "--ranker", "best"], "no ranker 'best'"),
        (
            ["--ranker", "coral-published", "--ranker", "whodo", "--split", "random"],
            "whodo cannot use --split random",
        ),
        (["--test-share", "0"], "not in the range"),
        (["--test-share", "nan"], "not a finite number"),
        (["--balance", "inf"], "not a finite number"),
        (["--report", "missing/out.html"], "Cannot write"),
        (["--report", "."], "is a directory"),
        (["--predictions", "history.jsonl"], "the history itself"),
        (["--report", "link"], "the history itself"),
        (["--report", "out", "--predictions", "./out"], "the same file"),
    ],
)
def test_faults_are_refused_before_any_work(history, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link").symlink_to(history)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = evaluate(history, *arguments)
    assert result.exit_code != 0
    assert message in result.stderr
    assert "Reading" not in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_report_is_one_repeatable_page_where_text_stays_text(tmp_path):
    history = write_history(tmp_path / "<b>.jsonl", generate_history(200), repo=MARKUP)
    reports = [tmp_path / "first.html", tmp_path / "second.html"]
    for report in reports:
        found = figures(history, "--ranker", "untrained", "--test-share", 0.6, "--report", report)
    assert reports[0].read_bytes() == reports[1].read_bytes()

    page = Page(reports[0])
    assert [ranker["name"] for ranker in found["rankers"]] == ["untrained", "most-active", "whodo"]
    assert f"On {found['top3']:.0%} of changes" in page.text
    assert MARKUP in page.text
    assert "<b>.jsonl" in page.text
    assert "dev-" not in page.text
    assert page.tags.count("svg") == 4
    assert not {"script", "link", "img", "iframe"} & set(page.tags)
    ids = [f"#{value}" for name, value in page.attributes if name == "id"]
    assert len(ids) == len(set(ids))
    assert {value for name, value in page.attributes if name.endswith(("href", "src"))} <= set(ids)


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
def test_a_short_history_makes_a_report_with_a_warning(tmp_path):
    history, report = write_history(tmp_path / "short.jsonl", generate_history(40)), tmp_path / "out.html"
    result = evaluate(history, "--ranker", "untrained", "--test-share", 1, "--report", report)
    assert result.stdout.startswith("Tested 40 of 40")
    assert "Few changes were tested" in Page(report).text


@pytest.mark.parametrize("options", [[], ["--json"], ["--test-share", 1], ["--test-share", 0.05]])
def test_too_few_reviewed_changes_give_no_figures_and_point_to_backfill(tmp_path, options):
    changes = generate_history(200)
    changes[:-10] = [replace(change, reviews=()) for change in changes[:-10]]
    history, report = write_history(tmp_path / "squashed.jsonl", changes), tmp_path / "out.html"
    result = evaluate(history, "--ranker", "whodo", "--report", report, *options)
    assert (result.exit_code, result.stdout, report.exists()) == (1, "", False)
    assert "coralbot backfill" in result.stderr


def test_a_slice_of_two_changes_has_no_figures(history, tmp_path):
    small = write_history(tmp_path / "small.jsonl", generate_history(200)[-2:], repo="example/tiny")
    history.write_text(history.read_text() + small.read_text())
    report = tmp_path / "out.html"
    table = evaluate(history, "--ranker", "whodo", "--report", report).stdout
    for text in (table, Page(report).text, json.dumps(figures(history, "--ranker", "whodo"))):
        assert "example/shop" in text and "example/tiny" not in text


def test_plotting_is_loaded_only_for_a_report(history):
    program = (
        "import sys; from coralbot.cli import main; "
        "main(sys.argv[1:], standalone_mode=False); sys.exit('matplotlib' in sys.modules)"
    )
    command = [sys.executable, "-c", program, "evaluate", history, "--ranker", "whodo"]
    assert subprocess.run(command, capture_output=True).returncode == 0
