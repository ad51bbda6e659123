"""Condensed arrays, which hold each pair of items once: (0, 1), (0, 2), ... (1, 2), ..."""

import numpy as np

from gfdb.kernels.arrays import Array, Floats, as_int
from gfdb.kernels.jit import inline, kernel

ROUNDING = 1e-6  # by which the two halves of a square table may differ


@inline
def pair_index(low: int, high: int, count: int) -> int:
    return (low * (2 * count - low - 3) >> 1) + high - 1


@kernel
def place_pairs(first: Array, second: Array, values: Floats, count: int, condensed: Floats) -> int:
    """Fill in rows of a table where `condensed` is negative. Returns the first unfit row, or -1."""
    for row in range(len(values)):
        low, high = as_int(min(first[row], second[row])), as_int(max(first[row], second[row]))
        value = values[row]
        if low == high:
            if not abs(value) <= ROUNDING:
                return row
            continue
        at = np.uint64(pair_index(low, high, count))
        before = condensed[at]
        if not 0 <= value < np.inf or (before >= 0 and abs(value - before) > ROUNDING * before):
            return row
        condensed[at] = max(value, before)
    return -1
