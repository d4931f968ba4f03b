"""Runs each note's commands once: act, reply, react, and only then record the note."""

from collections.abc import Sequence
from dataclasses import replace

from coralbot.bot.commands.answers import Answer, answer
from coralbot.bot.commands.parsing import Command, SurveyOff
from coralbot.bot.commands.rules import (
    MAX_SHORT_NOTE,
    CommandComment,
    CommandPermissions,
    Refusal,
    command_comments_in,
    name_of,
    preference_in,
    refusal_of,
    unread_notes,
    without_erased_authors,
)
from coralbot.bot.forge_cache import ForgeCache
from coralbot.bot.messages import replies
from coralbot.bot.outsiders import OutsiderWrites
from coralbot.bot.visit import Visit
from coralbot.bot.writer import PullWriter
from coralbot.domain import Access, Exclusion, Note, Timestamp
from coralbot.domain.state import CommandRun
from coralbot.forges.protocol import Refused
from coralbot.storage.state import BotState
from coralbot.storage.state.schema import PullKey

# Each costs requests to the forge. Other people's notes wait for the next event.
MAX_AUTHORS = 20
MAX_RUNS_KEPT = 50


class CommandRunner:
    def __init__(self, state: BotState, cache: ForgeCache, outsiders: OutsiderWrites) -> None:
        self._outsiders = outsiders
        self._people_file = state.people_file
        self._preferences = state.preferences
        self._survey = state.survey
        self._decisions = state.decisions
        self._handled = state.handled_notes
        self._cache = cache

    def read(self, key: PullKey, notes: Sequence[Note], now: Timestamp) -> list[CommandComment]:
        """The commands that have yet to run. A note that only looks like one is parsed just once."""
        unread = unread_notes(notes, self._handled.keys(key), now)
        orders = command_comments_in(unread, now)
        with_commands = {order.note.key for order in orders}
        for note in unread:
            is_slow = len(note.body) > MAX_SHORT_NOTE and "/" in note.body and not note.is_edited
            if is_slow and not note.is_ours and note.key not in with_commands:
                self._handled.put(key, note, [])
        return without_erased_authors(orders, self._people_file)

    def store_preferences(self, orders: Sequence[CommandComment]) -> None:
        """They depend on nothing else, so no failure and no setting can hold them up."""
        for order in orders:
            for name, value in filter(None, map(preference_in, order.commands)):
                self._preferences.put(order.author.key, name, value, order.note)
            if SurveyOff() in order.commands:
                self._withdraw(order)

    def _withdraw(self, order: CommandComment) -> None:
        if self._survey.consent(order.author.key):
            self._decisions.forget_drops(order.author.key, (Exclusion.NOT_RELEVANT, Exclusion.LOWERED))
        self._survey.withdraw(order.author.key, order.note)

    def run(self, orders: Sequence[CommandComment], visit: Visit) -> bool:
        """Returns whether any came from the author or someone with write access."""
        authors = list(dict.fromkeys(order.author.key for order in orders))[:MAX_AUTHORS]
        due = [self._with_standing(order, visit) for order in orders if order.author.key in authors]
        talk = visit.conversation
        for order in due:
            if not order.is_by_outsider:
                self._run_note(order, visit)
            elif self._outsiders.allows_command(order.author, talk.now):
                before = talk.writes
                self._run_note(order, visit)
                self._outsiders.count_command(order.author, talk.now, talk.writes - before)
            else:
                self._record_note(order, [_over_the_cap(command) for command in order.commands], talk)
        return any(order.is_by_member for order in due)

    def _with_standing(self, order: CommandComment, visit: Visit) -> CommandComment:
        change = visit.conversation.pull.change
        is_author = not change.is_peer(order.author)
        if is_author and not change.is_by_outsider:
            return replace(order, is_by_member=True)
        account = self._cache.account(change.repo, order.author)
        may_write = account is not None and account.is_active and account.access is Access.WRITE
        is_outsider = not change.repo.is_private and not (account and account.is_member)
        return replace(order, is_by_member=is_author or may_write, is_by_outsider=is_outsider)

    def _run_note(self, order: CommandComment, visit: Visit) -> None:
        visit.is_asked_by_member = order.is_by_member and not order.is_by_outsider
        talk, note, is_member = visit.conversation, order.note, order.is_by_member
        settings = visit.settings.policy.commands if visit.settings.is_known else None
        given = CommandPermissions(is_member, settings, talk.is_capped, self._handled.last_runs(talk.key))
        try:
            answers = [_obey(command, order, given, visit) for command in order.commands]
            if reply := "\n\n".join(dict.fromkeys(each.reply for each in answers if each.reply)):
                talk.say_once(replies.reply_marker(note.key), reply, is_for_guest=not is_member)
        except Refused as refusal:
            # Left unrecorded, it would fail every event on this pull request for days.
            answers = [Answer(outcome=f"failed: {refusal}", is_understood=False) for _ in order.commands]
        talk.react(note, all(each.is_understood for each in answers), is_for_guest=not is_member)
        visit.is_asked_by_member = False
        self._record_note(order, answers, talk)

    def _record_note(self, order: CommandComment, answers: Sequence[Answer], talk: PullWriter) -> None:
        runs = [_record(order, command, each) for command, each in zip(order.commands, answers, strict=True)]
        self._handled.put(talk.key, order.note, [run.name for run in runs if run.was_run])
        talk.decision.commands = [*talk.decision.commands, *runs][-MAX_RUNS_KEPT:]


def _over_the_cap(command: Command) -> Answer:
    if preference_in(command) or isinstance(command, SurveyOff):
        return Answer(outcome="stored")
    return Answer(outcome=Refusal.OUTSIDER_CAPPED, is_understood=False)


def _obey(command: Command, order: CommandComment, given: CommandPermissions, visit: Visit) -> Answer:
    if refusal := refusal_of(command, order.note.at, given):
        return Answer(outcome=refusal, is_understood=False)
    return answer(command, order, visit)


def _record(order: CommandComment, command: Command, given: Answer) -> CommandRun:
    note, author = order.note, order.author
    return CommandRun(
        note.id,
        author.key,
        author.login,
        name_of(command),
        note.at,
        given.outcome,
        given.is_understood,
        given.reply,
    )
