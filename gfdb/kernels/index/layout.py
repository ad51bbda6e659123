"""From places in joined sequences to the sequences that hold them, and to their names."""

import numpy as np

from gfdb.kernels.arrays import Bytes, Ints
from gfdb.kernels.jit import kernel
from gfdb.kernels.simd import VECTOR_BYTES, load, store


@kernel
def find_rows(starts: Ints, places: Ints, rows: Ints) -> None:
    """The last of the rising `starts` at or before each place.

    All searches halve together: no branch depends on a place, and the loop becomes vector code.
    """
    rows[:] = 0
    size = len(starts)
    while size > 1:
        half = size >> 1
        for at in range(len(places)):
            rows[at] += half * (starts[np.uint64(rows[at] + half)] <= places[at])
        size -= half


@kernel
def add_up_lengths(starts: Ints, rows: Ints, offsets: Ints) -> None:
    """The offsets of a text made of these rows of the text whose offsets are `starts`."""
    offsets[0] = total = 0
    for at in range(len(rows)):
        total += starts[np.uint64(rows[at] + 1)] - starts[np.uint64(rows[at])]
        offsets[np.uint64(at + 1)] = total


@kernel
def copy_rows(source: Bytes, starts: Ints, rows: Ints, target: Bytes, offsets: Ints) -> None:
    """Copy short rows by whole vectors; both texts have a vector's room after their ends."""
    for at in range(len(rows)):
        start, to = starts[np.uint64(rows[at])], offsets[at]
        for done in range(0, offsets[np.uint64(at + 1)] - to, VECTOR_BYTES):
            store(target, to + done, load(source, start + done))
