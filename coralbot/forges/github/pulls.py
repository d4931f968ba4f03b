"""One pull request's current state and its notes, by REST requests that are sent together."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any
from urllib.parse import quote

import msgspec

from coralbot.domain import Change, Note, Person, PullRequest, Repo
from coralbot.domain.pulls import NoteKind
from coralbot.forges.content import has_same_files, may_hold_a_command, with_files_of
from coralbot.forges.errors import ForgeError, Intercepted, Refused
from coralbot.forges.github import queries, schemas
from coralbot.forges.github.changes import (
    PullParts,
    is_by_outsider,
    to_change,
    to_label_edits,
    to_people,
    to_person,
    to_repo,
)
from coralbot.forges.github.names import issue_key
from coralbot.forges.github.rest import DiffUnavailable, Rest
from coralbot.forges.http import PAGE_SIZE, host_of, later_pages, seconds, together

MAX_NODES = 100
# GitHub sometimes stamps a new comment with two different times.
MAX_STAMP_GAP_SECONDS = 2


MAX_FILES = 3_000
MAX_DIFF_WAIT_SECONDS = 30


def to_notes(repo: Repo, parts: PullParts, our_login: str) -> tuple[Note, ...]:
    """The published notes, oldest first."""
    return tuple(note for note, _ in _with_sources(repo, parts, our_login))


def with_verified_edits(rest: Rest, repo: Repo, parts: PullParts, our_login: str) -> tuple[Note, ...]:
    """Return the notes from REST's replies, asking GraphQL whether any command among them was edited.

    REST shows no edit of a review summary, and a comment's time also moves when its review is submitted.
    """
    notes = _with_sources(repo, parts, our_login)
    in_doubt = {
        note: source
        for note, source in notes
        if (note.is_edited or note.kind is NoteKind.REVIEW_SUMMARY) and may_hold_a_command(note)
    }
    # Members' notes go last, so that outsiders' notes cannot crowd them out.
    asked = sorted(in_doubt, key=lambda note: not note.is_by_outsider)[-MAX_NODES:]
    edits = _get_edits(rest, [in_doubt[note].node_id for note in asked]) if asked else {}
    return tuple(
        replace(note, is_edited=edits.get(source.node_id, _may_be_edited(source)))
        if note in in_doubt
        else note
        for note, source in notes
    )


def _with_sources(repo: Repo, parts: PullParts, our_login: str) -> list[tuple[Note, schemas.Note]]:
    notes = []
    for kind, source, created_at, updated_at in _published(parts):
        author = to_person(source.user, repo.host)
        note = Note(
            id=int(source.id),
            body=source.body or "",
            is_ours=author is not None and author.is_bot and author.login.lower() == our_login.lower(),
            author=author,
            at=seconds(created_at),
            is_edited=source.edited_at is not None or updated_at not in (None, created_at),
            kind=kind,
            is_by_outsider=is_by_outsider(repo, source),
        )
        notes.append((note, source))
    return sorted(notes, key=lambda pair: (pair[0].at, pair[0].id))


def _published(parts: PullParts) -> Iterator[tuple[NoteKind, schemas.Note, datetime, datetime | None]]:
    for kind, comments in ((NoteKind.CONVERSATION, parts.conversation), (NoteKind.DIFF, parts.inline)):
        for comment in comments:
            if comment.state != "PENDING":
                yield kind, comment, comment.created_at, comment.updated_at
    for review in parts.reviews:
        if review.body and review.submitted_at and review.state != "PENDING":
            yield NoteKind.REVIEW_SUMMARY, review, review.submitted_at, None


def _get_edits(rest: Rest, node_ids: list[str]) -> dict[str, bool]:
    """Whether each was edited, as far as GraphQL will tell."""
    try:
        nodes = rest.query(queries.EDITS, {"ids": node_ids}, may_be_hidden=("nodes",))["nodes"]
    except (Refused, Intercepted):
        return {}
    return {node["id"]: node["lastEditedAt"] is not None for node in nodes if node}


def _may_be_edited(source: schemas.Note) -> bool:
    if isinstance(source, schemas.Comment) and source.updated_at:
        return (source.updated_at - source.created_at).total_seconds() > MAX_STAMP_GAP_SECONDS
    return True


def get_pull(
    rest: Rest, repo: Repo, number: int, stored: Change | None = None, may_reuse_files: bool = False
) -> tuple[schemas.Pull, PullParts]:
    """Fetch a pull request and its lists. One that is not stored seldom has inline comments to ask for."""
    as_pull, as_issue = (f"/repos/{repo.name}/{folder}/{number}" for folder in ("pulls", "issues"))

    def get_files_page(page: int) -> list[schemas.File]:
        return rest.get(f"{as_pull}/files", list[schemas.File], {"per_page": PAGE_SIZE, "page": page})

    def get_inline() -> list[schemas.Comment]:
        return rest.get_all(f"{as_pull}/comments", list[schemas.Comment])

    pull, files, reviews, inline, conversation, events = together(
        lambda: _get_summary(rest, repo, number),
        lambda: _unless_too_large(lambda: get_files_page(1)),
        lambda: rest.get_all(f"{as_pull}/reviews", list[schemas.Review]),
        lambda: get_inline() if stored else [],
        lambda: rest.get_all(f"{as_issue}/comments", list[schemas.Comment]),
        lambda: rest.get_all(f"{as_issue}/events", list[schemas.IssueEvent]),
    )
    if files == [] and _may_get_a_diff(pull):
        raise ForgeError(f"GitHub has not yet made the diff of {pull.base.repo.full_name}#{number}")
    files_from = None
    if files and len(files) == PAGE_SIZE:
        paths = [file.filename for file in files]
        if may_reuse_files and has_same_files(stored, pull.head.sha, pull.base.ref, paths):
            files_from = stored
        else:
            files = _unless_too_large(
                lambda: [*files, *later_pages(get_files_page, PAGE_SIZE, pull.changed_files, MAX_FILES)]
            )
    return pull, PullParts(
        files=files or [],
        reviews=reviews,
        inline=inline if stored or pull.review_comments == 0 else get_inline(),
        conversation=conversation,
        labels=pull.labels,
        events=events,
        linked=_get_links(rest, pull) if any(each.event == "connected" for each in events) else [],
        files_from=files_from,
    )


def _get_summary(rest: Rest, repo: Repo, number: int) -> schemas.Pull:
    pull = rest.get(f"/repos/{repo.name}/pulls/{number}", schemas.Pull)
    check_identity(repo, pull.base.repo)
    return pull


def check_identity(repo: Repo, found: schemas.Repository) -> None:
    """Raise `Refused` if the name has led to a different repository."""
    if repo.id not in (None, found.id):
        raise Refused(f"{repo.name} is now the name of another repository", 404)


def get_files(rest: Rest, repo_name: str, number: int) -> list[schemas.File] | None:
    """Fetch the changed files, or return None if GitHub finds the diff too large."""
    path = f"/repos/{repo_name}/pulls/{number}/files"
    return _unless_too_large(lambda: rest.get_all(path, list[schemas.File]))


def _unless_too_large(fetch: Callable[[], list[schemas.File]]) -> list[schemas.File] | None:
    try:
        return fetch()
    except Refused as refusal:
        if refusal.status == 422 or isinstance(refusal, DiffUnavailable):
            return None
        raise


def to_pull_request(pull: schemas.Pull, parts: PullParts, notes: Sequence[Note]) -> PullRequest:
    host = host_of(pull.html_url)
    owner = pull.base.repo.full_name.partition("/")[0]
    count = min(len(parts.files_from.files), MAX_FILES) if parts.files_from else len(parts.files)
    return PullRequest(
        change=with_files_of(parts.files_from, to_change(to_repo(pull.base.repo, host), pull, parts)),
        url=pull.html_url,
        notes=tuple(notes),
        label_edits=to_label_edits(parts.events, host),
        requested=to_people(pull.requested_reviewers or (), host),
        requested_teams=tuple(f"@{owner}/{team.slug}" for team in pull.requested_teams or ()),
        is_partial=count in (0, MAX_FILES) and pull.changed_files > count,
        is_locked=pull.locked or pull.base.repo.archived,
    )


def key_of(issue: dict[str, Any]) -> str:
    return issue_key(issue["repository"]["nameWithOwner"], issue["number"])


def closing_issues(pull: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the issues in a reply about a pull request, except those that the token may not see."""
    return list(filter(None, (pull.get("closingIssuesReferences") or {}).get("nodes") or []))


