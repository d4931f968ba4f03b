import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from coralbot.domain import UserError
from coralbot.domain.labels import LabelRequest
from coralbot.evaluation.labels.ablation import Estimate, compare
from coralbot.evaluation.labels.figures import as_tables, measure
from coralbot.evaluation.labels.methods import Fold, LabelPredictions, random_folds, time_fold
from coralbot.models.labels.blend import NetworkScores
from coralbot.training.labels.examples import gather_terms, read_source
from coralbot.training.labels.workflow import Overrides
from tests.label_histories import labelled_history, run


def write_questions(path, count=200):
    rows = [
        {
            "id": change.number,
            "title": change.title,
            "body_html": f"<p>{change.body}</p>",
            "tags": [change.labels[0].name],
            "score": 3 * (change.number % 2),
            "created": f"{1990 + change.number // 12}-{1 + change.number % 12:02}-01T00:00:00",
        }
        for change in labelled_history(count)
    ]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return rows


def test_evaluating_reports_each_method_and_writes_the_newest_fifth(encoder, tmp_path):
    rows, out = write_questions(tmp_path / "questions.jsonl"), tmp_path / "out.jsonl"
    options = ["--encoder", encoder, "--epochs", 1, "--predictions", out, "--json"]
    results = json.loads(run("evaluate-labels", tmp_path / "questions.jsonl", *options).stdout)
    methods = results["methods"]
    assert list(methods) == ["majority guess", "TF-IDF", "plain features alone", "KP-PCR alone", "blend"]
    assert min(methods["blend"]["p1"], methods["TF-IDF"]["p1"]) > 0.9 > 0.5 > methods["majority guess"]["p1"]
    assert "did not beat guessing" in results["runs"][0]["off"]["necessity"], "its scores are noise"
    predicted = [json.loads(line) for line in out.read_text().splitlines()]
    assert [row["id"] for row in predicted] == [str(row["id"]) for row in rows[160:]]
    assert (
        np.mean([row["tags"][:1] == true["tags"] for row, true in zip(predicted, rows[160:], strict=True)])
        > 0.9
    )


def test_evaluating_too_little_says_so(tmp_path):
    write_questions(tmp_path / "questions.jsonl", 50)
    result = run("evaluate-labels", tmp_path / "questions.jsonl", "--validation")
    assert result.exit_code == 1
    assert "needs 100 requests, and found 32" in result.stderr


def test_figures_match_a_worked_example():
    tested = [
        LabelRequest("1", "", tags=("a", "b"), necessary=True),
        LabelRequest("2", "", tags=("b", "rare"), necessary=False),
        LabelRequest("3", "", tags=("rare",), necessary=False),
        LabelRequest("4", "", necessary=None),
    ]
    tags = np.array([[0.9, 0.1, 0.95], [0.85, 0.2, 0.1], [0.1, 0.1, 0.9], [0.1, 0.1, 0.1]])
    answers = LabelPredictions(["a", "b", "rare"], NetworkScores(tags, np.array([0.65, 0.75, 0.25, 0.9])))
    figures = measure(answers, Fold([], tested, ["a", "b"], frozenset()))
    expected = {
        **{"p1": 0.5, "r1": 0.25, "f1": 1 / 3, "p3": 0.5, "r3": 1, "f3": 0.65},
        **{"sure_tag_share": 0.5, "sure_tag_precision": 0.5},
        **{"necessity_accuracy": 2 / 3, "necessity_f1_yes": 2 / 3, "necessity_f1_no": 2 / 3},
        **{"necessity_auc": 0.5, "necessity_calibration_error": 0.45, "sure_necessity_precision": 0},
    }
    assert {name: figures[name] for name in expected} == pytest.approx(expected)
    assert "0.450" in as_tables({"blend": figures})


def test_a_history_without_tags_gets_no_tables_of_tags():
    tested = [LabelRequest(str(number), "", necessary=number > 1) for number in range(4)]
    answers = LabelPredictions([], NetworkScores(np.zeros((4, 0)), np.array([0.1, 0.2, 0.8, 0.9])))
    tables = as_tables({"blend": measure(answers, Fold([], tested, [], frozenset()))})
    assert tables.startswith("necessity") and "tags" not in tables


def test_an_ablation_compares_its_designs_on_a_limited_fold(encoder, tmp_path):
    write_questions(tmp_path / "questions.jsonl")
    options = ["--encoder", encoder, "--epochs=1", "--ablation=b", "--ablation=e", "--limit=120"]
    result = run("evaluate-labels", tmp_path / "questions.jsonl", *options)
    assert "from 102 requests, with 18 held out" in result.stderr
    assert "blend (e)" in result.stdout and "gain over (b)" in result.stdout


def test_intervals_of_a_difference_are_paired():
    rng = np.random.default_rng(0)
    truth = rng.random(400) < 0.5
    tested = [LabelRequest("", "", tags=("a" if yes else "b",), necessary=bool(yes)) for yes in truth]
    fold, scores = Fold([], tested, ["a", "b"], frozenset()), truth - 0.5 + rng.normal(size=400)
    b, better = (
        LabelPredictions(["a", "b"], NetworkScores(np.column_stack([each, -each]), expit(each)))
        for each in (scores, scores + 0.2 * (truth - 0.5))
    )
    comparison = compare({"a": [better], "b": [b], "c": [b]}, [fold])
    for metric in ("p1", "necessity_auc"):
        own, gain = comparison["b"][metric], comparison["a"][f"{metric}_gain"]
        assert own.value == pytest.approx(measure(b, fold)[metric], abs=1e-4)
        assert own.high - own.low == pytest.approx(0.09, abs=0.01)
        assert 0 < gain.low < gain.value < gain.high < own.high - own.low
        assert comparison["c"][f"{metric}_gain"] == Estimate(0, 0, 0)


def test_the_past_is_learned_as_it_stood_at_the_cut():
    history = labelled_history()
    history[0] = replace(history[0], closed_at=history[-1].created_at)
    fold = time_fold(history, Overrides(), [])
    assert (len(fold.past), len(fold.tested)) == (160, 40)
    assert fold.past[0].necessary is None
    assert all(request.necessary is not None for request in fold.tested)


def test_patterns_choose_the_tags_that_are_scored():
    assert time_fold(labelled_history(), Overrides(), ["*/auth"]).tags == ["area/auth"]
    with pytest.raises(UserError, match="matches kind/"):
        time_fold(labelled_history(), Overrides(), ["kind/*"])


def test_random_folds_test_every_request_once_and_never_learn_it():
    folds = random_folds(labelled_history(), Overrides(), [])
    tested = [request.key for fold in folds for request in fold.tested]
    assert len(tested) == len(set(tested)) == 200
    assert all(set(fold.past).isdisjoint(fold.tested) for fold in folds)


def test_a_dump_gives_its_questions_and_its_tag_wikis(shared):
    posts = shared / "data/stackexchange-dump/Posts.xml"
    assert 0 < len(read_source(posts, 20)) < len(read_source(posts.parent, 1))
    assert len(gather_terms([], posts, [])) > len(gather_terms([], None, []))
