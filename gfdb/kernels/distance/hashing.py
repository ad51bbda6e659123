"""Hashes of k-mers. Stored sketches depend on every constant here."""

from typing import Any

import numpy as np

from gfdb.kernels.arrays import Ints, Text
from gfdb.kernels.jit import inline, kernel

# The multipliers of SplitMix64 (Steele, Lea and Flood 2014), as signed numbers.
FIRST, SECOND = 0xBF58476D1CE4E5B9 - 2**64, 0x94D049BB133111EB - 2**64
LOW_HALF = 2**32 - 1
BREAK, GAP = -1, -2  # the codes of a letter that no k-mer spans, and of one that is passed over


@inline
def mixed(word: Any, first: int = FIRST, second: int = SECOND) -> Any:
    """One to one on 64-bit words: the multipliers' inverses, swapped, undo it."""
    word = word * first
    return (word ^ (word >> 32 & LOW_HALF)) * second


@kernel
def hash_kmers(
    text: Text, codes: Ints, bits: int, k: int, canonical: bool, salt: int, limit: int, found: Ints
) -> int:
    """Write `mixed(kmer ^ salt)` of the rows' k-mers where it is at most `limit`, and count them.

    A k-mer is a 1 and then `bits` for each letter, in at most 63. `found` has a place per letter.
    """
    data, offsets = text
    mask, top = (1 << bits * k) - 1, bits * (k - 1)
    # Without `canonical` the other strand is never the smaller, so one loop serves both cases.
    others = np.empty(1 << bits, np.int64)
    for code in range(len(others)):
        others[code] = (3 - code) << top if canonical else mask
    salt ^= mask + 1
    forward = reverse = used = 0
    for row in range(len(offsets) - 1):
        ready = offsets[row] + k - 1
        for at in range(offsets[row], offsets[row + 1]):
            code = codes[data[np.uint64(at)]]
            if code < 0:
                ready = at + k if code == BREAK else ready + 1
                continue
            forward = (forward << bits | code) & mask
            reverse = reverse >> 2 | others[np.uint64(code)]
            value = mixed(min(forward, reverse) ^ salt)
            if value <= limit and at >= ready:
                found[used] = value
                used += 1
    return used
