import pytest

from coralbot.sandbox.sample import generate_history
from coralbot.storage.tenants import DataFolder
from tests.stage import clean_settings, stage  # noqa: F401


@pytest.fixture
def data(tmp_path, clean_settings):  # noqa: F811
    return DataFolder(tmp_path / "data")


@pytest.fixture
def tenant(data):
    tenant = data.tenant("local")
    tenant.graph.put_changes(generate_history(100))
    return tenant
