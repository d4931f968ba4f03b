"""Reading a git clone, through the plumbing commands whose output a user's settings do not change."""

import hashlib
import os
import re
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from coralbot.domain import LATEST_TIME, Repo, Timestamp, UserError
from coralbot.domain.values import GIT_HOST

Contact = tuple[str, str]
"""A name and an email address. Either may be empty."""

# Past this many added or removed files in one change, git finds only exact moves.
MAX_RENAME_CANDIDATES = 400
# A hook sets these, and they would point git at the hook's repository in place of the one asked for.
_LOCATION_VARIABLES = {"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"}
_COMMIT_FIELDS = ("%H", "%P", "%aN", "%aE", "%at", "%ct", "%B")
_REMOTE_URL = re.compile(
    r"(?:(?!file:)[\w+.-]+://(?:.*@)?(?P<host>[^/]*?)(?::\d*)?/|(?:.*@)?(?P<ssh_host>[^/:]{2,}):(?!//))"
    r"(?P<path>[^?#]*).*"
)


@dataclass(frozen=True, slots=True)
class GitCommit:
    id: str
    parents: tuple[str, ...]
    author: Contact
    authored_at: Timestamp
    committed_at: Timestamp
    subject: str
    body: str


class Difference(NamedTuple):
    """The paths that a commit changed. `files` holds both paths of each rename."""

    files: list[str]
    renames: list[tuple[str, str]]


