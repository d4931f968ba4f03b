"""One event, start to end: fetch, update the graph, decide, apply. Every step is safe to repeat."""

from collections.abc import Sequence
from dataclasses import replace

from coralbot.bot.commands.rules import CommandComment
from coralbot.bot.commands.running import CommandRunner
from coralbot.bot.context import engaged_in, skip_reason
from coralbot.bot.evidence import evidence_in
from coralbot.bot.forge_cache import ForgeCache
from coralbot.bot.labels import LabelUpdater
from coralbot.bot.outsiders import OutsiderWrites
from coralbot.bot.repo_config import RepoConfig, RepoConfigLoader
from coralbot.bot.reviewers.finder import Sources
from coralbot.bot.survey import SurveyQuestions
from coralbot.bot.visit import Visit
from coralbot.bot.writer import PullWriter
from coralbot.config import Settings
from coralbot.config.reviewers import Mode
from coralbot.domain import DAY, Change, Event, Intent, PullRequest, Repo, SkipReason, SubjectKind, Timestamp
from coralbot.domain.accounts import AccountRules
from coralbot.domain.state import Decision
from coralbot.forges.protocol import Forge, ForgeError
from coralbot.models.reviewers.recommender import Recommender
from coralbot.storage.data_folder import Tenant
from coralbot.storage.graph.retention import drop_old_diffs
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.state import BotState
from coralbot.storage.state.schema import PullKey


