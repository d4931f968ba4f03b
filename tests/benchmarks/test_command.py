import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.figures import Figure


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read memory as Linux reports it")
def test_the_tiny_benchmarks_print_each_figure_beside_its_target():
    command = [sys.executable, "-m", "benchmarks", "--tiny"]
    ended = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    targets = re.findall(r"\d (\w+) +at most ([\d.]+) +(?:met|MISSED)$", ended.stdout, re.MULTILINE)
    assert set(targets) == {
        ("ms", "25"),
        ("s", "0.6"),
        ("s", "1.4"),
        ("MB", "600"),
        ("s", "0.15"),
        ("s", "0.5"),
    }


def test_a_figure_past_its_target_is_marked():
    assert Figure("Slow", 26, "ms", at_most=25).row()[-1] == "MISSED"
    assert Figure("Quick", 24, "ms", at_most=25).row()[-1] == "met"
