"""Matching statistics of many items with one, from the suffix array of them all."""

import numpy as np

from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.jit import kernel

UNBOUNDED = 2**31 - 1


@kernel
def total_matches(owners: Array, lcp: Array, target: int, count: int) -> Ints:
    """For each of `count` other items, the sum over its suffixes of the longest match in `target`.

    `owners` has each rank's item. The best match is the target's nearest suffix on either side.
    """
    totals, before = np.zeros(count, np.int64), np.empty(len(lcp), np.int32)
    shared = 0
    for rank in range(len(lcp)):
        shared = UNBOUNDED if owners[rank] == target else min(shared, lcp[rank])
        before[rank] = shared
    shared = 0
    for rank in range(len(lcp) - 1, -1, -1):
        owner = owners[np.uint64(rank)]
        totals[np.uint64(owner)] += max(shared, before[np.uint64(rank)])
        shared = min(UNBOUNDED if owner == target else shared, lcp[np.uint64(rank)])
    return totals
