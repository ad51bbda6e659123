"""Sweeps over a suffix array: the matches of many items with one, and words that recur."""

import numpy as np

from gfdb.kernels.arrays import Array, Floats, Ints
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


@kernel
def recurring_words(lcp: Array, shapes: Array, longest: int) -> Floats:
    """A row for each length up to `longest`, on the words that occur at least twice.

    Its columns: their number, their occurrences, and the sums of log2 of a word's count over all
    occurrences, over those with a letter after, with one before, and with both. `shapes` has for
    each rank twice the letters that its suffix has, and 1 more if there is a letter before it.
    """
    tallies = np.zeros((longest + 1, 6))
    # For the open word of each length: its first rank, the suffixes with a letter before them up to
    # there, and those within it that end with the word: all, and those with a letter before.
    opened = np.zeros((longest + 2, 4), np.int64)
    depth = preceded = 0
    for rank in range(len(lcp)):
        shared = min(lcp[rank + 1], longest) if rank + 1 < len(lcp) else 0
        for length in range(depth + 1, shared + 1):
            opened[length, 0], opened[length, 1] = rank, preceded
            opened[length, 2] = opened[length, 3] = 0
        letters, has_before = shapes[rank] >> 1, shapes[rank] & 1
        preceded += has_before
        opened[letters, 2] += 1
        opened[letters, 3] += has_before
        for length in range(shared + 1, depth + 1):
            count, with_before = rank + 1 - opened[length, 0], preceded - opened[length, 1]
            bits = np.log2(count)
            tallies[length, 0] += 1
            tallies[length, 1] += count
            tallies[length, 2] += bits * count
            tallies[length, 3] += bits * (count - opened[length, 2])
            tallies[length, 4] += bits * with_before
            tallies[length, 5] += bits * (with_before - opened[length, 3])
        depth = shared
    return tallies
