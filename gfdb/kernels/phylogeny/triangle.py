"""The steps of merging clusters within a condensed array of their distances.

The array is the upper triangle of `width` slots. A merger frees a slot, whose cells go stale until
`squeeze` closes the gaps. Searches minimise a cell minus its slot's *offset*, and so pass over a
free slot, whose offset is `FREE`, without a branch.
"""

import numpy as np

from gfdb.kernels.arrays import Floats, Ints, as_int
from gfdb.kernels.bits import prefetch, trailing_zeros
from gfdb.kernels.float_vectors import lane_minimum
from gfdb.kernels.jit import inline, subroutine
from gfdb.kernels.pairs import pair_index
from gfdb.kernels.simd import bitmask, fill, lanes_of, load

FREE = -np.inf
AHEAD = 32  # cells of a column that are on their way from memory
ROUNDING = 1e-14  # a row that could gain no more than this share is not searched
SQUEEZE_BELOW = 0.75  # of slots in use; more often would cost more than the stale cells do


@subroutine
def least(values: Floats, shift: int, offsets: Floats, start: int, stop: int) -> float:
    """The least `values[shift + slot] - offsets[slot]` of the slots from `start` to `stop`."""
    lanes = lanes_of(values)
    even = odd = fill(values, np.inf)
    while start + 2 * lanes <= stop:
        even = min(even, load(values, shift + start) - load(offsets, start))
        odd = min(odd, load(values, shift + start + lanes) - load(offsets, start + lanes))
        start += 2 * lanes
    found: float = lane_minimum(min(even, odd))
    for slot in range(start, stop):
        value = values[shift + slot] - offsets[slot]
        found = value if value < found else found
    return found


@subroutine
def first_within(
    values: Floats, shift: int, offsets: Floats, start: int, stop: int, limit: float
) -> int:
    """The first slot at which what `least` minimises is at most `limit`; `stop` for none."""
    while start + lanes_of(values) <= stop:
        hits = bitmask(load(values, shift + start) - load(offsets, start) <= limit)
        if hits:
            return start + as_int(trailing_zeros(hits))
        start += lanes_of(values)
    while start < stop and not values[shift + start] - offsets[start] <= limit:
        start += 1
    return start


@inline
def row_shift(slot: int, width: int) -> int:
    """Add a later slot to this for their cell."""
    return pair_index(slot, as_int(0), width)


@subroutine
def closest_pair(
    cells: Floats, width: int, offsets: Floats, bounds: Floats, drift: float
) -> tuple[int, int]:
    """The two slots whose cell minus both offsets is least; (-1, -1) if none is finite.

    `bounds[slot] - drift` is at most the `least` of a slot's row. Only rows that could win by that
    bound are searched, the most promising first, and their bounds are made tight.
    """
    zero = as_int(0)
    promise = least(bounds, zero, offsets, zero, width)
    slot = first_within(bounds, zero, offsets, zero, width, promise)
    low, best, nearest, start = -1, np.inf, np.inf, zero
    while slot < width:
        found = least(cells, row_shift(slot, width), offsets, slot + 1, width)
        bounds[slot] = found + drift
        if found - offsets[slot] < best:
            low, best, nearest = slot, found - offsets[slot], found
        limit = np.nextafter(best + drift - ROUNDING * (abs(best) + abs(drift)), -np.inf)
        slot = first_within(bounds, zero, offsets, start, width, limit if low >= 0 else 1e308)
        start = slot + 1
    if low < 0:
        return -1, -1
    return low, first_within(cells, row_shift(low, width), offsets, low + 1, width, nearest)


@subroutine
def lower_bounds(
    row: Floats, slot: int, width: int, offsets: Floats, bounds: Floats, drift: float
) -> None:
    """Keep the bounds true when `slot` gets the distances `row`."""
    shift = drift - offsets[slot]
    for other in range(slot):
        value, before = row[other] + shift, bounds[other]
        bounds[other] = value if value < before else before
    bounds[slot] = least(row, as_int(0), offsets, slot + 1, width) + drift


@inline
def _fetch_ahead(cells: Floats, width: int, offsets: Floats, slot: int, other: int) -> None:
    coming = min(other + AHEAD, slot)
    prefetch(cells, (row_shift(coming, width) + slot) * (offsets[np.uint64(coming)] != FREE))


@subroutine
def read_row(cells: Floats, width: int, offsets: Floats, slot: int, row: Floats) -> None:
    """A slot's distances to all, and 0 to itself. Each earlier one in use is a cache miss."""
    at = slot - 1
    for other in range(slot):
        _fetch_ahead(cells, width, offsets, slot, other)
        row[other] = cells[np.uint64(at * (offsets[other] != FREE))]
        at += width - other - 2
    row[slot] = 0
    source, target = cells[at + 1 :], row[slot + 1 : width]
    for other in range(len(target)):
        target[other] = source[other]


@subroutine
def write_row(cells: Floats, width: int, offsets: Floats, slot: int, row: Floats) -> None:
    at, first = slot - 1, cells[0]  # free slots write to the first cell, which stays in the cache
    for other in range(slot):
        _fetch_ahead(cells, width, offsets, slot, other)
        cells[np.uint64(at * (offsets[other] != FREE))] = row[other]
        at += width - other - 2
    cells[0] = row[0] if slot == 1 else first
    target, source = cells[at + 1 :], row[slot + 1 : width]
    for other in range(len(source)):
        target[other] = source[other]


@subroutine
def squeeze(cells: Floats, width: int, state: Floats, kept: Ints) -> int:
    """Close the gaps in the cells and in each row of `state`, of which the first is the offsets.

    Slots keep their order; `kept` gets their old numbers. Returns the new width.
    """
    count = at = 0
    for slot in range(width):
        kept[count] = slot
        count += state[0, slot] != FREE
    for slot in range(count):
        shift, later, target = row_shift(kept[slot], width), kept[slot + 1 : count], cells[at:]
        for other in range(len(later)):
            target[other] = cells[np.uint64(shift + later[other])]
        at += len(later)
        for field in range(len(state)):
            state[field, slot] = state[field, kept[slot]]
    return count
