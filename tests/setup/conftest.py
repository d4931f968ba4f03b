import pytest
from click.testing import CliRunner

from coralbot.cli import main
from tests.browser import browser, page  # noqa: F401
from tests.stage import clean_settings, stage  # noqa: F401


@pytest.fixture
def run(request):
    request.getfixturevalue("clean_settings")

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
