"""First stage of counting: cut text into super-k-mers, and bin them by minimizer.

A super-k-mer is a run of k-mers that share their minimizer, the least hash among their canonical
m-mers. It is coded as one long k-mer. Equal k-mers, on either strand, land in the same bin.
"""

import numpy as np

from gfdb.kernels.arrays import Array, Bytes, Ints, Text
from gfdb.kernels.bits import count_ones, prefetch, trailing_zeros
from gfdb.kernels.jit import inline, kernel
from gfdb.kernels.kmer_tables.encoding import base_code, is_base, reverse_complement
from gfdb.kernels.simd import VECTOR_BYTES, bitmask, load, load_as, store
from gfdb.kernels.sorting import counts_to_starts
from gfdb.kernels.wide import as_key, read_big_endian, set_key, width

BIN_BITS = 12
MINIMIZER_LENGTH = 10  # enough distinct values to fill the bins evenly; at most 12
BLOCK = 4096  # k-mers handled at a time, so that every pass stays in the first-level cache
MARGIN = 512  # room for the last k-mer of a block, and for whole vectors past its end
LANES = VECTOR_BYTES // 4
AHEAD = 16  # rows whose places are on their way to the cache
NO_KMER = 0xFFFFFFFF  # stands for the minimizer of a window that is not a k-mer


