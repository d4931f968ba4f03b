"""What the bot needs of a forge, and the ways in which a forge fails it."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from coralbot.domain import Account, ForgeKind, Note, Person, PullRequest, Repo, Timestamp, WorkItem
from coralbot.domain.labels import Term
from coralbot.domain.sync import HistoryPage, RecentUpdate, RepoListing, TenantStatus

LABEL_COLOUR = "ff7f50"


class Headers(Protocol):
    """A delivery's headers. Those of a web framework are no Mapping."""

    def items(self) -> Iterable[tuple[str, str]]: ...


class MalformedWebhook(Exception):
    """An authentic delivery that cannot be read."""


class ForgeError(Exception):
    """A request failed, and may work later. A write may have taken effect all the same."""


class Refused(ForgeError):
    """The forge understood and said no, so waiting is unlikely to help."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Intercepted(ForgeError):
    """A refusal or a redirect from something in front of the forge, which says nothing of what is there."""


class RateLimited(ForgeError):
    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class QuotaReserved(RateLimited):
    """The rest of the quota is kept for live events, so only backfill and sweeps must wait."""


class TeamHidden(Exception):
    """A team whose members the bot cannot read, or must not show. The message says why, for the operator."""


class Archive(Protocol):
    """One tenant's repositories and their past. A read-only token is enough."""

    def repositories(self) -> list[RepoListing]: ...

    def repository(self, repo: Repo) -> RepoListing | None:
        """Found by id, or by name where it has none. None where it is deleted or out of reach."""

    def history(self, repo: Repo, cursor: str | None) -> HistoryPage:
        """A few seconds' work. Gives the same changes as `pull_request` does, but for diffs."""

    def touched_since(self, repo: Repo, since: Timestamp) -> list[RecentUpdate]: ...


class Forge(Archive, Protocol):
    """One tenant's view of its forge. No call retries: that is the queue's job."""

    @property
    def kind(self) -> ForgeKind: ...

    def standing(self) -> TenantStatus: ...

    def pull_request(self, repo: Repo, number: int) -> PullRequest:
        """Its current state. Its work items are bare references, and each label says who last applied it."""

    def keep_reserve(self, share: float) -> None:
        """Raise `QuotaReserved` if less than this share of the request quota is left. Sends no request."""

    def work_items(self, *keys: str) -> list[WorkItem]:
        """The items and their ancestors as they are now, in as few requests as the forge allows.

        One that was deleted or is confidential comes back blank, which erases its stored text. One that the
        bot cannot see for another reason is left out.
        """

    def co_authors(self, pull: PullRequest) -> list[Person]:
        """Those who wrote or pushed its commits, or whom a commit credits. Merge commits do not count."""

    def requires_code_owners(self, pull: PullRequest) -> bool:
        """Whether the forge enforces code owners' approval on its base branch. False where it is unknown."""

    def read_file(
        self, repo: Repo, paths: Sequence[str], branch: str | None = None
    ) -> tuple[str, bytes] | None:
        """The first of the paths that exists, with its content. With no branch, on the default one."""

    def account(self, repo: Repo, person: Person) -> Account | None:
        """Found by id, under today's login, or by login where there is no id.

        None where the account is gone, or belongs to another host. Unknown access is no access.
        """

    def busy(self, people: Sequence[Person]) -> set[str]:
        """The keys of those whose status says that they are busy. Empty where the forge will not tell."""

    def members(self, repo: Repo, owner: str) -> list[Person]:
        """Those whom "@user", "@org/team", "@group", "@@maintainer" or an email address stands for.

        Raises `TeamHidden` for a team of another tenant, one that cannot be read, and, where the repository
        is public, a secret team or private group.
        """

    def post_comment(self, pull: PullRequest, body: str) -> int:
        """Returns the new comment's id."""

    def edit_comment(self, pull: PullRequest, comment_id: int, body: str) -> None: ...

    def react(self, pull: PullRequest, note: Note, is_understood: bool) -> None:
        """A thumb up, or a confused face. Safe to repeat."""

    def request_reviewers(self, pull: PullRequest, people: Sequence[Person]) -> list[Person]:
        """Keeps the present reviewers. Returns those whom the forge did add."""

    def repo_labels(self, repo: Repo) -> list[Term]:
        """The labels that can be applied now, with their descriptions."""

    def create_label(self, repo: Repo, label: Term) -> bool:
        """False where the bot may not create labels, or the name is taken, as by an archived label."""

    def add_labels(self, pull: PullRequest, names: Sequence[str]) -> list[str]:
        """Add labels, and return those that were added. Its other labels stay as they are."""


class Host(Protocol):
    """One GitHub App or one GitLab account, across its tenants."""

    def tenants(self) -> list[str]: ...

    def tenant_of(self, repo: Repo) -> str | None:
        """None where the repository is out of reach."""

    def forge(self, tenant: str) -> Forge:
        """Keep it: it holds the tenant's token and the times of its writes."""
