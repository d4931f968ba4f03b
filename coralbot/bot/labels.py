"""Forecasting a pull request's labels, and deciding which to add."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from coralbot.bot.context import PullContext, skip_reason
from coralbot.bot.messages.comment import IN_DEPTH_DESCRIPTION
from coralbot.bot.writer import PullWriter
from coralbot.config import LabelSettings
from coralbot.domain import DAY, Change, LabelEdit, Plan, Repo, Timestamp, UserError
from coralbot.domain.labels import Forecast, Term
from coralbot.forges.protocol import Forge, ForgeError
from coralbot.models.labels.answers import as_labels, is_same_label
from coralbot.models.labels.labeller import Labeller
from coralbot.storage.data_folder import Tenant
from coralbot.storage.state import BotState


@dataclass(frozen=True)
class LabelFacts:
    """`existing` is the repository's labels as they are now, and `edits` the pull request's."""

    existing: Sequence[str]
    edits: Sequence[LabelEdit]
    has_had_in_depth: bool


def wanted_labels(facts: PullContext, forecast: Forecast) -> list[str]:
    """What the forecast and the settings call for. While this is empty, nothing more need be fetched."""
    change, settings = facts.pull.change, facts.policy.labels
    if skip_reason(facts) or not facts.is_starting:
        return []
    present = {label.name.casefold() for label in change.labels}
    wanted = [
        name
        for name, chance in forecast.tags
        if chance >= settings.tag_threshold and settings.allows(name) and name.casefold() not in present
    ]
    in_depth, light = settings.in_depth_label, settings.light_label(change.repo.name)
    # The bot removes nothing, so it must not add the opposite of what is there.
    if forecast.necessity is not None and not present & {in_depth.casefold(), light.casefold()}:
        if in_depth and forecast.necessity >= settings.in_depth_threshold:
            wanted.append(in_depth)
        elif light and forecast.necessity <= settings.light_threshold:
            wanted.append(light)
    return wanted


def decide_labels(wanted: Sequence[str], facts: LabelFacts, settings: LabelSettings) -> Plan:
    """A label that the pull request has ever had is left as it now stands, whoever changed it."""
    touched = {edit.name for edit in facts.edits}
    untouched = dict.fromkeys(
        name.casefold() for name in wanted if not any(is_same_label(name, old) for old in touched)
    )
    spellings = {name.casefold(): name for name in facts.existing}
    in_depth = settings.in_depth_label.casefold()
    is_missing = in_depth in untouched and in_depth not in spellings and not facts.has_had_in_depth
    return Plan(
        labels=tuple(spellings[name] for name in untouched if name in spellings),
        new_label=settings.in_depth_label if is_missing else None,
    )


log = logging.getLogger(__name__)

LABEL_CACHE_SECONDS = DAY


class LabelUpdater:
    def __init__(self, tenant: Tenant, forge: Forge, state: BotState) -> None:
        self._tenant = tenant.name
        self._graph = tenant.graph
        self._labeller = Labeller(tenant)
        self._forge = forge
        self._own = state.own_labels
        self._added = state.added_labels
        self._failures = state.forecast_failures
        self._read_at: dict[str, Timestamp] = {}

    def forecast(self, change: Change, settings: LabelSettings, now: Timestamp) -> Forecast:
        """Empty where labelling is off or the model fails, since the comment is waiting."""
        if not settings.enabled:
            return Forecast()
        try:
            forecast = self._labeller.forecast(change) or Forecast()
            if forecast.tags:
                self._meet(change.repo, settings, now)
                forecast = replace(
                    forecast, tags=as_labels(forecast.tags, self._graph.label_names(change.repo))
                )
        except Exception as error:
            log.exception("%s#%d: no forecast", change.repo.name, change.number)
            self._failures.put(self._tenant, f"{type(error).__name__}: {error}")
            return Forecast()
        self._failures.clear(self._tenant)
        return replace(forecast, tags=tuple(tag for tag in forecast.tags if settings.is_tag(tag[0])))

    def model_name(self, repo: Repo) -> str | None:
        """The bundle that answers in this repository."""
        try:
            model, _ = self._labeller.serving(repo)
        except UserError:  # The forecast reports the damage.
            return None
        return model.bundle if model else None

    def showable(self, forecast: Forecast, repo: Repo) -> Forecast:
        """One model serves many of a tenant's repositories, and the others' labels may be private."""
        names = {name.casefold() for name in self._graph.label_names(repo)}
        return replace(forecast, tags=tuple(tag for tag in forecast.tags if tag[0].casefold() in names))

    def update(self, conversation: PullWriter, facts: PullContext, forecast: Forecast) -> None:
        """Add the labels that are due."""
        repo, settings = facts.pull.change.repo, facts.policy.labels
        wanted = wanted_labels(facts, forecast)
        if not wanted and not self._is_stale(repo, facts.now):
            return
        existing = self._read_labels(repo, settings, facts.now)
        known = LabelFacts(existing, facts.pull.label_edits, self._own.has_had(repo, settings.in_depth_label))
        plan = decide_labels(wanted, known, settings)
        if conversation.may_write:
            self._apply(conversation, plan)
        elif names := [*plan.labels, *filter(None, [plan.new_label])]:
            conversation.decision.actions.append(f"would have added {', '.join(names)}")

    def _apply(self, conversation: PullWriter, plan: Plan) -> None:
        repo = conversation.pull.change.repo
        if plan.labels:
            self._add(conversation, plan.labels)
        if plan.new_label:
            is_created = self._forge.create_label(repo, Term(plan.new_label, IN_DEPTH_DESCRIPTION))
            self._own.put(self._tenant, repo, plan.new_label)
            if is_created:
                self._add(conversation, (plan.new_label,))

    def _add(self, conversation: PullWriter, names: tuple[str, ...]) -> None:
        self._added.put(conversation.key, names, conversation.now, is_confirmed=False)
        if added := self._forge.add_labels(conversation.pull, names):
            self._added.put(conversation.key, added, conversation.now, is_confirmed=True)
            conversation.decision.actions.append(f"added {', '.join(added)}")

    def _meet(self, repo: Repo, settings: LabelSettings, now: Timestamp) -> None:
        """A repository's first comment could show no tag without this read."""
        if self._is_stale(repo, now) and not self._graph.label_names(repo):
            try:
                self._read_labels(repo, settings, now)
            except ForgeError as error:
                log.warning("%s: the comment shows no tags: %s", repo.name, error)

    def _is_stale(self, repo: Repo, now: Timestamp) -> bool:
        return now - self._read_at.get(repo.key, 0) >= LABEL_CACHE_SECONDS

    def _read_labels(self, repo: Repo, settings: LabelSettings, now: Timestamp) -> list[str]:
        labels = self._forge.repo_labels(repo)
        self._graph.put_label_descriptions(repo, labels)
        self._read_at[repo.key] = now
        # A person may have created it, or an attempt that died before it could say so.
        if any(label.name.casefold() == settings.in_depth_label.casefold() for label in labels):
            self._own.put(self._tenant, repo, settings.in_depth_label)
        return [label.name for label in labels]
