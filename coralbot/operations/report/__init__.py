"""The outcome report: the figures of one period beside those of the period before."""

from dataclasses import dataclass
from functools import cache
from itertools import takewhile

from coralbot.domain import Repo, Timestamp, UserError
from coralbot.operations.report.figures import Figures, Period, ReportData, compute_figures
from coralbot.storage.data_folder import Tenant
from coralbot.storage.graph import Graph
from coralbot.storage.state import BotState

MAX_NAMES_SHOWN = 20


@dataclass(frozen=True)
class OutcomeReport:
    tenant: str
    repository: str | None
    period: Figures
    previous: Figures


def outcome_report(
    tenant: Tenant, state: BotState, repo: str | None, period: Period, now: Timestamp
) -> OutcomeReport:
    """Report on a period, counting every outcome known by `now`, even those that came after it."""
    previous = period.previous
    with tenant.graph.snapshot():
        data = _read_data(tenant, state, repo, Period(previous.since, period.until))
        return OutcomeReport(
            tenant.name, repo, compute_figures(data, period, now), compute_figures(data, previous, now)
        )


def _read_data(tenant: Tenant, state: BotState, repo: str | None, span: Period) -> ReportData:
    graph, name = tenant.graph, tenant.name
    node_of = cache(graph.nodes.find_identity)
    chosen = None if repo is None else _repositories_named(graph, repo)
    suggestions, abstentions = state.suggestions.of_tenant(name), state.abstentions.of_tenant(name)
    labels = state.added_labels.of_tenant(name)
    acted_on = {
        (each.repo, each.number)
        for rows in (suggestions, abstentions, labels)
        for each in rows
        if each.at in span
    }
    changes = {
        (change.repo.key, change.number): change
        for change in takewhile(lambda change: change.created_at < span.until, graph.iter_changes())
        if chosen is None or node_of(change.repo) in chosen
        if (change.repo.key, change.number) in acted_on
        or change.created_at in span
        or any(review.at in span for review in change.reviews)
    }
    return ReportData(
        changes,
        [each for each in suggestions if (each.repo, each.number) in changes],
        [each for each in abstentions if (each.repo, each.number) in changes],
        [each for each in labels if (each.repo, each.number) in changes],
        node_of,
    )


def _repositories_named(graph: Graph, name: str) -> set[int]:
    repos = graph.nodes.identities(Repo)
    if found := {graph.nodes.find_identity(repo) for repo in repos if repo.name.lower() == name.lower()}:
        return found
    names = ", ".join(sorted({repo.name for repo in repos})[:MAX_NAMES_SHOWN]) or "none"
    raise UserError(f"There is no repository {name!r} in this tenant. It has: {names}.")
