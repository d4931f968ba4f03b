"""What every command's help must hold, whichever commands there are."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from coralbot.cli import main
from tests.label_histories import run

ROOT = Path(__file__).parents[2]
MANUAL = "".join(page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
MANUAL = re.sub(r"\./run (?!test|lint)", "coralbot ", MANUAL)
# As far as a pipe, a redirection, a comment or the end of a substitution.
CALL = re.compile(r"""(?m)(?:^ *|[|&] |\$\()coralbot((?: +(?:"[^"]*"|'[^']*'|[^\s|&<>#)]+))*)""")


def walk(command, words=()):
    yield words, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            if not (inner := command.get_command(context, name)).hidden:
                yield from walk(inner, (*words, name))


COMMANDS = dict(walk(main))
GROUPS = [words for words, command in COMMANDS.items() if isinstance(command, click.Group)]
every_command = pytest.mark.parametrize("words", COMMANDS, ids=lambda words: " ".join(words) or "coralbot")


def help_of(words):
    return run(*words, "--help", terminal_width=78).stdout


@pytest.fixture
def parse(monkeypatch):
    """Gives the command that a line would run. It runs nothing, and the line's files need not exist."""
    for kind in (click.Path, click.File):
        monkeypatch.setattr(kind, "convert", lambda self, value, *_: Path(value))
    monkeypatch.setattr(click.Context, "invoke", lambda context, *_, **__: reached.append(context.command))
    reached = []

    def parse(line):
        result = run(*shlex.split(line))
        assert result.exit_code == 0, f"coralbot{line}: {result.stderr}"
        return reached[-1]

    return parse


@every_command
def test_help_ends_with_an_example_that_parses(words, parse):
    last = help_of(words).rpartition("\n\n")[2]
    assert last.startswith("  Example:\n"), last
    assert COMMANDS[words] in [parse(line) for line in CALL.findall(last)] or words in GROUPS
    assert f"coralbot {' '.join(words)}" in last


def test_a_line_that_does_not_parse_is_caught(parse):
    for line in (" report --since yesterday", " models lsit", " export", " status --jsno"):
        with pytest.raises(AssertionError, match="Error"):
            parse(line)


@pytest.mark.parametrize("group", GROUPS, ids=lambda words: " ".join(words) or "coralbot")
def test_each_command_is_listed_with_a_whole_sentence_on_one_line(group):
    names = [words[-1] for words in COMMANDS if words and words[:-1] == group]
    page = help_of(group)
    assert not [name for name in names if not re.search(rf"(?m)^  {name}  +\w.*[^.]\.$", page)]


@every_command
def test_every_option_is_explained(words):
    options = [each for each in COMMANDS[words].params if isinstance(each, click.Option)]
    assert not [option.opts for option in options if not (option.help or option.hidden)]


def test_the_manual_names_every_command():
    assert not [
        words for words in COMMANDS if not re.search(" ".join(("coralbot", *words)) + r"(?![\w-])", MANUAL)
    ]


def test_every_command_line_in_the_manual_parses(parse):
    blocks = re.findall(r"(?ms)^ *```(?:sh|console)\n(.*?)^ *```", MANUAL)
    lines = [line for block in blocks for line in CALL.findall(block.replace("\\\n", " "))]
    assert len(lines) > 40
    for line in lines:
        if "$" not in line:
            parse(line)


def test_each_row_of_the_table_leads_to_the_command_of_that_name():
    assert not [words for words, command in COMMANDS.items() if words and command.name != words[-1]]


def test_a_mistyped_command_gets_a_suggestion():
    assert "'suggest'" in run("sugest").stderr


@pytest.mark.parametrize(
    "variables", [{}, {"_CORALBOT_COMPLETE": "zsh_complete", "COMP_WORDS": "coralbot ", "COMP_CWORD": "1"}]
)
def test_listing_the_commands_for_help_or_completion_imports_none_of_them(variables):
    program = (
        "import atexit, sys; from coralbot.cli import main;"
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main(['--help'], 'coralbot')"
    )
    result = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | variables, capture_output=True, text=True
    )
    assert "End a pause." in result.stdout
    imported = {name for name in result.stderr.split() if name.startswith("coralbot.cli.")}
    assert imported == {"coralbot.cli.group", "coralbot.cli.options"}
