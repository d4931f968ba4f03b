"""What counts as knowing a file, and for how long."""

from dataclasses import replace

import pytest

from coralbot.domain.relations import is_generated
from coralbot.models.reviewers.ranker import Ranker
from coralbot.models.reviewers.recommender import suggest_from
from tests.changes import change, day, graph_of

# A team at work elsewhere, in which dev-2 and dev-3 are equally busy.
TEAM = [
    change(
        1_000 + n,
        on=n,
        author=f"dev-{10 + n % 7}",
        reviewers=[f"dev-{2 + n % 4}"],
        title=f"Tune area{n % 4}",
        files=(f"area{n % 4}/part{n % 3}.py",),
    )
    for n in range(100)
]


def work(number, files, reviewer, **fields):
    return change(
        number,
        **{"author": f"dev-{20 + number}", "title": "", "files": files, "reviewers": [reviewer]} | fields,
    )


def chances(history, files, on=100):
    new = change(5_000, on=on, author="dev-99", title="", files=files)
    found = suggest_from(graph_of([*TEAM, *history]), Ranker(), new, new.created_at, 40)
    return {suggestion.person.login: suggestion.probability for suggestion in found}


def first(*arguments, **keywords):
    return next(iter(chances(*arguments, **keywords)))


def test_reformatting_two_thousand_files_makes_nobody_their_expert():
    mine = ("billing/invoice.py",)
    expert = [work(n, mine, "dev-2") for n in (20, 40)]
    everything = (*mine, *(f"lib{n % 50}/file{n}.py" for n in range(1_999)))
    bulk = chances([*expert, work(95, everything, "dev-3", author="dev-4")], mine)
    focused = chances([*expert, work(95, mine, "dev-3", author="dev-4")], mine)
    assert next(iter(bulk)) == "dev-2"
    without = chances(expert, mine)
    for person in ("dev-3", "dev-4"):
        assert bulk[person] <= without[person] < focused[person]


@pytest.mark.parametrize("by_tool", ["poetry.lock", "web/package-lock.json", "api/shop_pb2.py"])
def test_a_lock_file_or_generated_file_beside_other_work_gives_no_expertise(by_tool):
    def history(*extra):
        bumps = [work(n, (f"tools/tool{n}.py", *extra), "dev-3") for n in range(80, 100, 2)]
        return [*(work(n, ("billing/invoice.py",), "dev-2") for n in (50, 70, 90)), *bumps]

    with_it = chances(history(by_tool), ("billing/invoice.py", by_tool))
    assert with_it == pytest.approx(chances(history(), ("billing/invoice.py",)), rel=1e-4)
    assert next(iter(with_it)) == "dev-2"


def test_a_change_to_a_lock_file_alone_goes_to_whoever_reviews_those():
    assert first([work(n, ("poetry.lock",), "dev-3") for n in (70, 80, 90)], ("poetry.lock",)) == "dev-3"


@pytest.mark.parametrize("path", ["src/lock.py", "clock", "generator/main.go", "docs/generated_code.md"])
def test_files_that_only_sound_generated_are_not(path):
    assert not is_generated(path)


OLD, MIDDLE, NEW = "legacy/money.py", "shared/sums.py", "billing/invoice.py"
KNOWS_OLD = [work(n, (OLD,), "dev-2") for n in range(50, 80, 3)]


def move(number, old, new, **fields):
    moved = change(number, author="dev-19", title="", files=(old, new), renames=((old, new),))
    return replace(moved, **{"closed_at": moved.created_at + 60} | fields)


def without_renames(history):
    return [replace(one, renames=()) for one in history]


@pytest.mark.parametrize(
    "moves", [[move(85, OLD, NEW)], [move(82, OLD, MIDDLE), move(85, MIDDLE, NEW)]], ids=["once", "twice"]
)
def test_history_follows_a_moved_file(moves):
    followed, lost = (chances([*KNOWS_OLD, *some], (NEW,)) for some in (moves, without_renames(moves)))
    assert next(iter(followed)) == "dev-2"
    assert followed["dev-2"] > 1.5 * lost["dev-2"]


