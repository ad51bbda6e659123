"""The stress of a map, and its gradient."""

import numpy as np

from gfdb.kernels.arrays import Floats, Ints, as_int
from gfdb.kernels.float_vectors import lane_sum, multiply_add, square_root
from gfdb.kernels.jit import inline, kernel
from gfdb.kernels.simd import fill, lanes_of, load, store, where

PADDING = 8  # the most doubles in a vector
CHUNK = 1024  # values that are pooled within the cache
LEAST_GAIN = 0.75  # a quick pass that leaves more than this share of the pools is the last


@kernel
def add_stress(
    axes: Floats, targets: Floats, is_relative: bool, first: int, last: int, gradient: Floats
) -> float:
    """The sum of (distance - target) squared, over the pairs of items `first:last` with later ones.

    If `is_relative`, each term is divided by its target, unless that is 0. `targets` is condensed.
    `axes` and `gradient`, to which half the gradient is added, are axes by items. All have
    `PADDING` finite numbers more at the end of a row.
    """
    count, lanes = axes.shape[1] - PADDING, lanes_of(targets)
    pulls, places = np.empty(axes.shape[1]), np.arange(PADDING).astype(np.float64)
    zeros, stress = fill(targets, 0.0), fill(targets, 0.0)
    for item in range(first, last):
        pairs = item * (2 * count - item - 1) // 2 - item - 1
        pulls[item:] = 0
        for axis in range(len(axes)):
            along = axes[axis]
            for other in range(item + 1, count, lanes):
                step = load(along, other) - along[item]
                store(pulls, other, multiply_add(step, step, load(pulls, other)))
        for other in range(item + 1, count, lanes):
            distance, target = square_root(load(pulls, other)), load(targets, pairs + other)
            error = where(load(places, 0) < float(count - other), distance - target, 0.0)
            weighted = where(target > 0.0, error / target, 0.0) if is_relative else error
            stress = multiply_add(error, weighted, stress)
            store(pulls, other, where(distance > 0.0, weighted / distance, 0.0))
        for axis in range(len(axes)):
            along, slopes, total = axes[axis], gradient[axis], zeros
            for other in range(item + 1, count, lanes):
                force = (load(along, other) - along[item]) * load(pulls, other)
                store(slopes, other, load(slopes, other) + force)
                total = total + force
            slopes[item] -= lane_sum(total)
    return float(lane_sum(stress))


@kernel
def make_rising(values: Floats, sums: Floats, sizes: Floats) -> None:
    """Replace values by the nearest that never fall, by pooling (Kruskal 1964).

    `sums` and `sizes` are room for as many pools as there are values.
    """
    pools = 0
    for top in range(0, len(values), CHUNK):
        first, count = pools, min(CHUNK, len(values) - top)
        for at in range(count):
            place = np.uint64(first + at)
            sums[place], sizes[place] = values[np.uint64(top + at)], 1
        before = 2 * count
        while count < LEAST_GAIN * before:
            before, count = count, _pool_falling(sums[first:], sizes[first:], count)
        for at in range(first, first + count):
            total, size = sums[at], sizes[at]
            while pools and sums[pools - 1] * size >= total * sizes[pools - 1]:
                pools -= 1
                total, size = total + sums[pools], size + sizes[pools]
            sums[pools], sizes[pools] = total, size
            pools += 1
    start = 0
    for pool in range(pools):
        mean, stop = sums[pool] / sizes[pool], start + int(sizes[pool])
        for at in range(start, stop):
            values[np.uint64(at)] = mean
        start = stop


@inline
def _pool_falling(sums: Floats, sizes: Floats, count: int) -> int:
    """Join each run of pools whose means fall, and return how many are left.

    That halves noisy values, and without the branch that the exact step mispredicts.
    """
    total, size, last = sums[0], sizes[0], np.uint64(0)
    earlier_total, earlier_size = total, size
    for at in range(np.uint64(1), np.uint64(count)):
        own_total, own_size = sums[at], sizes[at]
        rises = earlier_total * own_size < own_total * earlier_size
        sums[last], sizes[last] = total, size
        last += np.uint64(rises)
        total, size = own_total + (not rises) * total, own_size + (not rises) * size
        earlier_total, earlier_size = own_total, own_size
    sums[last], sizes[last] = total, size
    return as_int(last) + 1


@kernel
def clip_to_ranks(values: Floats, order: Ints, bounds: Ints, fitted: Floats) -> None:
    """Keep the values of each rank, `order[bounds[rank]:bounds[rank + 1]]`, within its `fitted`."""
    for rank in range(len(bounds) - 1):
        start, stop = np.uint64(bounds[rank]), np.uint64(bounds[rank + 1])
        low, high = fitted[start], fitted[stop - np.uint64(1)]
        for at in range(start, stop):
            place = np.uint64(order[at])
            values[place] = min(max(values[place], low), high)
