"""Fixtures that make git clones and history files."""

import json
import os
import subprocess

import pytest


class WorkTree:
    """A real repository whose clock moves on 100 seconds with each command."""

    def __init__(self, path):
        self.path = path
        self.now = 1_700_000_000

    def git(self, *arguments, who="dev-1", email=None, stdin=None):
        self.now += 100
        identity = {"NAME": who, "EMAIL": email or f"{who}@example.com", "DATE": f"{self.now} +0200"}
        variables = {
            f"GIT_{role}_{key}": identity[key] for role in ("AUTHOR", "COMMITTER") for key in identity
        }
        command = ["git", "-C", self.path, *arguments]
        result = subprocess.run(
            command, env=os.environ | variables, input=stdin, check=True, stdout=subprocess.PIPE
        )
        return result.stdout.decode().strip()

    def write(self, name, text=None):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text or f"{self.now}\n")

    def commit(self, message, *files, options=(), **identity):
        for name in files:
            self.write(name)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "-m", message, *options, **identity)
        return self.now

    def merge(self, branch, *message, who="dev-1"):
        self.git("merge", "--no-ff", "--no-edit", *(f"-m{text}" for text in message), branch, who=who)
        return self.now

    def clone(self, name, *options):
        path = self.path.parent / name
        self.git("clone", "--quiet", *options, self.path.as_uri(), path)
        clone = WorkTree(path)
        clone.now = self.now
        return clone


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    tree = WorkTree(tmp_path / "api")
    tree.path.mkdir()
    tree.git("init", "--initial-branch=main")
    return tree


@pytest.fixture
def history_file(tmp_path):
    """Writes a line for each argument: a string as it is, a dict laid over a valid change."""

    def write(*lines, name="history.jsonl"):
        valid = {"repo": "acme/api", "created_at": "2024-08-13T20:07:57Z"}
        texts = [
            line if isinstance(line, str) else json.dumps(valid | {"number": number} | line)
            for number, line in enumerate(lines, 1)
        ]
        path = tmp_path / name
        path.write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")
        return path

    return write
