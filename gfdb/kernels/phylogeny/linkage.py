"""Agglomerative clustering by the Lance-Williams formulas, within a condensed array.

The formulas' rounding, and the choice among ties in a chain, are scipy's. The kernels overwrite
`cells`, take room for `n` in `kept` and in each row of `state`, fill `merges` with an item of each
cluster and their distance, and return false if distances overflow.
"""

import numpy as np

from gfdb.kernels.arrays import Floats, Ints, as_int
from gfdb.kernels.jit import kernel, subroutine
from gfdb.kernels.phylogeny.triangle import (
    FREE,
    SQUEEZE_BELOW,
    closest_pair,
    first_within,
    least,
    lower_bounds,
    read_row,
    squeeze,
    write_row,
)

METHODS = "single", "complete", "average", "weighted", "ward", "centroid", "median"
SINGLE, COMPLETE, AVERAGE, WEIGHTED, WARD, CENTROID, MEDIAN = range(len(METHODS))
OFFSETS, SIZES, ITEMS, BOUNDS, ROWS = range(5)  # of `state`; all start as 0 but sizes and items
HELD_ROWS = 16  # of the chain's last links, so that few rows are gathered twice


@kernel
def merge_by_chain(cells: Floats, method: int, state: Floats, kept: Ints, merges: Floats) -> bool:
    """Follow nearest neighbours until two are each other's: quadratic, for methods up to Ward's.

    A merger takes the earlier slot, whose row has fewer scattered cells. Ties go by `ITEMS`, where
    it has the later item, as it would have the later slot in scipy.
    """
    width, zero = len(kept), as_int(0)
    offsets, items, rows = state[OFFSETS], state[ITEMS], state[ROWS:]
    chain, holders, depth = np.empty(width, np.int64), np.empty(HELD_ROWS, np.int64), 0
    for merge in range(len(merges)):
        if not merge or len(kept) - merge < SQUEEZE_BELOW * width:
            width = squeeze(cells, width, state[:ROWS], kept) if merge else width
            for link in range(depth):
                chain[link] = _place(kept, chain[link])
            for held in range(HELD_ROWS):
                holders[held] = -1
        if not depth:
            first = least(items, zero, offsets, zero, width)
            chain[0], depth = first_within(items, zero, offsets, zero, width, first), 1
        while True:
            tip, row = (
                chain[depth - 1],
                _held(cells, width, offsets, chain, depth - 1, rows, holders),
            )
            offsets[tip] = FREE
            apart = least(rows[row], zero, offsets, zero, width)
            nearest = _first_item_within(rows[row], state, width, apart)
            offsets[tip] = 0
            if not apart < np.inf:
                return False
            if depth > 1 and rows[row, chain[depth - 2]] <= apart:
                break
            if _place(chain[:depth], nearest) < depth:  # rounding has closed a ring
                chain[0], depth = tip, 1
            chain[depth] = nearest
            depth += 1
        depth -= 2
        other = _held(cells, width, offsets, chain, depth, rows, holders)
        if items[tip] > items[chain[depth]]:
            row, other = other, row
        gone, home = holders[row], holders[other]
        _merge(method, state, width, gone, home, rows[row], rows[other], merges[merge])
        if gone < home:
            gone, home = home, gone
            for field in range(ROWS):
                state[field, home], state[field, gone] = state[field, gone], state[field, home]
        write_row(cells, width, offsets, home, rows[other])
        for held in range(HELD_ROWS):
            if holders[held] in (gone, home):
                holders[held] = -1
            elif holders[held] >= 0:
                rows[held, home] = rows[other, holders[held]]
    return True


