"""A merge request's commits. Only GraphQL leaves out merge commits and gives each author's account."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct

from coralbot.forges.cache import SharedCache
from coralbot.forges.gitlab import schemas
from coralbot.forges.gitlab.api import Api, Connection, ServerError
from coralbot.forges.gitlab.names import closed_issues

MAX_CACHED = 1_000
# Looking up a co-author usually costs a request.
MAX_CO_AUTHORS = 5

_QUERY = """
query Commits($path: ID!, $iids: [String!]) {
  project(fullPath: $path) { mergeRequests(iids: $iids, first: 20) { nodes {
    iid
    commitsWithoutMergeCommits { nodes { message author { id username name } } }
    committers { nodes { id username name } }
  } } }
}"""
_QUERY_FOR_OLD_SERVERS = re.sub("committers .*", "", _QUERY)
_CO_AUTHOR = re.compile(r"^co-authored-by:[^<\n]*<([^<>\s]+)>", re.IGNORECASE | re.MULTILINE)


class _User(Struct):
    id: str
    username: str
    name: str | None = None


class _Commit(Struct):
    message: str | None = None
    author: _User | None = None


class _Merge(Struct, rename="camel"):
    iid: str
    commits_without_merge_commits: Connection[_Commit] | None = None
    committers: Connection[_User] | None = None


class _Project(Struct, rename="camel"):
    merge_requests: Connection[_Merge] | None = None


class _Answer(Struct):
    project: _Project | None = None


@dataclass(frozen=True)
class CommitSummary:
    """The authors and committers, the email addresses in trailers, and the issues that messages close."""

    users: tuple[schemas.User, ...] = ()
    co_author_emails: tuple[str, ...] = ()
    closed_issues: tuple[str, ...] = ()


class Commits:
    """A cache of merge requests' commits, which are fetched once after each push."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._known = SharedCache[tuple[int, int], tuple[object, CommitSummary]](MAX_CACHED)

    def of(self, project: schemas.Project, merge: schemas.MergeRequest) -> CommitSummary:
        self.fetch(project, [merge])
        return self.last_read(project.id, merge.iid)

    def last_read(self, project_id: int, number: int) -> CommitSummary:
        return (self._known.get((project_id, number)) or (None, CommitSummary()))[1]

    def fetch(self, project: schemas.Project, merges: Sequence[schemas.MergeRequest]) -> None:
        """Read, in one request, those that are not known in their present state."""
        states = {merge.iid: (project.repo.name, merge.target_branch, merge.sha) for merge in merges}
        unknown = [
            n for n, state in states.items() if (self._known.get((project.id, n)) or [None])[0] != state
        ]
        try:
            found = (
                {int(merge.iid): merge for merge in self._query_items(project, unknown)} if unknown else {}
            )
        except ServerError:
            # A damaged or huge branch must not hold up its merge request, or an import.
            return
        for number in unknown:
            summary = _summary(project, found[number]) if number in found else CommitSummary()
            self._known.update({(project.id, number): (states[number], summary)})

    def _query_items(self, project: schemas.Project, numbers: list[int]) -> list[_Merge]:
        variables = {"path": project.path_with_namespace, "iids": list(map(str, numbers))}
        answer = self._api.graphql(_QUERY, _Answer, **variables)
        answer = answer or self._api.graphql(_QUERY_FOR_OLD_SERVERS, _Answer, **variables)
        merges = answer.project.merge_requests if answer and answer.project else None
        return merges.present if merges else []


def _summary(project: schemas.Project, merge: _Merge) -> CommitSummary:
    commits = merge.commits_without_merge_commits.present if merge.commits_without_merge_commits else []
    users = [commit.author for commit in commits if commit.author]
    users += merge.committers.present if merge.committers else []
    by_id = {int(user.id.rpartition("/")[2]): user for user in users}
    messages = [commit.message or "" for commit in commits]
    co_author_emails = dict.fromkeys(
        address.lower() for text in messages for address in _CO_AUTHOR.findall(text)
    )
    return CommitSummary(
        tuple(schemas.User(id, user.username, user.name) for id, user in by_id.items()),
        tuple(co_author_emails)[:MAX_CO_AUTHORS],
        tuple(closed_issues(messages, project.repo.name, project.site_url)),
    )
