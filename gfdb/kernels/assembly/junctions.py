"""Finds where segments meet, and the chains of those that meet without a branch.

A segment is a k-mer, or a longer sequence. Segment `i` has the two sides `2i` and `2i + 1`: as it
is written, and reverse-complemented. A side starts at a vertex, its first k - 1 bases. The two
strands of those bases are a junction.
"""

from typing import Any

import numpy as np

from gfdb.kernels.arrays import Array, Bytes, Ints
from gfdb.kernels.bits import prefetch
from gfdb.kernels.jit import inline, kernel
from gfdb.kernels.kmer_tables.encoding import reverse_complement
from gfdb.kernels.kmer_tables.tally import find_slot, slot_bits
from gfdb.kernels.wide import as_key, key_at, low_word, set_key

NONE, TAKEN = -1, -2
TURNED, PALINDROME = 1, 2  # of a side's vertex, against its junction's key
LOOK_AHEAD = 24


@kernel
def list_starts(
    firsts: Array, lasts: Array, offset: int, k: int, canonical: bool, starts: Array
) -> None:
    """From the first and last k-mers of the segments from `offset` on, a record for each side.

    Its key is the junction, and its count is `side << 2` with TURNED and PALINDROME.
    """
    mask = (as_key(starts, 1) << 2 * (k - 1)) - 1
    for segment in range(len(firsts)):
        for strand in range(2):
            bases = (key_at(lasts, segment) if strand else key_at(firsts, segment) >> 2) & mask
            other = reverse_complement(bases, k - 1) if canonical else bases
            is_palindrome = canonical and other == bases
            marks = PALINDROME if is_palindrome else strand ^ (other < bases)
            set_key(starts, 2 * segment + strand, min(bases, other))
            starts[2 * segment + strand]["count"] = (2 * (offset + segment) + strand) << 2 | marks


@kernel
def meet(starts: Array, bounds: Ints, following: Array, sources: Ints, targets: Ints) -> None:
    """Match the records of each junction, which lie between the same two `bounds`.

    Sets each side's only successor in `following`, or else numbers its two vertices.
    """
    largest = 0
    for part in range(len(bounds) - 1):
        largest = max(largest, bounds[part + 1] - bounds[part])
    slots = np.empty(1 << slot_bits(largest), np.uint32)
    sole = np.empty(2 * largest, np.int64)  # for a junction's first record: each vertex's one side
    for part in range(len(bounds) - 1):
        rows = starts[bounds[part] : bounds[part + 1]]
        bits = slot_bits(len(rows))
        slots[: 1 << bits], sole[: 2 * len(rows)] = 0, NONE
        for row in range(len(rows)):
            slot = np.uint64(find_slot(slots, bits, rows, key_at(rows, row)))
            first = slots[slot] - 1 if slots[slot] else row
            slots[slot], side, marks = first + 1, rows[row]["count"] >> 2, rows[row]["count"] & 3
            vertex = np.uint64(2 * first + (marks & TURNED))
            sole[vertex] = side if sole[vertex] == NONE else TAKEN
            if len(sources):
                sources[side] = 2 * (rows[first]["count"] >> 2) + (marks & TURNED)
                targets[side ^ 1] = sources[side] ^ (marks != PALINDROME)
        for first in range(len(rows) if len(following) else 0):
            one, other = sole[2 * first], sole[2 * first + 1]
            if min(one, other) >= 0:
                following[np.uint64(one ^ 1)], following[np.uint64(other ^ 1)] = other, one


@kernel
def find_chains(following: Array, canonical: bool) -> tuple[Array, Ints]:
    """Each segment's side in its chain, chain after chain, and their offsets. Uses up `following`.

    A cycle is opened before its lowest segment.
    """
    count = len(following) // 2
    sides, offsets = np.empty(count, following.dtype), np.empty(count + 1, np.int64)
    used = chains = offsets[0] = 0
    for are_cycles in range(2):
        for first in range(0, 2 * count, 1 if canonical else 2):
            if following[first & -2] == TAKEN or not (are_cycles or following[first ^ 1] == NONE):
                continue
            side = first
            while side >= 0 and following[np.uint64(side & -2)] != TAKEN:
                sides[np.uint64(used)], used = side, used + 1
                next_side = following[np.uint64(side)]
                following[np.uint64(side & -2)], side = TAKEN, next_side
            chains += 1
            offsets[chains] = used
    return sides, offsets[: chains + 1]


@inline
def _letter(code: int) -> int:
    return 0x54474341 >> 8 * (code & 3) & 0xFF  # ACGT


@inline
def _kmer_of(kmers: Array, side: int, k: int) -> Any:
    kmer = key_at(kmers, side >> 1)
    return reverse_complement(kmer, k) if side & 1 else kmer


@kernel
def spell_kmers(
    kmers: Array, counts: Ints, k: int, sides: Array, offsets: Ints, letters: Bytes, totals: Ints
) -> None:
    """Write the bases of chains of k-mers one after the other, and sum each chain's counts."""
    size = 0
    for chain in range(len(offsets) - 1):
        first, total = _kmer_of(kmers, sides[offsets[chain]], k), 0
        for shift in range(2 * (k - 1), 0, -2):
            letters[size], size = _letter(low_word(first >> shift)), size + 1
        for at in range(offsets[chain], offsets[chain + 1]):
            coming = sides[min(at + LOOK_AHEAD, len(sides) - 1)] >> 1
            prefetch(kmers, coming)
            prefetch(counts, coming)
            kmer, side = key_at(kmers, sides[at] >> 1), sides[at]
            front, back = ~low_word(kmer >> 2 * (k - 1)), low_word(kmer)
            letters[size], size = _letter(back ^ (front ^ back) & -(side & 1)), size + 1
            total += counts[np.uint64(side >> 1)]
        totals[chain] = total
