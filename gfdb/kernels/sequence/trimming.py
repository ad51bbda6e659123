"""Where to cut reads at their 3' end."""

from gfdb.kernels.arrays import Bytes, Ints, Text
from gfdb.kernels.bits import trailing_zeros
from gfdb.kernels.jit import inline, kernel
from gfdb.kernels.simd import VECTOR_BYTES, bitmask, lane_of, load_until, where

ANY_BASE = ord("N")


@kernel
def trim_by_quality(quality: Text, cutoff: int, lengths: Ints) -> None:
    """BWA's rule: cut the tail whose scores fall furthest short of `cutoff` in total."""
    for row in range(len(lengths)):
        scores = quality.data[quality.offsets[row] : quality.offsets[row + 1]]
        shortfall = worst = 0
        for at in range(len(scores) - 1, -1, -1):
            shortfall += cutoff + 33 - scores[at]
            if shortfall < 0:
                break
            if shortfall > worst:
                worst, lengths[row] = shortfall, at


@kernel
def trim_adapters(text: Text, adapters: Text, allowed: Ints, lengths: Ints) -> None:
    """Cut each read where an upper-case adapter, or its start at the read's end, fits best.

    `allowed[n]` is the most mismatches in an overlap of `n` bases; -1 rules that overlap out.
    """
    for row in range(len(lengths)):
        start, stop = text.offsets[row], text.offsets[row] + lengths[row]
        best = 0
        for index in range(len(adapters.offsets) - 1):
            adapter = adapters.data[adapters.offsets[index] : adapters.offsets[index + 1]]
            score, at = _best_place(text.data, start, stop, adapter, allowed)
            if score > best:
                best, lengths[row] = score, at - start


@inline
def _best_place(
    data: Bytes, start: int, stop: int, adapter: Bytes, allowed: Ints
) -> tuple[int, int]:
    """The score (matches less mismatches) and position of the best fit; the first among equals."""
    best = place = 0
    for first in range(start, stop, VECTOR_BYTES):
        # Each lane counts the mismatches of one starting position.
        errors = load_until(data, first, first)
        for at in range(min(len(adapter), stop - first)):
            if adapter[at] != ANY_BASE:
                letters = load_until(data, first + at, stop) & 0xDF
                errors = where((letters != adapter[at]) & (letters != 0), errors + 1, errors)
        candidates = bitmask(errors <= allowed[len(adapter)])
        while candidates:
            lane = trailing_zeros(candidates)
            candidates &= candidates - 1
            overlap = min(len(adapter), stop - first - lane)
            if overlap <= 0:
                break
            mismatches = lane_of(errors, lane)
            if mismatches <= allowed[overlap] and overlap - 2 * mismatches > best:
                best, place = overlap - 2 * mismatches, first + lane
    return best, place
