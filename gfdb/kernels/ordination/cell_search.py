"""The members of one cell, the queries, look for their neighbours cell by cell.

A query's lead towards another cell is its squared distance to that centre, less that to its own.
It is linear in the query, so with the other cell's margin it bounds the distance to all members.
Rough bounds pick out candidates, and only those that last are measured in float64.
"""

from typing import Any, NamedTuple

import numpy as np

from gfdb.kernels.arrays import Array, Floats, Ints, as_int
from gfdb.kernels.bits import count_ones, trailing_zeros
from gfdb.kernels.float_vectors import lane_minimum, lane_sum, multiply_add
from gfdb.kernels.jit import inline, kernel, subroutine
from gfdb.kernels.ordination.cells import (
    BATCH,
    CAPACITY,
    SMALLEST,
    TILE,
    Batch,
    Cells,
    bound_distances,
    fetch_point,
    leads,
    load_tile,
    span,
)
from gfdb.kernels.ordination.conversions import LANES
from gfdb.kernels.ordination.nearest import keep_if_nearer
from gfdb.kernels.simd import bitmask, fill, load, store, where

CANDIDATE = np.dtype([("query", np.int32), ("point", np.int32), ("bound", np.float32)])
UNLIMITED = np.float32(1e38)  # finite, so that padding stays beyond it
AHEAD = 6  # candidates whose coordinates are on their way from memory
HALVINGS = 7  # that find a query's first limit; more would spare hardly any candidates
PATIENCE = 64  # cells in a row that no query visits, after which an approximate search ends


class Search(NamedTuple):
    """One cell's search: query `q` is `points[queries[q]]`, and so is its row of the result."""

    points: Floats
    indices: Array  # the result: int32, nearest first
    squares: Floats  # their squared distances, at first infinite
    limits: Array  # float32: for each query, a squared distance that its neighbours are within
    uppers: Array  # float32: for each query, minus infinity and then its least upper bounds
    candidates: Array
    waiting: Ints  # how many candidates there are
    visitors: Ints
    batch: Batch


