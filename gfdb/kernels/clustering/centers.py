"""Points against centres. A cost is a sum over the axes: of squared or of absolute differences.

`rows` are the points as float32 or float64. `panels` are the centres in the same type: a vector's
worth of centres, axis by axis, and then the next. Spare lanes are infinite.
"""

from typing import Any, NamedTuple

import numpy as np

from gfdb.kernels.arrays import Array, Floats, Ints, as_int
from gfdb.kernels.bits import prefetch, trailing_zeros
from gfdb.kernels.distance.sums import ABSOLUTE, SQUARED
from gfdb.kernels.float_vectors import absolute, lane_minimum, multiply_add
from gfdb.kernels.jit import inline, kernel, subroutine
from gfdb.kernels.simd import bitmask, fill, lanes_of, load, store

HEIGHT = 8  # points whose costs to one panel stay in registers
RUN = 128  # points that share an entry of the seeding's totals; a multiple of HEIGHT
LINE, PREFETCHED = 16, 64  # axes of a point; the processor follows longer rows by itself
GROUPS = 16  # of centres, each of whole panels: a point's bounds then fill one cache line
CHUNK = 1024  # points that stay in the cache while they are measured against the groups


class Bounds(NamedTuple):
    """What is known of each point's distances (Ding et al. 2015), in the type of the rows."""

    labels: Array  # int32: its centre
    uppers: Array  # that is at most so far
    lowers: Array  # points by `GROUPS`: any other centre of the group is at least so far


class Moves(NamedTuple):
    """How far the centres have gone since the bounds were set."""

    groups: Ints  # of each centre
    own: Array
    longest: Array  # in each group


@inline
def _added(sums: Any, apart: Any, core: int) -> Any:
    return multiply_add(apart, apart, sums) if core == SQUARED else sums + absolute(apart)


@inline
def _four_rows(rows: Array, chosen: Array, at: int) -> Any:
    four = chosen[at:]
    return rows[four[0]], rows[four[1]], rows[four[2]], rows[four[3]]


@inline
def _four_added(sums: Any, centers: Any, rows: Any, axis: int, core: int) -> Any:
    return (
        _added(sums[0], centers - rows[0][np.uint64(axis)], core),
        _added(sums[1], centers - rows[1][np.uint64(axis)], core),
        _added(sums[2], centers - rows[2][np.uint64(axis)], core),
        _added(sums[3], centers - rows[3][np.uint64(axis)], core),
    )


@inline
def _panel_costs(upper: Any, lower: Any, panel: Array, core: int) -> Any:
    zero = fill(panel, 0)
    above = below = zero, zero, zero, zero
    for axis in range(len(panel)):
        centers = load(panel, axis * lanes_of(panel))
        above = _four_added(above, centers, upper, axis, core)
        below = _four_added(below, centers, lower, axis, core)
    return above + below


@subroutine
def _fill_costs(
    rows: Array, chosen: Array, count: int, panels: Array, core: int, costs: Array
) -> None:
    """A row of `costs` for each of so many chosen points. Both arrays need spare room."""
    width, lanes = rows.shape[1], lanes_of(panels)
    for at in range(0, count, HEIGHT):
        for later in range(at + HEIGHT, at + 2 * HEIGHT if width > LINE else 0):
            for axis in range(0, PREFETCHED, LINE):
                prefetch(rows, chosen[np.uint64(later)] * width + axis)
        upper, lower = _four_rows(rows, chosen, at), _four_rows(rows, chosen, at + 4)
        for panel in range(len(panels)):
            if core == SQUARED:  # a constant makes a loop of its own
                sums = _panel_costs(upper, lower, panels[panel], as_int(SQUARED))
            else:
                sums = _panel_costs(upper, lower, panels[panel], as_int(ABSOLUTE))
            for row in range(HEIGHT):
                store(costs, ((at + row) * len(panels) + panel) * lanes, sums[row])


