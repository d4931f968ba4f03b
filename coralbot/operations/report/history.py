"""Reading pull requests, with what the bot did on each, from one or more tenants."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from coralbot.domain import Change, Person, Repo, Timestamp, UserError
from coralbot.domain.values import person_with_key
from coralbot.operations.report.survival import Wait
from coralbot.storage.data_folder import Tenant
from coralbot.storage.state import BotState
from coralbot.storage.state.follow_ups import FollowUp
from coralbot.storage.state.suggestions import Assignment

MAX_NAMES_SHOWN = 20

PullId = tuple[str, int]
"""A repository's key and a number."""


@dataclass(frozen=True)
class Period:
    """The time from `since` up to, but not including, `until`."""

    since: Timestamp
    until: Timestamp

    def __contains__(self, at: Timestamp) -> bool:
        return self.since <= at < self.until

    @property
    def previous(self) -> "Period":
        return Period(max(0, 2 * self.since - self.until), self.since)


@dataclass(slots=True)
class Pull:
    """What reports need of one pull request. People are keys, one for all of a person's identities.

    `reviewers`, `suggested` and `suggested_in_shadow` give each person's first time. `approvers` says of each
    whether they also commented. An outsider is no `author` here.
    """

    repo: str
    number: int
    created_at: Timestamp
    closed_at: Timestamp | None = None
    is_merged: bool = False
    is_draft: bool = False
    is_by_bot: bool = False
    is_counted: bool = True
    title: str = ""
    files: tuple[str, ...] = ()
    author: str | None = None
    reviewers: dict[str, Timestamp] = field(default_factory=dict)
    approvers: dict[str, bool] = field(default_factory=dict)
    requested: list[str] = field(default_factory=list)
    suggested: dict[str, Timestamp] = field(default_factory=dict)
    suggested_in_shadow: dict[str, Timestamp] = field(default_factory=dict)
    follow_ups: list[FollowUp] = field(default_factory=list)
    assignment: Assignment | None = None

    @property
    def is_waiting(self) -> bool:
        return not self.reviewers and self.closed_at is None

    def wait_for_review(self, since: Timestamp, now: Timestamp) -> Wait:
        """Return the wait for its first review. With none, it lasted until it closed, or until now."""
        end = min(self.reviewers.values(), default=self.closed_at or now)
        return Wait(max(0, end - since), bool(self.reviewers))

    def named(self, is_shadow: bool) -> dict[str, Timestamp]:
        """Return the people suggested. Once a suggestion is seen, a shadow one predicts nothing."""
        if is_shadow:
            return {} if self.suggested else self.suggested_in_shadow
        return self.suggested

    def hits(self, is_shadow: bool) -> list[bool]:
        """Return whether each suggested person went on to review, leaving out those who already had."""
        named = self.named(is_shadow).items()
        return [person in self.reviewers for person, at in named if at <= self.reviewers.get(person, at)]


@dataclass(frozen=True)
class History:
    """Pull requests, and the login of each person in them who is in a graph."""

    pulls: dict[PullId, Pull] = field(default_factory=dict)
    logins: dict[str, str] = field(default_factory=dict)


def read_history(
    tenants: Sequence[Tenant],
    state: BotState,
    repo: str | None,
    created: Period,
    is_wanted: Callable[[Change], bool] = lambda _: True,
) -> History:
    """Read the wanted changes created in a period, and any other with a follow-up in it or a group."""
    history = History()
    repo_names: set[str] = set()
    for tenant in tenants:
        with tenant.graph.snapshot():
            repos = tenant.graph.nodes.identities(Repo)
            repo_names.update(each.name for each in repos)
            if chosen := [each for each in repos if repo is None or each.name.lower() == repo.lower()]:
                reader = _TenantReader(tenant, state, chosen, history.logins)
                for pull_id, pull in reader.read(created, is_wanted).items():
                    # A transferred repository stays in its former tenant for a while, with no records.
                    if pull_id not in history.pulls or pull.assignment or pull.suggested or pull.named(True):
                        history.pulls[pull_id] = pull
        tenant.close()
    if repo is not None and repo.lower() not in map(str.lower, repo_names):
        listed = ", ".join(sorted(repo_names)[:MAX_NAMES_SHOWN]) or "none"
        where = "this tenant. It has" if len(tenants) == 1 else "any tenant. They have"
        raise UserError(f"There is no repository {repo!r} in {where}: {listed}.")
    return history


