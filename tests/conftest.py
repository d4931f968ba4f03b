import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from coralbot.cli import main

pytest_plugins = [
    "tests.command_lines",
    "tests.stage",
    "tests.browser",
    "tests.clones",
    "tests.github_rig",
    "tests.label_histories",
]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """Real histories and the forges' own schemas, which the repository does not ship."""
    if not SHARED.is_dir():
        if os.environ.get("REQUIRE_SHARED"):
            pytest.fail(f"REQUIRE_SHARED is set, but {SHARED} is absent")
        pytest.skip("needs real data and schemas in ../shared, which is absent")
    return SHARED


@pytest.fixture
def run(request):
    request.getfixturevalue("clean_settings")

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
