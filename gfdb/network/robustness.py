"""What is left of a network as it loses nodes."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from gfdb.core.columns import repeated
from gfdb.core.declaration import operation
from gfdb.core.executor import parallel_map
from gfdb.core.graphs import Edges, Graph
from gfdb.core.parameters import Rounds, Seed
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.network.percolation import largest_components
from gfdb.network.measures import path_totals, rows_of
from gfdb.network.samples import REAL, WHOLE, Network, Networks


@operation()
def robustness(
    edges: Edges,
    *,
    method: Sequence[Literal["random", "degree", "betweenness"]] = ("random", "degree"),
    replicates: Rounds = 20,
    seed: Seed = 0,
) -> Table:
    """Give the size of the largest component as random nodes, or hubs, are removed one by one.

    There is a row for each `method` and each number of nodes `removed`, from none to all.
    `largest_component` is the mean over the replicates, and both are also given as fractions of all
    nodes. Direction and weights are ignored.

    Args:
        method: The orders of removal: `random`, or highest `degree` or `betweenness` first, as in
            the whole network. Ties fall at random.
        replicates: How many random orders to average; few, since a mean settles sooner than a
            p-value.
        seed: The random seed.

    Example:
        robustness(edges, replicates=5)
    """

    def rows(network: Network) -> Iterator[list[Any]]:
        count = len(network.graph)
        for name in dict.fromkeys(method):
            removed = np.arange(count + 1)
            largest = _mean_largest(network.graph, name, replicates, seed)
            yield [repeated(name, count + 1), removed, largest, removed / count, largest / count]

    columns = {"method": TEXT, "removed": WHOLE, "largest_component": REAL}
    fractions = {"removed_fraction": REAL, "largest_fraction": REAL}
    return Networks(edges).table(columns | fractions, rows)


def _mean_largest(graph: Graph, method: str, replicates: int, seed: int) -> Array:
    count = len(graph)
    scores: Array = graph.degrees
    if method == "betweenness":  # rounded, so that equal ones tie
        scores = path_totals(graph, False, np.arange(count)).betweenness.astype(np.float32)

    def remove(replicate: int) -> Ints:
        order = np.random.default_rng([seed, replicate]).permutation(count)
        largest = np.zeros(count + 1, np.int64)
        if method != "random":
            order = order[np.argsort(-scores[order], kind="stable")]
        largest_components(rows_of(graph), order, np.zeros(count, np.int64), largest)
        return largest

    return sum(parallel_map(remove, range(replicates)), np.zeros(count + 1)) / replicates
