"""Writing a graph as GraphML. See docs/file-formats.md."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from io import TextIOBase
from xml.sax.saxutils import XMLGenerator
from xml.sax.xmlreader import AttributesImpl

from coralbot.storage.graph import Graph
from coralbot.storage.graph.bulk_reads import iter_edges, iter_nodes

NAMESPACE = "http://graphml.graphdrawing.org/xmlns"
KEYS = {
    "kind": ("node", "string"),
    "name": ("node", "string"),
    "repository": ("node", "string"),
    "label": ("node", "string"),
    "relation": ("edge", "string"),
    "at": ("edge", "long"),
}

# XML 1.0 cannot hold these in any spelling, and a reader turns a carriage return into a line feed.
_UNWRITABLE = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")


def write_graphml(graph: Graph, file: TextIOBase, progress: Callable[[int], object]) -> dict[str, int]:
    """Write the graph, and return the numbers of its nodes and edges."""
    xml, counts = XMLGenerator(file, "utf-8", short_empty_elements=True), {"nodes": 0, "edges": 0}

    def put(tag: str, attributes: dict[str, str], data: Mapping[str, object]) -> None:
        with _element(xml, tag, attributes):
            for key, value in data.items():
                if key in KEYS and value is not None:
                    xml.startElement("data", AttributesImpl({"key": key}))
                    xml.characters(_UNWRITABLE.sub(lambda found: ascii(found[0])[1:-1], str(value)))
                    xml.endElement("data")
        counts[f"{tag}s"] += 1
        progress(1)

    xml.startDocument()
    with graph.snapshot(), _element(xml, "graphml", {"xmlns": NAMESPACE}):
        for key, (owner, kind) in KEYS.items():
            with _element(xml, "key", {"id": key, "for": owner, "attr.name": key, "attr.type": kind}):
                pass
        with _element(xml, "graph", {"edgedefault": "directed"}):
            for node in iter_nodes(graph):
                put("node", {"id": f"n{node.id}"}, node._asdict())
            for edge in iter_edges(graph):
                put("edge", {"source": f"n{edge.source}", "target": f"n{edge.target}"}, edge._asdict())
    xml.endDocument()
    return counts


@contextmanager
def _element(xml: XMLGenerator, tag: str, attributes: dict[str, str]) -> Iterator[None]:
    xml.startElement(tag, AttributesImpl(attributes))
    yield
    xml.endElement(tag)
    xml.ignorableWhitespace("\n")
