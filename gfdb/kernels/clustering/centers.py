"""Points against centres. A cost is a sum over the axes: of squared or of absolute differences.

`rows` are the points as float32 or float64. `panels` are the centres in the same type: a vector's
worth of centres, axis by axis, and then the next. Spare lanes are infinite.
"""

from typing import Any

import numpy as np

from gfdb.kernels.arrays import Array, Floats, Ints, as_int
from gfdb.kernels.bits import prefetch, trailing_zeros
from gfdb.kernels.distance.sums import SQUARED
from gfdb.kernels.float_vectors import absolute, lane_minimum, multiply_add
from gfdb.kernels.jit import inline, kernel, subroutine
from gfdb.kernels.simd import bitmask, fill, lanes_of, load, store

HEIGHT = 8  # points whose costs to one panel stay in registers
RUN = 128  # points that share an entry of the seeding's totals; a multiple of HEIGHT
PREFETCHED = 64  # axes of a point; the processor follows longer rows by itself


@inline
def _added(sums: Any, apart: Any, core: int) -> Any:
    return multiply_add(apart, apart, sums) if core == SQUARED else sums + absolute(apart)


@inline
def _four_rows(rows: Array, chosen: Ints, at: int) -> Any:
    return rows[chosen[at]], rows[chosen[at + 1]], rows[chosen[at + 2]], rows[chosen[at + 3]]


@inline
def _four_added(sums: Any, centers: Any, rows: Any, axis: int, core: int) -> Any:
    return (
        _added(sums[0], centers - rows[0][np.uint64(axis)], core),
        _added(sums[1], centers - rows[1][np.uint64(axis)], core),
        _added(sums[2], centers - rows[2][np.uint64(axis)], core),
        _added(sums[3], centers - rows[3][np.uint64(axis)], core),
    )


@subroutine
def _fill_costs(rows: Array, chosen: Ints, at: int, panels: Array, core: int, costs: Array) -> None:
    """A row of `costs` for each of `HEIGHT` chosen points, while the next ones are fetched."""
    (count, width, lanes), zero = panels.shape, fill(costs, 0)
    for later in range(at + HEIGHT, at + 2 * HEIGHT):
        for axis in range(0, min(width + 15, PREFETCHED), 16):
            prefetch(rows, chosen[later] * width + axis)
    upper, lower = _four_rows(rows, chosen, at), _four_rows(rows, chosen, at + 4)
    for panel in range(count):
        above = below = zero, zero, zero, zero
        for axis in range(width):  # the compiler makes a loop for each core
            centers = load(panels, (panel * width + axis) * lanes_of(panels))
            above = _four_added(above, centers, upper, axis, core)
            below = _four_added(below, centers, lower, axis, core)
        for row in range(4):
            store(costs, (row * count + panel) * lanes, above[row])
            store(costs, ((row + 4) * count + panel) * lanes, below[row])


@kernel
def try_centers(
    rows: Array, panels: Array, core: int, kept: int, trials: Array, totals: Array
) -> None:
    """Each point's least cost, if each of the centres were added to those that it has.

    Its cost so far is in the column `kept` of `trials`. Each `RUN` is added to a row of `totals`.
    """
    size, costs = trials.shape[1], np.empty_like(trials[:HEIGHT])
    chosen = np.empty(2 * HEIGHT, np.int64)
    for top in range(0, len(rows), HEIGHT):
        for row in range(2 * HEIGHT):
            chosen[row] = min(top + row, len(rows) - 1)
        _fill_costs(rows, chosen, as_int(0), panels, core, costs)
        for point in range(top, min(top + HEIGHT, len(rows))):
            before = trials[point, kept]
            for at in range(0, size, lanes_of(costs)):
                least = min(load(costs, (point - top) * size + at), before)
                store(trials, point * size + at, least)
                place = top // RUN * size + at
                store(totals, place, load(totals, place) + least)


@inline
def _least(costs: Array) -> Any:
    least = load(costs, 0)
    for at in range(lanes_of(costs), len(costs), lanes_of(costs)):
        least = min(least, load(costs, at))
    return lane_minimum(least)


@inline
def _place_of(costs: Array, cost: float) -> int:
    for at in range(0, len(costs), lanes_of(costs)):
        hits = bitmask(load(costs, at) == cost)
        if hits:
            return as_int(at + trailing_zeros(hits))
    return 0


@kernel
def reassign(
    rows: Array, panels: Array, core: int, losses: Floats, labels: Array, leads: Floats
) -> None:
    """Give each point its nearest centre; among equals, the one that it has.

    A point's lead is at most how much farther any other centre is. The centres' moves have cost
    it the `losses` of its cluster, and only a point whose lead is gone is measured.
    """
    chosen, count = np.empty(len(rows) + 2 * HEIGHT, np.int64), 0
    for point in range(len(rows)):
        leads[point] -= losses[np.uint64(labels[point])]
        chosen[np.uint64(count)] = point
        count += leads[point] <= 0
    for at in range(count, count + 2 * HEIGHT):
        chosen[at] = 0
    costs = np.empty((HEIGHT, len(panels) * lanes_of(panels)), panels.dtype)
    for at in range(0, count, HEIGHT):
        _fill_costs(rows, chosen, at, panels, core, costs)
        for row in range(min(HEIGHT, count - at)):
            _choose(costs[row], core, chosen[at + row], labels, leads)


@inline
def _choose(costs: Array, core: int, point: int, labels: Array, leads: Floats) -> None:
    own, costs[labels[point]] = costs[labels[point]], np.inf
    rival = _least(costs)
    if rival < own:
        labels[point] = nearest = _place_of(costs, rival)
        costs[nearest] = own
        own, rival = rival, _least(costs)
    leads[point] = np.sqrt(rival) - np.sqrt(own) if core == SQUARED else rival - own


@kernel
def add_points(points: Floats, chosen: Ints, labels: Array, sign: float, sums: Floats) -> None:
    """Add some points to the sums of their clusters, or take them away."""
    for point in chosen:
        values, own = points[point], sums[labels[point]]
        for axis in range(len(values)):
            own[axis] += sign * values[axis]


@kernel
def own_costs(points: Floats, centers: Floats, core: int, labels: Array, costs: Floats) -> None:
    for point in range(len(points)):
        values, center, cost = points[point], centers[labels[point]], 0.0
        for axis in range(len(values)):
            apart = values[axis] - center[axis]
            cost += apart * apart if core == SQUARED else abs(apart)
        costs[point] = cost
