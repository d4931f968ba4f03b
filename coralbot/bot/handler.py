"""One event, start to end: fetch, update the graph, decide, apply. Every step is safe to repeat."""

from collections.abc import Iterator
from itertools import islice

from coralbot.bot.decisions import Facts, decide, reason_for_quiet
from coralbot.bot.labelling import Labelling
from coralbot.config import Settings
from coralbot.domain import Event, Nominee, Plan, PullRequest, Repo, SubjectKind, Timestamp
from coralbot.domain.balance import RECENT, balance
from coralbot.domain.requests import Forecast
from coralbot.forges.protocol import Forge
from coralbot.models.reviewers.recommender import Recommender
from coralbot.storage.instance import Instance
from coralbot.storage.tenants import Tenant

MAX_NAMES = 3
# Each candidate costs one request to the forge.
MAX_CANDIDATES = 15


class Handler:
    """Handles one tenant's events."""

    def __init__(self, tenant: Tenant, forge: Forge, instance: Instance, settings: Settings) -> None:
        self._tenant = tenant.name
        self._graph = tenant.graph
        self._recommender = Recommender(tenant)
        self._labelling = Labelling(tenant, forge, instance, settings.labels)
        self._forge = forge
        self._comments = instance.comments
        self._named = instance.named
        self._settings = settings

    def handle(self, event: Event, now: Timestamp, may_forecast: bool = True) -> str:
        """Returns what was done, for the log."""
        if event.kind is SubjectKind.WORK_ITEM:
            return self._refresh_work_item(event.subject.lower())
        return self._pull_request_changed(event, now, may_forecast)

    def forget(self, repo: Repo | None) -> None:
        """Drop what is cached of one repository, or of all."""

    def _refresh_work_item(self, key: str) -> str:
        if not self._graph.has_work_item(key):
            return "skipped, as no pull request leads to it"
        self._graph.put_work_items(self._forge.work_items(key))
        return "recorded"

    def _pull_request_changed(self, event: Event, now: Timestamp, may_forecast: bool) -> str:
        pull = self._forge.pull_request(event.repo, event.number)
        self._graph.put_changes([pull.change])
        for link in pull.change.work_items:
            self._refresh_work_item(link.key)

        facts = Facts(pull, event.intent, self._comments.get(pull.change))
        if facts.comment and facts.comment.id != facts.posted_id:
            # An earlier attempt posted it, and died or lost the reply.
            self._comments.put(pull.change, facts.comment.id)
        is_due = may_forecast and not reason_for_quiet(facts)
        forecast = self._labelling.forecast(pull.change, now) if is_due else Forecast()
        outcome = self._comment(facts, self._labelling.showable(forecast, pull.change.repo), now)
        added = self._labelling.update(facts, forecast, now)
        return f"{outcome}; added {', '.join(added)}" if added else outcome

    def _comment(self, facts: Facts, forecast: Forecast, now: Timestamp) -> str:
        pull = facts.pull
        nominees = {} if reason_for_quiet(facts) else dict(islice(self._nominees(pull, now), MAX_NAMES))
        if nominees:
            self._named.put(self._tenant, pull.change, list(nominees), now)
        return self._apply(pull, decide(facts, list(nominees.values()), forecast, self._settings.labels))

    def _nominees(self, pull: PullRequest, now: Timestamp) -> Iterator[tuple[str, Nominee]]:
        """Best first, each with the key by which the graph knows them."""
        ranked = self._recommender.suggest(pull.change, now, MAX_CANDIDATES)
        times_named = self._named.elsewhere(self._tenant, pull.change, since=now - RECENT)
        for suggestion in balance(ranked, times_named, self._settings.reviewers.load_balancing):
            account = self._forge.account(pull.change.repo, suggestion.person)
            # Imported history may not have known that this login is a bot's, or the author's.
            if account and account.access and pull.change.is_peer(account.person):
                yield suggestion.person.key, Nominee(account, suggestion.probability, suggestion.reason)

    def _apply(self, pull: PullRequest, plan: Plan) -> str:
        if plan.comment is None:
            return f"recorded; wrote no comment, as {plan.quiet}"
        if plan.replaces is not None:
            self._forge.edit_comment(pull, plan.replaces, plan.comment)
            return "recorded; edited the comment"
        self._comments.put(pull.change, self._forge.post_comment(pull, plan.comment))
        return "recorded; posted a comment"
