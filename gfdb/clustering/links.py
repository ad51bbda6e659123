"""Where a graph is wanted, points and distances do as well: their neighbours make one."""

from dataclasses import replace
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.clustering.partitions import indicators
from gfdb.core.clusters import clusters_table
from gfdb.core.columns import from_numbers
from gfdb.core.edge_columns import is_edges
from gfdb.core.graphs import Graph, load_graph
from gfdb.core.matrices import By, Columns, Rows, is_long
from gfdb.core.parameters import About, Takes, Within
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.kernels.arrays import Array, Floats
from gfdb.ordination.affinities import memberships
from gfdb.ordination.coordinates import load_items, names_of
from gfdb.ordination.neighbors import find_neighbors, links_to

EdgesOrPoints = Annotated[
    Table,
    Takes(("edges", "distances", "matrix", "embedding")),
    About("Edges; or an embedding, a matrix or distances, whose items to link."),
]
Linked = Annotated[
    int, Within(1), About("How many nearest others each item is linked to, unless edges are given.")
]


class Links(NamedTuple):
    """A graph, and which of its nodes each item is: identical items are one node."""

    graph: Graph
    items: pa.Array
    nodes: Array
    loops: Floats | None = None  # the weight among each node's items, from both ends

    def clusters(self, labels: Array) -> Table:
        """From the label of each node."""
        return clusters_table(self.items, labels[self.nodes])


def holds_edges(table: Table, rows: Rows, columns: Columns) -> bool:
    """Whatever its columns' names, a table that starts with two of text is no matrix."""
    if rows or columns or is_long(table):
        return False
    is_other = {"item", "sample", "feature", "distance", "axis_1"} & set(table.columns)
    return is_edges(table) or (table.schema.types[:2] == [TEXT, TEXT] and not is_other)


def load_links(
    table: Table, neighbors: int, metric: str, by: By, rows: Rows, columns: Columns, seed: int
) -> Links:
    """The edges as they are, or else the graph that `nearest_neighbors` gives."""
    if holds_edges(table, rows, columns):
        graph = load_graph(table)
        return Links(graph, graph.names, np.arange(len(graph)))
    items = load_items(table, by, rows, columns)
    names, (others, distances) = (
        names_of(items),
        find_neighbors(items, neighbors, metric, seed=seed),
    )
    own = np.arange(len(names), dtype=np.int32)
    ends = own.repeat(others.shape[1]), others.ravel()
    graph = replace(Graph.of(names, *ends, memberships(distances).ravel()), label=table.label)
    if distances[:, 0].all():
        return Links(graph, names, own)
    return _pooled(graph, links_to(others, distances == 0) > 0)


def _pooled(graph: Graph, are_identical: Any) -> Links:
    """Identical items as one node, with the sums of their weights."""
    from scipy.sparse.csgraph import connected_components

    count, nodes = connected_components(are_identical, directed=False)
    names = graph.names.take(from_numbers(np.unique(nodes, return_index=True)[1]))
    members = indicators(nodes, count)
    sums = (members.T @ graph.sparse() @ members).tocoo()
    pooled = replace(Graph.of(names, sums.row, sums.col, sums.data), label=graph.label)
    return Links(pooled, graph.names, nodes, sums.diagonal())
