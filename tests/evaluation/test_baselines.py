from dataclasses import replace
from difflib import SequenceMatcher
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coralbot.domain import Comment, Person, Review
from coralbot.domain.relations import Relation
from coralbot.evaluation.baselines import BASELINES, paths, predict
from coralbot.evaluation.baselines.rules import MEASURES
from coralbot.evaluation.metrics import outcomes, summarise
from coralbot.evaluation.splits import Act, acts_before_each, split_history
from coralbot.importers.sources import read_changes
from coralbot.sandbox.sample import generate_history
from tests.evaluation.histories import at, change, dev

every_rule = pytest.mark.parametrize("name", BASELINES)


def scores(name, history, new, people=(1, 2)):
    rule = BASELINES[name]()
    [(acts, _)] = acts_before_each(history, [new])
    for act in acts:
        rule.observe(act)
    return rule.scores(new, [dev(number).key for number in people])


def ranked(name, history, new):
    [prediction] = predict(name, [*history, new], [new])
    return [suggestion.person.login for suggestion in prediction.suggestions]


def test_most_active_halves_a_review_every_45_days_and_keeps_to_the_repository():
    history = [change(0, 1), change(45, 1, 2), change(89, 2, repo="acme/web")]
    assert scores("most-active", history, change(90)) == pytest.approx([0.25 + 0.5, 0.5])


def test_whodo_divides_counts_by_days_for_files_and_folders_written_and_reviewed():
    history = [
        change(0, 1, files=["src/a.py"]),
        change(6, 1, files=["src/a.py", "src/b.py"]),
        change(9.5, 1, files=["src/b.py"], author=2),
        change(9.6, 2, files=["src/a.py"], repo="acme/web"),
    ]
    file, folder = 2 / 4, 3 / 1
    assert scores("whodo", history, change(10, files=["src/a.py"])) == pytest.approx([file + folder, 1])


def test_chrev_adds_shares_of_reviews_and_days_to_recency():
    history = [change(0, 1), change(0.5, 1), change(4, 2), change(5, 2, files=["b.py"])]
    assert scores("chrev", history, change(9)) == pytest.approx([2 / 3 + 1 / 2 + 1 / 4, 1 / 3 + 1 / 2 + 1])


def test_revfinder_joins_four_rankings_by_borda_count():
    history = [change(0, 1, files=["a/b/x.py"]), change(1, 2, files=["z/y/c.py"]), change(2, 3, files=["q"])]
    # Prefix: dev-1 alone. Suffix: dev-2 alone. Run and subsequence: dev-1, then dev-2.
    points = scores("revfinder", history, change(3, files=["a/b/c.py"]), people=(1, 2, 3))
    assert points == [1 + 0 + 2 + 2, 0 + 1 + 1 + 1, 0]


def test_tie_mixes_naive_bayes_with_the_paths_of_the_last_100_days():
    history = [
        change(0, 1, files=["src/a.py"], title="cache token"),
        change(60, 1, files=["src/b.py"], title="cache"),
        change(70, 2, files=["src/a.py"], title="token"),
    ]
    joint = [2 * 1.1 / 3.2, 1 * 1.1 / 1.2]
    overlap = [1 / 2, 2 / 2]
    expected = [0.3 * joint[i] / sum(joint) + 0.7 * overlap[i] / sum(overlap) for i in (0, 1)]
    new = change(120, files=["src/a.py"], title="unheard token")
    assert scores("tie", history, new) == pytest.approx(expected)


def prefix(a, b):
    return max(length for length in range(len(a) + 1) if b.startswith(a[:length]))


@cache
def subsequence(a, b):
    if not a or not b:
        return 0
    if a[0] == b[0]:
        return 1 + subsequence(a[1:], b[1:])
    return max(subsequence(a[1:], b), subsequence(a, b[1:]))


def plain_similarities(a, b):
    run = SequenceMatcher(None, a, b).find_longest_match().size
    counts = [prefix(a, b), prefix(a[::-1], b[::-1]), run, subsequence(a, b)]
    return [count / max(len(a), len(b)) for count in counts]


some_path = st.sampled_from([3, 8, 16, 32]).flatmap(lambda n: st.text("abc", min_size=n - 2, max_size=n))
some_paths = st.lists(some_path, min_size=1, max_size=3)


@given(some_paths, some_paths)
def test_path_similarities_equal_their_plain_definitions(old, new):
    reviewed = paths.ReviewedPaths()
    reviewed.add_review(Act(at(0), Relation.REVIEWS, dev(1), change(0, files=map("/".join, old))))
    pairs = [plain_similarities(a, b) for a in old for b in new]
    [found] = reviewed.similarity(["/".join(path) for path in new], [dev(1).key], MEASURES)
    assert list(found) == pytest.approx([sum(column) / len(pairs) for column in zip(*pairs, strict=True)])


@every_rule
def test_the_author_bots_and_the_idle_are_never_suggested(name):
    bot = Person("ci[bot]", is_bot=True)
    history = [
        change(0, 1, 2),
        change(50, 3, comments=(Comment(dev(2), at(50)),)),
        change(51, reviews=(Review(bot, at(51)),)),
        change(52, 4, author=bot),
    ]
    assert sorted(ranked(name, history, change(91, 1))) == ["dev-2", "dev-3"]


@every_rule
def test_nothing_dated_at_the_moment_of_opening_is_seen(name):
    history = [change(0, 1), change(1, 2, reviewed=5), change(5, 3, author=4, reviewed=4, number=1)]
    assert ranked(name, history, change(5, 5)) == ["dev-1"]


@every_rule
@pytest.mark.parametrize("files", [[], ["/".join(["deep"] * 40)], [f"{n}/x.py" for n in range(200)]])
def test_odd_changes_are_ranked(name, files):
    assert ranked(name, [], change(0, 1, files=files)) == []
    assert ranked(name, [change(0, 1, files=files)], change(1, 2, files=files)) == ["dev-1"]


def test_ties_go_to_the_repositorys_most_active_reviewer():
    history = [change(0, 1, 2), change(1, 2), change(2, 3, repo="acme/web")]
    assert ranked("chrev", history, change(3, 1, files=["new.py"])) == ["dev-2", "dev-1", "dev-3"]


@every_rule
def test_rewriting_the_future_leaves_earlier_rankings_identical(name):
    history = generate_history(150)
    now = history[100].created_at

    def rewritten(old):
        reviews = tuple(each if each.at < now else Review(dev(99), now) for each in old.reviews)
        comments = tuple(each for each in old.comments if each.at < now)
        new = replace(old, reviews=reviews, comments=comments)
        return new if old.created_at <= now else replace(new, created_at=now, title="other", author=dev(98))

    def rankings(changes):
        return [each.suggestions for each in predict(name, changes, changes[50:])]

    before, after = rankings(history), rankings([rewritten(old) for old in history])
    assert before[:51] == after[:51]
    assert before[51:] != after[51:]


@pytest.mark.parametrize(
    ("history", "name", "reference"),
    [
        ("gitlab", "whodo", (0.394, 0.663, 0.552)),
        ("mathlib", "tie", (0.276, 0.538, 0.430)),
        ("bitcoin-core", "most-active", (0.787, 0.934, 0.862)),
    ],
)
def test_real_histories_score_as_under_another_implementation(shared, history, name, reference):
    split = split_history(read_changes(shared / f"data/history/{history}.jsonl.gz"), 0.2)
    found = summarise(outcomes(predict(name, split.history, split.tested)))
    assert (found.top1, found.top3, found.mrr) == pytest.approx(reference, abs=0.02)
