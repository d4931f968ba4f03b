"""Everyone whom a graph holds, under each login that they have had."""

from dataclasses import replace

import msgspec

from coralbot.domain import Person, Timestamp
from coralbot.domain.relations import NodeKind
from coralbot.storage.graph import Graph


class _Act(msgspec.Struct):
    user: Person | None = None


class _Participants(msgspec.Struct):
    """The part of a stored change that holds people, which is several times as quick to read as the whole."""

    author: Person | None = None
    reviews: tuple[_Act, ...] = ()
    comments: tuple[_Act, ...] = ()
    labels: tuple[_Act, ...] = ()
    assignees: tuple[Person, ...] = ()


def people_last_seen(graph: Graph) -> dict[Person, Timestamp]:
    """It reads every change: someone who only set a label, or reviewed a bot's change, has no node."""
    seen: dict[Person, Timestamp] = {}
    sql = """SELECT record, known_as.name FROM identities JOIN known_as USING (node) JOIN nodes ON id = node
             WHERE kind = ?"""
    for record, login in graph.db.execute(sql, (NodeKind.PERSON,)):
        seen[replace(msgspec.json.decode(record, type=Person), login=login)] = 0
    decode = msgspec.json.Decoder(_Participants).decode
    for at, record in graph.db.execute("SELECT coalesce(updated_at, created_at), record FROM changes"):
        cast = decode(record)
        acts = (*cast.reviews, *cast.comments, *cast.labels)
        for person in (cast.author, *cast.assignees, *(act.user for act in acts)):
            if person and seen.get(person, -1) < at:
                seen[person] = at
    return seen
