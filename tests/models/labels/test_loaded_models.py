import gc
import shutil

from coralbot.models.labels.labeller import MAX_LOADED, Labeller
from coralbot.models.labels.predictor import Predictor
from coralbot.storage.data_folder import DataFolder
from tests.label_histories import labelled_history


def count_loaded():
    gc.collect()
    return sum(type(each) is Predictor for each in gc.get_objects())


def test_many_tenants_are_all_answered_while_few_models_stay_in_memory(trained, tmp_path):
    change, before = labelled_history()[-1], count_loaded()
    copies = (shutil.copytree(trained, tmp_path / str(number)) for number in range(2 * MAX_LOADED + 1))
    labellers = [Labeller(DataFolder(copy).tenant("local")) for copy in copies]
    forecasts = [labeller.forecast(change) for labeller in [*labellers, labellers[0]]]
    assert forecasts[0].tags
    assert forecasts == [forecasts[0]] * len(forecasts)
    assert count_loaded() <= before + MAX_LOADED
