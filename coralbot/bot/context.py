"""What is known of a pull request before anyone is ranked, and the rules that keep the bot quiet."""

from dataclasses import dataclass, field
from functools import cached_property

from coralbot.config import RepoSettings
from coralbot.config.reviewers import Mode
from coralbot.domain import DAY, Intent, Note, Person, PullRequest, SkipReason, Timestamp
from coralbot.domain.state import CommentState
from coralbot.domain.text import digest

# Pushes and edits reach pull requests of any age, from before the bot was installed too.
NEW_FOR = 7 * DAY
# Well under the cap on all writes, so that commands still work afterwards.
MAX_UNASKED_WRITES = 30


@dataclass(frozen=True)
class PullContext:
    """`comment` is the bot's. `is_asked` says that a command, and not the event, calls for suggestions.

    `is_asked_by_member` says that the command came from a member. `ever_named` are the keys of all whom the
    comment has named.
    """

    pull: PullRequest
    intent: Intent
    now: Timestamp
    policy: RepoSettings = field(default_factory=RepoSettings)
    thread: CommentState = field(default_factory=CommentState)
    comment: Note | None = None
    is_asked: bool = False
    is_policy_known: bool = True
    is_asked_by_member: bool = False
    ever_named: frozenset[str] = frozenset()
    is_author_capped: bool = False

    @cached_property
    def files(self) -> tuple[str, ...]:
        """Those that count."""
        return tuple(path for path in self.pull.change.files if not self.policy.ignore.covers_path(path))

    @cached_property
    def engaged(self) -> set[str]:
        return {
            each.key for each in (*self.pull.requested, *self.reviewers) if self.pull.change.is_peer(each)
        }

    @cached_property
    def reviewers(self) -> list[Person]:
        """Those who have reviewed it, and whose review counts."""
        change = self.pull.change
        counted = {
            review.user.key
            for review in change.reviews
            if self.policy.reviewers.outsiders or not review.is_by_outsider
        }
        return [person for person in change.reviewers if person.key in counted]

    @property
    def new_names_left(self) -> int | None:
        """How many more people may be named, so that an outsider cannot list a team. None is no limit."""
        if not self.pull.change.is_by_outsider or self.is_asked_by_member:
            return None
        return max(self.policy.reviewers.count - len(self.ever_named), 0)

    @cached_property
    def basis(self) -> str:
        """While this stays the same, those who are named keep their places."""
        title, count = self.pull.change.title.split(), self.policy.reviewers.count
        return digest(sorted(self.files), self.pull.change.base_branch, title, count)

    @property
    def is_starting(self) -> bool:
        """Whether its review is only now getting under way."""
        change = self.pull.change
        return self.intent is Intent.SUGGEST or (
            self.now - change.created_at < NEW_FOR and not self.reviewers
        )

    @property
    def has_too_many_files(self) -> bool:
        """A moved file is listed twice, and a list that the forge cut short lacks at least one."""
        files = set(self.files)
        moved = sum(old in files and new in files for old, new in self.pull.change.renames)
        return len(files) - moved + self.pull.is_partial > self.policy.reviewers.most_files


def engaged_in(pull: PullRequest) -> set[str]:
    """The keys of its reviewers so far: those who are requested, and those who have reviewed."""
    return {person.key for person in (*pull.requested, *pull.change.reviewers) if pull.change.is_peer(person)}


def skip_reason(facts: PullContext) -> SkipReason | None:
    """The rules that hold whoever would be named, so that ranking can be skipped."""
    if facts.intent is Intent.RECORD and not facts.is_asked:
        return SkipReason.NOT_ASKED
    if facts.pull.is_locked:
        return SkipReason.LOCKED
    if facts.pull.change.closed_at is not None:
        return SkipReason.CLOSED
    if not facts.is_asked and (quiet := _reason_to_wait_to_be_asked(facts)):
        return quiet
    if not facts.is_policy_known:
        return SkipReason.BAD_SETTINGS
    if not facts.files:
        return SkipReason.IGNORED_PATHS if facts.pull.change.files else SkipReason.NO_FILES
    return SkipReason.TOO_MANY_FILES if facts.has_too_many_files else None


def _reason_to_wait_to_be_asked(facts: PullContext) -> SkipReason | None:
    change, thread, ignored = facts.pull.change, facts.thread, facts.policy.ignore
    is_first_by_a_push = facts.comment is None and facts.intent is Intent.REFRESH
    rules = {
        SkipReason.COMMAND_MODE: facts.policy.mode is Mode.COMMAND,
        SkipReason.DRAFT: change.is_draft,
        SkipReason.BY_BOT: change.is_by_bot,
        SkipReason.IGNORED_AUTHOR: change.author is not None and ignored.covers_author(change.author.login),
        SkipReason.IGNORED_TITLE: ignored.covers_title(change.title),
        SkipReason.IGNORED_BRANCH: ignored.covers_branches(change),
        SkipReason.DELETED: facts.comment is None and thread.comment_id is not None,
        SkipReason.UNDER_REVIEW: is_first_by_a_push and bool(facts.reviewers),
        SkipReason.OLD: is_first_by_a_push and not facts.is_starting and not thread.has_abstained,
        SkipReason.CAPPED: thread.writes >= MAX_UNASKED_WRITES,
        SkipReason.OUTSIDER_CAPPED: facts.is_author_capped,
    }
    return next((quiet for quiet, applies in rules.items() if applies), None)
