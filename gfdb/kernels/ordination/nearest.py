"""Lists of neighbours, in order of distance and then of index, and blocks of distances for them."""

import numpy as np

from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.kernels.bits import prefetch
from gfdb.kernels.jit import inline, kernel
from gfdb.kernels.pairs import pair_index


@inline
def keep_if_nearer(indices: Array, distances: Floats, index: int, distance: float) -> None:
    place, one = np.uint64(len(indices)), np.uint64(1)
    while place and (
        distance < distances[place - one]
        or (distance == distances[place - one] and index < indices[place - one])
    ):
        place -= one
        if place + one < np.uint64(len(indices)):
            indices[place + one], distances[place + one] = indices[place], distances[place]
        indices[place], distances[place] = index, distance


@kernel
def keep_nearest(
    block: Floats, rows: Ints, columns: Ints, indices: Array, distances: Floats
) -> None:
    """Offer each of the items `rows` the others of `columns`, at the block's distances."""
    for row in range(len(rows)):
        own, near, values = indices[rows[row]], distances[rows[row]], block[row]
        last = near[-1]
        for column in range(len(columns)):
            if values[column] <= last and columns[column] != rows[row]:
                keep_if_nearer(own, near, columns[column], values[column])
                last = near[-1]


@kernel
def offer_back(indices: Array, distances: Floats) -> None:
    """Offer each item to its own neighbours, which may have missed it."""
    count, each = indices.shape
    for item in range(count):
        for at in range(each):
            coming = indices[min(item + 2, count - 1), at] * each
            prefetch(indices, coming)
            prefetch(distances, coming + each - 1)
            other, distance = np.uint64(indices[item, at]), distances[item, at]
            if distance < distances[other, each - 1]:
                is_known = False
                for place in range(each):
                    is_known |= indices[other, place] == item
                if not is_known:
                    keep_if_nearer(indices[other], distances[other], item, distance)


@kernel
def block_of_pairs(condensed: Floats, count: int, rows: Ints, columns: Ints) -> Floats:
    """Some items' distances to some others, from a condensed array."""
    block = np.zeros((len(rows), len(columns)))
    for left in range(0, len(columns), 64):  # so that pairs on either side stay in the cache
        for row in range(len(rows)):
            for column in range(left, min(left + 64, len(columns))):
                low, high = min(rows[row], columns[column]), max(rows[row], columns[column])
                if low < high:
                    block[row, column] = condensed[np.uint64(pair_index(low, high, count))]
    return block
