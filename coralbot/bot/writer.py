"""A plan of writes to one pull request, and the writer that applies it.

Every write to a forge goes through here, so shadow mode, locks and the caps on writes are enforced once.
Each write is safe to repeat after a crash.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from msgspec import structs

from coralbot.bot.context import PullContext
from coralbot.bot.messages import replies
from coralbot.bot.messages.comment import IN_DEPTH_DESCRIPTION
from coralbot.domain import ForgeKind, Note, Person, SkipReason
from coralbot.domain.labels import Term
from coralbot.domain.state import Decision, FollowUpKind, FollowUpState, PendingComment, PostedSuggestions
from coralbot.forges.errors import Refused
from coralbot.forges.protocol import Forge
from coralbot.storage.state import BotState
from coralbot.storage.state.schema import PullKey

# Guests have allowances of their own, so they can neither flood a pull request nor use up its writes.
MAX_GUEST_REACTIONS = 20
MAX_GUEST_REPLIES = 2


class Reply(NamedTuple):
    """A comment of its own. The hidden marker keeps it from being posted twice."""

    marker: str
    text: str


class Reaction(NamedTuple):
    note: Note
    is_understood: bool


@dataclass(frozen=True)
class Plan:
    """The writes that one step calls for, in the order in which they are applied."""

    skip_reason: SkipReason | None = None
    """Why the suggestion comment is not written."""
    abstention: SkipReason | None = None
    """Why nobody is named, although names were due."""
    declined: tuple[Person, ...] = ()
    """Those who passed or removed themselves, for the record."""
    follow_up: FollowUpState | None = None
    """The new state of the follow-ups, which is stored in one step with `posted`."""
    comment: str | None = None
    """The new text of the suggestion comment."""
    posted: PostedSuggestions | None = None
    """What the comment shows afterwards."""
    removals: tuple[Person, ...] = ()
    requests: tuple[Person, ...] = ()
    mentions: tuple[Person, ...] = ()
    """Those to ask in a comment, as the forge takes no more reviewers."""
    reminder: tuple[Person, ...] = ()
    stale_labels: tuple[str, ...] = ()
    """The bot's own labels to withdraw."""
    labels: tuple[str, ...] = ()
    new_label: str | None = None
    """A label to create, and then add."""
    reply: Reply | None = None
    reaction: Reaction | None = None
    survey_questions: tuple[Person, ...] = ()
    is_for_guest: bool = False


