import pytest

from coralbot.cli.evaluate_labels import without_small_samples
from coralbot.domain import UserError

trial = pytest.importorskip("coralbot.evaluation.labels.trial")

FIGURES = {"p1": 1.0, "sure_tag_share": 0.02, "sure_tag_precision": 1.0, "necessity_auc": 1.0}


def results(tagged, settled):
    return trial.LabelResults(
        100, tagged, settled, tags=3, workflow_labels=[], methods={"blend": FIGURES}, runs=[]
    )


@pytest.mark.parametrize(
    ("tagged", "settled", "kept"),
    [(20, 2, {"p1", "sure_tag_share"}), (2, 20, {"sure_tag_share", "necessity_auc"})],
)
def test_a_figure_from_two_requests_is_left_out(tagged, settled, kept):
    assert set(without_small_samples(results(tagged, settled)).methods["blend"]) == kept


def test_with_too_few_requests_for_either_forecast_it_points_to_backfill():
    with pytest.raises(UserError, match="coralbot backfill"):
        without_small_samples(results(19, 19))
