"""Joins the alignments of a chain's pieces into one."""

import numpy as np

from gfdb.kernels.alignment.traceback import LONGEST_RUN, write_run
from gfdb.kernels.arrays import Bytes, Ints, Text, as_int
from gfdb.kernels.jit import inline, kernel


@kernel
def stitch(lefts: Text, middles: Text, rights: Text, bounds: Ints, skipped: Ints) -> Text:
    """Chain `i` has the middle pieces from `bounds[i]` to `bounds[i + 1]`.

    The CIGARs of the ends run outwards, after `skipped[:, i]` letters of the reference.
    """
    room = len(lefts.data) + len(middles.data) + len(rights.data) + 2 * LONGEST_RUN * len(bounds)
    text, runs = np.empty(room, np.uint8), np.empty(room, np.int64)
    offsets = np.zeros(len(bounds), np.int64)
    for chain in range(len(bounds) - 1):
        runs[0] = skipped[0, chain] << 8 | ord("D")
        count = _parse(lefts.data[lefts.offsets[chain] : lefts.offsets[chain + 1]], runs, as_int(1))
        for at in range(count // 2):
            runs[at], runs[count - 1 - at] = runs[count - 1 - at], runs[at]
        first, stop = middles.offsets[bounds[chain]], middles.offsets[bounds[chain + 1]]
        count = _parse(middles.data[first:stop], runs, count)
        runs[count] = skipped[1, chain] << 8 | ord("D")
        count = _parse(
            rights.data[rights.offsets[chain] : rights.offsets[chain + 1]], runs, count + 1
        )
        size, length, kind = offsets[chain], as_int(0), as_int(0)
        for run in runs[:count]:
            if run >> 8 and run & 0xFF != kind:
                size, length, kind = write_run(text, size, length, kind), as_int(0), run & 0xFF
            length += run >> 8
        offsets[chain + 1] = write_run(text, size, length, kind)
    return Text(text[: offsets[-1]], offsets)


@inline
def _parse(cigar: Bytes, runs: Ints, count: int) -> int:
    """Append `length << 8 | letter` for each run."""
    length = 0
    for letter in cigar:
        if letter <= ord("9"):
            length = 10 * length + letter - ord("0")
        else:
            runs[count], count, length = length << 8 | letter, count + 1, 0
    return count
