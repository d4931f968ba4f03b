import pytest

from tests.browser import browser  # noqa: F401
from tests.stage import clean_settings, model, stage  # noqa: F401
from tests.status_page.visits import TOKEN, Visitor


@pytest.fixture
def operator(stage, monkeypatch):  # noqa: F811
    monkeypatch.setenv("CORALBOT_OPERATIONS__TOKEN", TOKEN)
    return Visitor(stage.data)
