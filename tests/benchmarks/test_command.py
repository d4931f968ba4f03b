import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.figures import Figure, echo_figures


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read memory as Linux reports it")
def test_the_tiny_benchmarks_print_each_figure_beside_its_target(tmp_path):
    out = tmp_path / "figures.txt"
    command = [sys.executable, "-m", "benchmarks", "--tiny", "--latency=0.01", f"--out={out}"]
    ended = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert out.read_text() == ended.stdout
    summary = ended.stdout.partition("== The figures that have targets")[2]
    targets = re.findall(r"\d (\w+) +at most ([\d.]+) +(?:met|MISSED)$", summary, re.MULTILINE)
    assert set(targets) == {
        ("ms", "25"),
        ("ms", "2"),
        ("ms", "10"),
        ("ms", "100"),
        ("s", "0.03"),
        ("s", "0.07"),
        ("MB", "600"),
        ("s", "0.15"),
        ("s", "0.5"),
    }


def test_a_figure_past_its_target_is_marked():
    assert Figure("Slow", 26, "ms", at_most=25).row()[-1] == "MISSED"
    assert Figure("Quick", 24, "ms", at_most=25).row()[-1] == "met"


def test_the_figures_before_a_failure_are_printed(capsys):
    def measure():
        yield Figure("First", 1, "s")
        raise TimeoutError

    with pytest.raises(TimeoutError):
        echo_figures("Title", measure())
    assert "First" in capsys.readouterr().out
