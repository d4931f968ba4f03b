"""A clone's history as changes: one for each piece of work that landed on the main line."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

from coralbot.domain import Change, Person, Repo, Review, UserError, WorkItem
from coralbot.importers.git import messages
from coralbot.importers.git.clone import Clone, Contact, Difference, GitCommit
from coralbot.importers.git.messages import addresses_by_name, to_person
from coralbot.importers.history import reconcile

# Above every pull request's number, and with 13 hex digits added still exact in any JSON reader.
FIRST_HASH_NUMBER = 2**52
# Counting lines reads every changed file, which takes several times as long as listing them.
MAX_CHANGES_WITH_SIZES = 10_000

log = logging.getLogger(__name__)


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


def read_clone(path: Path) -> list[Change]:
    """The changes that landed on the branch that is checked out, oldest first."""
    clone = Clone.containing(path)
    tip = clone.resolve("HEAD")
    if tip is None and clone.local_branches():
        raise UserError(f"'HEAD' names no commit in {clone.root}.")
    if tip is None:
        return []
    base = _default_branch_at(clone, tip)
    return [
        replace(each, base_branch=base) for each in changes_up_to(clone, tip, None, MAX_CHANGES_WITH_SIZES)
    ]


def _default_branch_at(clone: Clone, tip: str) -> str:
    """Return the default branch's name if it is checked out. Otherwise warn, and return an empty string."""
    default = clone.default_branch()
    if default is None:
        return ""
    name = re.sub(r"^refs/(?:heads|remotes/[^/]+)/", "", default)
    if clone.resolve(default) == tip or clone.local_branches().get(f"refs/heads/{name}"):
        return name
    log.warning(
        "%s: reading the history of HEAD, which is not the default branch. To read that, check out %s.",
        clone.root,
        name,
    )
    return ""


def changes_up_to(clone: Clone, tip: str, limit: int | None, with_sizes: int = 0) -> list[Change]:
    """Return the newest `limit` changes, oldest first. The newest `with_sizes` have their lines counted."""
    landings = _newest_landings(clone, tip, limit)
    repo = clone.repo()
    commits = [landing.commit for landing in landings]
    bases = {commit.id: next(iter(commit.parents), None) for commit in commits}
    differences = clone.differences(bases)
    sizes = clone.lines_changed(dict(islice(reversed(bases.items()), with_sizes)))
    changes = [
        _change(
            landing, repo, number, differences[landing.commit.id], sizes.get(landing.commit.id), reviewers
        )
        for landing, number, reviewers in zip(
            landings, _numbers(commits), _reviewers(clone, landings), strict=True
        )
    ]
    return reconcile(sorted(changes, key=lambda change: change.closed_at or 0))


def describe(commits: Sequence[GitCommit]) -> tuple[str, str]:
    """One title and body for several commits: the first title, then all the other text, each once."""
    parts = [messages.title_and_body(commit) for commit in commits]
    title = next((title for title, _ in parts if title), "")
    rest = dict.fromkeys(text for part in parts for text in part if text and text != title)
    return title, "\n\n".join(rest)


def work_items(commits: Sequence[GitCommit], repo: Repo) -> tuple[WorkItem, ...]:
    keys = dict.fromkeys(key for commit in commits for key in messages.work_item_keys(commit, repo.name))
    return tuple(WorkItem(key) for key in keys)


def _newest_landings(clone: Clone, tip: str, limit: int | None) -> list[Landing]:
    """Return the newest `limit` landings, reading only as far back as needed."""
    cut_off = clone.shallow_commits()
    steps = limit
    while True:
        after = None if steps is None else clone.resolve(f"{tip}~{steps}")
        found = find_landings(clone.commits(tip, after), tip)
        # A merge whose branch is cut off has an unknown author, start and trailers.
        landings = [each for each in found if cut_off.isdisjoint(commit.id for commit in each.commits)]
        if limit is None or steps is None:
            return landings
        if after is None or len(landings) >= limit:
            return landings[max(len(landings) - limit, 0) :]
        steps *= 2


def _numbers(commits: list[GitCommit]) -> list[int]:
    """Number the changes. The first commit to name a pull request keeps its number."""
    numbers: dict[int, None] = {}
    for commit in commits:
        number = messages.pull_request_number(commit)
        if number is None or number in numbers:
            number = FIRST_HASH_NUMBER + int(commit.id[:13], 16)
        numbers[number] = None
    return list(numbers)


def _reviewers(clone: Clone, landings: list[Landing]) -> list[list[tuple[Person, str]]]:
    """For each landing, the people that its messages name and then its merger, with each review's state."""
    named = [
        [contact for commit in landing.commits for contact in messages.reviewers(commit)]
        for landing in landings
    ]
    mailmap = clone.mailmap(contact for contacts in named for contact in contacts)
    authors = [commit.author for landing in landings for commit in landing.commits]
    by_name = addresses_by_name([*authors, *mailmap.values()])

    resolved = [
        [mailmap.get(each) or by_name.get(each[0].lower(), each) for each in found] for found in named
    ]
    # An account that neither writes nor is named as a reviewer only merges, as a merge robot does.
    contributors = chain((commit.author for landing in landings for commit in landing.work), *resolved)
    names_and_addresses = {text.lower() for contact in contributors for text in contact if text}

    reviewers = []
    for landing, contacts in zip(landings, resolved, strict=True):
        found = [(to_person(contact), "approved") for contact in contacts]
        merger = landing.commit.author
        is_contributor = any(text.lower() in names_and_addresses for text in merger)
        if landing.is_merge and is_contributor and not messages.flagged_reviewers(landing.commit):
            found.append((to_person(merger), "merged"))
        reviewers.append([(user, state) for user, state in found if user])
    return reviewers


def _change(
    landing: Landing,
    repo: Repo,
    number: int,
    difference: Difference,
    size: tuple[int, int] | None,
    reviewers: list[tuple[Person, str]],
) -> Change:
    landed_at = landing.commit.committed_at
    author = to_person(main_author(landing.work))
    reviews: dict[str, Review] = {}
    for user, state in reviewers:
        if author is None or user.key != author.key:
            reviews.setdefault(user.key, Review(user, landed_at, state))
    title, body = describe(landing.commits)
    return Change(
        repo=repo,
        number=number,
        created_at=min(landing.work[0].authored_at, landed_at),
        title=title,
        body=body,
        author=author,
        closed_at=landed_at,
        is_merged=True,
        files=tuple(difference.files),
        renames=tuple(difference.renames),
        reviews=tuple(reviews.values()),
        work_items=work_items(landing.commits, repo),
        additions=size[0] if size else None,
        deletions=size[1] if size else None,
    )