class PullRequestHandler:
    """Handles one tenant's events."""

    def __init__(self, tenant: Tenant, forge: Forge, state: BotState, settings: Settings) -> None:
        self._tenant = tenant
        self._graph = tenant.graph
        self._forge = forge
        self._state = state
        self._rules = settings.accounts.rules
        self._outsiders = OutsiderWrites()
        self._cache = cache = ForgeCache(forge, self._rules)
        self._policies = RepoConfigLoader(tenant.name, forge, cache, state.settings_files, settings.policy)
        self._commands = CommandRunner(state, cache, self._outsiders)
        self._sources = Sources(tenant.graph, Recommender(tenant), cache, state)
        self._labelling = LabelUpdater(tenant, forge, state)
        self._repos_seen: set[str] = set()
        self._has_survey = settings.survey.enabled
        self._diffs_dropped_at: Timestamp = 0

    def handle(self, event: Event, now: Timestamp, may_forecast: bool = True) -> str:
        """Returns what was done, for the log."""
        self._cache.begin_event(now)
        self._graph.use_account_rules(self._rules)
        if event.kind is SubjectKind.WORK_ITEM:
            return self._refresh_work_item(event.subject.lower())
        as_given = self._forge.pull_request(event.repo, event.number)
        as_given = replace(as_given, change=evidence_in(as_given.change, as_given.notes))
        pull = _with_rules(as_given, self._rules)
        key = PullKey.of(self._tenant.name, pull.change)
        orders = self._commands.read(key, pull.notes, now)
        self._commands.store_preferences(orders)
        self._record(key, as_given.change, event.intent, now)
        self._record_open_reviews(key, pull, now)
        self._state.added_labels.follow(key, pull.label_edits)

        if event.intent is Intent.RECORD and not orders and not self._leavers(key, pull, now):
            return _summary(self._only_watch(key, pull, now))
        settings = self.settings_of(pull.change.repo, now)
        talk = PullWriter(self._forge, self._state, key, pull, settings.policy.mode is Mode.SHADOW, now)
        self._describe(talk.decision, settings, pull.change.repo)
        survey = SurveyQuestions(self._state, talk, self._has_survey)
        visit = Visit(talk, settings, event.intent, self._sources, self._labelling, survey, may_forecast)
        try:
            self._act(visit, orders)
        except ForgeError as error:
            talk.decision.failure = str(error)
            raise
        finally:
            self._state.decisions.put(key, talk.decision)
            if talk.may_write and talk.pull.requested != pull.requested:
                # The webhooks of the bot's own requests are ignored.
                self._record_open_reviews(key, talk.pull, now)
        return _summary(talk.decision)

    def settings_of(self, repo: Repo, now: Timestamp) -> RepoConfig:
        """Read a repository's settings, and tell the graph which of its branches teach nothing."""
        self._cache.now = now
        settings = self._policies.in_force(repo)
        if settings.is_known:
            ignored = settings.policy.ignore
            self._graph.ignore_branches(repo, ignored.base_branches, ignored.head_branches)
        return settings

    def forget(self, repo: Repo | None) -> None:
        """Drop what is cached of one repository, or of all."""
        self._cache.forget(repo)
        self._repos_seen.clear()

    def _refresh_work_item(self, key: str) -> str:
        if not self._graph.has_work_item(key):
            return "skipped, as no pull request leads to it"
        self._graph.put_work_items(self._forge.work_items(key))
        return "recorded"

    def _record(self, key: PullKey, change: Change, intent: Intent, now: Timestamp) -> None:
        if key.repo not in self._repos_seen:
            self._state.move_repo(change.repo, key.tenant)
            self._repos_seen.add(key.repo)
        stored = self._graph.change(change.repo, change.number)
        self._graph.put_changes([change])
        if now - self._diffs_dropped_at >= DAY:
            drop_old_diffs(self._graph)
            self._diffs_dropped_at = now
        # Issues have events of their own, so a comment is no reason to read the same ones again.
        known = {item.key for item in stored.work_items} if stored and intent is Intent.RECORD else set()
        unread = [item.key for item in change.work_items if item.key not in known]
        if keys := [each for each in unread if self._graph.has_work_item(each)]:
            self._graph.put_work_items(self._forge.work_items(*keys))

    def _record_open_reviews(self, key: PullKey, pull: PullRequest, now: Timestamp) -> None:
        erased = {person.key for person in pull.requested if self._state.people_file.erased.covers(person)}
        engaged = engaged_in(pull) - erased if pull.change.closed_at is None else ()
        self._state.open_reviews.put(key, engaged, now)

    def _leavers(self, key: PullKey, pull: PullRequest, now: Timestamp) -> set[str]:
        """Those who are named here and have since bowed out. They should not have to wait for a push."""
        listed = self._state.named.listed_on(key).keys() - engaged_in(pull)
        if not listed or pull.change.closed_at is not None:
            return set()
        wishes = {person: self._state.preferences.get(person) for person in listed}
        absent = {person for person, each in wishes.items() if each.is_opted_out or each.is_away(now)}
        return absent | (listed & self._state.survey.declined(key))

    def _only_watch(self, key: PullKey, pull: PullRequest, now: Timestamp) -> Decision:
        """Most events are of this kind. They read no settings, and push no decision off the record."""
        decision = PullWriter(self._forge, self._state, key, pull, False, now).decision
        decision.quiet = SkipReason.NOT_ASKED
        if decision.comment or not self._state.decisions.about(key.repo, key.number):
            self._state.decisions.put(key, decision)
        return decision

    def _describe(self, decision: Decision, settings: RepoConfig, repo: Repo) -> None:
        decision.settings, decision.settings_source = settings.policy.model_dump(mode="json"), settings.source
        decision.settings_problem = str(settings.fault) if settings.fault else None
        reviewers = self._tenant.live_bundle(ModelKind.REVIEWERS)
        decision.model = reviewers.name if reviewers else "the default weights"
        decision.label_model = self._labelling.model_name(repo)

    def _act(self, visit: Visit, orders: Sequence[CommandComment]) -> None:
        talk = visit.conversation
        is_asked = self._commands.run(orders, visit)
        if leavers := self._leavers(talk.key, talk.pull, talk.now):
            visit.intent = max(visit.intent, Intent.REFRESH)
        change, writes_before = talk.pull.change, talk.writes
        outsider = change.author if change.is_by_outsider else None
        visit.is_author_capped = outsider is not None and not self._outsiders.allows_suggestion(
            outsider, talk.now
        )
        quiet = skip_reason(visit.facts(is_asked=False))
        if quiet and any(order.author.key in leavers for order in orders):
            visit.take_leavers_out()
        elif quiet is not SkipReason.NOT_ASKED:
            visit.act_unasked()
        if outsider:
            self._outsiders.count_suggestion(outsider, talk.now, talk.writes - writes_before)
        if is_asked or quiet in (None, SkipReason.BAD_SETTINGS):
            self._policies.report(visit.settings, talk)
        visit.survey.ask([*visit.shown, *(order.author for order in orders)])


def _with_rules(pull: PullRequest, rules: AccountRules) -> PullRequest:
    """The pull request with robots marked, and with a person in place of a coding agent."""
    return replace(
        pull,
        change=rules.applied(pull.change),
        notes=tuple(replace(note, author=note.author and rules.person(note.author)) for note in pull.notes),
        requested=tuple(map(rules.person, pull.requested)),
    )


def _summary(decision: Decision) -> str:
    done = [f"command {run.name}: {run.outcome}" for run in decision.commands] + decision.actions
    quiet = [f"wrote no comment, as {decision.quiet}"] if decision.quiet and not decision.comment else []
    return "; ".join(["recorded", *quiet, *done])