def test_only_moving_a_file_makes_nobody_its_expert():
    moved = move(99, OLD, NEW)
    also_edited = replace(moved, files=(*moved.files, "billing/tax.py"))
    only, also = (chances([*KNOWS_OLD, one], (NEW,))["dev-19"] for one in (moved, also_edited))
    assert only < also / 2


def test_the_change_that_moves_a_file_goes_to_those_who_knew_it():
    assert first(KNOWS_OLD, (OLD, NEW)) == "dev-2"


def test_no_ranking_sees_a_rename_from_its_future():
    history = [*KNOWS_OLD, work(90, (NEW,), "dev-3"), move(101, OLD, NEW)]
    assert chances(history, (NEW,)) == chances(without_renames(history), (NEW,))
    assert chances(history, (NEW,), on=102) != chances(without_renames(history), (NEW,), on=102)


def test_a_new_file_at_the_old_path_lends_nothing_to_the_moved_one():
    def history(path):
        return [*KNOWS_OLD, move(85, OLD, NEW), *(work(n, (path,), "dev-3") for n in range(86, 99))]

    assert chances(history(OLD), (NEW,)) == pytest.approx(
        chances(history("other/thing.py"), (NEW,)), rel=1e-4
    )


def test_a_file_moved_there_and_back_counts_each_change_once():
    edited = {"files": (OLD, NEW, "billing/tax.py")}
    history = [*KNOWS_OLD, move(82, OLD, NEW, **edited), move(85, NEW, OLD, closed_at=day(86), **edited)]
    assert chances(history, (OLD,)) == chances(without_renames(history), (OLD,))


def test_someone_who_left_a_year_ago_has_aged_out():
    mine = ("billing/invoice.py",)
    veteran = [work(100 + n, mine, "dev-7", on=n - 330, author="dev-10") for n in range(60)]
    found = chances([*veteran, *(work(n, mine, "dev-3") for n in (60, 90))], mine)
    assert next(iter(found)) == "dev-3"
    assert "dev-7" not in found


def test_nobody_has_left_a_project_that_lay_still_for_years():
    assert first([work(n, (NEW,), "dev-3") for n in (80, 90, 99)], (NEW,), on=1_000) == "dev-3"


@pytest.mark.parametrize("commits", [1, 60])
def test_a_newcomer_to_an_idle_project_does_not_make_the_others_count_as_gone(commits):
    long_gone = work(1, (NEW,), "dev-7", on=-400)
    burst = [change(2_000 + n, on=500 + n / 100, author="dev-50") for n in range(commits)]
    found = chances([long_gone, *burst], ("area0/part0.py",), on=501)
    assert {"dev-2", "dev-3", "dev-4", "dev-5", "dev-50"} <= set(found)
    assert "dev-7" not in found


@pytest.mark.parametrize("reviewed", [0, 2])
@pytest.mark.parametrize("commits", [1, 5])
def test_with_almost_no_reviews_passing_contributors_rank_below_those_who_stay(reviewed, commits):
    staying = [change(n, on=3 * n, author=f"dev-{2 + n % 2}", files=("core/app.py",)) for n in range(60)]
    signed = [change(100 + n, on=170, author="dev-2", reviewers=[f"dev-{30 + n}"]) for n in range(reviewed)]
    passing = [change(200 + n, on=179 + n / 100, author="dev-20", files=(NEW,)) for n in range(commits)]
    new = change(5_000, on=180, author=None, title="", files=(NEW,))
    found = suggest_from(graph_of([*staying, *signed, *passing]), Ranker(), new, new.created_at, 40)
    names, figures = [each.person.login for each in found], [each.probability for each in found]
    assert set(names[:2]) == {"dev-2", "dev-3"}
    assert "dev-20" in names
    assert figures == sorted(figures, reverse=True)
