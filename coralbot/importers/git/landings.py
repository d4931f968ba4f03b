"""The graph of commits, cut into the pieces of work that landed on the main line."""

from collections import Counter
from dataclasses import dataclass

from coralbot.importers.git import messages
from coralbot.importers.git.clone import Contact, GitCommit


@dataclass(frozen=True, slots=True)
class Landing:
    """One commit on the main line. For a merge, `work` is the commits that it brought in, oldest first."""

    commit: GitCommit
    work: tuple[GitCommit, ...]

    @property
    def is_merge(self) -> bool:
        return len(self.commit.parents) > 1

    @property
    def commits(self) -> tuple[GitCommit, ...]:
        return (self.commit, *self.work) if self.is_merge else self.work


def find_landings(commits: dict[str, GitCommit], tip: str) -> list[Landing]:
    """Return the landings, oldest first. Commits that are not in `commits` count as landed already."""
    waiting = dict(commits)
    stack = _first_parents(waiting, tip)
    landings = []
    while stack:
        commit = stack.pop()
        if waiting.pop(commit.id, None) is None:
            continue
        if len(commit.parents) < 2:
            landings.append(Landing(commit, (commit,)))
            continue
        side = _reachable(waiting, commit.parents[1:])
        if _joins_two_main_lines(commit, side):
            for parent in reversed(commit.parents[1:]):
                stack += _first_parents(waiting, parent)
            continue
        for merged in side:
            del waiting[merged.id]
        if work := own_work(side):
            landings.append(Landing(commit, work))
    return landings


def own_work(newest_first: list[GitCommit]) -> tuple[GitCommit, ...]:
    """A branch's commits, oldest first, without the merges that kept it up to date."""
    work = [commit for commit in reversed(newest_first) if len(commit.parents) < 2]
    return tuple(sorted(work, key=lambda commit: commit.authored_at))


def main_author(work: tuple[GitCommit, ...]) -> Contact:
    """Return the author of the most commits, and the earliest in a tie."""
    counts = Counter(commit.author[1].lower() for commit in work)
    return max((commit.author for commit in work), key=lambda author: counts[author[1].lower()])


def _joins_two_main_lines(merge: GitCommit, side: list[GitCommit]) -> bool:
    """Whether the merged side holds changes that landed one by one, and so is not a single change."""
    if messages.merges_main_line(merge):
        return True
    own_number = messages.pull_request_number(merge)
    reviewed = [
        commit
        for commit in side
        if messages.landed_by_review(commit)
        and (own_number is None or messages.pull_request_number(commit) != own_number)
    ]
    return len(reviewed) > 1


def _first_parents(commits: dict[str, GitCommit], tip: str) -> list[GitCommit]:
    line = []
    commit = commits.get(tip)
    while commit:
        line.append(commit)
        commit = commits.get(commit.parents[0]) if commit.parents else None
    return line


def _reachable(commits: dict[str, GitCommit], tips: tuple[str, ...]) -> list[GitCommit]:
    found: dict[str, GitCommit] = {}
    stack = list(tips)
    while stack:
        commit = commits.get(stack.pop())
        if commit and commit.id not in found:
            found[commit.id] = commit
            stack += commit.parents
    return list(found.values())
