"""How much a person, or a whole tenant, has reviewed and written."""

from typing import NamedTuple

from coralbot.domain import LATEST_TIME, Person, Timestamp
from coralbot.domain.relations import PERSON_RELATIONS, Kind, Relation
from coralbot.storage.graph import Graph
from coralbot.storage.packing import time_of, trail_of

MAX_COUNTED = 1_000


class Activity(NamedTuple):
    """Changes reviewed, and changes and comments written. Each count stops at `MAX_COUNTED`."""

    reviews: int
    other_acts: int
    last_review_at: Timestamp | None


def count_reviews(graph: Graph) -> int:
    """The tenant's reviews, up to `MAX_COUNTED`."""
    count = 0
    for (person,) in graph.db.execute("SELECT id FROM nodes WHERE kind = ?", (Kind.PERSON,)):
        count += len(graph.trails.latest(trail_of(person, Relation.REVIEWS), LATEST_TIME, MAX_COUNTED))
        if count >= MAX_COUNTED:
            return MAX_COUNTED
    return count


def activity_of(graph: Graph, person: Person, before: Timestamp) -> Activity:
    node = graph.nodes.find_identity(person)
    writes, reviews, comments = (
        graph.trails.latest(trail_of(node, how), before, MAX_COUNTED) for how in PERSON_RELATIONS
    )
    last_review_at = time_of(reviews[-1]) if reviews else None
    return Activity(len(reviews), min(len(writes) + len(comments), MAX_COUNTED), last_review_at)