@kernel
def find_superkmers(text: Text, k: int, canonical: bool, found: Array, bins: Array) -> int:
    """Fill `found` and `bins`, which have a row per letter, and return how many are used."""
    m = min(MINIMIZER_LENGTH, k // 2 + 1)
    codes, packed = np.zeros(BLOCK + MARGIN, np.uint8), np.zeros(BLOCK + MARGIN, np.uint8)
    forward, reverse = np.zeros(BLOCK + MARGIN, np.uint8), np.zeros(BLOCK + MARGIN, np.uint8)
    minimizers, edges = np.zeros(BLOCK + MARGIN, np.uint32), np.zeros(BLOCK + MARGIN, np.int64)
    # Three bases of a key go to byte alignment, and all but the last k-mer must fit half a key.
    room = width(as_key(found, 0)) // 2
    most_kmers = min(room - 3 - (k - 1), room // 2)
    used = row = 0
    for first in range(0, len(text.data) - k + 1, BLOCK):
        letters = text.data[first : first + BLOCK + k - 1]
        kmers = len(letters) - k + 1
        all_bases = _encode(letters, codes)
        _pack(codes, len(letters), forward, reverse, packed)
        _hash_mmers(forward, reverse, len(letters), m, minimizers)
        _slide_minimum(minimizers, len(letters), k - m + 1)
        row = _blank_row_ends(text.offsets, row, first, kmers, k, minimizers)
        if not all_bases:
            _blank_other_letters(letters, k, minimizers)
        for edge in range(_find_edges(minimizers, kmers, edges) - 1):
            start, stop = edges[edge], edges[edge + 1]
            minimizer = minimizers[start]
            while minimizer != NO_KMER and start < stop:
                count = min(stop - start, most_kmers)
                _emit(packed, start, count + k - 1, canonical, found, used)
                bins[used] = np.uint32(minimizer * 0x85EBCA6B) >> (32 - BIN_BITS)
                start, used = start + count, used + 1
    return used


@kernel
def group_by_bin(found: Array, bins: Array, grouped: Array) -> Ints:
    """Copy the super-k-mers in the order of their bins, and return the bins' offsets."""
    offsets = np.zeros((1 << BIN_BITS) + 1, np.int64)
    places = offsets[1:]
    for row in range(len(grouped)):
        places[bins[row]] += 1
    counts_to_starts(places, len(places))
    for row in range(len(grouped)):
        prefetch(grouped, places[bins[min(row + AHEAD, len(grouped) - 1)]])
        grouped[np.uint64(places[bins[row]])] = found[row]
        places[bins[row]] += 1
    return offsets


@inline
def _encode(letters: Bytes, codes: Bytes) -> bool:
    others = np.uint8(0)
    for at in range(len(letters)):
        codes[at] = base_code(letters[at])
        others = np.uint8(others | (not is_base(letters[at])))
    return bool(others == 0)


@inline
def _pack(codes: Bytes, size: int, forward: Bytes, reverse: Bytes, packed: Bytes) -> None:
    """Put the 4-mer at each position in a byte, for both strands; `packed` gets every fourth."""
    for at in range(0, size, VECTOR_BYTES):
        a, b = load(codes, at), load(codes, at + 1)
        c, d = load(codes, at + 2), load(codes, at + 3)
        store(forward, at, a << 6 | b << 4 | c << 2 | d)
        store(reverse, at, (d << 6 | c << 4 | b << 2 | a) ^ 0xFF)
    for at in range(size // 4 + 1):
        packed[at] = forward[4 * at]


@inline
def _hash_mmers(forward: Bytes, reverse: Bytes, size: int, m: int, hashes: Array) -> None:
    for at in range(0, size, LANES):
        ahead = load_as(hashes, forward, at) << 16 | load_as(hashes, forward, at + 4) << 8
        ahead = (ahead | load_as(hashes, forward, at + 8)) >> (24 - 2 * m)
        back = load_as(hashes, reverse, at + 8) << 16 | load_as(hashes, reverse, at + 4) << 8
        back = (back | load_as(hashes, reverse, at)) & ((1 << 2 * m) - 1)
        # The offset keeps poly-A from being the least; the shift keeps NO_KMER free.
        store(hashes, at, (min(ahead, back) ^ 0x5BD1E995) * 0x9E3779B1 >> 1)


@inline
def _slide_minimum(values: Array, size: int, window: int) -> None:
    """Replace each value by the least of the `window` that start at it, by doubling."""
    covered = 1
    while covered < window:
        step = min(covered, window - covered)
        for at in range(0, size, LANES):
            store(values, at, min(load(values, at), load(values, at + step)))
        covered += step


@inline
def _blank_row_ends(offsets: Ints, row: int, first: int, kmers: int, k: int, values: Array) -> int:
    """Mark the windows that cross from one row into the next. Returns the block's first row."""
    while offsets[row + 1] <= first:
        row += 1
    for later in range(row + 1, len(offsets)):
        end = offsets[later] - first
        if end - k + 1 >= kmers:
            break
        start = max(end - k + 1, offsets[later - 1] - first, 0)
        values[start : min(end, kmers)] = NO_KMER
    return row


@inline
def _blank_other_letters(letters: Bytes, k: int, values: Array) -> None:
    blanked = 0
    for at in range(len(letters)):
        if not is_base(letters[at]):
            values[max(at - k + 1, blanked) : at + 1] = NO_KMER
            blanked = at + 1


@inline
def _find_edges(values: Array, size: int, edges: Ints) -> int:
    """List 0, each position where the value changes, and `size`; return the list's length."""
    values[size : size + LANES + 1] = values[size - 1]
    edges[0] = 0
    count = 1
    for at in range(0, size, LANES):
        changes = bitmask(load(values, at) != load(values, at + 1))
        last = count + count_ones(changes)
        while True:
            # Four at a time, needed or not: a loop of varying length would be mispredicted.
            for extra in range(4):
                edges[count + extra] = at + 1 + trailing_zeros(changes)
                changes &= changes - 1
            count += 4
            if count >= last:
                break
        count = last
    edges[count] = size
    return count + 1


@inline
def _emit(packed: Bytes, start: int, length: int, canonical: bool, found: Array, row: int) -> None:
    bases = read_big_endian(found, packed, start >> 2) << 2 * (start & 3)
    bases >>= width(bases) - 2 * length
    if canonical:
        bases = min(bases, reverse_complement(bases, length))
    set_key(found, row, bases | as_key(found, 1) << 2 * length)
