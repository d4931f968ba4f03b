from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from coralbot.storage.graph import Graph
from coralbot.storage.graph.edges import edge_list_key, edge_of, source_of, time_of

edges = st.tuples(st.integers(0, 12), st.integers(1, 4))


@given(st.lists(st.lists(edges, max_size=25), max_size=8), st.integers(0, 13), st.integers(0, 30))
def test_pages_split_and_empty_without_losing_or_reordering_an_entry(writes, before, most):
    store, held = Graph.open().incoming, set()
    with patch.multiple("coralbot.storage.graph.edges", PAGE_ENTRIES=2, MAX_PENDING_EDGES=10):
        for write in writes:
            for at, source in write:
                store.toggle(source, [edge_of(7, 1, at)])
                held ^= {(at, source)}
            store.flush()
    earlier = sorted(entry for entry in held if entry[0] < before)
    found = store.latest(edge_list_key(7, 1), before, most)
    assert [(time_of(entry), source_of(entry)) for entry in found] == earlier[max(len(earlier) - most, 0) :]
    assert (store.lead_to(7), store.lead_to(6), store.lead_to(8)) == (bool(held), False, False)
