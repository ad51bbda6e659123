"""Common prefixes of suffixes. A text ends in a 0, and a 0 matches nothing."""

import numpy as np

from gfdb.kernels.arrays import Array, Bytes
from gfdb.kernels.bits import prefetch, trailing_zeros
from gfdb.kernels.index.induced_sorting import LOOK_AHEAD
from gfdb.kernels.jit import inline, kernel
from gfdb.kernels.simd import VECTOR_BYTES, bitmask, load


@inline
def common_prefix(text: Bytes, first: int, second: int, known: int) -> int:
    """How many letters two suffixes share, given that they share `known`."""
    room = len(text) - VECTOR_BYTES - max(first, second)
    while known <= room:
        letters = load(text, first + known)
        stops = bitmask((letters != load(text, second + known)) | (letters == 0))
        if stops:
            return known + int(trailing_zeros(stops))
        known += VECTOR_BYTES
    while text[first + known] == text[second + known] != 0:
        known += 1
    return known


@kernel
def scatter(values: Array, places: Array, target: Array) -> None:
    """`target[places] = values`, with many writes in flight."""
    for index in range(len(places)):
        prefetch(target, places[np.uint64(min(index + LOOK_AHEAD, len(places) - 1))])
        target[np.uint64(places[index])] = values[index]


@kernel
def gather(values: Array, places: Array, target: Array) -> None:
    """`target[:] = values[places]`, with many reads in flight."""
    for index in range(len(places)):
        prefetch(values, places[np.uint64(min(index + LOOK_AHEAD, len(places) - 1))])
        target[index] = values[np.uint64(places[index])]


@kernel
def compare_neighbours(text: Bytes, neighbours: Array, start: int, stop: int) -> None:
    """Replace the suffix that sorts before each from `start` to `stop` by the length they share.

    In text order that length falls by at most one (Kärkkäinen, Manzini and Puglisi 2009).
    """
    shared = previous = 0
    for at in range(start, stop):
        prefetch(text, neighbours[np.uint64(min(at + LOOK_AHEAD, stop - 1))])
        neighbour = neighbours[np.uint64(at)]
        if shared < VECTOR_BYTES:  # from the start, so as not to wait for the last result
            shared = common_prefix(text, at, neighbour, 0)
        elif neighbour == previous + 1:
            shared -= 1
        else:
            shared = common_prefix(text, at, neighbour, shared - 1)
        neighbours[np.uint64(at)], previous = shared, neighbour
