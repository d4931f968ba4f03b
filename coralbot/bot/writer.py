"""One pull request during one event. Every write to it goes through here, and is safe to repeat.

Shadow mode, a lock and the caps on writes are therefore kept in one place.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from coralbot.bot.messages import MARKER
from coralbot.domain import Note, Person, PullRequest, SelectedReviewer, SkipReason, Timestamp
from coralbot.domain.state import Decision, PendingComment, PostedSuggestions
from coralbot.forges.protocol import Forge, Refused
from coralbot.storage.state import BotState
from coralbot.storage.state.schema import PullKey

MAX_WRITES = 60
# Guests have allowances of their own, so they can neither flood a thread nor use up its members' writes.
MAX_GUEST_REACTIONS = 20
MAX_GUEST_REPLIES = 2


class PullWriter:
    """`pull` and `thread` follow each write, so a later step of the same event sees the earlier ones."""

    def __init__(
        self,
        forge: Forge,
        state: BotState,
        key: PullKey,
        pull: PullRequest,
        is_shadow: bool,
        now: Timestamp,
    ) -> None:
        self.key = key
        self.pull = pull
        self.is_shadow = is_shadow
        self.now = now
        self.thread = state.threads.get(key, is_shadow)
        self.decision = Decision(now, pull.url, is_shadow)
        self._forge = forge
        self._state = state
        self._catch_up()

    @property
    def comment(self) -> Note | None:
        """The bot's comment. Anyone can paste the marker, so the author must match too."""
        stored = (note for note in self.pull.notes if note.key == self.thread.comment_id)
        return None if self.is_shadow else next(stored, None) or self._marked(MARKER)

    @property
    def is_capped(self) -> bool:
        return self.thread.writes >= MAX_WRITES

    @property
    def writes(self) -> int:
        """All writes so far on this pull request, for anyone."""
        return self.thread.writes + self.thread.guest_reactions + self.thread.guest_replies

    @property
    def may_write(self) -> bool:
        return not (self.is_shadow or self.pull.is_locked)

    def remember(self, **fields: Any) -> None:
        if (thread := replace(self.thread, **fields)) != self.thread:
            self._state.threads.put(self.key, self.is_shadow, thread)
            self.thread = thread

    def ever_named(self) -> set[str]:
        return self._state.named.ever_on(self.key, self.is_shadow)

    def abstain(self, reason: SkipReason) -> None:
        self._state.abstentions.put(self.key, self.is_shadow, reason, self.now)
        self.remember(has_abstained=True)

    def show(self, text: str, replaces: int | None, showing: PostedSuggestions) -> None:
        """Post or edit the bot's comment."""
        attempt = PendingComment(text, showing, self.now)
        self.decision.comment = text
        if self.may_write:
            self.remember(attempt=attempt)
            if replaces is None:
                replaces = self._forge.post_comment(self.pull, text)
                self.decision.actions.append("posted a comment")
            else:
                self._forge.edit_comment(self.pull, replaces, text)
                self.decision.actions.append("edited the comment")
            self._see(Note(replaces, text, is_ours=True))
        else:
            self.decision.actions.append("would have commented")
        self._settle(attempt, replaces)

    def say_once(self, marker: str, text: str, is_for_guest: bool = False) -> bool:
        """Post a further comment, unless an earlier attempt did. Returns whether it is there."""
        if self._marked(marker):
            return True
        is_spent = self.thread.guest_replies >= MAX_GUEST_REPLIES if is_for_guest else self.is_capped
        if is_spent or not self.may_write:
            return False
        body = f"{marker}\n{text}"
        self._see(Note(self._forge.post_comment(self.pull, body), body, is_ours=True))
        self._count("guest_replies" if is_for_guest else "writes")
        return True

    def has_said(self, text: str) -> bool:
        return any(note.is_ours and text in note.body for note in self.pull.notes)

    def react(self, note: Note, is_understood: bool, is_for_guest: bool) -> None:
        is_spent = self.thread.guest_reactions >= MAX_GUEST_REACTIONS if is_for_guest else self.is_capped
        if self.may_write and not is_spent:
            # The note may have been deleted since.
            with suppress(Refused):
                self._forge.react(self.pull, note, is_understood)
            self._count("guest_reactions" if is_for_guest else "writes")

    def request(self, reviewers: Sequence[SelectedReviewer]) -> list[SelectedReviewer]:
        """Request reviews, and return those whom the forge refused."""
        added = people = [reviewer.account.person for reviewer in reviewers]
        self.remember(requesting=tuple(person.key for person in people))
        if self.may_write:
            try:
                added = self._forge.request_reviewers(self.pull, people)
            except Refused:
                added = []
            self._count("writes")
        self.pull = replace(self.pull, requested=(*self.pull.requested, *added))
        verb = "requested" if self.may_write else "would have requested"
        self.decision.actions.append(f"{verb} {len(added)} of {len(people)} reviewers")
        self._settle_requests(added)
        return [reviewer for reviewer in reviewers if reviewer.account.person not in added]

    def record_requested(self, reviewers: Sequence[SelectedReviewer]) -> None:
        """Record requests that were made before the comment named these people."""
        self._settle_requests([reviewer.account.person for reviewer in reviewers])

    def _catch_up(self) -> None:
        """An earlier attempt may have written, and then died or lost the reply."""
        comment, attempt = self.comment, self.thread.attempt
        if comment and attempt and comment.body.split() == attempt.text.split():
            self.decision.comment = attempt.text
            self.decision.actions.append("found the comment that an earlier attempt wrote")
            self._settle(attempt, comment.id)
        elif comment:
            self.remember(comment_id=comment.id, attempt=None)
        asked = (*self.pull.requested, *self.pull.withdrawn, *self.pull.change.reviewers)
        if added := [person for person in asked if person.key in self.thread.requesting]:
            self._settle_requests(added)

    def _settle(self, attempt: PendingComment, comment_id: int | None) -> None:
        self._state.named.put(self.key, self.is_shadow, attempt.showing.listed, attempt.at)
        writes = self.thread.writes + (not self.is_shadow)
        self.remember(comment_id=comment_id, showing=attempt.showing, attempt=None, writes=writes)

    def _settle_requests(self, added: Sequence[Person]) -> None:
        self._state.named.put_requested(self.key, self.is_shadow, [each.key for each in added], self.now)
        self.remember(requesting=(), has_requested=True)

    def _marked(self, marker: str) -> Note | None:
        return next((note for note in self.pull.notes if note.is_ours and note.body.startswith(marker)), None)

    def _see(self, note: Note) -> None:
        others = (each for each in self.pull.notes if each.key != note.key)
        self.pull = replace(self.pull, notes=(*others, note))

    def _count(self, counter: str) -> None:
        self.remember(**{counter: getattr(self.thread, counter) + 1})