@dataclass(frozen=True)
class Clone:
    """A git clone on disk."""

    root: Path
    has_work_tree: bool = False

    @classmethod
    def containing(cls, path: Path) -> "Clone":
        here = cls(path)
        found = here._run("rev-parse", "--is-inside-work-tree")
        if found.returncode:
            raise UserError(f"Cannot read {path.absolute()} as a git clone: {_cause(found)}")
        has_work_tree = found.stdout.strip() == b"true"
        root = here._run("rev-parse", "--show-toplevel" if has_work_tree else "--absolute-git-dir").stdout
        return cls(Path(os.fsdecode(root.removesuffix(b"\n"))), has_work_tree)

    def repo(self) -> Repo:
        """Return the repository, named by the path of origin's URL (never its credentials), or its folder."""
        origin = self.setting("remote.origin.url")
        if address := _REMOTE_URL.fullmatch(origin):
            name = address["path"]
        else:
            folder = origin or os.fsencode(self.root).decode(errors="backslashreplace")
            name = folder.removesuffix(".git").rstrip("/.").rpartition("/")[2]
        name = name.strip("/").removesuffix(".git") or self.root.name
        if not origin:
            return Repo(name, GIT_HOST, self._first_id())
        location = f"{self.origin_host()}/{name}".lower() if address else origin
        return Repo(name, GIT_HOST, int(hashlib.sha256(location.encode()).hexdigest()[:12], 16))

    def origin_host(self) -> str:
        """Return origin's host, which is empty if origin is a local path or is missing."""
        address = _REMOTE_URL.fullmatch(self.setting("remote.origin.url"))
        return (address["host"] or address["ssh_host"] or "").lower() if address else ""

    def _first_id(self) -> int | None:
        """Return an id from the first commit, to tell apart clones with no origin and the same name."""
        first = self._run("rev-list", "--first-parent", "--max-parents=0", "HEAD", "--").stdout
        return int(first[:12], 16) if first else None

    def setting(self, name: str) -> str:
        return self._output("config", "--default=", "--get", name).strip()

    def resolve(self, revision: str) -> str | None:
        """Return a revision's commit id. Only such ids are passed to other commands."""
        found = self._run("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        return None if found.returncode or found.stdout.startswith(b"^") else found.stdout.decode().strip()

    def merge_base(self, one: str, other: str) -> str | None:
        return self._run("merge-base", one, other).stdout.decode().strip() or None

    def local_branches(self) -> dict[str, bool]:
        """Each branch's full name, and whether it is checked out."""
        lines = self._output("for-each-ref", "--format=%(HEAD)%(refname)", "refs/heads").splitlines()
        return {line[1:]: line[0] == "*" for line in lines}

    def shallow_commits(self) -> set[str]:
        """Return the commits where a shallow clone ends, which seem to have no parents and add every file."""
        file = self.root / os.fsdecode(self._run("rev-parse", "--git-path", "shallow").stdout.rstrip(b"\n"))
        return set(file.read_text().split()) if file.exists() else set()

    def is_partial(self) -> bool:
        """Whether it was cloned with --filter, and so lacks some files' contents."""
        return not self._run("config", "--get-regexp", r"^remote\..*\.promisor$", "true").returncode

    def default_branch(self) -> str | None:
        """The full name of origin's default branch, or else of a branch with one of the usual names."""
        names = ["main", "master", "trunk", "develop", self.setting("init.defaultBranch") or "main"]
        remote = [
            f"refs/remotes/{remote}/{name}" for remote in ("origin", "upstream") for name in ["HEAD", *names]
        ]
        found = next(filter(self.resolve, [*remote, *(f"refs/heads/{name}" for name in names)]), None)
        return found and self._output("rev-parse", "--symbolic-full-name", found).strip()

    def commits(self, tip: str, after: str | None) -> dict[str, GitCommit]:
        """The commits that `tip` has and `after` lacks, by id, newest first."""
        layout = "".join(f"%x00{field}" for field in _COMMIT_FIELDS) + "%x00"
        span = f"{after}..{tip}" if after else tip
        fields = self._output("rev-list", "--encoding=UTF-8", f"--format={layout}", span, "--").split("\0")
        size = len(_COMMIT_FIELDS) + 1
        commits = (_commit(fields[start : start + size - 1]) for start in range(1, len(fields), size))
        return {commit.id: commit for commit in commits}

    def differences(self, bases: dict[str, str | None]) -> dict[str, Difference]:
        """How each commit differs from its base."""
        fields = iter(self._diff_trees(bases, "-z", "--raw").split("\0"))
        found = {commit: Difference([], []) for commit in bases}
        commit = ""
        for field in fields:
            if not field.startswith(":"):
                commit = field
            elif field.rpartition(" ")[2].startswith("R"):
                old, new = next(fields), next(fields)
                found[commit].files.extend((old, new))
                found[commit].renames.append((old, new))
            else:
                found[commit].files.append(next(fields))
        return {commit: Difference(sorted(files), renames) for commit, (files, renames) in found.items()}

    def lines_changed(self, bases: dict[str, str | None]) -> dict[str, tuple[int, int]]:
        """Count the lines that each commit adds and removes. A partial clone lacks the files to count in."""
        if not bases or self.is_partial():
            return {}
        found, commit = dict.fromkeys(bases, (0, 0)), ""
        for line in self._diff_trees(bases, "--numstat").split("\n"):
            if line in found:
                commit = line
            # A binary file has "-" for both.
            elif counts := re.match(r"(\d+)\t(\d+)\t", line):
                found[commit] = found[commit][0] + int(counts[1]), found[commit][1] + int(counts[2])
        return found

    def _diff_trees(self, bases: dict[str, str | None], *layout: str) -> str:
        pairs = "".join(f"{commit} {base}\n" if base else f"{commit}\n" for commit, base in bases.items())
        # A partial clone would have to download files to compare them, so there only exact moves count.
        rename_options = ["-M100%" if self.is_partial() else "-M", f"-l{MAX_RENAME_CANDIDATES}"]
        options = ["--stdin", "-r", "--root", "--ignore-submodules=none", *rename_options, *layout]
        return self._output("diff-tree", *options, stdin=pairs)

    def uncommitted_files(self) -> list[str]:
        """List the staged, unstaged and untracked files, without nested clones."""
        options = ["--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=dirty"]
        entries = self._output("status", *options).split("\0")
        return [entry[3:] for entry in entries if entry and not entry.endswith("/")]

    def mailmap(self, contacts: Iterable[Contact]) -> dict[Contact, Contact]:
        """What .mailmap makes of each contact that has an address."""
        asked = [contact for contact in set(contacts) if contact[1]]
        lines = "".join(re.sub(r"[<>\n]", "", name) + f" <{email}>\n" for name, email in asked)
        answers = self._output("check-mailmap", "--stdin", stdin=lines).split("\n")[:-1]
        parts = (answer.removesuffix(">").partition("<") for answer in answers)
        return {old: (name.strip(), email) for old, (name, _, email) in zip(asked, parts, strict=True)}

    def _output(self, *arguments: str, stdin: str = "") -> str:
        result = self._run(*arguments, stdin=stdin)
        if result.returncode:
            raise UserError(f"git {arguments[0]} failed in {self.root}: {_cause(result)}")
        return result.stdout.decode(errors="backslashreplace")

    def _run(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[bytes]:
        environment = {name: value for name, value in os.environ.items() if name not in _LOCATION_VARIABLES}
        environment |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
        settings = ["-c", "core.fsmonitor=", "-c", "mailmap.blob=HEAD:.mailmap"]
        command = ["git", "-C", str(self.root), *settings, *arguments]
        try:
            return subprocess.run(command, input=stdin.encode(), capture_output=True, env=environment)
        except FileNotFoundError as error:
            raise UserError("Reading a clone needs git, which is not on the PATH.") from error


def _cause(result: subprocess.CompletedProcess[bytes]) -> str:
    return result.stderr.decode(errors="backslashreplace").strip().removeprefix("fatal: ")


def _commit(fields: list[str]) -> GitCommit:
    commit, parents, name, email, authored, committed, message = fields
    subject, _, body = message.replace("\r\n", "\n").strip().partition("\n")
    return GitCommit(
        commit, tuple(parents.split()), (name, email), _time(authored), _time(committed), subject, body
    )


def _time(seconds: str) -> Timestamp:
    """Git prints nothing for a date that it cannot read, and keeps some that no clock has shown."""
    return min(int(seconds), LATEST_TIME) if seconds.isdigit() else 0
