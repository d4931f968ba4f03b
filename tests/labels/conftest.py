import pytest

from coralbot.storage.tenants import DataFolder
from tests.labels.histories import labelled_history, run
from tests.tiny_encoder import write_tiny_encoder


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return write_tiny_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def trained(tmp_path_factory, encoder):
    """A data folder whose one tenant has a live label model. Tests must not change it."""
    data = tmp_path_factory.mktemp("data")
    DataFolder(data).tenant("local").graph.put_changes(labelled_history(with_code=True))
    result = run("train-labels", "--data", data, "--encoder", encoder, "--epochs", 1)
    assert result.exit_code == 0, result.output
    return data
