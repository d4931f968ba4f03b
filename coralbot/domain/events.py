"""What the bot hears from a forge."""

from dataclasses import dataclass
from enum import IntEnum, StrEnum

from coralbot.domain.values import Repo

NO_REPO = Repo("")


class ForgeKind(StrEnum):
    GITHUB = "github"
    GITLAB = "gitlab"

    def tenant(self, number: int) -> str:
        """Return the tenant name for the id of a GitHub installation or a top-level GitLab namespace."""
        return f"{self}-{number}"

    @property
    def unplaced(self) -> str:
        """The placeholder tenant of an event whose webhook gives none, until the worker has asked."""
        return self.value


class SubjectKind(StrEnum):
    """What an event is about."""

    CHANGE = "change"
    WORK_ITEM = "work item"
    REPO = "repository"
    TENANT = "tenant"


class Intent(IntEnum):
    """How much an event asks for. Stored by number; of two merged events, the higher one stands."""

    RECORD = 0
    REFRESH = 1
    SUGGEST = 2


@dataclass(frozen=True, slots=True)
class Event:
    """A statement that something changed, but not how: the worker reads its current state.

    A repository's event has no number, and a tenant's has no repository either.
    """

    tenant: str
    kind: SubjectKind
    repo: Repo = NO_REPO
    number: int = 0
    intent: Intent = Intent.RECORD

    @property
    def subject(self) -> str:
        return f"{self.repo.name}#{self.number}" if self.number else self.repo.name or self.tenant


@dataclass(frozen=True, slots=True)
class Delivery:
    """One authentic webhook. `name` is for people to read, as in "pull_request.opened".

    Where it reports an act in a public repository by someone who is not known to be a member,
    `outsider` identifies them on their forge, and `text` is what they wrote. Neither is stored.
    """

    id: str
    name: str
    events: tuple[Event, ...] = ()
    outsider: str = ""
    text: str = ""
