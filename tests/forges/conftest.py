import pytest

from coralbot.domain import ForgeKind
from tests.forges.bench import Bench
from tests.github_rig import rig  # noqa: F401
from tests.stage import clean_settings, stage  # noqa: F401


@pytest.fixture(params=list(ForgeKind), ids=str)
def bench(request, tmp_path, monkeypatch):
    request.getfixturevalue("clean_settings")
    with Bench.of(request.param, tmp_path, monkeypatch) as bench:
        yield bench
