"""Every k-mer of a text in order, and sets of k-mers."""

from inspect import unwrap

import numpy as np

from gfdb.kernels.arrays import Array, Ints, Text
from gfdb.kernels.bits import prefetch
from gfdb.kernels.jit import kernel
from gfdb.kernels.kmer_tables.encoding import base_code, is_base
from gfdb.kernels.kmer_tables.tally import find_slot, slot_bits
from gfdb.kernels.wide import as_key, hash_bits, key_at, set_key

LOOK_AHEAD = 32  # look-ups in flight, to hide the time that memory takes
# In a loop that cannot become vector code, a table is quicker than `base_code` and `is_base`.
_CODES = np.array([unwrap(base_code)(byte) if unwrap(is_base)(byte) else -1 for byte in range(256)])


@kernel
def roll_kmers(text: Text, k: int, canonical: bool, kmers: Array, positions: Ints | None) -> Ints:
    """Write the k-mers of all rows, and where in its row each starts. Returns the rows' offsets.

    `kmers` and `positions` have a place per letter.
    """
    data, offsets = text
    bounds = np.zeros(len(offsets), np.int64)
    marker = as_key(kmers, 1) << 2 * k
    forward = reverse = as_key(kmers, 0)
    used = 0
    for row in range(len(offsets) - 1):
        ready = offsets[row] + k - 1
        for at in range(offsets[row], offsets[row + 1]):
            base = _CODES[data[np.uint64(at)]]
            if base < 0:
                ready = at + k
                continue
            forward = (forward << 2 | base) & (marker - 1)
            reverse = reverse >> 2 | (marker >> 2) * (3 - base)
            set_key(kmers, used, marker | (min(forward, reverse) if canonical else forward))
            if positions is not None:
                positions[used] = at - offsets[row] - k + 2
            used += at >= ready
        bounds[row + 1] = used
    return bounds


@kernel
def build_set(members: Array) -> Array:
    """The slots of a hash table over `members`, as in `tally`."""
    bits = slot_bits(len(members))
    slots = np.zeros(1 << bits, np.uint32)
    for row in range(len(members)):
        slots[find_slot(slots, bits, members, key_at(members, row))] = row + 1
    return slots


@kernel
def count_members(slots: Array, members: Array, kmers: Array, bounds: Ints) -> Ints:
    """How many of the k-mers between each two `bounds` are among `members`."""
    bits, last = slot_bits(len(members)), len(kmers) - 1
    hits = np.zeros(len(bounds) - 1, np.int64)
    for row in range(len(hits)):
        for at in range(bounds[row], bounds[row + 1]):
            prefetch(slots, hash_bits(key_at(kmers, min(at + 2 * LOOK_AHEAD, last)), bits))
            prefetch(members, slots[hash_bits(key_at(kmers, min(at + LOOK_AHEAD, last)), bits)] - 1)
            hits[row] += slots[find_slot(slots, bits, members, key_at(kmers, at))] != 0
    return hits
