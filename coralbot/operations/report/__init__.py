"""The outcome report: the experiment's result, and one period's figures beside those of the one before."""

from collections.abc import Sequence
from dataclasses import dataclass

from coralbot.domain import Change, Timestamp
from coralbot.operations.report.experiment import Experiment, analyse
from coralbot.operations.report.figures import Figures, ReportData, compute_figures
from coralbot.operations.report.history import Period, read_history
from coralbot.storage.data_folder import Tenant
from coralbot.storage.state import BotState


@dataclass(frozen=True)
class OutcomeReport:
    """`tenant` is None where it covers several."""

    tenant: str | None
    tenants: list[str]
    repository: str | None
    experiment: Experiment | None
    period: Figures
    previous: Figures


def outcome_report(
    tenants: Sequence[Tenant],
    state: BotState,
    repo: str | None,
    period: Period,
    entered: Period,
    now: Timestamp,
) -> OutcomeReport:
    """Report on a period, and on the pull requests that entered the experiment in another.

    Every outcome known by `now` counts, even those that came later than the period.
    """
    names = [tenant.name for tenant in tenants]
    data = _read_data(tenants, state, repo, Period(period.previous.since, period.until))
    return OutcomeReport(
        names[0] if len(names) == 1 else None,
        names,
        repo,
        analyse(data.pulls.values(), entered, now),
        compute_figures(data, period, now),
        compute_figures(data, period.previous, now),
    )


def _read_data(tenants: Sequence[Tenant], state: BotState, repo: str | None, span: Period) -> ReportData:
    suggestions = [
        each for tenant in tenants for each in state.suggestions.of_tenant(tenant.name, span.since)
    ]
    abstentions = [each for tenant in tenants for each in state.abstentions.of_tenant(tenant.name)]
    labels = [each for tenant in tenants for each in state.added_labels.of_tenant(tenant.name)]
    acted_on = {
        (each.repo, each.number)
        for rows in (suggestions, abstentions, labels)
        for each in rows
        if each.at in span
    }

    def is_wanted(change: Change) -> bool:
        return (
            (change.repo.key, change.number) in acted_on
            or change.created_at in span
            or any(review.at in span for review in change.reviews)
        )

    pulls = read_history(tenants, state, repo, Period(0, span.until), is_wanted).pulls
    return ReportData(
        pulls,
        [each for each in abstentions if (each.repo, each.number) in pulls],
        [each for each in labels if (each.repo, each.number) in pulls],
    )
