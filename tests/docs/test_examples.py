"""The commands and code in the docs parse. Settings and file formats are checked beside their readers."""

import ast
import json
import re
import subprocess
from importlib import import_module
from importlib.util import find_spec

import click
import pytest

from coralbot.bot.commands.command import PREFIX
from coralbot.bot.commands.parsing import read_commands
from coralbot.bot.commands.table import COMMANDS, UNCLEAR
from coralbot.cli import main
from coralbot.importers.glossary import read_glossary
from coralbot.importers.questions import read_questions
from tests.command_lines import ARGUMENTS, CALL
from tests.manual import DOCS, PAGES, block_tokens, code_blocks, code_spans, page_name

MODULE_CALL = re.compile(rf"python3? -m ((?:benchmarks|tests|examples)[\w.]*){ARGUMENTS}")
# Prose names a command without its arguments, and writes NAME or $NAME for a value.
INCOMPLETE = re.compile(r"Error: (Missing|Option \S+ requires)|\AUsage:(?!.*Error:)", re.DOTALL)
PLACEHOLDER = re.compile(r"Error: Invalid value for .*: .*'(\$.*|[A-Z][A-Z_.]*)'")
# A command that prose names without the program, such as `report --json`.
SHORT_CALL = re.compile(rf"({'|'.join(main.commands)})( [a-z-]+)? --.*")
MONDAY = 1_799_064_000
every_page = pytest.mark.parametrize("page", PAGES, ids=page_name)


def shell_text(page):
    typed = [
        line
        for block in code_blocks(page, "console")
        for line in re.findall(r"(?m)^\$ ((?:.*\\\n)*.*)", block)
    ]
    return "\n".join([*code_blocks(page, "sh"), *typed]).replace("\\\n", " ")


def calls(text):
    """Each call of coralbot or of a benchmark, as its click command and its arguments."""
    found = [(main, arguments) for arguments in CALL.findall(text)]
    for module, arguments in MODULE_CALL.findall(text):
        if module.endswith(".NAME"):
            continue
        module = "benchmarks.__main__" if module == "benchmarks" else module
        assert find_spec(module), f"There is no module {module}."
        if module.startswith("benchmarks.") and isinstance(
            program := import_module(module).main, click.Command
        ):
            found.append((program, arguments))
    return found


def errors(parse, text, *, is_prose=False):
    found = []
    for program, arguments in calls(text):
        try:
            parse(arguments, program)
        except click.UsageError as error:
            if not (PLACEHOLDER.search(error.message) or (is_prose and INCOMPLETE.search(error.message))):
                found.append(f"{arguments.strip()}: {error.message.splitlines()[-1]}")
    return found


def slash_commands(page):
    lines = [line for block in code_blocks(page) for line in block.splitlines()]
    return [text for text in [*code_spans(page), *lines] if re.match(rf"{PREFIX}\b", text)]


@every_page
def test_no_code_block_escapes_these_tests_by_its_language(page):
    known = {"sh", "console", "python", "yaml", "json", "nginx", "ini", "markdown", "mermaid", "text", ""}
    assert {token.info for token in block_tokens(page) if token.type == "fence"} <= known


@every_page
def test_every_command_in_a_block_parses(page, parse):
    assert errors(parse, shell_text(page)) == []
    syntax = subprocess.run(["bash", "-n"], input=shell_text(page), capture_output=True, text=True)
    assert syntax.stderr == ""


@every_page
def test_every_command_in_prose_parses_as_far_as_it_goes(page, parse):
    spans = [f"coralbot {span}" if SHORT_CALL.fullmatch(span) else span for span in code_spans(page)]
    assert errors(parse, "\n".join(spans), is_prose=True) == []


@pytest.mark.parametrize("is_prose", [False, True])
@pytest.mark.parametrize(
    "line",
    [
        "coralbot models lsit",
        "coralbot report --since yesterday",
        "./run status --jsno",
        "~/src/coralbot/run status --jsno",
        "git diff | CORALBOT_DATA=data coralbot label --dif -",
        "runuser -u coralbot -- /opt/coralbot/bin/coralbot setup github --orgg example",
        "docker compose run --rm -T bot setup gitlab --urll x",
        "docker compose exec bot coralbot doctr",
        "torchrun -m coralbot train-labels --presett paper",
        ".venv/bin/python -m benchmarks answerz",
        "python -m benchmarks.soak --deliveries many",
    ],
)
def test_a_wrong_command_is_caught(line, is_prose, parse):
    assert len(errors(parse, line, is_prose=is_prose)) == 1


def test_only_prose_may_leave_out_an_argument(parse):
    assert errors(parse, "coralbot explain") and not errors(parse, "coralbot explain", is_prose=True)


@every_page
def test_python_examples_parse_and_their_imports_work(page):
    for block in code_blocks(page, "python"):
        for statement in ast.parse(block).body:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                exec(ast.unparse(statement), {})


@every_page
def test_every_slash_command_is_understood(page):
    unclear = [text for text in slash_commands(page) if read_commands(text, MONDAY)[0].command is UNCLEAR]
    assert unclear == []


def test_the_page_for_developers_has_every_slash_command():
    shown = {read_commands(text, MONDAY)[0].command for text in slash_commands(DOCS / "for-developers.md")}
    assert [command.name for command in COMMANDS if command not in shown] == []


@pytest.mark.parametrize(("key", "read"), [("term", read_glossary), ("tags", read_questions)])
def test_the_example_glossary_and_questions_are_read(key, read, tmp_path):
    records = map(json.loads, code_blocks(DOCS / "file-formats.md", "json"))
    lines = [json.dumps(record) for record in records if key in record]
    (tmp_path / "example.jsonl").write_text("\n".join(lines), "utf-8")
    assert len(read(tmp_path / "example.jsonl")) == len(lines) > 0
