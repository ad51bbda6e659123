"""Tells equal names apart by Arrow's 16-byte string views, without reading their text."""

import numpy as np

from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.jit import kernel

SLOT_BITS = 17
_ODD = np.uint64(0x9E3779B97F4A7C15)


@kernel
def number_views(views: Array, codes: Array, firsts: Ints) -> int:
    """Give each row of `views` (two uint64 each) a code, and each code its first row.

    Rows with one code have one view. A view may get several codes: when two share a slot, the
    later one takes it over. Returns how many codes there are.
    """
    slots = np.full(1 << SLOT_BITS, -1, np.int32)
    seen = np.empty((len(views), 2), np.uint64)
    count = 0
    for row in range(len(views)):
        low, high = views[row, 0], views[row, 1]
        mixed = (low * _ODD ^ low >> np.uint64(32) ^ high) * _ODD
        slot = (mixed ^ mixed >> np.uint64(32)) * _ODD >> np.uint64(64 - SLOT_BITS)
        code = slots[slot]
        if code < 0 or seen[code, 0] != low or seen[code, 1] != high:
            other = slot ^ np.uint64(1)  # a second chance keeps two common names from feuding
            code = slots[other]
            if code < 0 or seen[code, 0] != low or seen[code, 1] != high:
                code = slots[slot if slots[slot] < 0 else other] = count
                seen[count, 0], seen[count, 1], firsts[count] = low, high, row
                count += 1
        codes[row] = code
    return count