class _TenantReader:
    def __init__(self, tenant: Tenant, state: BotState, repos: list[Repo], logins: dict[str, str]) -> None:
        self._name, self._graph, self._state, self._logins = tenant.name, tenant.graph, state, logins
        self._repos = {each.key: each for each in repos}
        self._graph_keys: dict[str, str] = {}
        self._person = cache(self._find_person)
        self._repo = cache(self._find_repo)

    def read(self, created: Period, is_wanted: Callable[[Change], bool]) -> dict[PullId, Pull]:
        name, state = self._name, self._state
        self._graph_keys = state.suggestions.graph_keys(name, created.since)
        assignments = {(each.repo, each.number): each for each in state.assignments.of_tenant(name)}
        follow_ups = [each for each in state.follow_ups.of_tenant(name, created.since) if not each.is_shadow]
        pulls = self._pulls(filter(is_wanted, self._graph.changes_between(created.since, created.until)))
        others = {*assignments, *((each.repo, each.number) for each in follow_ups)} - pulls.keys()
        pulls |= self._pulls(self._look_up(others))

        for pull_id in assignments.keys() & pulls.keys():
            pulls[pull_id].assignment = assignments[pull_id]
        for follow_up in follow_ups:
            if pull := pulls.get((follow_up.repo, follow_up.number)):
                pull.follow_ups.append(follow_up._replace(person=self._person(follow_up.person)))
        for each in state.suggestions.of_tenant(name, created.since):
            if pull := pulls.get((each.repo, each.number)):
                named = pull.suggested_in_shadow if each.is_shadow else pull.suggested
                named.setdefault(self._person(each.person), each.at)
        for repo, number, key in state.open_reviews.of_tenant(name):
            pull = pulls.get((repo, number))
            if pull and pull.closed_at is None and self._person(key) not in pull.reviewers:
                pull.requested.append(self._person(key))
        return pulls

    def _look_up(self, pull_ids: Iterable[PullId]) -> Iterator[Change]:
        for key, number in sorted(pull_ids):
            if key in self._repos and (change := self._graph.change(self._repos[key], number)):
                yield change

    def _pulls(self, changes: Iterable[Change]) -> dict[PullId, Pull]:
        return {
            (change.repo.key, change.number): self._pull(change, repo)
            for change in changes
            if (repo := self._repo(change.repo))
        }

    def _pull(self, change: Change, repo: Repo) -> Pull:
        reviewers = {self._person(person.key): at for person, at in change.reviewers.items()}
        approvals = {each.user.key: each.at for each in change.reviews if each.state == "approved"}
        # An approval given in a comment, such as `/lgtm`, is stored as both.
        commenters = {each.user.key for each in change.comments if each.at != approvals.get(each.user.key)}
        author = None if change.is_by_outsider else change.author
        return Pull(
            repo.name,
            change.number,
            change.created_at,
            change.closed_at,
            change.is_merged,
            change.is_draft,
            change.is_by_bot,
            change.is_counted,
            change.title,
            change.files,
            self._person(author.key) if author else None,
            reviewers,
            {key: key in commenters for key in approvals if self._person(key) in reviewers},
        )

    def _find_person(self, key: str) -> str:
        """Return the key of the person's node, which joins imported history and links to an account."""
        nodes = self._graph.nodes
        found = (nodes.find_identity(person_with_key(each)) for each in (key, self._graph_keys.get(key, key)))
        if not (node := next(filter(None, found), None)):
            return key
        known = nodes.identity(node, Person)
        self._logins[known.key] = known.login
        return known.key

    def _find_repo(self, repo: Repo) -> Repo | None:
        """Return the repository as it is known now, if it is among those chosen."""
        nodes = self._graph.nodes
        node = nodes.find_identity(repo)
        return self._repos.get(nodes.identity(node, Repo).key) if node else None
