"""Like `sums`, for rows of zeros and ones, 64 columns at a time."""

import numpy as np

from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.kernels.bits import count_ones
from gfdb.kernels.jit import kernel


@kernel
def packed(bounds: Ints, rows: Array, chosen: Ints, count: int) -> Ints:
    """Some columns of a sparse matrix of `count` rows, a bit for each cell."""
    words = np.zeros((count, (len(chosen) + 63) // 64), np.int64)
    for place, column in enumerate(chosen):
        for at in range(bounds[column], bounds[column + 1]):
            words[rows[at], place >> 6] |= 1 << (place & 63)
    return words


@kernel
def differing_bits(first: Ints, second: Ints) -> Floats:
    counts = np.empty((len(first), len(second)))
    for other in range(len(second)):
        for row in range(len(first)):
            count = 0
            for word in range(first.shape[1]):
                count += count_ones(first[row, word] ^ second[other, word])
            counts[row, other] = count
    return counts
