from hangdoc.model import Edge
from hangdoc.report.html.graph import draw_graph
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from sample_runs import hang


def labels(graph):
    return [box.label for box in graph.boxes]


def test_the_cycle_reads_in_order_and_its_victims_make_one_box():
    graph = draw_graph(hang(victims=998).diagnosis)
    assert labels(graph) == ["worker-0", "lock_1", "worker-1", "lock_0", "worker-2 and 997 more"]
    assert [box.in_cycle for box in graph.boxes] == [True] * 4 + [False]
    assert [box.arrows[0].inferred for box in graph.boxes] == [False, False, True, True, False]


def test_a_cycle_too_long_to_draw_still_closes():
    graph = draw_graph(hang(ring=1000).diagnosis)
    assert "988 more, not drawn" in labels(graph)
    assert graph.boxes[-1].arrows[0].target is graph.boxes[0]


def test_a_chain_reads_from_its_first_waiter():
    edges = [Edge("b", None, "the terminal", "ipc", ""), Edge("a", "b", "b's end", "join", "")]
    graph = draw_graph(hang(edges=edges).diagnosis)
    assert labels(graph) == ["a", "b's end", "b", "the terminal"]


def test_a_join_points_straight_at_the_thread():
    graph = draw_graph(hang(edges=[Edge("t0", "t1", "worker-1", "join", "")]).diagnosis)
    assert labels(graph) == ["worker-0", "worker-1"]


NODES = st.integers(0, 20).map(str)
EDGES = st.builds(Edge, NODES, st.none() | NODES, NODES, st.just("lock"), in_cycle=st.booleans())


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(st.lists(EDGES, min_size=1, max_size=40))
def test_any_graph_is_drawn_with_every_arrow_ending_on_a_box(edges):
    graph = draw_graph(replace(hang().diagnosis, edges=edges))
    assert len({box.y for box in graph.boxes}) == len(graph.boxes) <= 50
    for box in graph.boxes:
        assert all(arrow.path and arrow.target in graph.boxes for arrow in box.arrows)
