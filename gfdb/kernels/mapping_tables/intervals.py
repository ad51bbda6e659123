"""Finding the intervals that overlap others. Starts are inclusive, and ends exclusive."""

from typing import NamedTuple

import numpy as np

from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.jit import kernel
from gfdb.kernels.searching import first_from


class Intervals(NamedTuple):
    """Sorted by start."""

    starts: Ints
    ends: Ints
    longer: Ints  # the nearest interval before that ends later, or -1
    directory: Ints  # how many intervals start before each multiple of `1 << shift`
    shift: int


@kernel
def link_longer(ends: Ints) -> Ints:
    longer = np.empty(len(ends), np.int64)
    for index in range(len(ends)):
        other = index - 1
        while other >= 0 and ends[other] <= ends[index]:
            other = longer[other]
        longer[index] = other
    return longer


@kernel
def find_overlaps(
    intervals: Intervals, starts: Ints, ends: Ints, first: int, pairs: Array
) -> tuple[int, int]:
    """Write each query from `first` on, and each interval that it overlaps, to two rows of `pairs`.

    Stops before a query that does not fit. Returns that query and the number of pairs. A search
    walks left from the last interval that starts in time, and leaps over those that end too soon.
    """
    count = 0
    for query in range(first, len(starts)):
        bucket = min(max(ends[query], 0) >> intervals.shift, len(intervals.directory) - 2)
        low, high = intervals.directory[bucket], intervals.directory[bucket + 1]
        index, before = first_from(intervals.starts, low, high, ends[query]) - 1, count
        while index >= 0:
            if intervals.ends[index] <= starts[query]:
                index = intervals.longer[index]
            elif count == pairs.shape[1]:
                return query, before
            else:
                pairs[0, count], pairs[1, count] = query, index
                index, count = index - 1, count + 1
    return len(starts), count