def linked_keys(pull: dict[str, Any]) -> list[str]:
    return list(map(key_of, closing_issues(pull)))


def co_authors_in(pull: dict[str, Any], host: str) -> tuple[Person, ...]:
    """Return the authors and committers of the first 100 commits, from a reply about a pull request."""
    nodes = (pull.get("commits") or {}).get("nodes") or []
    commits = [node["commit"] for node in nodes if node and node["commit"]["parents"]["totalCount"] < 2]
    actors = [actor for each in commits for actor in (*(each["authors"]["nodes"] or []), each["committer"])]
    users = msgspec.convert([actor["user"] for actor in actors if actor], list[schemas.User | None])
    return to_people(users, host)


def requires_code_owners(rest: Rest, repo: Repo, number: int, branch: str) -> bool:
    """Whether a ruleset or a classic protection rule asks for code owners' approval."""
    in_ruleset, pull = together(
        lambda: _has_ruleset_for_owners(rest, repo, branch),
        lambda: query_pull(rest, queries.PROTECTION, repo.name, number),
    )
    rule = (pull.get("baseRef") or {}).get("refUpdateRule") or {}
    return bool(in_ruleset or rule.get("requiresCodeOwnerReviews"))


def _has_ruleset_for_owners(rest: Rest, repo: Repo, branch: str) -> bool:
    path = f"/repos/{repo.name}/rules/branches/{quote(branch, safe='')}"
    # An older server, or a plan without rulesets, refuses.
    with suppress(Refused):
        rules = rest.get_all(path, list[schemas.Rule])
        return any(rule.parameters and rule.parameters.require_code_owner_review for rule in rules)
    return False


def _may_get_a_diff(pull: schemas.Pull) -> bool:
    """Whether the diff may still be on its way. A draft is read again when it is ready."""
    is_new = abs(time.time() - seconds(pull.created_at)) < MAX_DIFF_WAIT_SECONDS
    return is_new and pull.state == "open" and not pull.draft


def _get_links(rest: Rest, pull: schemas.Pull) -> list[str]:
    """Fetch the issues linked in the sidebar, which only GraphQL names."""
    return linked_keys(query_pull(rest, queries.LINKS, pull.base.repo.full_name, pull.number))


def query_pull(rest: Rest, query: str, repo_name: str, number: int) -> dict[str, Any]:
    """Run a GraphQL query about one pull request. The result is empty if GitHub refuses."""
    owner, name = repo_name.split("/")
    try:
        answer = rest.graphql(query, {"owner": owner, "name": name, "number": number})
    except (Refused, Intercepted):
        return {}
    return ((answer.data or {}).get("repository") or {}).get("pullRequest") or {}
