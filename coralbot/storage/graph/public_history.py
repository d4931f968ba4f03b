"""Reading a graph by its repositories' visibility today, which may not be what a stored change says."""

from collections.abc import Sequence

from coralbot.domain import Change, Repo, Timestamp
from coralbot.domain.labels import Term
from coralbot.domain.relations import NodeKind
from coralbot.storage.database import AMONG, to_json
from coralbot.storage.graph import Graph

_PUBLIC_REPOS = f"""SELECT id FROM nodes JOIN identities ON node = id
                    WHERE kind = {NodeKind.REPO} AND NOT record ->> 'is_private'"""


def is_public(graph: Graph, repo: Repo) -> bool:
    """Return whether the graph holds this repository as a public one."""
    node = graph.nodes.find_identity(repo)
    return bool(node) and not graph.nodes.identity(node, Repo).is_private


def repos_with_changes(graph: Graph) -> list[Repo]:
    sql = f"""SELECT id FROM nodes AS repo WHERE kind = {NodeKind.REPO}
              AND EXISTS (SELECT 1 FROM nodes WHERE kind = {NodeKind.CHANGE} AND scope = repo.id)
              ORDER BY id"""
    return [graph.nodes.identity(node, Repo) for (node,) in graph.db.execute(sql).fetchall()]


def has_only_public_repos(graph: Graph) -> bool:
    return {repo.is_private for repo in repos_with_changes(graph)} == {False}


def public_changes(graph: Graph, before: Timestamp, limit: int) -> list[Change]:
    """The newest `limit` changes in public repositories that were created before the time, oldest first."""
    sql = f"""SELECT node FROM changes CROSS JOIN nodes ON id = node
              WHERE scope IN ({_PUBLIC_REPOS}) AND created_at < ?
              ORDER BY created_at DESC, node DESC LIMIT ?"""
    nodes = graph.db.execute(sql, (before, limit)).fetchall()
    return [change for (node,) in reversed(nodes) if (change := graph.change_at(node))]


def label_descriptions_of(graph: Graph, repos: Sequence[Repo]) -> list[Term]:
    sql = f"""SELECT DISTINCT name, description FROM label_descriptions
              WHERE description != '' AND repo {AMONG} ORDER BY 1, 2"""
    nodes = to_json([graph.nodes.find_identity(repo) for repo in repos])
    return [Term(name, description) for name, description in graph.db.execute(sql, (nodes,))]
