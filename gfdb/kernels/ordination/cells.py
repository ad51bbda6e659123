"""Points in cells, and bounds on their squared distances at the speed of a matrix product.

A point is counted from the cell's centre, scaled to the length `UNIT` and rounded to 16 bits. With
`n` the sum of two points' squared lengths, that moves `n - 2 * dot` by less than `slack * n`. The
`norms` are short by that share, so that every result is a lower bound.
"""

from typing import Any, NamedTuple

import numpy as np

from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.kernels.bits import prefetch, trailing_zeros
from gfdb.kernels.float_vectors import lane_minimum, lane_sum, multiply_add, square_root
from gfdb.kernels.jit import inline, kernel, subroutine
from gfdb.kernels.ordination.conversions import (
    LANES,
    as_floats,
    narrowed,
    pair_products,
    rounded_pairs,
)
from gfdb.kernels.simd import bitmask, fill, load, store

TILE = 4 * LANES  # slots whose sums with two rows stay in registers
CAPACITY = 576  # of a cell: a whole number of tiles on every CPU
BATCH = 32  # rows that are compared with a tile while it is in the first cache
UNIT = np.float32(32700)
SMALLEST = np.float32(1e-35)  # squares below this lose their digits


class Cells(NamedTuple):
    """Cell `c` has the slots from `starts[c]` to `starts[c + 1]`: whole tiles, the last padded."""

    centers: Floats
    starts: Ints
    sizes: Ints
    members: Array  # int32: the point in each slot
    tiles: Array  # int32: tile by tile, and in each a pair of axes at a time
    scales: Array  # float32: what undoes each slot's scaling
    norms: Array  # float32: squared lengths, infinite for padding
    slack: np.float32


class Batch(NamedTuple):
    """Room for some points as in `Cells`, and for a row of `CAPACITY` bounds for each."""

    chosen: Ints
    offsets: Array  # float32: the points before they are rounded, padded to pairs of vectors
    rows: Array
    scales: Array
    norms: Array
    bounds: Array


def slack_for(width: int) -> np.float32:
    """What rounding to integers can do, and then float32."""
    return np.float32(width**0.5 / UNIT + (width + 16) * 2.0**-22)


@inline
def span(cells: Cells, cell: int) -> tuple[int, int]:
    """A cell's first slot, and how many it has."""
    return cells.starts[cell], cells.starts[cell + 1] - cells.starts[cell]


@subroutine
def _take_points(cells: Cells, cell: int, points: Floats, batch: Batch, count: int) -> None:
    """Fill the batch's first rows with its `chosen` points, as seen from a cell's centre."""
    center, half = cells.centers[cell], LANES // 2
    whole = len(center) // LANES * LANES
    for row in range(count):
        values, offsets = points[np.uint64(batch.chosen[row])], batch.offsets[row]
        squares = fill(offsets, 0)
        for at in range(0, whole, LANES):
            low = load(values, at) - load(center, at)
            offset = narrowed(low, load(values, at + half) - load(center, at + half))
            store(offsets, at, offset)
            squares = multiply_add(offset, offset, squares)
        norm = lane_sum(squares)
        for axis in range(np.uint64(whole), np.uint64(len(center))):
            offsets[axis] = rest = np.float32(values[axis] - center[axis])
            norm += rest * rest
        batch.norms[row] = norm
    for row in range(0, count, LANES):
        norms = load(batch.norms, row)
        store(batch.scales, row, square_root(norms + SMALLEST) * (1 / UNIT))
        store(batch.norms, row, norms - norms * cells.slack - SMALLEST)
    for row in range(count):
        offsets, pairs = batch.offsets[row], batch.rows[row]
        factor = np.float32(1) / batch.scales[row]
        for at in range(0, len(pairs), LANES):
            low, high = load(offsets, 2 * at), load(offsets, 2 * at + LANES)
            store(pairs, at, rounded_pairs(low * factor, high * factor))


@kernel
def fill_cells(cells: Cells, points: Floats, first: int, stop: int, batch: Batch) -> None:
    depth = points.shape[1] + 1 >> 1
    for cell in range(first, stop):
        end = cells.starts[cell] + cells.sizes[cell]
        for top in range(cells.starts[cell], end, BATCH):
            count = min(BATCH, end - top)
            for row in range(count):
                batch.chosen[row] = cells.members[top + row]
                fetch_point(points, batch.chosen[row])
            _take_points(cells, cell, points, batch, count)
            for row in range(count):
                slot = top + row
                column = cells.tiles[(slot - slot % TILE) * depth + slot % TILE :]
                for pair in range(depth):
                    column[np.uint64(pair * TILE)] = batch.rows[row, pair]
                cells.scales[slot], cells.norms[slot] = batch.scales[row], batch.norms[row]


