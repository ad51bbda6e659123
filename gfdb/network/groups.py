"""Components and cliques."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from gfdb.core.clusters import clusters_table
from gfdb.core.declaration import operation
from gfdb.core.errors import TableError
from gfdb.core.graphs import Edges, Graph
from gfdb.core.names import Speller
from gfdb.core.parameters import Count
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.network.measures import component_labels
from gfdb.network.samples import WHOLE, Network, Networks


@operation()
def components(edges: Edges, *, directed: bool = False) -> Table:
    """Find the connected components, as clusters numbered from 1 by falling size.

    Args:
        directed: Give the strong components, in which each node has a path to each other along
            edges from `a` to `b`.

    Example:
        components(edges)
    """

    def rows(network: Network) -> Iterator[list[Any]]:
        labels = component_labels(network.graph, strong=True)
        return (batch.columns for batch in clusters_table(network.graph.names, labels).batches())

    return Networks(edges, directed).table({"item": TEXT, "cluster": WHOLE}, rows)


@operation()
def cliques(edges: Edges, *, min_size: Count = 3, max_cliques: Count = 1_000_000) -> Table:
    """List the maximal cliques: groups whose nodes are all linked, and that no other could join.

    There is a row for each `item` of each `clique`. They are numbered from 1 by falling `size`, and
    may overlap. Direction is ignored.

    Args:
        min_size: The fewest nodes in a clique.
        max_cliques: Refuse to list more than this for a sample.

    Example:
        cliques(edges, min_size=4)
    """

    def rows(network: Network) -> Iterator[list[Any]]:
        graph, spell, first = network.graph, Speller(network.graph.names), 1
        found = list(itertools.islice(_maximal_cliques(graph, min_size), max_cliques + 1))
        if len(found) > max_cliques:
            raise TableError(
                f"{graph.label} has more than {max_cliques:,} cliques of {min_size} nodes or more. "
                "Raise min_size or max_cliques, or keep only the stronger edges."
            )
        for size, alike in itertools.groupby(sorted(found, key=len, reverse=True), len):
            members = np.sort(np.array(list(alike)))
            numbers = np.arange(first, first := first + len(members)).repeat(size)
            members = members[np.lexsort(members.T[::-1])].ravel()
            yield [numbers, np.full(len(members), size), spell(members)]

    return Networks(edges).table({"clique": WHOLE, "size": WHOLE, "item": TEXT}, rows)


def _maximal_cliques(graph: Graph, min_size: int) -> Iterator[list[int]]:
    import networkx

    linked = networkx.empty_graph(len(graph))
    linked.add_edges_from(zip(graph.sources.tolist(), graph.targets.tolist(), strict=True))
    core = networkx.k_core(linked, min_size - 1)  # no other node has enough neighbours
    return (clique for clique in networkx.find_cliques(core) if len(clique) >= min_size)
