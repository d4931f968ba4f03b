"""Finding command lines in text, and parsing them without running anything."""

import re
import shlex
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from coralbot.cli import main

# As far as a pipe, a redirection, a comment or the end of a substitution.
ARGUMENTS = r"""((?: +(?:"[^"]*"|'[^']*'|[^\s|&;<>#()])+)*)(?![\w./:-])"""
_PROGRAMS = (
    r"(?:^ *|[|&;] |\$\(| -- )(?:(?:sudo|\w+=\S*) +)*(?:\S*/bin/)?coralbot",
    r"(?:^ *|[|&;] )(?:\w+=\S* +)*[^\s=]+/run(?! +(?:test|lint)\b)",
    r" -m coralbot",
    r"docker compose exec .*?\bbot coralbot",
    # The image's entry point is coralbot.
    r"docker compose run .*? (?:bot|trainer)(?= +\w)",
)
CALL = re.compile(f"(?m)(?:{'|'.join(_PROGRAMS)}){ARGUMENTS}")


@pytest.fixture
def parse(monkeypatch, clean_settings):
    """Gives the command that a line would run. It runs nothing, and the line's files need not exist."""
    for kind in (click.Path, click.File):
        monkeypatch.setattr(kind, "convert", lambda self, value, *_: Path(value))
    monkeypatch.setattr(click.Context, "invoke", lambda context, *_, **__: reached.append(context.command))
    reached = [None]

    def parse(line, program=main):
        result = CliRunner().invoke(program, shlex.split(line), catch_exceptions=False)
        if result.exit_code:
            raise click.UsageError(result.stderr)
        return reached[-1]

    return parse