class PullWriter:
    """Applies plans to one pull request. `context` follows each write, and `decision` records it."""

    def __init__(self, forge: Forge, state: BotState, key: PullKey, context: PullContext) -> None:
        self.key = key
        self.context = context
        self.decision = Decision(context.now, context.pull.url, context.is_shadow)
        self._forge = forge
        self._state = state

    def apply(self, plan: Plan) -> None:
        if plan.abstention:
            self._state.abstentions.put(self.key, self.context.is_shadow, plan.abstention, self.context.now)
            self._update_state(has_abstained=True)
        if plan.skip_reason or plan.comment:
            self.decision.quiet = plan.skip_reason
        if plan.declined:
            self._record_follow_up(FollowUpKind.DECLINED, plan.declined)
        if plan.follow_up:
            self._update_state(follow_up=plan.follow_up, posted=plan.posted or self.context.state.posted)
        if plan.posted and plan.comment:
            self._write_comment(PendingComment(plan.comment, plan.posted, self.context.now))
        elif plan.posted:
            self._update_state(posted=plan.posted)
        if plan.removals:
            self._withdraw_requests(plan.removals)
        if plan.requests:
            self._request_reviews(plan.requests)
        if plan.mentions:
            self._ask_by_mention(plan.mentions)
        if plan.reminder:
            self._remind(plan.reminder)
        for name in plan.stale_labels:
            self._withdraw_label(name)
        if plan.labels or plan.new_label:
            self._write_labels(plan.labels, plan.new_label)
        if plan.reply:
            self._post_reply(plan.reply, plan.is_for_guest)
        if plan.reaction:
            self._react(plan.reaction, plan.is_for_guest)
        if plan.survey_questions:
            self._ask_survey_question(plan.survey_questions)

    @property
    def may_be_full(self) -> bool:
        """Whether a refusal may mean that the forge takes one reviewer, as GitLab's free tier does."""
        return self._forge.kind is ForgeKind.GITLAB and len(self.context.pull.requested) == 1

    def recover(self) -> None:
        """Record the writes of an earlier attempt that then crashed, or lost the forge's reply."""
        pull, comment, pending = self.context.pull, self.context.comment, self.context.state.pending
        if comment and pending and comment.body.split() == pending.text.split():
            self.decision.comment = pending.text
            self.decision.actions.append("found the comment that an earlier attempt wrote")
            self._record_comment(pending, comment.id)
        elif comment:
            if not (pending or self.context.state.comment_id) and pull.withdrawn:
                # The record is lost, as after a restore, and those who were removed may be the bot's choice.
                self._update_state(has_requested=True)
            self._update_state(comment_id=comment.id, pending=None, is_deleted=False)
        elif self.context.state.comment_id is not None:
            self._update_state(is_deleted=True)
        asked = (*pull.requested, *pull.withdrawn, *pull.change.reviewers, *self.context.mentioned)
        if added := [person for person in asked if person.key in self.context.state.requesting]:
            self.record_requests(added)

    def has_reacted(self, note: Note) -> bool:
        return self._forge.has_reacted(self.context.pull, note)

    def record_requests(self, people: Sequence[Person]) -> None:
        """Record that the bot requested these people, whom the comment names. That fills a vacancy."""
        keys = [person.key for person in people]
        self._state.suggestions.put_requested(self.key, self.context.is_shadow, keys, self.context.now)
        follow_up = self.context.state.follow_up
        if people and self.context.state.requesting and follow_up.vacancies:
            self._record_follow_up(follow_up.vacancies[0], people)
            follow_up = replace(follow_up, vacancies=follow_up.vacancies[1:])
        self._update_state(requesting=(), has_requested=True, follow_up=follow_up)

    def _record_follow_up(self, kind: FollowUpKind, people: Sequence[Person]) -> None:
        keys = [person.key for person in people]
        self._state.follow_ups.put(self.key, self.context.is_shadow, kind, keys, self.context.now)

    def _write_comment(self, pending: PendingComment) -> None:
        self.decision.comment = pending.text
        old = self.context.comment
        comment_id = old.id if old else None
        if self.context.may_write:
            self._update_state(pending=pending)
            if comment_id is None:
                comment_id = self._forge.post_comment(self.context.pull, pending.text)
                self.decision.actions.append("posted a comment")
            else:
                self._forge.edit_comment(self.context.pull, comment_id, pending.text)
                self.decision.actions.append("edited the comment")
            self._put_note(comment_id, pending.text)
        else:
            self.decision.actions.append("would have commented")
        self._record_comment(pending, comment_id)

    def _record_comment(self, pending: PendingComment, comment_id: int | None) -> None:
        context, listed = self.context, pending.posted.listed
        self._state.suggestions.put(self.key, context.is_shadow, listed, pending.at)
        self.context = replace(context, ever_named=context.ever_named | {each.key for each in listed})
        writes = context.state.writes if context.is_shadow else context.state.writes + 1
        self._update_state(
            comment_id=comment_id, posted=pending.posted, pending=None, is_deleted=False, writes=writes
        )

    def _request_reviews(self, people: Sequence[Person]) -> None:
        self._update_state(requesting=tuple(person.key for person in people))
        pull, added, verb = self.context.pull, list(people), "would have requested"
        if self.context.may_write:
            added, verb = [], "requested"
            with suppress(Refused):
                added = self._forge.request_reviewers(pull, people)
            self._count("writes")
        self._put_requests(added, is_removal=False)
        self.decision.actions.append(f"{verb} {len(added)} of {len(people)} reviewers")
        self.record_requests(added)

    def _withdraw_requests(self, people: Sequence[Person]) -> None:
        verb = "would have withdrawn"
        if self.context.may_write:
            try:
                self._forge.remove_reviewers(self.context.pull, people)
            except Refused as refusal:
                # The next person is asked all the same.
                self.decision.actions.append(f"could not withdraw a request: {refusal}")
                return
            self._count("writes")
            verb = "withdrew"
        self._put_requests(people, is_removal=True)
        self.decision.actions.append(f"{verb} {len(people)} of the requests")

    def _put_requests(self, people: Sequence[Person], is_removal: bool) -> None:
        pull = self.context.pull
        others = tuple(person for person in pull.requested if person not in people)
        change = pull.change
        for person in people:
            edit = change.with_requests_removed if is_removal else change.with_request
            change = edit(person, self.context.now, None)
        pull = replace(pull, change=change, requested=others if is_removal else (*others, *people))
        self.context = replace(self.context, pull=pull)

    def _ask_by_mention(self, people: Sequence[Person]) -> None:
        """Ask in a comment of its own, since GitLab sends no email for a mention that an edit adds."""
        self._update_state(requesting=tuple(person.key for person in people))
        text = replies.mention(people, self.context.settings.commands.enabled)
        self._post_reply(Reply(replies.mention_marker(people), text), is_for_guest=False)
        self.decision.actions.append(f"asked {len(people)} by a mention, as the forge takes one reviewer")
        self.record_requests(people)

    def _remind(self, people: Sequence[Person]) -> None:
        text = replies.reminder(people, self.context.settings.commands.enabled)
        self._post_reply(Reply(replies.REMINDER_MARKER, text), is_for_guest=False)
        verb = "reminded" if self.context.may_write else "would have reminded"
        self.decision.actions.append(f"{verb} {len(people)} of the reviewers")
        self._record_follow_up(FollowUpKind.REMINDER, people)
        self._update_state(follow_up=replace(self.context.state.follow_up, has_reminded=True))

    def _withdraw_label(self, name: str) -> None:
        pull, verb = self.context.pull, "would have withdrawn"
        if self.context.may_write:
            self._forge.remove_label(pull, name)
            verb = "withdrew"
        self.decision.actions.append(f"{verb} {name}")
        # On GitLab, a scoped label that is still there keeps out the others of its scope.
        change = replace(pull.change, labels=tuple(each for each in pull.change.labels if each.name != name))
        self.context = replace(self.context, pull=replace(pull, change=change))

    def _write_labels(self, names: Sequence[str], new_label: str | None) -> None:
        if not self.context.may_write:
            every_name = [*names, new_label] if new_label else names
            self.decision.actions.append(f"would have added {', '.join(every_name)}")
            return
        if names:
            self._add_labels(names)
        if new_label:
            repo = self.context.pull.change.repo
            is_created = self._forge.create_label(repo, Term(new_label, IN_DEPTH_DESCRIPTION))
            self._state.own_labels.put(self.key.tenant, repo, new_label)
            if is_created:
                self._add_labels([new_label])

    def _add_labels(self, names: Sequence[str]) -> None:
        self._state.added_labels.put(self.key, names, self.context.now, is_confirmed=False)
        if added := self._forge.add_labels(self.context.pull, names):
            self._state.added_labels.put(self.key, added, self.context.now, is_confirmed=True)
            self.decision.actions.append(f"added {', '.join(added)}")

    def _post_reply(self, reply: Reply, is_for_guest: bool) -> None:
        context = self.context
        is_capped = context.state.guest_replies >= MAX_GUEST_REPLIES if is_for_guest else context.is_capped
        if context.may_write and not is_capped and not context.own_note(reply.marker):
            body = f"{reply.marker}\n{reply.text}"
            self._put_note(self._forge.post_comment(context.pull, body), body)
            self._count("guest_replies" if is_for_guest else "writes")

    def _react(self, reaction: Reaction, is_for_guest: bool) -> None:
        context = self.context
        is_capped = (
            context.state.guest_reactions >= MAX_GUEST_REACTIONS if is_for_guest else context.is_capped
        )
        if context.may_write and not is_capped:
            # The note may have been deleted since.
            with suppress(Refused):
                self._forge.react(context.pull, reaction.note, reaction.is_understood)
            self._count("guest_reactions" if is_for_guest else "writes")

    def _ask_survey_question(self, people: Sequence[Person]) -> None:
        keys, markers = [each.key for each in people], map(replies.question_marker, people)
        self._state.survey.put_questions(self.key, keys, self.context.now)
        self._post_reply(Reply("".join(markers), replies.survey_question(people)), is_for_guest=False)
        self._state.survey.confirm_questions(self.key, keys)
        self.decision.actions.append(f"put the survey's question to {len(people)} of those named")

    def _put_note(self, note_id: int, body: str) -> None:
        pull = self.context.pull
        notes = (
            *(note for note in pull.notes if note.key != note_id),
            Note(note_id, body, is_ours=True, at=self.context.now),
        )
        self.context = replace(self.context, pull=replace(pull, notes=notes))

    def _count(self, counter: str) -> None:
        self._update_state(**{counter: getattr(self.context.state, counter) + 1})

    def _update_state(self, **fields: Any) -> None:
        state = structs.replace(self.context.state, **fields)
        if state != self.context.state:
            self._state.comments.put(self.key, self.context.is_shadow, state)
            self.context = replace(self.context, state=state)
