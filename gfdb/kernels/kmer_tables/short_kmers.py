"""Every k-mer of a text in order, for k up to 31: a vector of neighbouring k-mers at each step."""

import numpy as np

from gfdb.kernels.arrays import Array, Bytes, Ints, Text
from gfdb.kernels.bits import trailing_zeros
from gfdb.kernels.jit import inline, kernel
from gfdb.kernels.kmer_tables.encoding import base_code, is_base
from gfdb.kernels.simd import VECTOR_BYTES, bitmask, fill, load, load_as, store

LANES = VECTOR_BYTES // 8
BLOCK = 1 << 12  # k-mers at a time, so that their bases stay in the cache
LEAD = 32 + LANES  # room for the steps before a run's first k-mer


@kernel
def roll_short_kmers(text: Text, k: int, canonical: bool, kmers: Array) -> Ints:
    """Write the k-mers of all rows, and return the rows' offsets.

    `kmers` is uint64, with a place per letter and LANES more.
    """
    data, offsets = text
    bounds = np.zeros(len(offsets), np.int64)
    codes = np.zeros(LEAD + BLOCK + 32 + 2 * VECTOR_BYTES, np.uint8)
    ahead, behind = np.zeros(len(codes), np.uint16), np.zeros(len(codes), np.uint16)
    origin = -BLOCK - LEAD  # `codes[0]` is for the letter at this position
    used = 0
    for row in range(len(offsets) - 1):
        start, stop = offsets[row], offsets[row + 1]
        while start + k <= stop:
            if start >= origin + LEAD + BLOCK:
                origin = start - LEAD
                _pack(data[start : start + BLOCK + k - 1], codes, ahead, behind)
            first, last = start - origin, min(stop - origin, LEAD + BLOCK + k - 1)
            end = _end_of_bases(codes, first, last)
            count = max(end - first - k + 1, 0)
            _roll(ahead, behind, first + k - 1, count, k, canonical, kmers, used)
            used += count
            start = start + count if end == last else origin + end + 1
        bounds[row + 1] = used
    return bounds


@inline
def _pack(letters: Bytes, codes: Bytes, ahead: Array, behind: Array) -> None:
    """Code the letters from LEAD on, 4 for no base; and the LANES bases up to each, both ways."""
    coded = codes[LEAD:]
    for at in range(len(letters)):
        coded[at] = base_code(letters[at]) if is_base(letters[at]) else 4
    for at in range(LEAD, LEAD + len(letters), VECTOR_BYTES // 2):
        forward = reverse = fill(ahead, 0)
        for back in range(LANES):
            bases = load_as(ahead, codes, at - back) & 3
            forward |= bases << 2 * back
            reverse = reverse << 2 | bases ^ 3
        store(ahead, at, forward)
        store(behind, at, reverse)


@inline
def _end_of_bases(codes: Bytes, start: int, stop: int) -> int:
    for at in range(start, stop, VECTOR_BYTES):
        others = bitmask(load(codes, at) == 4)
        if others:
            stop = min(at + trailing_zeros(others), stop)
            break
    return stop


@inline
def _roll(
    ahead: Array, behind: Array, end: int, count: int, k: int, canonical: bool, to: Array, at: int
) -> None:
    """Write `count` k-mers to `to[at:]`, of which the first ends at `end`."""
    forward = reverse = fill(to, 0)  # the other strand is kept in the highest bits
    marker = 1 << 2 * k
    step = -((k - 1) // LANES) * LANES if count else 0
    while step < count:
        forward = forward << 2 * LANES | load_as(to, ahead, end + step)
        reverse = reverse >> 2 * LANES | load_as(to, behind, end + step) << 64 - 2 * LANES
        if step >= 0:
            kmers, others = forward & marker - 1, reverse >> 64 - 2 * k
            store(to, at + step, (min(kmers, others) if canonical else kmers) | marker)
        step += LANES
