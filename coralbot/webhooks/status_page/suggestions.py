"""The page of recent suggestions, and the page that explains one pull request."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from flask import abort, request

from coralbot.config import Settings
from coralbot.domain import Repo, UserError
from coralbot.domain.state import Decision
from coralbot.operations.explain import explain_pull, explain_url
from coralbot.storage.read_only import ReadOnlyData
from coralbot.storage.state.decision_log import RecentPull
from coralbot.webhooks.status_page.rendering import render

PULLS_PER_PAGE = 25
MAX_NUMBER = 2**63 - 1

_HAS_COMMENT = {"comments": True, "quiet": False}


@dataclass(frozen=True)
class PullRow:
    """One pull request. `comment` is the decision that wrote its comment, or would have in shadow mode."""

    repo: Repo
    number: int
    title: str
    latest: Decision | None
    comment: Decision | None

    @classmethod
    def of(cls, read: ReadOnlyData, tenant: str, repo: Repo, number: int, decisions: list[Decision]) -> Self:
        with read.tenant(tenant) as data:
            change = data.graph.change(repo, number)
        # A write that failed leaves its text on record, but no action.
        written = [each for each in decisions if each.comment and (each.actions or not each.failure)]
        latest, comment = (each[-1] if each else None for each in (decisions, written))
        return cls(repo, number, change.title if change else "", latest, comment)


def pull_rows(read: ReadOnlyData, pulls: Sequence[RecentPull]) -> list[PullRow]:
    """Return a row for each pull request whose repository has not been purged."""
    return [
        PullRow.of(read, each.tenant, each.repo, number, read.state.decisions.about(key, number))
        for _, key, number in pulls
        if (each := read.listing(key))
    ]


def suggestions(read: ReadOnlyData, settings: Settings) -> str:
    key, show, before = request.args.get("repo") or None, request.args.get("show", ""), _number("before")
    listing = read.listing(key) if key else None
    if key and listing is None:
        abort(404, "The bot knows no such repository.")
    pulls = read.recent.newest(PULLS_PER_PAGE + 1, before, key, _HAS_COMMENT.get(show))
    return render(
        "suggestions",
        pulls=pull_rows(read, pulls[:PULLS_PER_PAGE]),
        repo=listing.repo if listing else None,
        show=show if show in _HAS_COMMENT else "",
        is_first=before is None,
        older=pulls[-2].place if len(pulls) > PULLS_PER_PAGE else None,
    )


def pull(read: ReadOnlyData, settings: Settings) -> str:
    if "url" in request.args:
        try:
            found = explain_url(request.args["url"], read.queue, read.state)
        except UserError as error:
            abort(404, str(error))
    elif (listing := read.listing(request.args.get("repo", ""))) and (number := _number("number")):
        found = explain_pull(listing, number, read.queue, read.state)
    else:
        abort(404, "The bot knows no such pull request.")
    row = PullRow.of(read, found.tenant, found.repo, found.number, found.decisions)
    return render("pull", explanation=found, pull=row)


def _number(name: str) -> int | None:
    number = request.args.get(name, 0, type=int)
    return number if 0 < number <= MAX_NUMBER else None
