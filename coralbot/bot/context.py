"""What is known of one pull request during one event."""

from dataclasses import dataclass, field

from coralbot.bot.messages import MARKER
from coralbot.bot.messages.replies import mentioned_ids
from coralbot.bot.pool import cached_property
from coralbot.config import RepoSettings
from coralbot.config.reviewers import Mode
from coralbot.domain import DAY, Intent, Note, Person, PullRequest, Timestamp
from coralbot.domain.state import CommentState
from coralbot.domain.text import digest

# Pushes and edits reach pull requests of any age, from before the bot was installed too.
NEW_PULL_SECONDS = 7 * DAY
MAX_WRITES = 60


@dataclass(frozen=True)
class PullContext:
    """A pull request, its repository's settings, and the bot's part in it so far."""

    pull: PullRequest
    intent: Intent
    now: Timestamp
    settings: RepoSettings = field(default_factory=RepoSettings)
    state: CommentState = field(default_factory=CommentState)
    are_settings_known: bool = True
    """False where the settings file is invalid and no valid one is known, so `settings` are the defaults."""
    ever_named: frozenset[str] = frozenset()
    """The keys of everyone whom the comment has named."""
    is_asked: bool = False
    """Whether a command, and not the event, calls for suggestions."""
    is_asked_by_member: bool = False
    is_author_capped: bool = False
    """Whether its author is an outsider who has used their allowance of writes."""
    is_held_out: bool = False
    """Whether this is unasked work on a pull request in the experiment's holdout."""

    @property
    def is_shadow(self) -> bool:
        return self.settings.mode is Mode.SHADOW or self.is_held_out

    @property
    def may_write(self) -> bool:
        return not (self.is_shadow or self.pull.is_locked)

    @property
    def may_request(self) -> bool:
        return self.may_write and self.settings.mode is Mode.REQUEST

    @property
    def is_capped(self) -> bool:
        return self.state.writes >= MAX_WRITES

    @cached_property
    def comment(self) -> Note | None:
        """The bot's suggestion comment, found by its stored id or else by its marker."""
        if self.is_shadow:
            return None
        stored = (note for note in self.pull.notes if note.key == self.state.comment_id)
        return next(stored, None) or self.own_note(MARKER)

    def own_note(self, marker: str) -> Note | None:
        """The bot's note that starts with a marker. Anyone can paste one, so the author must match too."""
        return next((note for note in self.pull.notes if note.is_ours and note.body.startswith(marker)), None)

    def has_said(self, text: str) -> bool:
        return any(note.is_ours and text in note.body for note in self.pull.notes)

    @cached_property
    def files(self) -> tuple[str, ...]:
        """The changed files that the settings do not ignore."""
        return tuple(path for path in self.pull.change.files if not self.settings.ignore.covers_path(path))

    @cached_property
    def reviewers(self) -> list[Person]:
        """The people who have reviewed it, and whose review counts."""
        change = self.pull.change
        counted = {
            review.user.key
            for review in change.reviews
            if self.settings.reviewers.outsiders or not review.is_by_outsider
        }
        return [person for person in change.reviewers if person.key in counted]

    @cached_property
    def mentioned(self) -> dict[Person, Timestamp]:
        """Those whom the bot asked by a mention, as the forge took no more, and when. They have no logins."""
        gone = {*self.state.posted.overrides.declined, *(person.key for person in self.pull.withdrawn)}
        asked = {
            Person("", self.pull.change.repo.host, id): note.at
            for note in self.pull.notes
            if note.is_ours
            for id in mentioned_ids(note.body)
        }
        return {person: at for person, at in asked.items() if person.key not in gone}

    @cached_property
    def engaged(self) -> set[str]:
        """The keys of the people who fill a reviewer's place: asked, or with a review that counts."""
        people = (*self.pull.requested, *self.mentioned, *self.reviewers)
        return {person.key for person in people if self.pull.change.is_peer(person)}

    @property
    def are_names_capped(self) -> bool:
        """Whether the names are for an outsider, who must not be able to list a team."""
        return self.pull.change.is_by_outsider and not self.is_asked_by_member

    @cached_property
    def fingerprint(self) -> str:
        """A digest of what reviewers are chosen for. While it holds, those named keep their places."""
        change = self.pull.change
        return digest(
            sorted(self.files), change.base_branch, change.title.split(), self.settings.reviewers.count
        )

    @property
    def is_starting(self) -> bool:
        """Whether its review is only now getting under way."""
        is_new = self.now - self.pull.change.created_at < NEW_PULL_SECONDS
        return self.intent is Intent.SUGGEST or (is_new and not self.reviewers)
