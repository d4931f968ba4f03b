"""A merge request's commits. Only GraphQL leaves out merge commits and gives each author's account."""

import re
from dataclasses import dataclass

from msgspec import Struct

from coralbot.forges.cache import SharedCache
from coralbot.forges.gitlab import schemas
from coralbot.forges.gitlab.api import Api, Connection, ServerError
from coralbot.forges.gitlab.names import closed_issues
from coralbot.forges.gitlab.people import GitLabUsers

MAX_CACHED = 1_000
# Looking up a co-author usually costs a request.
MAX_CO_AUTHORS = 5

_QUERY = """
query Commits($path: ID!, $iid: String!) {
  project(fullPath: $path) { mergeRequest(iid: $iid) {
    author { id username name bot }
    commitsWithoutMergeCommits { nodes { message author { id username name bot } } }
    diffStatsSummary { additions deletions fileCount }
    committers { nodes { id username name bot } }
  } }
}"""
_QUERY_FOR_OLD_SERVERS = re.sub("committers .*", "", _QUERY)
_CO_AUTHOR = re.compile(r"^co-authored-by:[^<\n]*<([^<>\s]+)>", re.IGNORECASE | re.MULTILINE)


class _Commit(Struct):
    message: str | None = None
    author: schemas.UserNode | None = None


class _Merge(Struct, rename="camel"):
    author: schemas.UserNode | None = None
    commits_without_merge_commits: Connection[_Commit] | None = None
    diff_stats_summary: schemas.Sizes | None = None
    committers: Connection[schemas.UserNode] | None = None


class _Project(Struct, rename="camel"):
    merge_request: _Merge | None = None


class _Answer(Struct):
    project: _Project | None = None


@dataclass(frozen=True)
class CommitSummary:
    """The authors and committers, the addresses in trailers, the issues that messages close, and the size."""

    users: tuple[schemas.User, ...] = ()
    co_author_emails: tuple[str, ...] = ()
    closed_issues: tuple[str, ...] = ()
    sizes: schemas.Sizes | None = None


class Commits:
    """A cache of merge requests' commits, which are fetched once after each push."""

    def __init__(self, api: Api, people: GitLabUsers) -> None:
        self._api = api
        self._people = people
        self._known = SharedCache[tuple[int, int], tuple[object, CommitSummary]](MAX_CACHED)

    def of(self, project: schemas.Project, merge: schemas.MergeRequest) -> CommitSummary:
        known = self._known.get((project.id, merge.iid))
        if (known is None or known[0] != _state(project, merge)) and (found := self.read(project, merge.iid)):
            self.remember(project, merge, found)
        return self.last_read(project.id, merge.iid)

    def last_read(self, project_id: int, number: int) -> CommitSummary:
        known = self._known.get((project_id, number))
        return known[1] if known else CommitSummary()

    def remember(self, project: schemas.Project, merge: schemas.MergeRequest, summary: CommitSummary) -> None:
        self._known.update({(project.id, merge.iid): (_state(project, merge), summary)})

    def read(self, project: schemas.Project, number: int) -> CommitSummary | None:
        """Fetch the commits, or return None: a damaged or huge branch must not hold up its merge request."""
        variables = {"path": project.path_with_namespace, "iid": str(number)}
        try:
            answer = self._api.graphql(_QUERY, _Answer, **variables)
            answer = answer or self._api.graphql(_QUERY_FOR_OLD_SERVERS, _Answer, **variables)
        except ServerError:
            return None
        merge = (answer and answer.project and answer.project.merge_request) or _Merge()
        summary = _summary(project, merge)
        self._people.remember_bots([*summary.users, *([merge.author.user] if merge.author else [])])
        return summary


def _state(project: schemas.Project, merge: schemas.MergeRequest) -> object:
    return project.repo.name, merge.target_branch, merge.sha


def _summary(project: schemas.Project, merge: _Merge) -> CommitSummary:
    commits = merge.commits_without_merge_commits.present if merge.commits_without_merge_commits else []
    users = [commit.author for commit in commits if commit.author]
    users += merge.committers.present if merge.committers else []
    messages = [commit.message or "" for commit in commits]
    co_author_emails = dict.fromkeys(
        address.lower() for text in messages for address in _CO_AUTHOR.findall(text)
    )
    return CommitSummary(
        tuple({node.id: node.user for node in users}.values()),
        tuple(co_author_emails)[:MAX_CO_AUTHORS],
        tuple(closed_issues(messages, project.repo.name, project.site_url)),
        sizes if (sizes := merge.diff_stats_summary) and sizes.file_count else None,
    )
