"""Swaps of medoids (Schubert and Rousseeuw 2021), with a candidate in each lane of a vector.

`strips[s, i, lane]` is the distance of item `i` to the candidate `s * STRIP + lane`, as float32.
"""

from typing import NamedTuple

import numpy as np

from gfdb.kernels.arrays import Array, Floats, Ints, as_int
from gfdb.kernels.bits import prefetch
from gfdb.kernels.jit import inline, kernel, subroutine
from gfdb.kernels.simd import VECTOR_BYTES, load, store

STRIP = 64
LANES = VECTOR_BYTES // 4
FARTHEST = 1e30  # units; sums of such distances still fit float32
LEAST_GAIN = 1e-9  # as a share of all that a swap changes, so that rounding leads in no circle
AHEAD = 16 * STRIP


class Medoids(NamedTuple):
    """The medoids, and how far each item is from them: float32, like the strips."""

    items: Ints
    apart: Array  # items by medoids
    owners: Ints  # the nearest medoid
    nearest: Array
    second: Array


@kernel
def store_block(block: Floats, top: int, left: int, scale: float, strips: Array) -> None:
    """Put in the distances of the items from `top` to those from `left`, both ways round.

    The two are multiples of `STRIP`, and the block has at most so many rows.
    """
    own = strips[top // STRIP]
    for start in range(0, block.shape[1], STRIP):
        width, first = min(STRIP, block.shape[1] - start), left + start
        tile = strips[first // STRIP, top:]
        for row in range(len(block)):
            values, target = block[row, start:], tile[row]
            for lane in range(width):
                target[lane] = min(values[lane] * scale, FARTHEST)
        for lane in range(width if first != top else 0):
            target = own[first + lane]
            for row in range(len(block)):
                target[row] = tile[row, lane]


@inline
def _rank(medoids: Medoids, item: int) -> None:
    owner, nearest, second = as_int(0), np.float32(np.inf), np.float32(np.inf)
    distances = medoids.apart[item]
    for medoid in range(len(distances)):
        second = min(second, max(nearest, distances[medoid]))
        owner = medoid if distances[medoid] < nearest else owner
        nearest = min(nearest, distances[medoid])
    medoids.owners[item], medoids.nearest[item], medoids.second[item] = owner, nearest, second


@subroutine
def _weigh_swaps(strip: Array, medoids: Medoids, changes: Array) -> None:
    """A swap changes the cost by the row of the medoid that goes, plus the last row."""
    shared = (len(changes) - 1) * STRIP
    for at in range(0, changes.size, LANES):
        store(changes, at, 0)
    for item in range(len(strip)):
        nearest, second = medoids.nearest[item], medoids.second[item]
        own = medoids.owners[item] * STRIP
        for lane in range(0, STRIP, 16):
            prefetch(strip, item * STRIP + AHEAD + lane)
        for lane in range(0, STRIP, LANES):
            distances = load(strip, item * STRIP + lane)
            kept = min(distances, nearest)
            store(changes, shared + lane, load(changes, shared + lane) + (kept - nearest))
            store(changes, own + lane, load(changes, own + lane) + (min(distances, second) - kept))


@subroutine
def _swap_if_better(strip: Array, lane: int, medoid: int, medoids: Medoids) -> bool:
    """The lanes' sums were rough, so the change is summed again in float64."""
    change = size = 0.0
    for item in range(len(strip)):
        rest = medoids.second[item] if medoids.owners[item] == medoid else medoids.nearest[item]
        step = np.float64(min(strip[item, lane], rest)) - medoids.nearest[item]
        change, size = change + step, size + abs(step)
    if change >= -LEAST_GAIN * size:
        return False
    for item in range(len(strip)):
        before, now = medoids.apart[item, medoid], strip[item, lane]
        medoids.apart[item, medoid] = now
        if min(before, now) <= medoids.second[item]:
            _rank(medoids, item)
    return True


@kernel
def swap_medoids(strips: Array, order: Ints, rounds: int, medoids: Medoids, changes: Array) -> int:
    """Make the best swaps of each strip in turn, until no strip has any.

    `items` and `apart` must be set. Returns how many strips were looked at, or -1 if the rounds
    over them all ran out.
    """
    count, k, idle = strips.shape[1], len(medoids.items), 0
    for item in range(count):
        _rank(medoids, item)
    for step in range(rounds * len(order)):
        number = order[step % len(order)]
        while True:
            _weigh_swaps(strips[number], medoids, changes)
            least, lane, medoid = np.float32(np.inf), as_int(0), as_int(0)
            for going in range(k):
                for coming in range(min(STRIP, count - number * STRIP)):
                    change = changes[going, coming] + changes[k, coming]
                    if change < least:
                        least, lane, medoid = change, coming, going
            if least >= 0 or not _swap_if_better(strips[number], lane, medoid, medoids):
                break
            medoids.items[medoid], idle = number * STRIP + lane, 0
        idle += 1
        if idle == len(order):
            return step + 1
    return -1
