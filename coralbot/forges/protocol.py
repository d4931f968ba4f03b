"""What the bot needs of a forge."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

from coralbot.domain import Account, Change, ForgeKind, Note, Person, PullRequest, Repo, Timestamp, WorkItem
from coralbot.domain.labels import Term
from coralbot.domain.sync import Gap, HistoryPage, RecentUpdate, RepoListing, TenantOverview, TenantStatus
from coralbot.forges.http import Throttle

LABEL_COLOUR = "ff7f50"


class Headers(Protocol):
    """A delivery's headers. Those of a web framework are no Mapping."""

    def items(self) -> Iterable[tuple[str, str]]: ...


class Archive(Protocol):
    """One tenant's repositories and their past. A read-only token is enough."""

    @property
    def own_login(self) -> str:
        """The bot's account. It is empty for a person's token."""

    def repositories(self) -> list[RepoListing]: ...

    def repository(self, repo: Repo) -> RepoListing | None:
        """Find it by id, or by name if it has none. Return None if it is deleted or out of reach."""

    def repo_labels(self, repo: Repo) -> dict[int, Term]:
        """The labels that can be applied now, with their descriptions, by id."""

    def history(self, repo: Repo, cursor: str | None) -> HistoryPage:
        """Read one page of past changes. They match `pull_request`'s, but for diffs and gaps."""

    def filled(self, repo: Repo, wanted: Sequence[tuple[Change, Gap]]) -> list[Change]:
        """Return past changes with their gaps filled."""

    def updated_since(self, repo: Repo, since: Timestamp) -> list[RecentUpdate]: ...


class Forge(Archive, Protocol):
    """One tenant's view of its forge. No call retries: that is the queue's job."""

    @property
    def kind(self) -> ForgeKind: ...

    @property
    def throttle(self) -> Throttle: ...

    def standing(self) -> TenantStatus: ...

    def overview(self) -> TenantOverview:
        """List the repositories and when each last changed, in two requests for each hundred."""

    def pull_request(
        self, repo: Repo, number: int, stored: Change | None = None, is_for_suggestions: bool = False
    ) -> PullRequest:
        """Fetch its current state. Work items are bare references, and labels say who applied them.

        It takes one round trip, unless a list is long. For suggestions, that brings the co-authors too.
        Otherwise, a long list of files is taken from the `stored` state if nothing was pushed since.
        """

    def together(self, *calls: Callable[[], Any]) -> list[Any]:
        """Make calls at once, so that they take one round trip. They may use this client and nothing else."""

    def keep_reserve(self, share: float) -> None:
        """Raise `QuotaReserved` if less than this share of the request quota is left. Sends no request."""

    def work_items(self, *keys: str) -> list[WorkItem]:
        """Fetch the items and their ancestors, in as few requests as the forge allows.

        One that was deleted or is confidential comes back blank, which erases its stored text. One that the
        bot cannot see for another reason is left out.
        """

    def co_authors(self, pull: PullRequest) -> list[Person]:
        """Return the people who wrote, pushed or are credited in its commits, except merge commits."""

    def requires_code_owners(self, pull: PullRequest) -> bool:
        """Whether the forge enforces code owners' approval on its base branch. False where it is unknown."""

    def read_file(
        self, repo: Repo, paths: Sequence[str], branch: str | None = None
    ) -> tuple[str, bytes] | None:
        """Return the first of the paths that exists, with its content. With no branch, use the default."""

    def accounts(self, repo: Repo, people: Sequence[Person]) -> list[Account | None]:
        """Find each person's account by id, or by login if there is no id, in one round trip for members.

        None where the account is gone, or belongs to another host. Unknown access is no access.
        """

    def busy(self, people: Sequence[Person]) -> set[str]:
        """Return the keys of the people whose status is busy. The set is empty if the forge does not say."""

    def members(self, repo: Repo, owner: str) -> list[Person]:
        """Return the people behind "@user", "@org/team", "@group", "@@maintainer" or an email address.

        Raises `TeamHidden` for a team of another tenant, one that cannot be read, and, where the repository
        is public, a secret team or private group.
        """

    def post_comment(self, pull: PullRequest, body: str) -> int:
        """Post a comment, and return its id."""

    def edit_comment(self, pull: PullRequest, comment_id: int, body: str) -> None: ...

    def react(self, pull: PullRequest, note: Note, is_understood: bool) -> None:
        """React to a note with a thumb up or a confused face. Safe to repeat."""

    def has_reacted(self, pull: PullRequest, note: Note) -> bool:
        """Whether the bot's account has reacted to a note. False if the note is gone."""

    def request_reviewers(self, pull: PullRequest, people: Sequence[Person]) -> list[Person]:
        """Request reviews in addition to the present ones, and return the people who were added."""

    def remove_reviewers(self, pull: PullRequest, people: Sequence[Person]) -> None:
        """Withdraw the requests for these people's reviews, and leave the others. Safe to repeat."""

    def create_label(self, repo: Repo, label: Term) -> bool:
        """Create a label. Return False if that is forbidden, or the name is taken, even if archived."""

    def add_labels(self, pull: PullRequest, names: Sequence[str]) -> list[str]:
        """Add labels, and return those that were added. Its other labels stay as they are."""

    def remove_label(self, pull: PullRequest, name: str) -> None:
        """Take one label off, if it is still there."""


class Host(Protocol):
    """One GitHub App or one GitLab account, across its tenants."""

    def overview(self, now: Timestamp) -> dict[str, TenantOverview]:
        """Describe all tenants at once. The last updates are current, but a long list may be minutes old."""

    def tenant_of(self, repo: Repo) -> str | None:
        """Return the repository's tenant, or None if the repository is out of reach."""

    def forge(self, tenant: str) -> Forge:
        """Return a tenant's client. Reuse it, since it holds the token and the times of recent writes."""
