"""The GraphQL endpoint. It runs queries for real, and charges for them by GitHub's published formula."""

from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.resources import files

import graphql
from flask import request
from graphql import DocumentNode, FieldNode, FragmentDefinitionNode, FragmentSpreadNode, GraphQLSchema

from coralbot.sandbox.github.access import GitHubBase
from coralbot.sandbox.github.nodes import Nodes
from coralbot.sandbox.github.shapes import Json

MAX_NODES = 500_000
MAX_PAGE = 100


def schema_text() -> str:
    return files(__package__).joinpath("schema.graphql").read_text()


@cache
def default_schema() -> GraphQLSchema:
    return graphql.build_schema(schema_text())


class GraphQLApi:
    def __init__(self, github: GitHubBase) -> None:
        self._access = github.access
        self._root = Nodes(github).root()
        self.schema = default_schema()

    def run_query(self) -> Json:
        body = request.get_json()
        variables = body.get("variables") or {}
        try:
            document = _checked(self.schema, body["query"])
            cost = points(document, variables)
        except graphql.GraphQLError as error:
            return {"errors": [{"message": error.message}]}
        quota = self._access.quota(self._access.caller, "graphql")
        if not quota.remaining:
            return {"errors": [{"type": "RATE_LIMITED", "message": "API rate limit exceeded"}]}
        quota.used += cost
        result = graphql.execute_sync(self.schema, document, self._root, variable_values=variables)
        errors = [
            {"message": error.message, "path": error.path, **(error.extensions or {})}
            for error in result.errors or []
        ]
        return {"data": result.data, **({"errors": errors} if errors else {})}


def points(document: DocumentNode, variables: Json) -> int:
    """Return a query's cost: the fetches needed if every connection were full, over 100, and at least 1."""
    fragments = {
        each.name.value: each for each in document.definitions if isinstance(each, FragmentDefinitionNode)
    }

    def connections(node: graphql.Node, parents: int) -> Iterator[tuple[int, int]]:
        if isinstance(node, FragmentSpreadNode):
            node = fragments[node.name.value]
        for argument in (node.arguments or ()) if isinstance(node, FieldNode) else ():
            if argument.name.value == "first":
                size = graphql.value_from_ast_untyped(argument.value, variables)
                if not 1 <= size <= MAX_PAGE:
                    raise graphql.GraphQLError(f"`first` must be from 1 to {MAX_PAGE}.")
                yield parents, parents * size
                parents *= size
            elif argument.name.value == "ids":
                parents *= len(graphql.value_from_ast_untyped(argument.value, variables))
        selection = getattr(node, "selection_set", None)
        for child in selection.selections if selection else ():
            yield from connections(child, parents)

    found = list(connections(document.definitions[0], 1))
    if sum(nodes for _, nodes in found) > MAX_NODES:
        raise graphql.GraphQLError(f"This query may return over {MAX_NODES:,} nodes.")
    return max(1, int(sum(fetches for fetches, _ in found) / 100 + 0.5))


@lru_cache(maxsize=256)
def _checked(schema: GraphQLSchema, query: str) -> DocumentNode:
    document = graphql.parse(query)
    for error in graphql.validate(schema, document):
        raise error
    return document
