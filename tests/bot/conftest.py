import pytest

from tests.stage import clean_settings, model, stage  # noqa: F401


@pytest.fixture
def shop(stage):  # noqa: F811
    """The stage, with a generated history."""
    stage.load_history()
    return stage
