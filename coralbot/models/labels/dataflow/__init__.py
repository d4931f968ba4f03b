"""Where each value in a request's code comes from, for KP-PCR's code prefix. See docs/models.md."""

from dataclasses import dataclass

from coralbot.models.labels.dataflow.snippets import find_snippets
from coralbot.models.labels.dataflow.syntax import parse
from coralbot.models.labels.dataflow.walker import trace

MAX_TOKENS = 256


@dataclass(frozen=True, slots=True)
class DataFlow:
    """A request's code tokens, and the data-flow graph over its variables."""

    tokens: tuple[str, ...] = ()
    variables: tuple[int, ...] = ()
    """The index in `tokens` of each node, ascending. A node is one mention of a variable."""
    edges: tuple[tuple[int, int], ...] = ()
    """A node and the node that its value comes from, both as indices into `variables`."""


def read_data_flow(body: str, diff: str, max_variables: int = 64) -> DataFlow:
    """Read the diff's hunks, then the body's code blocks. No value flows from one to another."""
    tokens: list[str] = []
    flows: list[tuple[int, int]] = []
    for grammar, code in find_snippets(body, diff):
        root, words = parse(code, grammar, MAX_TOKENS - len(tokens))
        flows += [(len(tokens) + to, len(tokens) + source) for to, source in trace(root, words, grammar)]
        tokens += words
        if len(tokens) >= MAX_TOKENS:
            break
    variables = _first_connected(flows, max_variables)
    node = {token: index for index, token in enumerate(variables)}
    edges = sorted((node[to], node[source]) for to, source in flows if to in node and source in node)
    return DataFlow(tuple(tokens), tuple(variables), tuple(edges))


def _first_connected(flows: list[tuple[int, int]], limit: int) -> list[int]:
    """Return the first variables, an edge at a time, so that none is left without an edge."""
    kept: set[int] = set()
    for flow in sorted(flows, key=lambda flow: (max(flow), flow)):
        if len(kept) + len(set(flow) - kept) <= limit:
            kept.update(flow)
    return sorted(kept)
