"""Kernels over Phred+33 text. Every character must lie between `!` and `~`."""

import numpy as np

from gfdb.kernels.arrays import Array, Bytes, Floats, Ints, Text
from gfdb.kernels.bits import count_ones
from gfdb.kernels.jit import kernel
from gfdb.kernels.simd import VECTOR_BYTES, bitmask, load_until

OFFSET = 33
SCORES = 94


@kernel
def sum_by_letter(text: Text, values: Floats, sums: Floats) -> None:
    """Sum each row's letters' `values`."""
    data, offsets = text
    for row in range(len(sums)):
        letters = data[offsets[row] : offsets[row + 1]]
        # Four sums, so that an addition need not wait for the one before.
        a = b = c = d = 0.0
        whole = len(letters) // 4
        for group in range(whole):
            a += values[letters[4 * group]]
            b += values[letters[4 * group + 1]]
            c += values[letters[4 * group + 2]]
            d += values[letters[4 * group + 3]]
        for at in range(4 * whole, len(letters)):
            a += values[letters[at]]
        sums[row] = (a + b) + (c + d)


@kernel
def count_at_least(data: Bytes, score: int) -> int:
    count = 0
    for at in range(0, len(data), VECTOR_BYTES):
        count += count_ones(bitmask(load_until(data, at, len(data)) >= OFFSET + score))
    return count


@kernel
def tally_positions(text: Text, rows: Ints, counts: Array) -> None:
    """Add the chosen rows to `counts[position, score]`."""
    for row in rows:
        letters = text.data[text.offsets[row] : text.offsets[row + 1]]
        for position in range(len(letters)):
            counts[position, np.uint8(letters[position] - OFFSET)] += 1


@kernel
def summarize_positions(counts: Array, shares: Floats, quantiles: Ints) -> tuple[Ints, Floats]:
    """Each position's reads and mean score; `quantiles[i]` gets the scores at `shares[i]`."""
    reads, means = np.zeros(len(counts), np.int64), np.zeros(len(counts))
    for position in range(len(counts)):
        for score in range(SCORES):
            reads[position] += counts[position, score]
            means[position] += score * counts[position, score]
        means[position] /= reads[position]
        score = seen = 0
        for index in range(len(shares)):
            while seen + counts[position, score] < shares[index] * reads[position]:
                seen += counts[position, score]
                score += 1
            quantiles[index, position] = score
    return reads, means
