import pytest

from coralbot.storage.tenants import DataFolder
from tests.stage import clean_settings, stage  # noqa: F401


@pytest.fixture
def data(clean_settings, tmp_path):  # noqa: F811
    return DataFolder(tmp_path / "data")
