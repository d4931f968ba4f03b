"""Forecasting a pull request's labels, and deciding which to add."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from coralbot.bot.context import PullContext
from coralbot.bot.writer import Plan
from coralbot.config import LabelSettings
from coralbot.domain import DAY, LabelEdit, Repo, Timestamp, UserError
from coralbot.domain.labels import Forecast
from coralbot.forges.errors import ForgeError
from coralbot.forges.protocol import Forge
from coralbot.models.labels.answers import as_labels, is_same_label
from coralbot.models.labels.labeller import Labeller
from coralbot.storage.data_folder import Tenant
from coralbot.storage.state import BotState

log = logging.getLogger(__name__)

LABEL_CACHE_SECONDS = DAY


class LabelPlanner:
    """Forecasts labels for one tenant's pull requests, and plans which to add."""

    def __init__(self, tenant: Tenant, forge: Forge, state: BotState) -> None:
        self._tenant = tenant.name
        self._graph = tenant.graph
        self._labeller = Labeller(tenant)
        self._forge = forge
        self._state = state
        self._read_at: dict[str, Timestamp] = {}

    def forecast(self, context: PullContext) -> Forecast:
        """Run the label model. If it fails the forecast is empty, since the comment is waiting."""
        change, settings = context.pull.change, context.settings.labels
        if not settings.enabled:
            return Forecast()
        try:
            forecast = self._labeller.forecast(change) or Forecast()
            tags = as_labels(forecast.tags, self._known_labels(context)) if forecast.tags else ()
        except Exception as error:
            log.exception("%s#%d: no forecast", change.repo.name, change.number)
            self._state.forecast_failures.put(self._tenant, f"{type(error).__name__}: {error}")
            return Forecast()
        self._state.forecast_failures.clear(self._tenant)
        return replace(forecast, tags=tuple(tag for tag in tags if settings.is_tag(tag[0])))

    def model_name(self, repo: Repo) -> str | None:
        """The name of the bundle that answers in this repository."""
        try:
            model, _ = self._labeller.serving(repo)
        except UserError:  # The forecast reports the damage.
            return None
        return model.bundle if model else None

    def with_own_tags(self, forecast: Forecast, repo: Repo) -> Forecast:
        """Keep only this repository's labels. One model serves several, and the others' may be private."""
        names = {name.casefold() for name in self._graph.label_names(repo)}
        return replace(forecast, tags=tuple(tag for tag in forecast.tags if tag[0].casefold() in names))

    def plan(self, context: PullContext, forecast: Forecast) -> Plan:
        """Plan the labels to add, from the repository's labels as they are now."""
        wanted, settings = wanted_labels(context, forecast), context.settings.labels
        if not wanted and not self._is_stale(context):
            return Plan()
        existing = self._read_labels(context)
        has_had = self._state.own_labels.has_had(context.pull.change.repo, settings.in_depth_label)
        return plan_labels(wanted, LabelFacts(existing, context.pull.label_edits, has_had), settings)

    def _known_labels(self, context: PullContext) -> list[str]:
        """The repository's stored labels. They are read now if there are none, for its first comment."""
        repo = context.pull.change.repo
        if self._is_stale(context) and not self._graph.label_names(repo):
            try:
                self._read_labels(context)
            except ForgeError as error:
                log.warning("%s: the comment shows no tags: %s", repo.name, error)
        return self._graph.label_names(repo)

    def _is_stale(self, context: PullContext) -> bool:
        return context.now - self._read_at.get(context.pull.change.repo.key, 0) >= LABEL_CACHE_SECONDS

    def _read_labels(self, context: PullContext) -> list[str]:
        repo, in_depth = context.pull.change.repo, context.settings.labels.in_depth_label
        labels = self._forge.repo_labels(repo)
        self._graph.put_label_descriptions(repo, labels)
        self._read_at[repo.key] = context.now
        # A person may have created it, or an attempt that crashed before it could record that.
        if any(label.name.casefold() == in_depth.casefold() for label in labels):
            self._state.own_labels.put(self._tenant, repo, in_depth)
        return [label.name for label in labels]


@dataclass(frozen=True)
class LabelFacts:
    """The repository's labels as they are now, and the pull request's label events."""

    existing: Sequence[str]
    edits: Sequence[LabelEdit]
    has_had_in_depth: bool


def wanted_labels(context: PullContext, forecast: Forecast) -> list[str]:
    """The labels that the forecast and the settings call for, on a pull request whose review is starting."""
    change, settings = context.pull.change, context.settings.labels
    if not context.is_starting:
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


def plan_labels(wanted: Sequence[str], facts: LabelFacts, settings: LabelSettings) -> Plan:
    """Plan the wanted labels, except any that the pull request has ever had, whoever changed it."""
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
