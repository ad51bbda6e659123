"""Tandem repeats, by their Lyndon roots (Bannai and others 2017). A 0 matches nothing."""

from gfdb.kernels.arrays import Array, Bytes, Ints
from gfdb.kernels.index.prefixes import common_prefix
from gfdb.kernels.jit import kernel


@kernel
def find_runs(text: Bytes, ranks: Array, least: int, following: Array, runs: Ints) -> int:
    """Write (start, length, least period) for each longest stretch of two periods or more.

    Only those of `least` letters count, and only as many are written as fit. Returns the count.
    In every run, some suffix is exactly one period before the next smaller one, or else before the
    next larger one. `ranks` is the inverse of the suffix array, and `following` is scratch.
    """
    count = 0
    for sign in (1, -1):
        for at in range(len(text) - 1, -1, -1):
            later = at + 1
            while later < len(text) and sign * ranks[later] > sign * ranks[at]:
                later = following[later]
            following[at] = later
            if later == len(text):
                continue
            period, left = later - at, 0
            while left < min(period, at) and text[at - left - 1] == text[later - left - 1] != 0:
                left += 1
            if left == period:  # the run is found from its first period
                continue
            length = left + period + common_prefix(text, at, later, 0)
            if length >= max(2 * period, least):
                if count < len(runs):
                    runs[count, 0], runs[count, 1], runs[count, 2] = at - left, length, period
                count += 1
    return count
