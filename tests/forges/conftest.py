import pytest

from coralbot.domain import ForgeKind
from tests.forges.bench import Bench


@pytest.fixture(params=list(ForgeKind), ids=str)
def bench(request, tmp_path, monkeypatch):
    request.getfixturevalue("clean_settings")
    with Bench.of(request.param, tmp_path, monkeypatch) as bench:
        yield bench
