"""Forces between pairs of points in a map, for a block of `LANES` points at a time.

Positions and forces are float32, in planes of two axes: `positions[plane, point]` is a pair. The
similarity of points at distance `d` is `1 / (1 + a * d**(2 * b))`; t-SNE's has 1 for `a` and `b`.
"""

from typing import Any, NamedTuple

import numpy as np

from gfdb.kernels.arrays import Array, Ints, as_int
from gfdb.kernels.float_vectors import multiply_add
from gfdb.kernels.jit import inline, kernel
from gfdb.kernels.ordination.conversions import LANES, gather_pairs, load_pairs, power
from gfdb.kernels.simd import fill, interleave, load, store

STUDENT, PULL, PUSH = range(3)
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
def _strength(law: int, square: Any, curve: Curve) -> Any:
    """The force towards another point, as a multiple of the offset to it."""
    if law == STUDENT:
        return 1.0 / (square + 1.0)
    square = square + NEAREST
    steep = power(square, curve.b) * curve.a
    if law == PULL:
        return steep / multiply_add(steep, square, square)
    return -1.0 / ((square + SOFTENING) * (steep + 1.0))


@inline
def _offsets(positions: Array, plane: int, top: int, others: Array, at: int) -> Any:
    own, far = load_pairs(positions[plane], top), gather_pairs(positions[plane], others, at)
    return far[0] - own[0], far[1] - own[1]


@inline
def _add_pairs(forces: Array, top: int, across: Any, down: Any) -> None:
    low, high = interleave(across, down)
    store(forces, 2 * top, load(forces, 2 * top) + low)
    store(forces, 2 * top + LANES, load(forces, 2 * top + LANES) + high)


@inline
def _add_forces(
    law: int, curve: Curve, positions: Array, top: int, others: Array, weights: Array, forces: Array
) -> None:
    """Add what some others do to a block of points. A push has one weight for each point."""
    across = down = fill(weights, 0)
    for at in range(0, len(others), LANES):
        x, y = _offsets(positions, as_int(0), top, others, at)
        square = multiply_add(x, x, y * y)
        for plane in range(1, len(positions)):
            u, v = _offsets(positions, plane, top, others, at)
            square += u * u + v * v
        strength = _strength(law, square, curve) * load(weights, 0 if law == PUSH else at)
        across, down = multiply_add(x, strength, across), multiply_add(y, strength, down)
        for plane in range(1, len(positions)):
            u, v = _offsets(positions, plane, top, others, at)
            _add_pairs(forces[plane], top, u * strength, v * strength)
    _add_pairs(forces[0], top, across, down)


@kernel
def add_student_pulls(links: Links, positions: Array, first: int, stop: int, forces: Array) -> None:
    """t-SNE's attraction, on the blocks from `first` to `stop`."""
    curve = Curve(np.float32(1), np.float32(1))
    for block in range(first, stop):
        own = slice(links.starts[block], links.starts[block + 1])
        others, weights = links.others[own], links.weights[own]
        _add_forces(as_int(STUDENT), curve, positions, block * LANES, others, weights, forces)


class Strangers(NamedTuple):
    """Each point is pushed by `each` others from `shuffled`, whose end repeats its start."""

    shuffled: Array  # int32
    each: int
    weights: Array  # float32, for each point


@kernel
def add_umap_forces(
    links: Links,
    strangers: Strangers,
    shift: int,
    curve: Curve,
    positions: Array,
    first: int,
    stop: int,
    forces: Array,
) -> None:
    """UMAP's attraction and a sample of its repulsion; `shift` chooses the sample."""
    size = strangers.each * LANES
    for block in range(first, stop):
        own, top = slice(links.starts[block], links.starts[block + 1]), block * LANES
        others, weights = links.others[own], links.weights[own]
        _add_forces(as_int(PULL), curve, positions, top, others, weights, forces)
        at = (shift + block * size) % (len(strangers.shuffled) - size)
        others, weights = strangers.shuffled[at : at + size], strangers.weights[top:]
        _add_forces(as_int(PUSH), curve, positions, top, others, weights, forces)
