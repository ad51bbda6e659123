"""Copying stretches of bytes together."""

import numpy as np

from gfdb.kernels.arrays import Array, Bytes, Ints
from gfdb.kernels.bits import copy_from_address, move, prefetch
from gfdb.kernels.jit import kernel

FETCHED_BYTES = 2048


@kernel
def copy_spans(source: Bytes, starts: Ints, lengths: Ints, target: Bytes, places: Ints) -> None:
    """Copy each `source[start:start + length]` to its place in `target`."""
    for span in range(len(starts)):
        move(target, places[span], source, starts[span], lengths[span])


@kernel
def merge_chunks(addresses: Ints, offsets: Array, width: int, target: Bytes, places: Ints) -> None:
    """Append each chunk's rows of partition `p` at row `places[p]` of `target`, and advance that.

    Those rows, of `width` bytes, are `offsets[chunk, p:p + 2]` counted from the chunk's address.
    """
    for chunk in range(len(addresses)):
        # A chunk's share is too short for the CPU to see it coming.
        coming = min(chunk + 1, len(addresses) - 1)
        start = addresses[coming] + offsets[coming, 0] * width - np.int64(target.ctypes.data)
        size = (offsets[coming, len(places)] - offsets[coming, 0]) * width
        for line in range(0, min(size, FETCHED_BYTES), 64):
            prefetch(target, start + line)
        for partition in range(len(places)):
            first = offsets[chunk, partition]
            rows = offsets[chunk, partition + 1] - first
            source = addresses[chunk] + first * width
            copy_from_address(target, places[partition] * width, source, rows * width)
            places[partition] += rows