@inline
def fetch_point(points: Floats, point: int) -> None:
    for axis in range(0, min(points.shape[1] + 7, 64), 8):
        prefetch(points, point * points.shape[1] + axis)


@inline
def load_tile(values: Array, at: int) -> Any:
    return (
        load(values, at),
        load(values, at + LANES),
        load(values, at + 2 * LANES),
        load(values, at + 3 * LANES),
    )


@inline
def _add_products(sums: Any, column: Any, pair: Any) -> Any:
    return (
        sums[0] + pair_products(column[0], pair),
        sums[1] + pair_products(column[1], pair),
        sums[2] + pair_products(column[2], pair),
        sums[3] + pair_products(column[3], pair),
    )


@inline
def _store_bounds(cells: Cells, slot: int, batch: Batch, row: int, place: int, sums: Any) -> None:
    scale, norm = batch.scales[np.uint64(row)] * np.float32(-2), batch.norms[np.uint64(row)]
    for part in range(4):
        products = as_floats(sums[part]) * load(cells.scales, slot + part * LANES)
        bounds = multiply_add(products, scale, load(cells.norms, slot + part * LANES) + norm)
        store(batch.bounds, row * CAPACITY + place + part * LANES, bounds)


@subroutine
def bound_distances(cells: Cells, cell: int, points: Floats, batch: Batch, count: int) -> None:
    """Bound from below the squared distances of the first `chosen` points to a cell's slots."""
    (start, size), depth = span(cells, cell), cells.centers.shape[1] + 1 >> 1
    for at in range(0, min(depth, 32) * TILE, 16):
        prefetch(cells.tiles, start * depth + at)
    _take_points(cells, cell, points, batch, count)
    rows, zero = batch.rows, fill(batch.rows, 0)
    for place in range(0, size, TILE):
        tile = (start + place) * depth
        prefetch(cells.members, start + place)
        for row in range(0, count, 2):
            first = second = zero, zero, zero, zero
            for pair in range(depth):
                column = load_tile(cells.tiles, tile + pair * TILE)
                prefetch(cells.tiles, tile + (depth + pair) * TILE + (row & 2) * 8)
                first = _add_products(first, column, fill(rows, rows[np.uint64(row), pair]))
                second = _add_products(second, column, fill(rows, rows[np.uint64(row + 1), pair]))
            _store_bounds(cells, start + place, batch, row, place, first)
            _store_bounds(cells, start + place, batch, row + 1, place, second)


@inline
def leads(cells: Cells, slot: int, batch: Batch, at: int) -> Any:
    """At least how much farther, squared, some slots are from a row than from their own centre."""
    return load(batch.bounds, at) - load(cells.norms, slot) * (1 + 3 * cells.slack) - 4 * SMALLEST


@kernel
def nearest_members(cells: Cells, points: Floats, batch: Batch, nearest: Array) -> None:
    """For each point, the member of any cell that is nearest to it, up to rounding."""
    for top in range(0, len(points), BATCH):
        count, least = min(BATCH, len(points) - top), batch.bounds[BATCH * CAPACITY :]
        for row in range(count):
            batch.chosen[row] = top + row
        for cell in range(len(cells.sizes)):
            start, size = span(cells, cell)
            bound_distances(cells, cell, points, batch, count)
            for row in range(count):
                lows = fill(least, np.inf)
                for at in range(row * CAPACITY, row * CAPACITY + size, TILE):
                    first, second, third, fourth = load_tile(batch.bounds, at)
                    lows = min(lows, min(min(first, second), min(third, fourth)))
                low = lane_minimum(lows)
                if cell == 0 or low < least[row]:
                    least[row] = low
                    for place in range(0, size, LANES):
                        hits = bitmask(load(batch.bounds, row * CAPACITY + place) == low)
                        if hits:
                            nearest[top + row] = cells.members[start + place + trailing_zeros(hits)]
                            break


@kernel
def least_leads(cells: Cells, first: int, stop: int, batch: Batch, margins: Array) -> None:
    """Set `margins[a, b]` to the least lead that a member of `b` has towards the centre of `a`."""
    for cell in range(first, stop):
        start, size = span(cells, cell)
        for top in range(0, len(margins), BATCH):
            count = min(BATCH, len(margins) - top)
            for row in range(count):
                batch.chosen[row] = top + row
            bound_distances(cells, cell, cells.centers, batch, count)
            for row in range(count):
                lows = fill(margins, np.inf)
                for place in range(0, size, LANES):  # padding gives NaN, which min passes over
                    lows = min(lows, leads(cells, start + place, batch, row * CAPACITY + place))
                margins[top + row, cell] = lane_minimum(lows)
