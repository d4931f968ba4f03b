"""The work on the current branch, as the pull request that it would become."""

import time
from pathlib import Path

from coralbot.domain import Change, Person, UserError
from coralbot.importers.git.changes import changes_up_to, describe, main_author, own_work, work_items
from coralbot.importers.git.clone import Clone
from coralbot.importers.git.messages import to_person

# No change in a clone's history has this number.
UNOPENED = 0


def read_branch(path: Path, limit: int, base: str | None = None) -> tuple[Change, list[Change]]:
    """The branch's work, committed or not, and the newest `limit` changes on `base` or the default branch."""
    clone = Clone.containing(path)
    if not clone.has_work_tree:
        raise UserError(f"{clone.root} has no work tree, so it has no current branch to suggest for.")
    head = clone.resolve("HEAD")
    if head is None:
        raise UserError(
            f"The current branch of {clone.root} has no commits, so there is no history to go by."
        )
    base = base or _default_branch(clone)
    base_name = base.removeprefix("refs/remotes/").removeprefix("refs/heads/")
    base_tip = _tip(clone, base)
    fork = clone.merge_base(base_tip, head)
    if fork is None:
        raise UserError(
            f"No history is shared with {base_name}. In a shallow clone, run `git fetch --unshallow`."
        )
    files = sorted({*clone.differences({head: fork})[head].files, *clone.uncommitted_files()})
    if not files:
        raise UserError(
            f"Nothing has changed since {base_name}. Edit a file, or check out a branch with work."
        )
    work = own_work(list(clone.commits(head, base_tip).values()))
    repo = clone.repo()
    title, body = describe(work)
    change = Change(
        repo=repo,
        number=UNOPENED,
        created_at=int(time.time()),
        title=title,
        body=body,
        author=to_person(main_author(work)) if work else configured_user(clone),
        files=tuple(files),
        work_items=work_items(work, repo),
    )
    return change, changes_up_to(clone, base_tip, limit)


def read_base(clone: Clone, limit: int, base: str | None = None) -> list[Change]:
    """The newest `limit` changes on `base` or the default branch."""
    return changes_up_to(clone, _tip(clone, base or _default_branch(clone)), limit)


def configured_user(clone: Clone) -> Person | None:
    user = (clone.setting("user.name"), clone.setting("user.email").strip("<>"))
    return to_person(clone.mailmap([user])[user]) if user[1] else None


def _tip(clone: Clone, revision: str) -> str:
    if tip := clone.resolve(revision):
        return tip
    raise UserError(f"{revision!r} names no commit in {clone.root}.")


def _default_branch(clone: Clone) -> str:
    if default := clone.default_branch():
        return default
    others = [ref for ref, is_current in clone.local_branches().items() if not is_current]
    if len(others) > 1:
        raise UserError(
            "Cannot tell which branch is the default. Run `git remote set-head origin --auto`, "
            "or name it with `git config init.defaultBranch NAME`."
        )
    return others[0] if others else "HEAD"
