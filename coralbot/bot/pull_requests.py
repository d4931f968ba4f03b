"""Handling one event on a pull request: fetch, record, run commands, decide, apply.

Every step is safe to repeat.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

from coralbot.bot.commands.command import CommandComment
from coralbot.bot.commands.running import (
    CommandRunner,
    store_preferences,
    unhandled_commands,
    wake_waiting_pulls,
)
from coralbot.bot.context import PullContext
from coralbot.bot.follow_up import FollowUps, may_need_follow_up, plan_clock
from coralbot.bot.forge_cache import ForgeCache
from coralbot.bot.label_events import LabelEvents
from coralbot.bot.labels import LabelPlanner
from coralbot.bot.notes import change_to_store
from coralbot.bot.outsiders import OutsiderWrites
from coralbot.bot.repo_config import RepoConfig, RepoConfigLoader
from coralbot.bot.reviewers.finder import CandidateSources
from coralbot.bot.reviewers.plan import plan_skip
from coralbot.bot.reviewers.suggester import Suggester
from coralbot.bot.skip_rules import skip_reason
from coralbot.bot.survey import plan_survey_questions
from coralbot.bot.writer import PullWriter
from coralbot.config import Settings
from coralbot.domain import DAY, Change, Event, Intent, PullRequest, Repo, SkipReason, SubjectKind, Timestamp
from coralbot.domain.state import Decision, ReviewStage
from coralbot.forges.errors import ForgeError
from coralbot.forges.protocol import Forge
from coralbot.models.reviewers.recommender import Recommender
from coralbot.storage.data_folder import Tenant
from coralbot.storage.graph.retention import drop_old_diffs
from coralbot.storage.state import BotState
from coralbot.storage.state.schema import PullKey


class PullRequestHandler:
    """Handles the events of one tenant's pull requests and issues.

    Events are fetched and recorded side by side. Inside `deciding` they take turns, since each choice of
    reviewers and each cap on writes depends on what was written just before.
    """

    def __init__(
        self,
        tenant: Tenant,
        forge: Forge,
        state: BotState,
        settings: Settings,
        cache: ForgeCache,
        outsiders: OutsiderWrites,
        deciding: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._tenant = tenant
        self._graph = tenant.graph
        self._forge = forge
        self._state = state
        self._rules = settings.accounts.rules
        self._has_survey = settings.survey.enabled
        self._cache = cache
        self._outsiders = outsiders
        self._deciding = deciding
        self._configs = RepoConfigLoader(tenant.name, self._cache, state.settings_files, settings)
        self._commands = CommandRunner(state, self._cache, self._outsiders, self._has_survey)
        self._sources = CandidateSources(tenant.graph, Recommender(tenant), self._cache, state)
        self._labels = LabelPlanner(tenant, forge, state)
        self._label_events = LabelEvents(tenant.graph, forge)
        self._repos_seen: set[str] = set()
        self._diffs_dropped_at: Timestamp = 0

    def handle(self, event: Event, now: Timestamp, may_forecast: bool = True) -> str:
        """Handle one event, and return what was done, for the log."""
        self._cache.now = now
        self._graph.use_account_rules(self._rules)
        if event.kind is SubjectKind.WORK_ITEM:
            return self._record_work_item(event.subject.lower())

        # Fetch and record. Preferences come first, so that no later failure can lose an opt-out.
        change, pull = self._fetch(event, now)
        key = PullKey.of(self._tenant.name, change)
        commands = unhandled_commands(self._state, key, pull.notes, now)
        store_preferences(self._state, commands)
        wake_waiting_pulls(self._state, key, commands)
        self._record(key, change, pull, event.intent, now)
        is_passive = event.intent is Intent.RECORD and not commands and not self._unavailable(key, pull, now)
        if is_passive and not may_need_follow_up(self._state, key, pull, now):
            return _summary(self._record_passive_event(key, pull, now))
        with self._deciding():
            return self._respond(event, key, self._with_item_people(pull), commands, now, may_forecast)

    def _respond(
        self,
        event: Event,
        key: PullKey,
        pull: PullRequest,
        commands: Sequence[CommandComment],
        now: Timestamp,
        may_forecast: bool,
    ) -> str:
        """Run the commands, then decide and apply."""
        config = self.settings_of(pull.change.repo, now)
        self._assign_group(key, pull, event.intent, now, config)
        done = []
        if commands and self._state.assignments.is_held_out(key):
            # Commands write to the forge. The rest of the event runs as in shadow mode.
            with self._writing(key, pull, event.intent, now, config, is_for_commands=True) as writer:
                self._run_commands_alone(commands, config, writer, may_forecast)
            if event.intent is Intent.RECORD:
                return _summary(writer.decision)
            done, commands, pull = [writer.decision], [], writer.context.pull

        with self._writing(key, pull, event.intent, now, config) as writer:
            # Before any write can fail, so that a retry still counts from the first attempt.
            writer.apply(plan_clock(writer.context))
            suggester = Suggester(self._sources, self._labels, writer, may_forecast)
            is_asked = self._commands.run(commands, suggester, writer)

            # Decide once, and apply.
            unavailable = self._unavailable(key, writer.context.pull, now)
            context = self._unasked_context(writer.context, has_unavailable=bool(unavailable))
            reason = skip_reason(context)
            if reason is None:
                # The comment and the requests come first, so that they never wait for labels.
                suggester.suggest(context)
                writer.apply(self._labels.plan(context, suggester.forecast))
            elif any(each.author.key in unavailable for each in commands):
                suggester.replace_unavailable()
            elif reason is not SkipReason.NOT_ASKED:
                writer.apply(plan_skip(reason))
            self._follow_up(context, suggester, writer)

            if is_asked or reason in (None, SkipReason.BAD_SETTINGS):
                self._configs.report_fault(config, writer)
            self._ask_survey_question(writer, suggester, commands)
        return "; ".join(map(_summary, [*done, writer.decision]))

    def settings_of(self, repo: Repo, now: Timestamp) -> RepoConfig:
        """Read a repository's settings, and tell the graph which of its changes and reviews count."""
        self._cache.now = now
        config = self._configs.load(repo)
        if config.is_known:
            self._graph.use_repo_rules(repo, config.settings.rules)
        return config

    def forget(self, repo: Repo | None) -> None:
        """Drop what is cached of one repository, or of all."""
        self._cache.forget(repo)
        self._repos_seen.clear()

    def _fetch(self, event: Event, now: Timestamp) -> tuple[Change, PullRequest]:
        """Return the change to store, and the pull request with the operator's account rules applied."""
        stored, rules = self._graph.change(event.repo, event.number), self._rules
        pull = self._forge.pull_request(event.repo, event.number, stored, event.intent is not Intent.RECORD)
        pull = self._label_events.resolved(pull, now)
        change = change_to_store(pull.change, pull.notes)
        notes = tuple(replace(note, author=note.author and rules.person(note.author)) for note in pull.notes)
        requested = tuple(map(rules.person, pull.requested))
        return change, replace(pull, change=rules.applied(change), notes=notes, requested=requested)

    def _record(
        self, key: PullKey, change: Change, pull: PullRequest, intent: Intent, now: Timestamp
    ) -> None:
        if key.repo not in self._repos_seen:
            self._state.move_repo(change.repo, key.tenant)
            self._repos_seen.add(key.repo)
        stored = self._graph.change(change.repo, change.number)
        self._graph.put_changes([change.with_prompted(self._state.suggestions.named_on(key))])
        if now - self._diffs_dropped_at >= DAY:
            drop_old_diffs(self._graph)
            self._diffs_dropped_at = now
        self._record_open_reviews(key, pull, now)
        self._state.added_labels.follow(key, pull.label_edits)
        keys = [item.key for item in change.work_items if self._graph.has_work_item(item.key)]
        # Issues have events of their own, and sweeps check them, so none is read twice here.
        if intent is Intent.RECORD:
            known = {item.key for item in stored.work_items} if stored else set()
            unread = [each for each in keys if each not in known]
            items = self._forge.work_items(*unread) if unread else []
        else:
            if keys and pull.linked_items:
                self._graph.put_work_items(pull.linked_items)
            items = self._cache.prefetch_files(pull, [x for x in keys if self._graph.work_item(x) is None])
        if items:
            self._graph.put_work_items(items)

    def _with_item_people(self, pull: PullRequest) -> PullRequest:
        """Add the people of the linked issues, whom only the graph knows."""
        change = pull.change
        stored = self._graph.change(change.repo, change.number) if change.work_items else None
        links = {item.key: item for item in stored.work_items} if stored else {}
        items = tuple(links.get(item.key, item) for item in change.work_items)
        return replace(pull, change=replace(change, work_items=items))

    def _record_open_reviews(self, key: PullKey, pull: PullRequest, now: Timestamp) -> None:
        erased = {person.key for person in pull.requested if self._state.people_file.erased.covers(person)}
        reviewed = {person.key for person in pull.change.reviewers}
        stages = {
            each: ReviewStage.REVIEWED if each in reviewed else ReviewStage.WAITING
            for each in _involved(pull) - erased
        }
        self._state.open_reviews.put(key, stages if pull.change.closed_at is None else {}, now)

    def _record_work_item(self, key: str) -> str:
        if not self._graph.has_work_item(key):
            return "skipped, as no pull request leads to it"
        self._graph.put_work_items(self._forge.work_items(key))
        return "recorded"

    def _record_passive_event(self, key: PullKey, pull: PullRequest, now: Timestamp) -> Decision:
        """Finish an event that calls for no write. It reads no settings, and displaces no stored decision."""
        writer = self._writer(key, PullContext(pull, Intent.RECORD, now))
        writer.apply(plan_skip(SkipReason.NOT_ASKED))
        if writer.decision.comment or not self._state.decisions.about(key.repo, key.number):
            self._state.decisions.put(key, writer.decision)
        return writer.decision

    def _assign_group(
        self, key: PullKey, pull: PullRequest, intent: Intent, now: Timestamp, config: RepoConfig
    ) -> None:
        """Enter a pull request in the experiment when the bot would first act on it unasked.

        Nothing here depends on the group. One with a review or the bot's comment is too late to enter.
        """
        experiment = config.settings.experiment
        if not experiment.holdout or pull.change.reviewers:
            return
        state = self._state.comments.get(key, is_shadow=False)
        context = PullContext(pull, intent, now, config.settings, state, config.is_known)
        reason = skip_reason(self._unasked_context(context, has_unavailable=False))
        if reason is None and context.may_write and context.comment is None:
            self._state.assignments.put(key, experiment.holds_out(pull.change), experiment.holdout, now)

    def _run_commands_alone(
        self, commands: Sequence[CommandComment], config: RepoConfig, writer: PullWriter, may_forecast: bool
    ) -> None:
        """Do only what the commands ask for, as on a held-out pull request."""
        suggester = Suggester(self._sources, self._labels, writer, may_forecast)
        if self._commands.run(commands, suggester, writer):
            self._configs.report_fault(config, writer)
        unavailable = self._unavailable(writer.key, writer.context.pull, writer.context.now)
        if any(each.author.key in unavailable for each in commands):
            suggester.replace_unavailable()

    def _unavailable(self, key: PullKey, pull: PullRequest, now: Timestamp) -> set[str]:
        """The keys of the people named here who have since opted out, gone away or declined."""
        listed = self._state.suggestions.listed_on(key).keys() - _involved(pull)
        if not listed or pull.change.closed_at is not None:
            return set()
        absent = {person for person in listed if self._state.preferences.get(person).is_absent(now)}
        return absent | (listed & self._state.survey.declined(key))

    def _writer(self, key: PullKey, context: PullContext) -> PullWriter:
        """A writer whose context holds what the bot has done on this pull request before."""
        state = self._state.comments.get(key, context.is_shadow)
        ever_named = frozenset(self._state.suggestions.ever_on(key, context.is_shadow))
        writer = PullWriter(
            self._forge, self._state, key, replace(context, state=state, ever_named=ever_named)
        )
        writer.recover()
        return writer

    @contextmanager
    def _writing(
        self,
        key: PullKey,
        pull: PullRequest,
        intent: Intent,
        now: Timestamp,
        config: RepoConfig,
        is_for_commands: bool = False,
    ) -> Iterator[PullWriter]:
        """Give a writer, and store its decision afterwards, whether or not the event fails."""
        is_held_out = not is_for_commands and self._state.assignments.is_held_out(key)
        context = PullContext(
            pull, intent, now, config.settings, are_settings_known=config.is_known, is_held_out=is_held_out
        )
        writer = self._writer(key, context)
        decision = writer.decision
        decision.settings, decision.settings_source = config.settings.model_dump(mode="json"), config.source
        decision.value_sources = config.sources
        decision.settings_problem = str(config.fault) if config.fault else None
        decision.model = self._sources.recommender.model_name()
        decision.label_model = self._labels.model_name(pull.change.repo)
        try:
            yield writer
        except ForgeError as error:
            decision.failure = str(error)
            raise
        finally:
            is_eventful = decision.commands or decision.actions or decision.quiet or decision.failure
            if is_eventful or intent is not Intent.RECORD:
                self._state.decisions.put(key, decision)
            after = writer.context
            has_asked = after.pull.requested != pull.requested or after.mentioned
            if context.may_request or (context.may_write and has_asked):
                # The webhooks of the bot's own requests are ignored, and none is in flight any longer.
                self._record_open_reviews(
                    key, replace(after.pull, requested=(*after.pull.requested, *after.mentioned)), now
                )

    def _unasked_context(self, context: PullContext, has_unavailable: bool) -> PullContext:
        """Someone who has become unavailable is replaced now, without waiting for a push."""
        change = context.pull.change
        return replace(
            context,
            intent=max(context.intent, Intent.REFRESH) if has_unavailable else context.intent,
            is_author_capped=change.is_by_outsider
            and not self._outsiders.suggestions.allows(change.author, context.now),
        )

    def _follow_up(self, context: PullContext, suggester: Suggester, writer: PullWriter) -> None:
        """Follow up, and count all of this event's unasked writes against an outsider's allowance."""
        due_at = FollowUps(self._state, self._cache, suggester, writer).run(context.is_author_capped)
        self._state.follow_up_timers.put(writer.key, due_at)
        if context.pull.change.is_by_outsider:
            writes = writer.context.state.all_writes - context.state.all_writes
            self._outsiders.suggestions.count(context.pull.change.author, context.now, writes)

    def _ask_survey_question(
        self, writer: PullWriter, suggester: Suggester, commands: Sequence[CommandComment]
    ) -> None:
        self._state.survey.finish_deletions()
        if self._has_survey:
            people = [*suggester.named, *(each.author for each in commands)]
            writer.apply(plan_survey_questions(self._state, writer.key, writer.context, people))


def _involved(pull: PullRequest) -> set[str]:
    """The keys of everyone who is requested or has reviewed."""
    return {person.key for person in (*pull.requested, *pull.change.reviewers) if pull.change.is_peer(person)}


def _summary(decision: Decision) -> str:
    done = [f"command {run.name}: {run.outcome}" for run in decision.commands] + decision.actions
    skipped = [f"wrote no comment, as {decision.quiet}"] if decision.quiet and not decision.comment else []
    return "; ".join(["recorded", *skipped, *done])
