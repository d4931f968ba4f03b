import json

import pytest
from click.testing import CliRunner

from coralbot.cli import main

NAME = "größe\x1b]0;title\x07\x9b2J\r\u202e"
ESCAPED = r"größe\u001b]0;title\u0007\u009b2J\u000d\u202e"


@pytest.mark.parametrize("charset", ["utf-8", "ascii"])
@pytest.mark.parametrize(
    "line", ["import history.jsonl", "suggest --title Cache", f"export --out {NAME}.jsonl"]
)
def test_no_command_passes_on_control_characters(tmp_path, monkeypatch, line, charset):
    monkeypatch.chdir(tmp_path)
    changes = [{"repo": repo, "number": 1, "created_at": "2099-01-01", "author": "a"} for repo in (NAME, "b")]
    (tmp_path / "history.jsonl").write_text("\n".join(map(json.dumps, changes)))
    runner = CliRunner(charset=charset)
    runner.invoke(main, ["import", "history.jsonl"])
    assert ESCAPED in runner.invoke(main, line.split(" "), color=True).output_bytes.decode()


def test_a_usage_error_escapes_the_argument():
    assert ESCAPED in CliRunner().invoke(main, ["status", NAME], color=True).stderr


def test_the_programs_own_colours_stay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output = CliRunner().invoke(main, ["doctor"], color=True).stdout
    assert "\x1b[3" in output and r"\u001b" not in output
