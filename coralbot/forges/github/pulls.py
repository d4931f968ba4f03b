"""One pull request's current state, in as few REST requests as will do."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import msgspec

from coralbot.domain import Note, Person, PullRequest, Repo
from coralbot.forges.github import queries, schemas
from coralbot.forges.github.changes import (
    PullParts,
    to_change,
    to_label_edits,
    to_people,
    to_repo,
    to_request_edits,
)
from coralbot.forges.github.names import issue_key
from coralbot.forges.github.rest import DiffUnavailable, Rest
from coralbot.forges.http import host_of, seconds
from coralbot.forges.protocol import ForgeError, Intercepted, Refused

MAX_FILES = 3_000
MAX_DIFF_WAIT_SECONDS = 30


def get_pull(rest: Rest, repo: Repo, number: int) -> schemas.Pull:
    pull = rest.get(f"/repos/{repo.name}/pulls/{number}", schemas.Pull)
    check_identity(repo, pull.base.repo)
    return pull


def check_identity(repo: Repo, found: schemas.Repository) -> None:
    """Raise `Refused` if the name has led to a different repository."""
    if repo.id not in (None, found.id):
        raise Refused(f"{repo.name} is now the name of another repository", 404)


def get_files(rest: Rest, repo_name: str, number: int) -> list[schemas.File] | None:
    """Fetch the changed files, or return None if GitHub finds the diff too large."""
    try:
        return rest.get_all(f"/repos/{repo_name}/pulls/{number}/files", list[schemas.File])
    except Refused as refusal:
        if refusal.status == 422 or isinstance(refusal, DiffUnavailable):
            return None
        raise


def get_parts(rest: Rest, pull: schemas.Pull) -> PullParts:
    """Fetch a pull request's related lists, skipping those that must be empty."""
    name = pull.base.repo.full_name
    files = get_files(rest, name, pull.number)
    if files == [] and _may_get_a_diff(pull):
        raise ForgeError(f"GitHub has not yet made the diff of {name}#{pull.number}")
    as_pull, as_issue = (f"/repos/{name}/{folder}/{pull.number}" for folder in ("pulls", "issues"))
    # Nobody takes back a label or a review request within the second in which a pull request opens.
    has_past = pull.labels or pull.updated_at > pull.created_at
    events = rest.get_all(f"{as_issue}/events", list[schemas.IssueEvent]) if has_past else []
    has_inline = pull.review_comments != 0
    return PullParts(
        files=files or [],
        reviews=rest.get_all(f"{as_pull}/reviews", list[schemas.Review]),
        inline=rest.get_all(f"{as_pull}/comments", list[schemas.Comment]) if has_inline else [],
        # Whatever the count says: were it stale after a POST that timed out, the bot would post twice.
        conversation=rest.get_all(f"{as_issue}/comments", list[schemas.Comment]),
        labels=pull.labels,
        events=events,
        linked=_get_links(rest, pull) if any(each.event == "connected" for each in events) else [],
    )


def to_pull_request(pull: schemas.Pull, parts: PullParts, notes: Sequence[Note]) -> PullRequest:
    host = host_of(pull.html_url)
    owner = pull.base.repo.full_name.partition("/")[0]
    return PullRequest(
        change=to_change(to_repo(pull.base.repo, host), pull, parts),
        url=pull.html_url,
        notes=tuple(notes),
        label_edits=to_label_edits(parts.events, host),
        requested=to_people(pull.requested_reviewers or (), host),
        requested_teams=tuple(f"@{owner}/{team.slug}" for team in pull.requested_teams or ()),
        request_edits=to_request_edits(parts.events, host),
        head_commit=pull.head.sha,
        is_partial=len(parts.files) in (0, MAX_FILES) and pull.changed_files > len(parts.files),
        is_locked=pull.locked or pull.base.repo.archived,
    )


def key_of(issue: dict[str, Any]) -> str:
    return issue_key(issue["repository"]["nameWithOwner"], issue["number"])


def linked_keys(pull: dict[str, Any]) -> list[str]:
    """Return the keys of the issues linked in the sidebar, except those that the token may not see."""
    issues = (pull.get("closingIssuesReferences") or {}).get("nodes") or []
    return [key_of(issue) for issue in issues if issue]


def find_co_authors(rest: Rest, repo: Repo, number: int) -> list[Person]:
    """The authors and committers of the first 100 commits."""
    nodes = (_query_pull(rest, queries.COMMITS, repo.name, number).get("commits") or {}).get("nodes") or []
    commits = [node["commit"] for node in nodes if node and node["commit"]["parents"]["totalCount"] < 2]
    actors = [actor for each in commits for actor in (*(each["authors"]["nodes"] or []), each["committer"])]
    users = msgspec.convert([actor["user"] for actor in actors if actor], list[schemas.User | None])
    return list(to_people(users, repo.host))


def requires_code_owners(rest: Rest, repo: Repo, number: int, branch: str) -> bool:
    """Whether a ruleset or a classic protection rule asks for code owners' approval."""
    path = f"/repos/{repo.name}/rules/branches/{quote(branch, safe='')}"
    # An older server, or a plan without rulesets, refuses.
    with suppress(Refused):
        rules = rest.get_all(path, list[schemas.Rule])
        if any(rule.parameters and rule.parameters.require_code_owner_review for rule in rules):
            return True
    base = _query_pull(rest, queries.PROTECTION, repo.name, number).get("baseRef") or {}
    return bool((base.get("refUpdateRule") or {}).get("requiresCodeOwnerReviews"))


def _may_get_a_diff(pull: schemas.Pull) -> bool:
    """Whether the diff may still be on its way. A draft is read again when it is ready."""
    is_new = abs(time.time() - seconds(pull.created_at)) < MAX_DIFF_WAIT_SECONDS
    return is_new and pull.state == "open" and not pull.draft


def _get_links(rest: Rest, pull: schemas.Pull) -> list[str]:
    """Fetch the issues linked in the sidebar, which only GraphQL names."""
    return linked_keys(_query_pull(rest, queries.LINKS, pull.base.repo.full_name, pull.number))


def _query_pull(rest: Rest, query: str, repo_name: str, number: int) -> dict[str, Any]:
    """Run a GraphQL query about one pull request. The result is empty if GitHub refuses."""
    owner, name = repo_name.split("/")
    try:
        answer = rest.graphql(query, {"owner": owner, "name": name, "number": number})
    except (Refused, Intercepted):
        return {}
    return ((answer.data or {}).get("repository") or {}).get("pullRequest") or {}
