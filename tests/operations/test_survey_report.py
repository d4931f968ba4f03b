import csv
import io
from itertools import count

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from coralbot.cli import main
from coralbot.domain import Change, Note, Person, Repo
from coralbot.domain.state import Question, Relevance, StockReason, area_of, lies_in
from coralbot.operations.survey_report import MIN_GROUP_SIZE, SIZES, size_of, survey_report
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.state import BotState
from coralbot.storage.state.schema import PullKey

DEVELOPERS = {"small": 24, "medium": 100, "large": 101}
REPO = Repo("example/shop", "forge.example", 1)
_numbers = count()


def group(size, letter, reason=None, repo="small", person=None):
    return [
        Question(repo, number, person or f"dev-{number}", 0, 1, Relevance(letter), reason)
        for number in (next(_numbers) for _ in range(size))
    ]


def counts(lines):
    return [line.count for line in lines]


def test_the_tables_give_shares_of_answers_of_reasons_and_by_size():
    report = survey_report(
        [
            *group(10, "C"),
            *group(5, "C", repo="large"),
            *group(10, "B"),
            *group(10, "A", StockReason.MOVED_ON, "large"),
            *group(5, "A", None, "large"),
            Question("small", 0, "dev-1", 0),
        ],
        DEVELOPERS,
    )
    assert (report.asked, report.answered) == (41, 40)
    assert [line.share for line in report.answers] == [0.375, 0.25, 0.375]
    assert counts(report.reasons) == [10, 0, 0, 5]
    assert [line.share for line in report.precision] == [0.5, None, 0.25]
    assert [size_of(each) for each in (24, 25, 100, 101)] == [SIZES[0], SIZES[1], SIZES[1], SIZES[2]]


def test_a_small_group_takes_another_line_with_it_and_the_table_that_sums_to_that_line():
    report = survey_report(
        [*group(20, "C"), *group(2, "B"), *group(9, "A", StockReason.MOVED_ON)], DEVELOPERS
    )
    assert counts(report.answers) == [20, None, None] and counts(report.reasons) == [None] * 4
    assert counts(report.precision) == [20, 0, 0]


def test_one_person_with_many_answers_is_a_group_of_one():
    assert counts(survey_report(group(30, "A", person="dev-1"), DEVELOPERS).answers) == [None] * 3


GROUPS = st.tuples(
    st.integers(1, 9),
    st.sampled_from("ABCC"),
    st.sampled_from([None, *StockReason]),
    st.sampled_from([*DEVELOPERS]),
)


@settings(max_examples=300)
@given(st.lists(GROUPS, max_size=12))
def test_no_line_and_no_remainder_of_a_public_sum_is_a_small_group(groups):
    report = survey_report([each for arguments in groups for each in group(*arguments)], DEVELOPERS)
    willing, _, negative = counts(report.answers)
    rest = [line.of and line.of - line.count for line in report.precision]
    for total, parts in (
        (report.answered, counts(report.answers)),
        (negative, counts(report.reasons)),
        (willing, counts(report.precision)),
        (None if willing is None else report.answered - willing, rest),
    ):
        shown = [part for part in parts if part is not None]
        if total is None:
            assert shown == []
        elif shown:
            assert not any(0 < figure < MIN_GROUP_SIZE for figure in (*shown, total - sum(shown)))


@pytest.mark.parametrize(
    ("answered_on", "files", "is_inside"),
    [
        ("src/auth/a.py", ["src/auth/deep/b.py", "README.md", "poetry.lock"], True),
        ("src/auth/a.py", ["src/auth/b.py", "src/search/a.py", "src/authors/a.py"], False),
        ("src/main.py", ["src/auth/a.py"], False),
        ("README.md", ["docs/a.md"], False),
        ("README.md", ["LICENSE"], True),
    ],
)
def test_an_area_is_a_changes_folders_and_never_the_whole_tree(answered_on, files, is_inside):
    assert lies_in(files, set(area_of([answered_on]))) is is_inside


def store(folder, reasons):
    data = DataFolder(folder)
    data.tenant("github-1").graph.put_changes([Change(REPO, 1, 1, author=Person("dev-1"))])
    survey, pull, note = (
        BotState.open(data).survey,
        PullKey("github-1", REPO.key, 1),
        Note(1, "", False, at=1),
    )
    for number, reason in enumerate(reasons):
        survey.join(f"dev-{number}", "The wording", note)
        survey.put_questions(pull, [f"dev-{number}"], 1)
        survey.put_answer(pull, f"dev-{number}", note, (Relevance.REVIEW, None, reason), [])


def run(folder, *arguments):
    return CliRunner().invoke(main, ["survey", *arguments, f"--data={folder}"])


def test_no_cell_of_an_export_can_run_whichever_separator_a_spreadsheet_assumes(tmp_path):
    attempts = [
        "=1+1",
        "+1",
        "-1",
        "@SUM(A1)",
        " \t=1",
        "\r=1",
        "a\n=1",
        "\uff1d1",
        "a;=1",
        'a;"=1',
        '",=1',
        "a\t=1",
    ]
    store(tmp_path, [*attempts, "Zu spät, a-b"])
    out = tmp_path / "answers.csv"
    assert run(tmp_path, "export", f"--out={out}").exit_code == 0 and out.stat().st_mode & 0o777 == 0o600
    text = out.read_text("utf-8")

    for separator in ",;\t":
        cells = [cell for row in csv.reader(io.StringIO(text), delimiter=separator) for cell in row]
        assert not any(cell.lstrip().startswith((*"=+-@\uff1d",)) for cell in cells)
    reasons = [row["reason"] for row in csv.DictReader(io.StringIO(text))]
    assert (len(reasons), reasons[0], reasons[-1]) == (len(attempts) + 1, "'=1+1", "Zu spät, a-b")
    assert "exists" in run(tmp_path, "export", f"--out={out}").output and out.read_text("utf-8") == text


def test_the_report_reads_well_with_answers_and_without(tmp_path):
    assert "no history" in run(tmp_path / "none", "report").output and not (tmp_path / "none").exists()
    store(tmp_path, [])
    assert "Nobody has been asked yet" in run(tmp_path, "report").output
    store(tmp_path, [""] * 5)
    assert "C: would review or comment 5 of 5 100%" in " ".join(run(tmp_path, "report").output.split())
