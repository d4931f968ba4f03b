"""The page of recent suggestions, and the page that explains one pull request."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Self

from flask import abort, request
from flask.typing import ResponseReturnValue

from coralbot.config import Settings
from coralbot.domain import DAY, Change, ForgeKind, Repo, Timestamp, UserError
from coralbot.domain.state import Decision
from coralbot.operations.explain import explain_pull, explain_url
from coralbot.storage.read_only import ReadOnlyData
from coralbot.storage.state.decision_log import RETENTION_SECONDS, RecentPull
from coralbot.storage.state.schema import PullKey
from coralbot.webhooks.status_page.rendering import render

PULLS_PER_PAGE = 25
MAX_NUMBER = 2**63 - 1

_HAS_COMMENT = {"comments": True, "quiet": False}


@dataclass(frozen=True)
class PullRow:
    """One pull request. `comment` is the decision that wrote its comment, or would have in shadow mode."""

    repo: Repo
    number: int
    change: Change | None
    latest: Decision | None
    comment: Decision | None
    quiet: str | None
    """The latest rule that kept the bot quiet."""
    is_deleted: bool

    @property
    def title(self) -> str:
        return self.change.title if self.change else ""

    @classmethod
    def of(cls, read: ReadOnlyData, tenant: str, repo: Repo, number: int, decisions: list[Decision]) -> Self:
        with read.tenant(tenant) as data:
            change = data.graph.change(repo, number)
        key, newest_first = PullKey(tenant, repo.key, number), decisions[::-1]
        # A write that failed leaves its text on record, but no action.
        written = [each for each in newest_first if each.comment and (each.actions or not each.failure)]
        posted = [each for each in written if not each.is_shadow]
        return cls(
            repo,
            number,
            change,
            latest=next(iter(newest_first), None),
            comment=next(iter(posted or written), None),
            quiet=next((each.quiet for each in newest_first if each.quiet), None),
            is_deleted=read.state.comments.get(key, is_shadow=False).is_deleted,
        )


@dataclass(frozen=True)
class Reviewer:
    """Someone who reviewed a pull request, with their latest verdict and their place among those named."""

    login: str
    first_at: Timestamp
    verdict: str
    place: int | None


def pull_rows(
    read: ReadOnlyData, pulls: Sequence[RecentPull], skipped_tenants: Container[str | None] = ()
) -> list[PullRow]:
    """Return a row for each pull request whose repository has not been purged."""
    return [
        PullRow.of(read, each.tenant, each.repo, number, read.state.decisions.about(key, number))
        for _, key, number in pulls
        if (each := read.listing(key)) and each.tenant not in skipped_tenants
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


def pull(read: ReadOnlyData, settings: Settings) -> ResponseReturnValue:
    url = request.args.get("url")
    if url is not None:
        try:
            found = explain_url(url, read.queue, read.state)
        except UserError as error:
            return render("pull_not_found", cause=str(error), url=url), 404
    elif (listing := read.listing(request.args.get("repo", ""))) and (number := _number("number")):
        found = explain_pull(listing, number, read.queue, read.state)
    else:
        return render("pull_not_found", cause="The bot knows no such pull request.", url=""), 404
    row = PullRow.of(read, found.tenant, found.repo, found.number, found.decisions)
    forge = settings.github if found.tenant.startswith(ForgeKind.GITHUB) else settings.gitlab
    return render(
        "pull",
        explanation=found,
        pull=row,
        reviewers=_reviewers(row),
        names=read.queue.repos.tenant_names(),
        url=url or "",
        watched=read.queue.repos.by_key(found.repo.key),
        backfill=read.queue.backfills.get(found.tenant, found.repo),
        is_polling=forge is not None and (forge.polling or not forge.takes_webhooks),
        sweep_seconds=settings.watching.sweep_seconds,
        retention_days=RETENTION_SECONDS // DAY,
    )


def _reviewers(row: PullRow) -> list[Reviewer]:
    """Return who reviewed the pull request, earliest first."""
    if row.change is None:
        return []
    named = row.comment.named if row.comment else []
    places = {each.key: place for place, each in enumerate(named, 1)}
    verdicts = {each.user.key: each.state for each in sorted(row.change.reviews, key=lambda each: each.at)}
    return [
        Reviewer(person.login, at, verdicts[person.key].replace("_", " ").lower(), places.get(person.key))
        for person, at in row.change.reviewers.items()
    ]


def _number(name: str) -> int | None:
    number = request.args.get(name, 0, type=int)
    return number if 0 < number <= MAX_NUMBER else None
