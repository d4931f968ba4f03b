"""What the bot needs of a forge, and the ways in which a forge fails it."""

from collections.abc import Sequence
from typing import Protocol

from coralbot.domain import Account, LabelEdit, Person, PullRequest, Repo, WorkItem
from coralbot.domain.requests import Term


class MalformedWebhook(Exception):
    """An authentic delivery that cannot be read."""


class ForgeError(Exception):
    """A request failed, and may work later. A write may have taken effect all the same."""


class Refused(ForgeError):
    """The forge understood and said no, so waiting is unlikely to help."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class RateLimited(ForgeError):
    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class Forge(Protocol):
    """One tenant's view of its forge. No call retries: that is the queue's job."""

    def pull_request(self, repo: str, number: int) -> PullRequest:
        """Its current state. Its work items are bare references, and its labels bare names."""

    def work_items(self, key: str) -> list[WorkItem]:
        """The item and its ancestors as they are now, or nothing where the bot cannot see it."""

    def reader(self, pull: PullRequest, person: Person) -> Account | None:
        """This person's account, if it is still theirs and can read the pull request."""

    def post_comment(self, pull: PullRequest, body: str) -> int:
        """Returns the new comment's id."""

    def edit_comment(self, pull: PullRequest, comment_id: int, body: str) -> None: ...

    def label_edits(self, pull: PullRequest) -> list[LabelEdit]:
        """Every adding and removing of a label on it, oldest first."""

    def repo_labels(self, repo: Repo) -> list[Term]:
        """The labels that can be applied now, with their descriptions."""

    def create_label(self, repo: Repo, label: Term) -> bool:
        """False where the name is taken, as by an archived label."""

    def add_labels(self, pull: PullRequest, names: Sequence[str]) -> None:
        """Leaves its other labels as they are."""
