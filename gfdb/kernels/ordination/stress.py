"""The stress of a map, and its gradient."""

import numpy as np

from gfdb.kernels.arrays import Floats, Ints
from gfdb.kernels.float_vectors import lane_sum, multiply_add, square_root
from gfdb.kernels.jit import kernel
from gfdb.kernels.simd import fill, lanes_of, load, store, where

PADDING = 8  # the most doubles in a vector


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
def make_rising(values: Floats, order: Ints, sums: Floats, sizes: Floats) -> None:
    """Replace values by the nearest that never fall in this order, by pooling (Kruskal 1964).

    `sums` and `sizes` are room for as many pools as there are values.
    """
    for at in range(len(order)):
        sums[at] = values[np.uint64(order[at])]
    pools = 0
    for at in range(len(order)):
        total, size = sums[at], 1.0
        while pools and sums[np.uint64(pools - 1)] * size >= total * sizes[np.uint64(pools - 1)]:
            pools -= 1
            total, size = total + sums[np.uint64(pools)], size + sizes[np.uint64(pools)]
        sums[np.uint64(pools)], sizes[np.uint64(pools)] = total, size
        pools += 1
    start = 0
    for pool in range(pools):
        mean, stop = sums[pool] / sizes[pool], start + int(sizes[pool])
        for place in order[start:stop]:
            values[np.uint64(place)] = mean
        start = stop
