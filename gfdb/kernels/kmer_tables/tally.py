"""Second stage of counting: tally each bin in a hash table that fits the cache.

Equal super-k-mers are merged first, so that at high depth most k-mers are never visited. A hash
table is an array of slots, each 0 or one more than the index of a (key, count) row.
"""

from typing import Any

import numpy as np

from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.bits import bit_length
from gfdb.kernels.jit import inline, kernel
from gfdb.kernels.kmer_tables.encoding import reverse_complement
from gfdb.kernels.wide import as_key, hash_bits, key_at, low_word, set_key


@inline
def slot_bits(keys: int) -> int:
    """The size of a table that `keys` keys fill at most half."""
    return int(bit_length(keys)) + 1


@inline
def find_slot(slots: Array, bits: int, rows: Array, key: Any) -> int:
    """The slot that holds `key`, or the empty one where it belongs."""
    slot = hash_bits(key, bits)
    while slots[np.uint64(slot)] != 0 and key_at(rows, slots[np.uint64(slot)] - 1) != key:
        slot = (slot + 1) & ((1 << bits) - 1)
    return int(slot)


@inline
def _add(slots: Array, bits: int, rows: Array, used: int, key: Any, count: int) -> int:
    slot = np.uint64(find_slot(slots, bits, rows, key))
    if slots[slot] != 0:
        rows[np.uint64(slots[slot] - 1)]["count"] += count
        return used
    slots[slot] = used + 1
    set_key(rows, used, key)
    rows[np.uint64(used)]["count"] = count
    return used + 1


@kernel
def merge_superkmers(found: Array, bounds: Ints, k: int, merged: Array) -> tuple[Ints, Ints]:
    """Count the distinct super-k-mers of each bin into `merged`, which is as long as `found`.

    Returns the bins' bounds in `merged`, and how many k-mers each holds, repeats included.
    """
    offsets, kmers = np.zeros(len(bounds), np.int64), np.zeros(len(bounds) - 1, np.int64)
    slots = np.empty(1 << slot_bits(len(found)), np.uint32)
    for b in range(len(bounds) - 1):
        bits, rows, used = slot_bits(bounds[b + 1] - bounds[b]), merged[offsets[b] :], 0
        slots[: 1 << bits] = 0
        for row in range(bounds[b], bounds[b + 1]):
            used = _add(slots, bits, rows, used, key_at(found, row), 1)
        for row in range(used):
            kmers[b] += bit_length(key_at(rows, row)) // 2 - k + 1
        offsets[b + 1] = offsets[b] + used
    return offsets, kmers


@kernel
def count_bins(
    merged: Array, bounds: Ints, kmers: Ints, k: int, canonical: bool, least: int, counted: Array
) -> int:
    """Put the k-mers that occur at least `least` times into `counted`; return how many."""
    most = 0
    for size in kmers:
        most = max(most, size)
    slots = np.empty(1 << slot_bits(most), np.uint32)
    total = 0
    for b in range(len(kmers)):
        bits, rows, used = slot_bits(kmers[b]), counted[total:], 0
        slots[: 1 << bits] = 0
        for row in range(bounds[b], bounds[b + 1]):
            used = _add_kmers(slots, bits, rows, used, merged, row, k, canonical)
        total += _drop_rare(rows, used, least) if least > 1 else used
    return total


@inline
def _add_kmers(
    slots: Array, bits: int, rows: Array, used: int, merged: Array, row: int, k: int, both: bool
) -> int:
    """Add a super-k-mer's k-mers from its last to its first."""
    superkmer, count = key_at(merged, row), merged[row]["count"]
    marker = as_key(rows, 1) << 2 * k
    forward = as_key(rows, superkmer) & (marker - 1)
    reverse = reverse_complement(forward, k)
    earlier = as_key(rows, superkmer >> 2 * k)  # the bases before this k-mer, under the marker
    while True:
        kmer = min(forward, reverse) if both else forward
        used = _add(slots, bits, rows, used, kmer | marker, count)
        if earlier == 1:
            return used
        base = low_word(earlier) & 3
        earlier >>= 2
        forward = forward >> 2 | (marker >> 2) * base
        reverse = (reverse << 2 | 3 - base) & (marker - 1)


@inline
def _drop_rare(rows: Array, used: int, min_count: int) -> int:
    kept = 0
    for row in range(used):
        rows[kept] = rows[row]
        kept += rows[row]["count"] >= min_count
    return kept