@inline
def _squared_distance(first: Floats, second: Floats) -> float:
    sums, whole = fill(first, 0), len(first) - len(first) % (LANES // 2)
    for at in range(0, whole, LANES // 2):
        apart = load(first, at) - load(second, at)
        sums = multiply_add(apart, apart, sums)
    total: float = lane_sum(sums)
    for axis in range(whole, len(first)):
        total += (first[np.uint64(axis)] - second[np.uint64(axis)]) ** 2
    return total


@subroutine
def _measure_candidates(search: Search, queries: Array) -> None:
    points, candidates, limits = search.points, search.candidates, search.limits
    count = 0
    for at in range(search.waiting[0]):
        candidates[np.uint64(count)] = candidates[at]
        count += candidates[at]["bound"] <= limits[np.uint64(candidates[at]["query"])]
    for at in range(count):
        fetch_point(points, candidates[min(at + AHEAD, count - 1)]["point"])
        query, point = candidates[at]["query"], candidates[at]["point"]
        own = queries[query]
        square = _squared_distance(points[own], points[point])
        keep_if_nearer(search.indices[own], search.squares[own], as_int(point), square)
    for query in range(len(queries)):
        if search.squares[queries[query], -1] == 0:
            limits[query] = -np.inf
    search.waiting[0] = 0


@inline
def _add_upper(uppers: Array, count: int, upper: Any) -> Any:
    """Insert into a sorted list without a branch, and give its last."""
    for at in range((count - 1) // LANES * LANES, -1, -LANES):
        store(uppers, at + 1, max(load(uppers, at), min(load(uppers, at + 1), upper)))
    return uppers[np.uint64(count)]


@inline
def _cutoff(bounds: Array, wanted: int) -> Any:
    """A value that not many more than so many bounds are within. Bisection has no branches."""
    highs = fill(bounds, 0)
    for at in range(0, len(bounds), LANES):
        highs = max(highs, where(load(bounds, at) < UNLIMITED, load(bounds, at), 0.0))
    high = step = -lane_minimum(0.0 - highs)
    for _ in range(HALVINGS):
        step, count = step * np.float32(0.5), 0
        for at in range(0, len(bounds), TILE):
            count += count_ones(_within(bounds, at, high - step))
        high -= step * np.float32(count >= wanted)
    return high


@inline
def _within(bounds: Array, at: int, limit: Any) -> int:
    """A bit for each of a tile's bounds that is at most the limit."""
    parts, bits = load_tile(bounds, at), 0
    for part in range(4):
        bits |= bitmask(parts[part] <= limit) << part * LANES
    return bits


@subroutine
def _visit(cells: Cells, cell: int, search: Search, queries: Array, visitors: Ints) -> None:
    """Note the members of a cell that may be among some queries' neighbours."""
    (start, size), batch, candidates = span(cells, cell), search.batch, search.candidates
    neighbors, widening = search.indices.shape[1], np.float32(3) * cells.slack
    for row in range(len(visitors)):
        batch.chosen[row] = queries[visitors[row]]
    bound_distances(cells, cell, search.points, batch, len(visitors))
    for row in range(len(visitors)):
        if search.waiting[0] + size > len(candidates):
            _measure_candidates(search, queries)
        query, waiting = visitors[row], np.uint64(search.waiting[0])
        limit, uppers, bounds = search.limits[query], search.uppers[query], batch.bounds
        if limit == UNLIMITED and cells.sizes[cell] > 2 * neighbors:
            # Enough members have their lower bounds within this; the rest allows for errors.
            low = _cutoff(bounds[row * CAPACITY : row * CAPACITY + size], neighbors + 1)
            low += 4 * widening * batch.norms[row] + 8 * SMALLEST
            limit = np.float32(low * (1 + 4 * widening))
        for place in range(0, size, TILE):
            at = row * CAPACITY + place
            hits = _within(bounds, at, limit)
            while hits:
                lane = trailing_zeros(hits)
                hits &= hits - 1
                bound, slot = bounds[np.uint64(at + lane)], np.uint64(start + place + lane)
                if cells.members[slot] != queries[query]:
                    noted = candidates[waiting]
                    noted["query"], noted["point"] = query, cells.members[slot]
                    noted["bound"] = bound
                    waiting += np.uint64(1)
                    norm = cells.norms[slot] + batch.norms[row]
                    upper = bound + norm * widening + np.float32(4) * SMALLEST
                    limit = min(limit, _add_upper(uppers, neighbors, upper))
        search.limits[query], search.waiting[0] = limit, waiting


@inline
def _visit_with(cells: Cells, cell: int, search: Search, queries: Array, count: int) -> None:
    for top in range(0, count, BATCH):
        _visit(cells, cell, search, queries, search.visitors[top : min(top + BATCH, count)])


@inline
def _start(search: Search, queries: Array) -> None:
    for query in range(len(queries)):
        search.limits[query], search.visitors[query] = UNLIMITED, query
        for at in range(search.uppers.shape[1]):
            search.uppers[query, at] = UNLIMITED if at else -np.inf


@kernel
def search_all_cells(cells: Cells, search: Search, queries: Array) -> None:
    """The exact neighbours of at most `CAPACITY` points from any cells."""
    _start(search, queries)
    for cell in range(len(cells.sizes)):
        _visit_with(cells, cell, search, queries, len(queries))
    _measure_candidates(search, queries)


@kernel
def search_from_cell(
    cells: Cells, search: Search, home: int, route: Ints, margins: Array, reach: float, ahead: Batch
) -> None:
    """Find the neighbours of a cell's members in it, and then in the cells of its route.

    With `margins`, the search is exact. Without, a query visits the cells towards which its lead
    is at most `reach` times the squared distance of its last neighbour so far.
    """
    (start, size), is_exact, idle = span(cells, home), len(margins) > 0, 0
    queries = cells.members[start : start + cells.sizes[home]]
    _start(search, queries)
    _visit_with(cells, home, search, queries, len(queries))
    for top in range(0, len(route), BATCH):
        stage = route[top : top + BATCH]
        for row in range(len(stage)):
            ahead.chosen[row] = stage[row]
        bound_distances(cells, home, cells.centers, ahead, len(stage))
        for row in range(len(stage)):
            cell, count = stage[row], 0
            # A lead changes by twice the distance between the centres for each step of a query.
            steepness = 4 * (ahead.norms[row] + 2 * SMALLEST) * (1 + 4 * cells.slack)
            for place in range(0, size, LANES):
                lead = leads(cells, start + place, ahead, row * CAPACITY + place)
                limits = load(search.limits, place)
                if is_exact:
                    gap = max(lead + margins[cell], 0.0)
                    hits = bitmask(gap * gap <= limits * steepness)
                else:
                    hits = bitmask(lead <= limits * reach)
                while hits:
                    search.visitors[np.uint64(count)] = place + trailing_zeros(hits)
                    hits &= hits - 1
                    count += 1
            _visit_with(cells, cell, search, queries, count)
            idle = 0 if count or is_exact else idle + 1
        if idle >= PATIENCE:
            break
    _measure_candidates(search, queries)
