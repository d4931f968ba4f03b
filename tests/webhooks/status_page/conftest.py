import pytest

from tests.webhooks.status_page.visits import TOKEN, Visitor


@pytest.fixture
def operator(stage, monkeypatch):
    monkeypatch.setenv("CORALBOT_OPERATIONS__TOKEN", TOKEN)
    return Visitor(stage.data)
