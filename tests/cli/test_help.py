"""What every command's help must hold, whichever commands there are."""

import os
import re
import subprocess
import sys

import click
import pytest

from coralbot.cli import main
from tests.command_lines import CALL
from tests.label_histories import run
from tests.manual import DOCS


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


@every_command
def test_help_ends_with_an_example_that_parses(words, parse):
    last = help_of(words).rpartition("\n\n")[2]
    assert last.startswith("  Example:\n"), last
    assert COMMANDS[words] in [parse(line) for line in CALL.findall(last)] or words in GROUPS
    assert f"coralbot {' '.join(words)}" in last


def test_a_line_that_does_not_parse_is_caught(parse):
    for line in (" report --since yesterday", " models lsit", " export", " status --jsno"):
        with pytest.raises(click.UsageError, match="Error"):
            parse(line)


@pytest.mark.parametrize("group", GROUPS, ids=lambda words: " ".join(words) or "coralbot")
def test_each_command_is_listed_with_a_whole_sentence_on_one_line(group):
    names = [words[-1] for words in COMMANDS if words and words[:-1] == group and words != ("fit-defaults",)]
    page = help_of(group)
    assert not [name for name in names if not re.search(rf"(?m)^  {name}  +\w.*[^.]\.$", page)]


@every_command
def test_every_option_is_explained(words):
    options = [each for each in COMMANDS[words].params if isinstance(each, click.Option)]
    assert not [option.opts for option in options if not (option.help or option.hidden)]


def test_help_leads_with_what_a_new_user_needs():
    listed = re.findall(r"(?m)^  ([a-z][\w-]+)  ", help_of(()))
    assert listed[:7] == ["demo", "suggest", "backfill", "evaluate", "setup", "serve", "doctor"]


def test_maintainers_tools_are_not_listed_but_keep_their_names(parse):
    assert "fit-defaults" not in help_of(())
    assert "--update" not in help_of(("settings", "reference"))
    assert parse("fit-defaults history.jsonl --out weights.json").name == "fit-defaults"
    assert parse("settings reference --update docs").name == "reference"


def test_the_reference_has_every_command():
    headings = re.findall(r"(?m)^### `(.*)`$", (DOCS / "cli.md").read_text("utf-8"))
    assert sorted(headings) == sorted(" ".join(("coralbot", *words)) for words in COMMANDS)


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
