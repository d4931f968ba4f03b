"""Labels for one tenant: the forecast before the comment is written, and all the rest after it."""

import logging
from dataclasses import replace

from coralbot.bot.decisions import Facts
from coralbot.bot.label_decisions import LabelFacts, decide_labels, wanted_labels
from coralbot.bot.messages import IN_DEPTH_DESCRIPTION
from coralbot.config import LabelSettings
from coralbot.domain import DAY, Change, Plan, PullRequest, Repo, Timestamp
from coralbot.domain.requests import Forecast, Term
from coralbot.forges.protocol import Forge, ForgeError
from coralbot.models.labels.labeller import Labeller
from coralbot.storage.instance import Instance
from coralbot.storage.tenants import Tenant

log = logging.getLogger(__name__)

DESCRIPTIONS_LAST = DAY


class Labelling:
    def __init__(self, tenant: Tenant, forge: Forge, instance: Instance, settings: LabelSettings) -> None:
        self._tenant = tenant.name
        self._graph = tenant.graph
        self._labeller = Labeller(tenant)
        self._forge = forge
        self._own = instance.own_labels
        self._failures = instance.forecast_failures
        self._settings = settings
        self._read_at: dict[str, Timestamp] = {}

    def forecast(self, change: Change, now: Timestamp) -> Forecast:
        """Empty where labelling is off or the model fails, since the comment is waiting."""
        if not self._settings.enabled:
            return Forecast()
        try:
            if self._labeller.tags():
                self._meet(change.repo, now)
            forecast = self._labeller.forecast(change) or Forecast()
        except Exception as error:
            log.exception("%s#%d: no forecast", change.repo.name, change.number)
            self._failures.put(self._tenant, f"{type(error).__name__}: {error}")
            return Forecast()
        self._failures.clear(self._tenant)
        return replace(forecast, tags=tuple(tag for tag in forecast.tags if self._settings.is_tag(tag[0])))

    def showable(self, forecast: Forecast, repo: Repo) -> Forecast:
        """One model serves all of a tenant's repositories, and the others' labels may be private."""
        names = {name.casefold() for name in self._graph.label_names(repo)}
        return replace(forecast, tags=tuple(tag for tag in forecast.tags if tag[0].casefold() in names))

    def update(self, facts: Facts, forecast: Forecast, now: Timestamp) -> list[str]:
        """Record who applied the pull request's labels, and add those that are due. Returns them."""
        pull, change = facts.pull, facts.pull.change
        wanted = wanted_labels(facts, forecast, self._settings, now)
        edits = pull.label_edits
        if not wanted and not self._is_stale(change.repo, now):
            return []
        existing = self._read_labels(change.repo, now)
        has_had = self._own.has_had(change.repo, self._settings.in_depth_label)
        return self._apply(pull, decide_labels(wanted, LabelFacts(existing, edits, has_had), self._settings))

    def _apply(self, pull: PullRequest, plan: Plan) -> list[str]:
        added = list(plan.labels)
        if added:
            self._forge.add_labels(pull, added)
        if plan.new_label:
            is_created = self._forge.create_label(
                pull.change.repo, Term(plan.new_label, IN_DEPTH_DESCRIPTION)
            )
            self._own.put(pull.change.repo, plan.new_label)
            if is_created:
                self._forge.add_labels(pull, [plan.new_label])
                added.append(plan.new_label)
        return added

    def _meet(self, repo: Repo, now: Timestamp) -> None:
        """A repository's first comment could show no tag without this read."""
        if self._is_stale(repo, now) and not self._graph.label_names(repo):
            try:
                self._read_labels(repo, now)
            except ForgeError as error:
                log.warning("%s: the comment shows no tags: %s", repo.name, error)

    def _is_stale(self, repo: Repo, now: Timestamp) -> bool:
        return now - self._read_at.get(repo.key, 0) >= DESCRIPTIONS_LAST

    def _read_labels(self, repo: Repo, now: Timestamp) -> list[str]:
        labels = self._forge.repo_labels(repo)
        self._graph.put_label_descriptions(repo, labels)
        self._read_at[repo.key] = now
        # A person may have created it, or an attempt that died before it could say so.
        if any(label.name.casefold() == self._settings.in_depth_label.casefold() for label in labels):
            self._own.put(repo, self._settings.in_depth_label)
        return [label.name for label in labels]
