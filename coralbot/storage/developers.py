"""How many people work in each of a tenant's repositories."""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

from coralbot.domain import DAY, Repo, Timestamp
from coralbot.storage.graph import Graph

COUNTED_OVER = 365 * DAY


class TeamSize(NamedTuple):
    name: str
    developers: int


def team_sizes(graph: Graph, until: Timestamp) -> dict[str, TeamSize]:
    """By `Repo.key`: the humans who wrote or reviewed a change that was opened in the year before."""
    # Imported history and the forge may know one person, or one repository, by two keys.
    node_of = cache(graph.nodes.find_identity)
    developers: defaultdict[int, set[int]] = defaultdict(set)
    repos: dict[str, Repo] = {}
    for change in graph.iter_changes():
        repos[change.repo.key] = change.repo
        if until - COUNTED_OVER <= change.created_at <= until and not change.is_by_bot:
            people = filter(None, [change.author, *change.reviewers])
            developers[node_of(change.repo)].update(map(node_of, people))
    return {key: TeamSize(repo.name, len(developers[node_of(repo)])) for key, repo in repos.items()}
