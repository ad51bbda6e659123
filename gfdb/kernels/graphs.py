"""From a list of edges to each node's neighbours in order.

An entry is one word: the neighbour in its upper half, and the edge's row in the lower.
"""

import numpy as np

from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.kernels.jit import kernel
from gfdb.kernels.sparse import SparseRows

LONGEST_RANKED = 96  # up to here, counting the smaller entries with vectors beats sorting
_ROW = (1 << 32) - 1


@kernel
def list_entries(first: Array, second: Array, directed: bool, starts: Ints, entries: Ints) -> None:
    """Group the edges by the node that they leave. `starts` comes as zeros, two more than nodes."""
    for row in range(len(first)):
        starts[np.uint32(first[row] + 2)] += 1
        starts[np.uint32(second[row] + 2)] += not directed
    for node in range(2, len(starts)):
        starts[node] += starts[node - 1]
    for row in range(len(first)):
        one, other = first[row], second[row]
        entries[np.uint64(starts[np.uint32(one + 1)])] = np.int64(other) << 32 | row
        starts[np.uint32(one + 1)] += 1
        if not directed:
            entries[np.uint64(starts[np.uint32(other + 1)])] = np.int64(one) << 32 | row
            starts[np.uint32(other + 1)] += 1


@kernel
def order_entries(starts: Ints, entries: Ints, sizes: Ints) -> None:
    """Sort each node's entries, unless they are too many, and count its distinct neighbours."""
    unsorted = np.empty(LONGEST_RANKED, np.int64)
    for node in range(len(sizes)):
        own = entries[starts[node] : starts[node + 1]]
        if len(own) <= LONGEST_RANKED:
            for at in range(len(own)):
                unsorted[at] = own[at]
            for at in range(len(own)):
                entry, rank = unsorted[at], 0
                for other in range(len(own)):
                    rank += unsorted[other] < entry
                own[np.uint64(rank)] = entry
        size, last = 0, -1
        for entry in own:
            size += entry >> 32 != last
            last = entry >> 32
        sizes[node] = size


@kernel
def merge_entries(starts: Ints, entries: Ints, weights: Floats, merged: SparseRows) -> None:
    """Give each neighbour once, with the largest of its weights."""
    for node in range(len(starts) - 1):
        to, last, largest = merged.starts[node] - 1, -1, 0.0
        for entry in entries[starts[node] : starts[node + 1]]:
            is_new, weight = entry >> 32 != last, weights[np.uint64(entry & _ROW)]
            to, last = to + is_new, entry >> 32
            largest = max(weight, -np.inf if is_new else largest)
            merged.columns[np.uint64(to)], merged.values[np.uint64(to)] = last, largest
