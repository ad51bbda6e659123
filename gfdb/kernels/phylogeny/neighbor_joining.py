"""Exact neighbour joining that searches only the rows which could hold the next pair.

The pair minimises `d(i, j) - u(i) - u(j)`, where `u` is a row's sum over the number of clusters
less two. Between two searches of row `i`, its least `d(i, j) - u(j)` falls by no more than the
*drift*: the sum, over the joins between, of the greatest rise in any `u`. That bound needs no
triangle inequality. It leaves a few rows for each join, and all of them at worst.
"""

import numpy as np

from gfdb.kernels.arrays import Floats, Ints, as_int
from gfdb.kernels.float_vectors import lane_sum
from gfdb.kernels.jit import inline, kernel
from gfdb.kernels.phylogeny.triangle import (
    FREE,
    SQUEEZE_BELOW,
    closest_pair,
    least,
    lower_bounds,
    read_row,
    row_shift,
    squeeze,
    write_row,
)
from gfdb.kernels.simd import fill, lanes_of, load, store

STATE_ROWS = 7


@kernel
def join_neighbors(
    cells: Floats, state: Floats, kept: Ints, parents: Ints, lengths: Floats
) -> bool:
    """Fill in the branches of `n` >= 3 leaves, and then of `n - 2` inner nodes, the root last.

    `cells` is condensed, and overwritten. `state` is `STATE_ROWS` rows of `n` zeros, and `kept`
    is room for `n`. Returns false if the sums overflow.
    """
    count = width = len(kept)
    slots = state[:4]
    offsets, bounds, sums, nodes = slots[0], slots[1], slots[2], slots[3]
    first, second, before = state[4], state[5], state[6]
    for slot in range(count):
        _add_row(cells, row_shift(slot, width), sums, slot, width)
        offsets[slot], bounds[slot], nodes[slot] = sums[slot] / (count - 2), -np.inf, slot
        if not sums[slot] < 1e300:
            return False
    drift = 0.0
    for left in range(count, 3, -1):
        if left < SQUEEZE_BELOW * width:
            width = squeeze(cells, width, slots, kept)
        low, high = closest_pair(cells, width, offsets, bounds, drift)
        if low < 0:
            return False
        read_row(cells, width, offsets, low, first)
        read_row(cells, width, offsets, high, second)
        apart, node = first[high], 2 * count - left
        a, b = as_int(nodes[low]), as_int(nodes[high])
        parents[a] = parents[b] = node
        lengths[a] = (apart + offsets[low] - offsets[high]) / 2
        lengths[b] = apart - lengths[a]

        total, share = (sums[low] + sums[high] - left * apart) / 2, 1 / (left - 3)
        for slot in range(width):
            first[slot] = (first[slot] + second[slot] - apart) / 2
        for slot in range(width):
            before[slot] = offsets[slot]
            sums[slot] -= first[slot] + apart  # a free slot's stays FREE
            offsets[slot] = sums[slot] * share
        offsets[low] = offsets[high] = sums[high] = FREE
        drift -= least(before, as_int(0), offsets, as_int(0), width)
        offsets[low], sums[low], nodes[low] = total * share, total, node
        lower_bounds(first, low, width, offsets, bounds, drift)
        write_row(cells, width, offsets, low, first)
    squeeze(cells, width, slots, kept)
    for slot in range(3):  # each one's branch is half the way round, less the side across
        parents[as_int(nodes[slot])] = 2 * count - 3
        lengths[as_int(nodes[slot])] = (cells[0] + cells[1] + cells[2]) / 2 - cells[2 - slot]
    return True


@inline
def _add_row(cells: Floats, shift: int, sums: Floats, slot: int, width: int) -> None:
    """Add the distances to later slots to both ends' sums."""
    total, start = fill(cells, 0.0), slot + 1
    while start + lanes_of(cells) <= width:
        some = load(cells, shift + start)
        store(sums, start, load(sums, start) + some)
        total += some
        start += lanes_of(cells)
    sums[slot] += lane_sum(total)
    for other in range(start, width):
        sums[other] += cells[shift + other]
        sums[slot] += cells[shift + other]
