"""Failures end in a message, never in a traceback."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.label_histories import run

pytestmark = pytest.mark.usefixtures("clean_settings")


@pytest.mark.parametrize("line", ["serve", "doctor", "status", "settings check"])
def test_a_short_operator_token_is_named_with_its_least_length(line):
    result = run(*line.split(), env={"CORALBOT_OPERATIONS__TOKEN": "hunter2"})
    assert result.exit_code == 1 and "hunter2" not in result.output
    assert "operations.token must have at least 16 characters." in result.output


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("line", ["--help", "--version", "status --help"])
def test_output_to_a_full_disk_ends_in_one_error_line(line, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "coralbot", *line.split()]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (1, "Error: No space left on device.\n")