@kernel
def merge_closest(cells: Floats, method: int, state: Floats, kept: Ints, merges: Floats) -> bool:
    """Merge the closest pair each time, as centroids need: a merger may bring clusters nearer."""
    width = len(kept)
    offsets, bounds, first, second = state[OFFSETS], state[BOUNDS], state[ROWS], state[ROWS + 1]
    for merge in range(len(merges)):
        if len(kept) - merge < SQUEEZE_BELOW * width:
            width = squeeze(cells, width, state[:ROWS], kept)
        low, high = closest_pair(cells, width, offsets, bounds, 0.0)
        if low < 0:
            return False
        read_row(cells, width, offsets, low, first)
        read_row(cells, width, offsets, high, second)
        _merge(method, state, width, low, high, first, second, merges[merge])
        lower_bounds(second, high, width, offsets, bounds, 0.0)
        write_row(cells, width, offsets, high, second)
    return True


@subroutine
def _first_item_within(row: Floats, state: Floats, width: int, limit: float) -> int:
    """Of the slots in use that are no farther than the limit, the one with the first item."""
    offsets, items, zero = state[OFFSETS], state[ITEMS], as_int(0)
    first = first_within(row, zero, offsets, zero, width, limit)
    for slot in range(first_within(row, zero, offsets, first + 1, width, limit), width):
        if items[slot] < items[first] and row[slot] - offsets[slot] <= limit:
            first = slot
    return first


@subroutine
def _place(values: Ints, wanted: int) -> int:
    at = 0
    while at < len(values) and values[at] != wanted:
        at += 1
    return at


@subroutine
def _held(
    cells: Floats, width: int, offsets: Floats, chain: Ints, link: int, rows: Floats, holders: Ints
) -> int:
    """Which of `rows` has the distances of a link of the chain, once they are fetched."""
    row = link % HELD_ROWS
    if holders[row] != chain[link]:
        holders[row] = chain[link]
        read_row(cells, width, offsets, chain[link], rows[row])
    return row


@subroutine
def _merge(
    method: int, state: Floats, width: int, low: int, high: int, x: Floats, y: Floats, note: Floats
) -> None:
    """Slot `high` takes in slot `low`; `y`, its distances, become those of the two together."""
    sizes = state[SIZES]
    apart, x_size, y_size = x[high], sizes[low], sizes[high]
    size = x_size + y_size
    if method == SINGLE:
        for slot in range(width):
            y[slot] = x[slot] if x[slot] < y[slot] else y[slot]
    elif method == COMPLETE:
        for slot in range(width):
            y[slot] = x[slot] if x[slot] > y[slot] else y[slot]
    elif method in (AVERAGE, WEIGHTED):
        a, b = (x_size, y_size) if method == AVERAGE else (1.0, 1.0)
        for slot in range(width):
            y[slot] = (a * x[slot] + b * y[slot]) / (a + b)
    elif method == WARD:
        for slot in range(width):
            own, share = sizes[slot], 1 / (size + sizes[slot])
            square = (own + x_size) * share * x[slot] * x[slot]
            square += (own + y_size) * share * y[slot] * y[slot]
            y[slot] = np.sqrt(square - own * share * apart * apart)
    else:
        a, b = (x_size, y_size) if method == CENTROID else (1.0, 1.0)
        within = a * b * apart * apart / (a + b)
        for slot in range(width):
            y[slot] = np.sqrt((a * x[slot] * x[slot] + b * y[slot] * y[slot] - within) / (a + b))
    note[0], note[1], note[2] = state[ITEMS, low], state[ITEMS, high], apart
    state[OFFSETS, low], sizes[high] = FREE, size


@kernel
def number_clusters(merges: Floats, owners: Ints) -> None:
    """Turn merges of items into scipy's linkage matrix. `owners` counts from 0 to `2n - 2`."""
    count = len(merges) + 1
    for merge in range(len(merges)):
        size = 0.0
        for side in range(2):
            top = as_int(merges[merge, side])
            while owners[top] != top:
                owners[top] = owners[owners[top]]
                top = owners[top]
            merges[merge, side], owners[top] = top, count + merge
            size += merges[top - count, 3] if top >= count else 1
        a, b = merges[merge, 0], merges[merge, 1]
        merges[merge, 0], merges[merge, 1], merges[merge, 3] = min(a, b), max(a, b), size
