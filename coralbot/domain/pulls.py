"""What the bot reads on a forge about one pull request, and about the people whom it might name."""

from dataclasses import dataclass
from enum import IntEnum

from coralbot.domain.values import Change, Person, Timestamp, WorkItem


class NoteKind(IntEnum):
    """Where on a pull request a note was written."""

    CONVERSATION = 0
    DIFF = 1
    REVIEW_SUMMARY = 2


@dataclass(frozen=True, slots=True)
class Note:
    """A published comment on a pull request. `is_ours` says that the bot's account wrote it."""

    id: int
    body: str
    is_ours: bool
    author: Person | None = None
    at: Timestamp = 0
    is_edited: bool = False
    kind: NoteKind = NoteKind.CONVERSATION
    is_by_outsider: bool = False

    @property
    def key(self) -> int:
        """A number that no note of another kind has. GitHub counts the ids of each kind separately."""
        return self.kind << 56 | self.id


@dataclass(frozen=True, slots=True)
class LabelEdit:
    """A label put on a pull request or taken off it. A user of None is a deleted account."""

    name: str
    at: Timestamp
    user: Person | None
    is_removal: bool = False
    is_ours: bool = False


@dataclass(frozen=True, slots=True)
class PullRequest:
    """A pull request as the forge shows it now.

    `requested` are asked to review it now, as are `requested_teams` ("@org/team", on GitHub only).
    `is_partial` says that the forge cut the list of files short, and `is_locked` that nothing can be written,
    as in an archived repository.
    """

    change: Change
    url: str
    notes: tuple[Note, ...] = ()
    label_edits: tuple[LabelEdit, ...] = ()
    requested: tuple[Person, ...] = ()
    requested_teams: tuple[str, ...] = ()
    is_partial: bool = False
    is_locked: bool = False
    co_authors: tuple[Person, ...] | None = None
    """Set if they came with it. `Forge.co_authors` gives them either way."""
    linked_items: tuple[WorkItem, ...] = ()
    """The linked issues that came with it, and their ancestors."""

    @property
    def withdrawn(self) -> tuple[Person, ...]:
        """The people who once were requested, and declined or were removed."""
        requested = {person.key for person in self.requested}
        removed = (request.user for request in self.change.requests if request.removed_at is not None)
        return tuple(dict.fromkeys(person for person in removed if person.key not in requested))


class Access(IntEnum):
    """What a person may do in a repository."""

    NONE = 0
    READ = 1
    WRITE = 2


@dataclass(frozen=True, slots=True)
class Account:
    """A person as the forge knows them today, with what they may do in one repository.

    Anyone can read a public repository. Its members are its collaborators, inherited ones included.
    """

    person: Person
    profile_url: str
    access: Access = Access.WRITE
    is_active: bool = True
    is_member: bool = True