@kernel
def try_centers(
    rows: Array, weights: Array, panels: Array, core: int, kept: int, trials: Array, totals: Array
) -> None:
    """Each point's least cost times its weight, if each of the centres were added to its own.

    Its cost so far is in the column `kept` of `trials`. Each `RUN` is summed to a row of `totals`.
    """
    size, costs = trials.shape[1], np.empty_like(trials[:RUN])
    chosen = np.empty(RUN + HEIGHT, np.uint32)
    for top in range(0, len(rows), RUN):
        count, own = min(RUN, len(rows) - top), trials[top:]
        for row in range(len(chosen)):
            chosen[row] = min(top + row, len(rows) - 1)
        _fill_costs(rows, chosen, count, panels, core, costs)
        for at in range(0, size, lanes_of(costs)):
            total = fill(costs, 0)
            for row in range(count):
                cost = load(costs, row * size + at) * weights[np.uint64(top + row)]
                least = min(cost, own[np.uint64(row), np.uint64(kept)])
                store(costs, row * size + at, least)
                total += least
            store(totals, top // RUN * size + at, total)
        for at in range(0, count * size, lanes_of(costs)):
            store(own, at, load(costs, at))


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
def reassign(rows: Array, panels: Array, core: int, moves: Moves, bounds: Bounds) -> None:
    """Give each point its nearest centre; among equals, the one that it has.

    A point whose bounds have met is measured against its own group of centres, and then against
    the groups that may still be nearer.
    """
    labels, uppers, lowers = bounds
    span = -(-len(panels) // GROUPS)  # the panels of a group
    queues, sizes = (
        np.zeros((GROUPS + 1, CHUNK + 2 * HEIGHT), np.uint32),
        np.empty(GROUPS, np.int64),
    )
    costs, doubtful = np.empty(CHUNK * span * lanes_of(panels), panels.dtype), queues[GROUPS]
    for top in range(0, len(rows), CHUNK):
        count = 0
        for point in range(top, min(top + CHUNK, len(rows))):
            uppers[np.uint64(point)] += moves.own[np.uint64(labels[np.uint64(point)])]
            for at in range(0, GROUPS, lanes_of(lowers)):
                place = point * GROUPS + at
                store(lowers, place, load(lowers, place) - load(moves.longest, at))
            doubtful[np.uint64(count)] = point
            count += _rivals(bounds, point) != 0
        for stage in range(2):
            for group in range(GROUPS):
                sizes[group] = 0
            for row in range(count):
                point = as_int(doubtful[row])
                wanted = _rivals(bounds, point) if stage else 1 << moves.groups[labels[point]]
                while wanted:
                    group, wanted = trailing_zeros(wanted), wanted & wanted - 1
                    queues[group, sizes[group]] = point
                    sizes[group] += 1
            for group in range(GROUPS):
                own, size = panels[group * span : (group + 1) * span], sizes[group]
                first, width = group * span * lanes_of(panels), len(own) * lanes_of(panels)
                _fill_costs(rows, queues[group], size, own, core, costs)
                for row in range(size):
                    near, point = costs[row * width : (row + 1) * width], as_int(queues[group, row])
                    _choose(near, first, core, point, moves.groups, bounds)


@inline
def _rivals(bounds: Bounds, point: int) -> int:
    """A bit for each group that may have a nearer centre."""
    rivals, upper = as_int(0), bounds.uppers[np.uint64(point)]
    for at in range(0, GROUPS, lanes_of(bounds.lowers)):
        rivals |= bitmask(load(bounds.lowers, point * GROUPS + at) < upper) << at
    return rivals


@inline
def _distance(cost: Any, core: int) -> Any:
    return np.sqrt(cost) if core == SQUARED else cost


@inline
def _choose(costs: Array, first: int, core: int, point: int, groups: Ints, bounds: Bounds) -> None:
    """From a point's costs to the centres of one group, of which this is the `first`."""
    (labels, uppers, lowers), at = bounds, np.uint64(point)
    own = labels[at] - first
    if 0 <= own < len(costs):
        uppers[at], costs[own] = _distance(costs[own], core), np.inf
    least = _least(costs)
    lower = _distance(least, core)
    if lower < uppers[at]:
        place, left = _place_of(costs, least), groups[labels[at]]
        costs[place] = np.inf
        lowers[at, groups[first]] = _distance(_least(costs), core)
        lowers[at, left] = min(lowers[at, left], uppers[at])
        labels[at], uppers[at] = first + place, lower
    else:
        lowers[at, groups[first]] = lower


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
