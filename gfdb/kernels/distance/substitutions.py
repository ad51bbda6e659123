"""Differences between the rows of an alignment, 64 columns at a time."""

import numpy as np

from gfdb.kernels.arrays import Floats, Ints
from gfdb.kernels.bits import count_ones
from gfdb.kernels.jit import kernel


@kernel
def count_differences(first: Ints, second: Ints) -> Floats:
    """For pairs of rows: the columns known in both, those that differ, and those in the low bit.

    Rows have the shape (planes, words): where the letter is known, and then each bit of its code.
    """
    counts = np.empty((3, len(first), len(second)))
    words = first.shape[2]
    apart = np.empty(words, np.int64)
    for other in range(len(second)):
        for row in range(len(first)):
            left, right = first[row], second[other]
            for word in range(words):
                apart[word] = left[2, word] ^ right[2, word]
            for plane in range(3, len(left)):
                for word in range(words):
                    apart[word] |= left[plane, word] ^ right[plane, word]
            sites = differences = low_differences = 0
            for word in range(words):
                known, low = left[0, word] & right[0, word], left[1, word] ^ right[1, word]
                sites += count_ones(known)
                differences += count_ones(known & (low | apart[word]))
                low_differences += count_ones(known & low)
            counts[0, row, other], counts[1, row, other] = sites, differences
            counts[2, row, other] = low_differences
    return counts
