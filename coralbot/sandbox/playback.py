"""Acting out a history in a sandbox, each step at its own time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from coralbot.domain import Change, Person, Timestamp
from coralbot.sandbox.forge import Sandbox
from coralbot.sandbox.state import Pull, Repo

UNKNOWN = Person("unknown-author")
# A history that names no verdict comes from sign-offs.
DEFAULT_VERDICT = "APPROVED"
VERDICTS = ("APPROVED", "CHANGES_REQUESTED", "COMMENTED", "DISMISSED")

Step = tuple[Timestamp, Callable[[], object]]


def put_history(sandbox: Sandbox, changes: Sequence[Change], shift: int = 0) -> None:
    """Play a history with no webhooks, as a past from before the bot was installed."""
    sends_webhooks, sandbox.sends_webhooks = sandbox.sends_webhooks, False
    try:
        for _ in play(sandbox, changes, shift):
            pass
    finally:
        sandbox.sends_webhooks = sends_webhooks


def play(
    sandbox: Sandbox, changes: Sequence[Change], shift: int = 0, pauses: Iterable[Timestamp] = ()
) -> Iterator[Timestamp]:
    """Play a history, yielding after each step with its webhooks in the outbox and the clock at its time.

    Every time moves by `shift` seconds. People are matched by login, and all may write. Repositories are
    added as needed. Linked issues are left out. It also yields at each of `pauses`, where nothing happens.
    """
    steps = [step for change in changes for step in _steps(sandbox, _repo_of(sandbox, change), change)]
    steps += [(at, lambda: None) for at in pauses]
    clock = sandbox.clock
    try:
        for at, act in sorted(steps, key=lambda step: step[0]):
            sandbox.clock = partial(float, at + shift)
            act()
            yield at + shift
    finally:
        sandbox.clock = clock


def _repo_of(sandbox: Sandbox, change: Change) -> Repo:
    repo = sandbox.state.repos.get(change.repo.name.lower()) or sandbox.add_repo(change.repo.name, [])
    for person in change.people:
        user = sandbox.state.user(person.login)
        user.is_bot |= person.is_bot
        repo.collaborators.add(user)
    return repo


def _steps(sandbox: Sandbox, repo: Repo, change: Change) -> Iterable[Step]:
    author = (change.author or UNKNOWN).login

    def later(at: Timestamp | None, act: Callable[..., object], *arguments: object) -> Step:
        """Make a step. One that is undated, or dated too early, happens when its change opens."""
        return max(at or 0, change.created_at), lambda: act(_pull(repo, change.number), *arguments)

    opening = repo, change.number, author, change.title, change.body, change.files, change.is_draft
    yield change.created_at, partial(sandbox.open_pull, *opening)
    for label in change.labels:
        yield later(label.at, sandbox.label, label.user.login if label.user else author, label.name)
    for review in change.reviews:
        verdict = review.state.upper() if review.state.upper() in VERDICTS else DEFAULT_VERDICT
        yield later(review.at, sandbox.review, review.user.login, verdict)
    for comment in change.comments:
        act = sandbox.comment_inline if comment.inline else sandbox.comment
        yield later(comment.at, act, comment.user.login, "A history keeps no comment's text.")
    if change.closed_at is not None:
        yield later(change.closed_at, sandbox.close, change.is_merged)


def _pull(repo: Repo, number: int) -> Pull:
    pull = repo.issues[number]
    assert isinstance(pull, Pull)
    return pull
