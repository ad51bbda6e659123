"""The suffix tree that a suffix array implies."""

import numpy as np

from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.jit import kernel


@kernel
def list_nodes(lcp: Array, lengths: Ints, first_ranks: Ints, depths: Ints, leaves: Ints) -> int:
    """Write the nodes in preorder, up to the arrays' ends. Returns where the root is.

    `lengths` are the suffixes', by rank and with their ends. There are at most two nodes for each.
    """
    open_depths, open_stops = np.zeros(len(lcp) + 1, np.int64), np.empty(len(lcp) + 1, np.int64)
    top, open_stops[0] = 0, len(lcp)
    node = len(depths)
    for rank in range(len(lcp) - 1, -1, -1):
        node -= 1
        first_ranks[node], depths[node], leaves[node] = rank, lengths[rank], 1
        shared, stop = lcp[rank] if rank else -1, rank + 1
        while top >= 0 and open_depths[top] > shared:
            node, stop = node - 1, open_stops[top]
            first_ranks[node], depths[node], leaves[node] = rank, open_depths[top], stop - rank
            top -= 1
        if top >= 0 and open_depths[top] < shared:
            top += 1
            open_depths[top], open_stops[top] = shared, stop
    return node


@kernel
def find_parents(first_ranks: Ints, leaves: Ints, parents: Ints) -> None:
    """The parent of each node in preorder; the root is its own."""
    parents[0] = 0
    for node in range(1, len(parents)):
        parent = node - 1
        while first_ranks[parent] + leaves[parent] <= first_ranks[node]:
            parent = parents[parent]
        parents[node] = parent
