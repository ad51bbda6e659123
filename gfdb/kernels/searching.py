"""Binary searches in rising arrays, without branches."""

import numpy as np

from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.jit import inline


@inline
def first_from(values: Array, first: int, stop: int, least: int) -> int:
    """The first of `values[first:stop]` that is at least `least`; or else `stop`."""
    while first < stop:
        middle = (first + stop) >> 1
        is_below = values[np.uint64(middle)] < least
        first, stop = middle + 1 if is_below else first, stop if is_below else middle
    return first


@inline
def span_at(bounds: Ints, position: int) -> int:
    """The span `i`, from `bounds[i]` up to `bounds[i + 1]`, that holds a position or is nearest."""
    span, size = 0, len(bounds) - 1
    while size > 1:
        half = size >> 1
        span += half * (bounds[np.uint64(span + half)] <= position)
        size -= half
    return span
