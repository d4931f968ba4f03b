"""Running each note's commands once: check permission, act, reply, react, and only then record the note."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum

from coralbot.bot.commands.command import RAN_BEFORE, STORED, Answer, Call, CommandComment, Invocation, Scope
from coralbot.bot.commands.parsing import MAX_SHORT_COMMENT_LENGTH, read_commands, starts_with_command
from coralbot.bot.context import PullContext
from coralbot.bot.forge_cache import ForgeCache
from coralbot.bot.messages import replies
from coralbot.bot.outsiders import OutsiderWrites
from coralbot.bot.reviewers.suggester import Suggester
from coralbot.bot.writer import Plan, PullWriter, Reaction, Reply
from coralbot.domain import DAY, LATEST_TIME, Access, Change, Note, Timestamp
from coralbot.domain.erasures import marker_inputs_of
from coralbot.domain.state import CommandRun
from coralbot.forges.errors import Refused
from coralbot.storage.people_file import PeopleFile
from coralbot.storage.state import BotState
from coralbot.storage.state.decision_log import RETENTION_SECONDS
from coralbot.storage.state.schema import PullKey

# An older command is not run, unless it stores a preference.
MAX_COMMAND_AGE_SECONDS = 3 * DAY
# Each costs requests to the forge. Other people's notes wait for the next event.
MAX_AUTHORS_PER_EVENT = 20
MAX_RUNS_RECORDED = 50


class Refusal(StrEnum):
    """Why a command was not run, as the operator reads it."""

    NOT_ALLOWED = "refused: neither the author nor someone with write access"
    BAD_SETTINGS = "refused: the repository's settings file is invalid"
    SWITCHED_OFF = "refused: commands are switched off"
    CAPPED = "refused: the bot has written too often here"
    OUTSIDER_CAPPED = "refused: people who are no members have caused too many writes lately"
    COOLDOWN = "refused: the same command ran just before"


def unhandled_commands(
    state: BotState, key: PullKey, notes: Sequence[Note], now: Timestamp
) -> list[CommandComment]:
    """Return the commands that have yet to run. A note that only looks like one is parsed just once."""
    handled = state.handled_notes.keys(key)
    unread = [note for note in notes if note.key not in handled and now - note.at < RETENTION_SECONDS]
    comments = _commands_in(unread, now)
    with_commands = {comment.note.key for comment in comments}
    for note in unread:
        is_long = len(note.body) > MAX_SHORT_COMMENT_LENGTH and "/" in note.body
        was_parsed = not (note.is_ours or note.is_edited) and (is_long or starts_with_command(note.body))
        if was_parsed and note.key not in with_commands:
            state.handled_notes.put(key, note, [])
    return _without_erased_authors(comments, state.people_file)


def store_preferences(state: BotState, comments: Iterable[CommandComment]) -> None:
    for comment in comments:
        for call in comment.calls:
            if call.command.store:
                call.command.store(state, comment, call.argument)


def wake_waiting_pulls(state: BotState, key: PullKey, comments: Iterable[CommandComment]) -> None:
    """Have the other pull requests that wait for someone who opts out or goes away read again."""
    for comment in comments:
        if any(call.command.name in ("opt-out", "away") for call in comment.calls):
            state.follow_up_timers.wake(comment.author.key, key, comment.note.is_by_outsider)


def store_past_preferences(state: BotState, notes: Iterable[Note]) -> None:
    """Store the preferences in a backfill's notes, however old. Each person's latest wins, in any order."""
    comments = _commands_in([note for note in notes if starts_with_command(note.body)], LATEST_TIME)
    store_preferences(state, _without_erased_authors(comments, state.people_file))


class CommandRunner:
    """Runs the commands of one tenant's pull requests."""

    def __init__(
        self, state: BotState, cache: ForgeCache, outsiders: OutsiderWrites, has_survey: bool
    ) -> None:
        self._state = state
        self._cache = cache
        self._outsiders = outsiders
        self._has_survey = has_survey

    def run(self, comments: Sequence[CommandComment], suggester: Suggester, writer: PullWriter) -> bool:
        """Run the commands, and return whether any came from the author or someone with write access."""
        change, now = writer.context.pull.change, writer.context.now
        authors = list(dict.fromkeys(each.author.key for each in comments))[:MAX_AUTHORS_PER_EVENT]
        due = [self._with_role(each, change) for each in comments if each.author.key in authors]
        for comment in due:
            writes_before = writer.context.state.all_writes
            if comment.is_by_outsider and not self._outsiders.commands.allows(comment.author, now):
                refused = Answer(outcome=Refusal.OUTSIDER_CAPPED, is_understood=False)
                answers = [STORED if call.command.store else refused for call in comment.calls]
            else:
                answers = self._answer(comment, suggester, writer)
            if comment.is_by_outsider:
                self._outsiders.commands.count(
                    comment.author, now, writer.context.state.all_writes - writes_before
                )
            self._record(comment, answers, writer)
        return any(not comment.is_by_guest for comment in due)

    def _with_role(self, comment: CommandComment, change: Change) -> CommandComment:
        is_author = not change.is_peer(comment.author)
        if is_author and not change.is_by_outsider:
            return replace(comment, is_by_guest=False)
        account = self._cache.account(change.repo, comment.author)
        may_write = account is not None and account.is_active and account.access is Access.WRITE
        is_outsider = not change.repo.is_private and not (account and account.is_member)
        return replace(comment, is_by_guest=not (is_author or may_write), is_by_outsider=is_outsider)

    def _answer(self, comment: CommandComment, suggester: Suggester, writer: PullWriter) -> list[Answer]:
        context, last_runs = writer.context, self._state.handled_notes.last_runs(writer.key)
        marker = replies.reply_marker(comment.note.key)
        # A restore or a jump of the clock loses the record of handled notes, but not what the forge shows.
        has_reacted = any(
            call.command.run and not _refusal(call, comment, context, last_runs) for call in comment.calls
        ) and writer.has_reacted(comment.note)
        has_run = has_reacted or context.own_note(marker) is not None
        answers = []
        try:
            for call in comment.calls:
                invocation = Invocation(
                    call.argument, comment, suggester, writer, self._state, self._has_survey
                )
                answers.append(_run(call, invocation, _refusal(call, comment, context, last_runs), has_run))
            if has_reacted:
                return answers
            if text := "\n\n".join(dict.fromkeys(each.reply for each in answers if each.reply)):
                reply = Reply(marker, text)
                writer.apply(Plan(reply=reply, is_for_guest=comment.is_by_guest))
        except Refused as refusal:
            # Left unrecorded, it would fail every event on this pull request for days.
            answers = [Answer(outcome=f"failed: {refusal}", is_understood=False) for _ in comment.calls]
        reaction = Reaction(comment.note, all(each.is_understood for each in answers))
        writer.apply(Plan(reaction=reaction, is_for_guest=comment.is_by_guest))
        return answers

    def _record(self, comment: CommandComment, answers: Sequence[Answer], writer: PullWriter) -> None:
        note, author = comment.note, comment.author
        runs = [
            CommandRun(
                note.id,
                author.key,
                author.login,
                call.command.name,
                note.at,
                each.outcome,
                each.is_understood,
                each.reply,
            )
            for call, each in zip(comment.calls, answers, strict=True)
        ]
        self._state.handled_notes.put(writer.key, note, [run.name for run in runs if run.was_run])
        writer.decision.commands = [*writer.decision.commands, *runs][-MAX_RUNS_RECORDED:]


