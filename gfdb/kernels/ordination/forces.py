"""Forces between pairs of points in a map, for a block of `LANES` points at a time.

Positions and forces are float32, in planes of two axes: `positions[plane, point]` is a pair. The
similarity of points at distance `d` is `1 / (1 + a * d**(2 * b))`; t-SNE's has 1 for `a` and `b`.
"""

from typing import NamedTuple

import numpy as np

from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.float_vectors import multiply_add
from gfdb.kernels.jit import inline, kernel
from gfdb.kernels.ordination.conversions import (
    LANES,
    gather_pairs,
    load_pairs,
    rough_exp2,
    rough_log2,
)
from gfdb.kernels.simd import fill, interleave, load, store

STRETCH = 64 * LANES  # links at a time: the length of the rows of `room`, two more than the axes
NEAREST = np.float32(1e-8)  # squared distance, below which a power would be no use
SOFTENING = np.float32(0.05)  # keeps a push below 4 or so


class Links(NamedTuple):
    """From `starts[block]` on: the first link of each of a block's points, then the second...

    Those that have fewer are padded with links of no weight.
    """

    starts: Ints
    others: Array  # int32
    weights: Array  # float32


class Curve(NamedTuple):
    a: np.float32
    b: np.float32


@kernel
def fill_links(graph: Links, order: Ints, places: Array, links: Links) -> None:
    """From a graph's sparse rows. Point `i` is the graph's `order[i]`, and `places` undoes that."""
    for point in range(len(order)):
        at = links.starts[point // LANES] + point % LANES
        for edge in range(graph.starts[order[point]], graph.starts[order[point] + 1]):
            links.others[at], links.weights[at] = places[graph.others[edge]], graph.weights[edge]
            at += LANES


@inline
def _set_offsets(positions: Array, top: int, others: Array, room: Array) -> None:
    """Row 0 gets the squared distances to some others, and a row for each axis the offsets.

    The work is done in several short loops: in one, each link would wait for its long chain.
    """
    for plane in range(len(positions)):
        pairs, across, down = positions[plane], room[2 * plane + 2], room[2 * plane + 3]
        own = load_pairs(pairs, top)
        for at in range(0, len(others), LANES):
            x, y = gather_pairs(pairs, others, at)
            x, y, before = x - own[0], y - own[1], load(room, at) if plane else fill(room, NEAREST)
            store(across, at, x)
            store(down, at, y)
            store(room, at, multiply_add(x, x, multiply_add(y, y, before)))


@inline
def _add_offsets(room: Array, size: int, top: int, forces: Array) -> None:
    """Add each offset, times the strength that row 0 now has, to the block's forces."""
    for plane in range(len(forces)):
        across, down, sums = room[2 * plane + 2], room[2 * plane + 3], forces[plane]
        x = y = fill(room, 0)
        for at in range(0, size, LANES):
            x = multiply_add(load(across, at), load(room, at), x)
            y = multiply_add(load(down, at), load(room, at), y)
        low, high = interleave(x, y)
        store(sums, 2 * top, load(sums, 2 * top) + low)
        store(sums, 2 * top + LANES, load(sums, 2 * top + LANES) + high)


@kernel
def add_student_pulls(
    links: Links, positions: Array, first: int, stop: int, room: Array, forces: Array
) -> None:
    """t-SNE's attraction, on the blocks from `first` to `stop`."""
    for block in range(first, stop):
        for start in range(links.starts[block], links.starts[block + 1], STRETCH):
            size = min(STRETCH, links.starts[block + 1] - start)
            _set_offsets(positions, block * LANES, links.others[start : start + size], room)
            for at in range(0, size, LANES):
                store(room, at, load(links.weights, start + at) / (load(room, at) + 1.0))
            _add_offsets(room, size, block * LANES, forces)


class Strangers(NamedTuple):
    """Each point is pushed by `each` others from `shuffled`, whose end repeats its start."""

    shuffled: Array  # int32
    each: int
    weights: Array  # float32, for each point


@inline
def _set_powers(positions: Array, top: int, others: Array, curve: Curve, room: Array) -> None:
    """Like `_set_offsets`, with `a * d**(2 * b)` in row 1."""
    _set_offsets(positions, top, others, room)
    for at in range(0, len(others), LANES):
        store(room[1], at, rough_log2(load(room, at)) * curve.b)
    for at in range(0, len(others), LANES):
        store(room[1], at, rough_exp2(load(room[1], at)) * curve.a)


@kernel
def add_umap_forces(
    links: Links,
    strangers: Strangers,
    shift: int,
    curve: Curve,
    positions: Array,
    first: int,
    stop: int,
    room: Array,
    forces: Array,
) -> None:
    """UMAP's attraction and a sample of its repulsion, over `2 * b`. `shift` picks the sample."""
    for block in range(first, stop):
        top = block * LANES
        for start in range(links.starts[block], links.starts[block + 1], STRETCH):
            size = min(STRETCH, links.starts[block + 1] - start)
            _set_powers(positions, top, links.others[start : start + size], curve, room)
            for at in range(0, size, LANES):
                square, power = load(room, at), load(room[1], at)
                weighted = power * load(links.weights, start + at)
                store(room, at, weighted / multiply_add(power, square, square))
            _add_offsets(room, size, top, forces)
        size = strangers.each * LANES
        start = (shift + block * size) % (len(strangers.shuffled) - size)
        _set_powers(positions, top, strangers.shuffled[start : start + size], curve, room)
        weights = 0.0 - load(strangers.weights, top)
        for at in range(0, size, LANES):
            square = load(room, at) + SOFTENING
            store(room, at, weights / multiply_add(load(room[1], at), square, square))
        _add_offsets(room, size, top, forces)
