"""Edges as 64-bit integers, so that a row holds many of them and NumPy reads them without a loop.

A trail is a node and a relation that leads there. Its source holds an edge as trail and time, and the
trail holds it as an entry of time and source. Blobs are in the machine's byte order.
"""

from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from coralbot.domain.timeline import Ints

Numbers = TypeVar("Numbers", int, "Ints")

# Changing a width needs a migration. These leave room for 31 relations and 67 million nodes.
RELATION_BITS = 5
TIME_BITS = 32
SOURCE_BITS = 31


def edge_list_key(node: Numbers, relation: Numbers | int) -> Numbers:
    return node << RELATION_BITS | relation


def edge_of(node: int, relation: int, at: int) -> int:
    return edge_list_key(node, relation) << TIME_BITS | at


def unpack_edge(edge: Numbers) -> tuple[Numbers, Numbers, Numbers]:
    """Its relation, target and time."""
    edge_list = edge >> TIME_BITS
    return edge_list & (1 << RELATION_BITS) - 1, edge_list >> RELATION_BITS, edge & (1 << TIME_BITS) - 1


def source_of(entry: Numbers) -> Numbers:
    return entry & (1 << SOURCE_BITS) - 1


def time_of(entry: int) -> int:
    return entry >> SOURCE_BITS
