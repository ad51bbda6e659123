"""Walks over trees that are arrays of parents, with -1 for the root. None recurses."""

import numpy as np

from gfdb.kernels.arrays import Flags, Floats, Ints
from gfdb.kernels.jit import kernel


@kernel
def preorder(parents: Ints, waiting: Ints, sizes: Ints, finished: Ints, places: Ints) -> bool:
    """Give each node a place before its children, and those by number; unless there is a cycle.

    `waiting` starts as the counts of children, and ends above 0 on cycles. `sizes` starts as ones.
    It sweeps the arrays: a walk along the links of a large tree would wait for memory at each step.
    """
    count = 0
    for last in range(len(parents)):
        node = last
        while node <= last and waiting[node] == 0:
            finished[count] = node
            count += 1
            parent = parents[node]
            if parent < 0:
                break
            sizes[parent] += sizes[node]
            waiting[parent] -= 1
            node = parent
    if count < len(parents):
        return False
    for node in range(count):  # for now, places count from the parent's
        if parents[node] >= 0:
            places[node] = 1 + waiting[parents[node]]
            waiting[parents[node]] += sizes[node]
    places[finished[count - 1]] = 0
    for turn in range(count - 2, -1, -1):
        places[finished[turn]] += places[parents[finished[turn]]]
    return True


@kernel
def add_upwards(parents: Ints, values: Ints) -> None:
    """Turn each value into the sum over its subtree, modulo 2**64. Parents come first."""
    for node in range(len(parents) - 1, 0, -1):
        values[np.uint64(parents[node])] += values[node]


@kernel
def add_downwards(parents: Ints, values: Floats) -> None:
    """Turn each value into the sum over the path from the root. Parents come first."""
    for node in range(1, len(parents)):
        values[node] += values[np.uint64(parents[node])]


@kernel
def bypass(is_kept: Flags, parents: Ints, lengths: Floats, supports: Floats) -> None:
    """Hang each node from its nearest kept ancestor, or from -1. Parents come first.

    Lengths on the way add up, and the greatest support counts.
    """
    for node in range(1, len(parents)):
        parent = parents[node]
        if not is_kept[parent]:
            parents[node] = parents[parent]
            lengths[node] += lengths[parent]
            supports[node] = np.fmax(supports[node], supports[parent])


@kernel
def path_lengths(parents: Ints, lengths: Floats, leaves: Ints, rows: int, found: Floats) -> None:
    """The distances from each of the first `rows` of `leaves` to the later ones, condensed.

    Parents come first. Lengths are only added, so short paths far from the root lose no digits.
    """
    away, above = np.empty(len(parents)), np.zeros(len(parents), np.int64)
    at = 0
    for row in range(rows):
        node, way = leaves[row], 0.0
        while node >= 0:
            away[node], above[node] = way, row + 1
            way += lengths[node]
            node = parents[node]
        for node in range(len(parents)):
            if above[node] != row + 1:
                away[node] = away[np.uint64(parents[node])] + lengths[node]
        for later in leaves[row + 1 :]:
            found[np.uint64(at)] = away[np.uint64(later)]
            at += 1
