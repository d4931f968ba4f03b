"""The people commands as an operator runs them, and a search of the data folder's raw bytes."""

import json
import subprocess
import sys
import zipfile

from click.testing import CliRunner

from coralbot.cli import main
from coralbot.domain import Person

LOGIN = "Zq-Wombat7"
ON_GITHUB = Person(LOGIN, "github.com", 7_654_321)
ON_GITLAB = Person(LOGIN, "gitlab.com", 8_765_432)
IN_GIT = Person("quokka@example.com", "git", name="Quokka Placeholder")

_SEARCH = """
import pathlib, sys
for path in sorted(pathlib.Path(sys.argv[1]).rglob("*")):
    if path.is_file() and any(text.encode() in path.read_bytes().lower() for text in sys.argv[2:]):
        print(path.name)
"""


def run(data, *arguments, typed=None):
    arguments = ["people", *arguments, f"--data={data.root}"]
    return CliRunner().invoke(main, arguments, input=typed, catch_exceptions=False)


def done(data, *arguments):
    result = run(data, *arguments)
    assert result.exit_code == 0, result.output
    return result


def refusal(data, *arguments):
    result = run(data, *arguments)
    assert result.exit_code == 1, result.output
    return result.stderr


def answer(data, *arguments):
    return json.loads(done(data, *arguments, "--json").stdout)


def erase(data, *arguments):
    return done(data, "erase", *arguments, "--yes")


def files_holding(data, *texts):
    """In any letter case. Another process reads: closing a file here would drop SQLite's locks."""
    texts = [text.lower() for text in texts]
    command = [sys.executable, "-I", "-S", "-c", _SEARCH, data.root, *texts]
    found = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    for path in data.root.rglob("*.npz"):
        with zipfile.ZipFile(path) as bundle:
            unpacked = b"".join(map(bundle.read, bundle.namelist())).lower()
        found |= {path.name for text in texts if text.encode() in unpacked}
    return found


def logins_in(graph):
    return {person.login for person in graph.nodes.identities(Person)}
