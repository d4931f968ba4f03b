"""Forecasting a pull request's labels, and deciding which to add and withdraw."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from coralbot.bot.context import PullContext
from coralbot.bot.label_events import read_labels
from coralbot.bot.writer import Plan
from coralbot.config import LabelSettings
from coralbot.domain import DAY, Label, LabelEdit, Repo, Timestamp, UserError
from coralbot.domain.labels import Forecast
from coralbot.forges.errors import ForgeError
from coralbot.forges.protocol import Forge
from coralbot.models.labels.answers import as_labels, group_of, is_allowed, is_same_label
from coralbot.models.labels.labeller import Labeller
from coralbot.storage.data_folder import Tenant
from coralbot.storage.graph.labels import LabelNames, label_names_of, recent_labels
from coralbot.storage.state import BotState

log = logging.getLogger(__name__)

LABEL_CACHE_SECONDS = DAY
MAX_CHANGES_FOR_GROUPS = 200
# A group takes several labels if at least this share of the changes that have one have more.
MIN_SHARE_WITH_SEVERAL = 0.2
# So that an author cannot make the bot add and withdraw a label without end.
MAX_WITHDRAWALS = 2

Tags = tuple[tuple[str, float], ...]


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
            tags = self._as_repo_labels(forecast.tags, context) if forecast.tags else ()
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
        """Plan the labels to add and withdraw, from the repository's labels as they are now."""
        repo, settings = context.pull.change.repo, context.settings.labels
        stale = stale_labels(context, forecast)
        is_any_wanted = wanted_labels(context, forecast, label_names_of(self._graph, repo))
        if not is_any_wanted and not self._is_stale(context):
            return Plan(stale_labels=stale)
        existing = self._read_labels(context)

        # That reading may have shown a rename.
        names = label_names_of(self._graph, repo)
        forecast = replace(forecast, tags=_renamed(forecast.tags, names, context.now))
        edits = [replace(x, name=names.current(x.name, context.now)) for x in context.pull.label_edits]

        wanted = wanted_labels(context, forecast, names)
        if rivals := rival_labels(wanted, context.pull.change.labels, forecast):
            several = groups_with_several(recent_labels(self._graph, repo, MAX_CHANGES_FOR_GROUPS), forecast)
            wanted = [name for name in wanted if name not in rivals or group_of(name) in several]
        has_had = self._state.own_labels.has_had(repo, settings.in_depth_label)
        plan = plan_labels(wanted, LabelFacts(existing, edits, has_had), settings)
        return replace(plan, stale_labels=stale)

    def _as_repo_labels(self, tags: Tags, context: PullContext) -> Tags:
        """Rename the model's tags to the repository's labels, which are read now for its first comment."""
        repo = context.pull.change.repo
        if self._is_stale(context) and not self._graph.label_names(repo):
            try:
                self._read_labels(context)
            except ForgeError as error:
                log.warning("%s: the comment shows no tags: %s", repo.name, error)
        names, (model, _) = label_names_of(self._graph, repo), self._labeller.serving(repo)
        renamed = _renamed(tags, names, model.created_at if model else 0)
        return as_labels(renamed, self._graph.label_names(repo))

    def _is_stale(self, context: PullContext) -> bool:
        return context.now - self._read_at.get(context.pull.change.repo.key, 0) >= LABEL_CACHE_SECONDS

    def _read_labels(self, context: PullContext) -> list[str]:
        repo, in_depth = context.pull.change.repo, context.settings.labels.in_depth_label
        names = read_labels(self._forge, self._graph, repo, context.now)
        self._read_at[repo.key] = context.now
        # A person may have created it, or an attempt that crashed before it could record that.
        if in_depth.casefold() in map(str.casefold, names):
            self._state.own_labels.put(self._tenant, repo, in_depth)
        return names


def _renamed(tags: Tags, names: LabelNames, named_at: Timestamp) -> Tags:
    return tuple((names.current(name, named_at), chance) for name, chance in tags)


@dataclass(frozen=True)
class LabelFacts:
    """The repository's labels as they are now, and the pull request's label events."""

    existing: Sequence[str]
    edits: Sequence[LabelEdit]
    has_had_in_depth: bool


def wanted_labels(context: PullContext, forecast: Forecast, names: LabelNames) -> list[str]:
    """The labels that the forecast and the settings call for, on a pull request whose review is starting."""
    change, settings = context.pull.change, context.settings.labels
    if not context.is_starting:
        return []
    present = {label.name.casefold() for label in change.labels}
    wanted = [
        name
        for name, chance in forecast.tags
        if chance >= settings.tag_threshold
        and is_allowed(names.every_name(name), settings)
        and name.casefold() not in present
    ]
    in_depth = names.current(settings.in_depth_label, context.now)
    light = names.current(settings.light_label(change.repo.name), context.now)
    # The bot withdraws neither of these, so it must not add the opposite of what is there.
    if forecast.necessity is not None and not present & {in_depth.casefold(), light.casefold()}:
        if in_depth and forecast.necessity >= settings.in_depth_threshold:
            wanted.append(in_depth)
        elif light and forecast.necessity <= settings.light_threshold:
            wanted.append(light)
    return wanted


def stale_labels(context: PullContext, forecast: Forecast) -> tuple[str, ...]:
    """Return the bot's own tags that have become too unlikely to show, while nobody has reviewed."""
    settings, pull = context.settings.labels, context.pull
    if context.reviewers:
        return ()
    threshold = min(settings.show_threshold, settings.tag_threshold)
    unlikely = {name for name, chance in forecast.tags if chance < threshold}
    # After a rename that was never seen, `is_ours` is a guess. The label's own event is certain.
    added = {edit.name for edit in pull.label_edits if edit.is_ours}
    return tuple(each.name for each in pull.change.labels if each.is_ours and each.name in unlikely & added)


def rival_labels(wanted: Sequence[str], present: Sequence[Label], forecast: Forecast) -> set[str]:
    """Return the wanted tags in whose group someone else has already chosen a label."""
    tags = {name for name, _ in forecast.tags}
    chosen = _groups_chosen(present, tags)
    return {name for name in wanted if name in tags and group_of(name) in chosen}


def groups_with_several(history: Sequence[Sequence[Label]], forecast: Forecast) -> set[str]:
    """Return the groups from which people often put more than one label on a change."""
    tags = {name for name, _ in forecast.tags}
    counts = [Counter(_groups_chosen(labels, tags)) for labels in history]
    used = Counter(group for count in counts for group in count)
    several = Counter(group for count in counts for group in count if count[group] > 1)
    return {group for group in several if several[group] >= MIN_SHARE_WITH_SEVERAL * used[group]}


def _groups_chosen(labels: Sequence[Label], tags: Collection[str]) -> list[str]:
    """Return the group of each label that is not the bot's. One with no prefix counts only if it is a tag."""
    theirs = (label.name for label in labels if not label.is_ours)
    return [group_of(name) for name in theirs if group_of(name) or name in tags]


def plan_labels(wanted: Sequence[str], facts: LabelFacts, settings: LabelSettings) -> Plan:
    """Plan the wanted labels, except any that the pull request has had, unless the bot withdrew it."""
    withdrawals = Counter(edit.name for edit in facts.edits if edit.is_ours and edit.is_removal)
    may_return = {name for name, count in withdrawals.items() if count < MAX_WITHDRAWALS}
    touched = {edit.name for edit in facts.edits if not (edit.is_ours and edit.name in may_return)}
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
