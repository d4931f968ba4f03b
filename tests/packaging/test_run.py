"""What ./run asks pip to install on each kind of machine. A shell script stands in for Python and pip."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PYTHON = """#!/bin/sh
case "$1 $2 $3" in
  --version*) echo "Python {version}" ;;
  -c*) echo "{platform}" ;;
  "-m venv"*) mkdir -p "$3/bin"; for name in python pip coralbot; do cp "$0" "$3/bin/$name"; done ;;
  "-m pip install") shift 4; echo "$*" >> pip.log; [ ! -e offline ] ;;
esac
"""


@pytest.fixture
def run(tmp_path):
    """Gives the finished process, and the arguments of each `pip install` after its constraints."""
    for name in ("run", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)

    def run(platform="Linux x86_64", version="3.11.2", has_gpu=False):
        scripts = {
            "python": PYTHON.format(platform=platform, version=version),
            "nvidia-smi": f"#!/bin/sh\nexit {0 if has_gpu else 1}\n",
        }
        for name, text in scripts.items():
            (tmp_path / name).write_text(text)
            (tmp_path / name).chmod(0o755)
        log = tmp_path / "pip.log"
        log.write_text("")
        variables = {"PATH": f"{tmp_path}:/usr/bin:/bin", "PYTHON": str(tmp_path / "python")}
        result = subprocess.run(["./run", "-h"], cwd=tmp_path, env=variables, capture_output=True, text=True)
        lines = log.read_text().replace(str(tmp_path), ".").splitlines()
        assert all(line.startswith("--constraint ./constraints.txt ") for line in lines)
        return result, [line.split(maxsplit=2)[2] for line in lines]

    return run


def test_without_a_gpu_it_upgrades_pip_and_takes_the_cpu_build_of_torch(run):
    assert run()[1] == ["pip", "--no-deps torch==2.13.0+cpu", "--editable .[train,dev]"]


@pytest.mark.parametrize("machine", [{"has_gpu": True}, {"platform": "Darwin arm64", "version": "3.14.0"}])
def test_a_gpu_host_and_apple_silicon_take_the_ordinary_build(run, machine):
    assert run(**machine)[1] == ["pip", "--editable .[train,dev]"]


def test_an_intel_mac_gets_all_but_training_and_is_told_so(run):
    result, installs = run("Darwin x86_64")
    assert (result.returncode, installs) == (0, ["pip", "--editable .[dev]"])
    assert "no build for Intel Macs" in result.stderr


@pytest.mark.parametrize(
    ("platform", "version"),
    [("Linux x86_64", "3.10.9"), ("Linux x86_64", "3.15.0"), ("Darwin x86_64", "3.14.0")],
)
def test_a_python_without_wheels_is_refused_before_anything_is_installed(run, tmp_path, platform, version):
    result, _ = run(platform, version)
    assert result.returncode == 1 and "needs Python 3.11 to 3.14" in result.stderr
    assert not (tmp_path / ".venv").exists()


@pytest.mark.parametrize("name", ["pyproject.toml", "constraints.txt"])
def test_it_installs_again_after_a_change_until_that_succeeds(run, tmp_path, name):
    run()
    assert run()[1] == []
    with (tmp_path / name).open("a") as file:
        file.write("# changed\n")
    (tmp_path / "offline").touch()
    assert run()[0].returncode == 1
    (tmp_path / "offline").unlink()
    assert "--editable .[train,dev]" in run()[1]
