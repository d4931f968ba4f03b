import pytest

from tests.webhooks.status_page.client import TOKEN, PageClient


@pytest.fixture
def operator(stage, monkeypatch):
    monkeypatch.setenv("CORALBOT_OPERATIONS__TOKEN", TOKEN)
    return PageClient(stage.data)
