"""pyproject.toml, constraints.txt and the environment under test must agree."""

import re
import tomllib
from importlib.metadata import distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
EXTRAS = PYPROJECT["project"]["optional-dependencies"]
RUNTIME = [Requirement(line) for line in PYPROJECT["project"]["dependencies"] + EXTRAS["train"]]
TOOLING = [Requirement(line) for line in EXTRAS["dev"] + PYPROJECT["tool"]["uv"]["constraint-dependencies"]]
CONSTRAINTS = (ROOT / "constraints.txt").read_text()
PINS = [Requirement(line) for line in CONSTRAINTS.splitlines() if not line.startswith("#")]


def applies(requirement, environment):
    return requirement.marker is None or requirement.marker.evaluate(environment)


def pinned(environment=None):
    return {pin.name: str(pin.specifier).removeprefix("==") for pin in PINS if applies(pin, environment)}


def test_the_constraints_hold_exact_public_versions_and_no_addresses():
    assert [str(pin) for pin in PINS if not re.fullmatch(r"==[\w.]+", str(pin.specifier))] == []
    assert "://" not in CONSTRAINTS


@pytest.mark.parametrize("python", ["3.11", "3.14"])
@pytest.mark.parametrize(
    ("system", "machine"),
    [("linux", "x86_64"), ("linux", "aarch64"), ("darwin", "arm64"), ("darwin", "x86_64")],
)
def test_every_requirement_has_a_pin_that_meets_it(python, system, machine):
    environment = {"python_full_version": f"{python}.0", "sys_platform": system, "platform_machine": machine}
    versions = pinned(environment)
    for requirement in RUNTIME + TOOLING:
        if applies(requirement, environment):
            version = versions.get(canonicalize_name(requirement.name))
            assert version and version in requirement.specifier, f"{requirement} is pinned to {version}"


def test_every_runtime_dependency_has_an_upper_bound():
    assert [each.name for each in RUNTIME if "<" not in str(each.specifier)] == []


def test_the_tests_run_on_the_pinned_versions():
    installed = {canonicalize_name(each.name): each.version.partition("+")[0] for each in distributions()}
    versions = pinned()
    shared = (installed.keys() & versions.keys()) - {"pip"}
    assert {name: installed[name] for name in shared} == {name: versions[name] for name in shared}


@pytest.mark.parametrize("name", ["Dockerfile", "docs/deploy.md"])
def test_every_install_command_uses_the_constraints(name):
    commands = re.findall(r"pip install [^`\n]*", (ROOT / name).read_text())
    assert commands and [command for command in commands if "constraints.txt" not in command] == []