def _run(call: Call, invocation: Invocation, refusal: Refusal | None, has_run: bool) -> Answer:
    if refusal:
        return Answer(outcome=refusal, is_understood=False)
    if call.command.needs_survey and not invocation.has_survey:
        return invocation.decline(replies.SURVEY_IS_OFF, "refused: the survey is switched off")
    if has_run and call.command.run:
        return call.command.recall(invocation) if call.command.recall else RAN_BEFORE
    return call.command.run(invocation) if call.command.run else STORED


def _refusal(
    call: Call, comment: CommandComment, context: PullContext, last_runs: Mapping[str, Timestamp]
) -> Refusal | None:
    if call.command.scope not in (Scope.PULL_REQUEST, Scope.OWN_REVIEW):
        return None
    settings, last_run = context.settings.commands, last_runs.get(call.command.name)
    is_restricted = call.command.scope is Scope.PULL_REQUEST
    rules = {
        Refusal.NOT_ALLOWED: is_restricted and comment.is_by_guest,
        Refusal.BAD_SETTINGS: not context.are_settings_known,
        Refusal.SWITCHED_OFF: not settings.enabled,
        Refusal.CAPPED: context.is_capped,
        # By when they were written, so that two commands that waited out a downtime together both run.
        Refusal.COOLDOWN: is_restricted
        and last_run is not None
        and abs(comment.note.at - last_run) < settings.cooldown_seconds,
    }
    return next((refusal for refusal, applies in rules.items() if applies), None)


def _commands_in(notes: Iterable[Note], now: Timestamp) -> list[CommandComment]:
    """The notes that hold commands, oldest first. Anyone's note can be edited, so those are not read."""
    comments = []
    for note in sorted(notes, key=lambda note: (note.at, note.id)):
        if note.is_edited or note.is_ours or note.author is None or note.author.is_bot:
            continue
        is_recent = now - note.at < MAX_COMMAND_AGE_SECONDS
        if calls := tuple(
            call for call in read_commands(note.body, note.at) if is_recent or call.command.store
        ):
            comments.append(CommandComment(note, note.author, calls))
    return comments


def _without_erased_authors(
    comments: Sequence[CommandComment], people_file: PeopleFile
) -> list[CommandComment]:
    """Drop erased people's commands about themselves. An `opt-in` from after the erasure lifts it."""
    kept = []
    for comment in comments:
        erasure = people_file.erased.find(marker_inputs_of(comment.author))
        opts_in = any(call.command.name == "opt-in" for call in comment.calls)
        if erasure and opts_in and comment.note.at > erasure.at:
            people_file.lift(erasure)
        elif erasure:
            comment = replace(
                comment, calls=tuple(call for call in comment.calls if call.command.scope is not Scope.SELF)
            )
        if comment.calls:
            kept.append(comment)
    return kept
