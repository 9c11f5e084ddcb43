"""The sharing of adders in constant multiplications."""

from pulsesmith.codegen.vhdl.adder_graph import build_matrix_graph, build_mcm_graph
from pulsesmith.model import Range


def count_adders(graph):
    return sum(bool(node.terms) for node in graph.nodes)


def test_matrix_graph_shares_common_subexpressions():
    rows = [[1, 2, 0], [-4, -8, 1], [2, 4, -1]]
    graph = build_matrix_graph(rows, [0, 0, 0], [Range(0, 255)] * 3, depth=2)
    actual_rows = [
        [graph.nodes[node].coefficients[index] * sign << shift for index in range(3)]
        for node, shift, sign in graph.outputs
    ]
    assert actual_rows == rows
    assert count_adders(graph) == 3


def test_mcm_graph_has_one_adder_per_odd_factor():
    # The odd factors are 5, 45 and 37.
    assert count_adders(build_mcm_graph([5, -40, 45, 90, 0, 37], Range(0, 255), depth=4)) == 3
