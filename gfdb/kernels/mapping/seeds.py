"""Seeds: the k-mers that both a reference and its reads are sampled at, and their index.

Bases are codes from 0 to 3, and any other letter is 4 or more. A k-mer is a seed if the first or
the last of its 8-mers has the least hash (a closed syncmer; Edgar 2021). That holds on both strands
alike, for 2 in k - 7 k-mers, and at least once in every k - 8.

An entry of the index is `hash bits | position << 1 | strand`. The top SHELF_BITS of the hash are
left out, and say on which shelf the entry lies; each shelf is sorted.
"""

from typing import NamedTuple

import numpy as np

from gfdb.kernels.arrays import Array, Bytes, Ints, as_int
from gfdb.kernels.bits import count_ones, prefetch, trailing_zeros
from gfdb.kernels.jit import inline, kernel, subroutine
from gfdb.kernels.searching import first_from
from gfdb.kernels.simd import bitmask, fill, first_lanes, lanes_of, load, load_as, store, where

PADDING = 128  # after codes and entries, for vectors to run into
SHELF_BITS = 8
WORD = 8
BLOCK = 2048  # k-mers sampled at a time
SHORT_BUCKET = 8
_GOLDEN_RATIO = 0x9E3779B97F4A7C15 - (1 << 64)


class Index(NamedTuple):
    """The entries whose hash has the top bits `b` are `entries[buckets[b]:buckets[b + 1]]`."""

    k: int
    place_bits: int  # of position and strand
    bucket_bits: int
    buckets: Ints
    entries: Ints


class Seeds(NamedTuple):
    """Room for the seeds of one sequence."""

    hashes: Ints
    places: Ints  # position << 1 | whether the other strand's k-mer was hashed
    firsts: Ints  # once looked up, each one's entries
    counts: Ints
    words: Array  # a block's 8-mers: forward, reverse, and hashed


@kernel
def room_for_seeds(letters: int) -> Seeds:
    rows = np.empty((4, letters + 1), np.int64)
    return Seeds(rows[0], rows[1], rows[2], rows[3], np.empty((3, BLOCK + PADDING), np.uint16))


@subroutine
def find_seeds(codes: Bytes, start: int, stop: int, k: int, seeds: Seeds) -> int:
    """The seeds of `codes[start:stop]`, with positions from `start`. Returns their number."""
    forward, reverse, hashed = seeds.words[0], seeds.words[1], seeds.words[2]
    lanes, last, count = lanes_of(hashed), k - WORD, 0
    for block in range(start, stop - k + 1, BLOCK):
        size = min(BLOCK, stop - k + 1 - block)
        for at in range(0, size + 2 * WORD, lanes):
            ahead = behind = seen = fill(hashed, 0)
            for step in range(WORD):
                bases = load_as(hashed, codes, block + at + step)
                ahead, seen = ahead << 2 | bases & 3, seen | bases
                behind = behind >> 2 | bases << 14
            behind ^= 0xFFFF
            store(forward, at, ahead)
            store(reverse, at, behind)
            store(hashed, at, where(seen > 3, 0, (min(ahead, behind) ^ 0x5A3C) * 0x9E37 | 1))
        for at in range(0, size, lanes):
            least = load(hashed, at)
            for step in range(1, last + 1):
                least = min(least, load(hashed, at + step))
            is_closed = (least == load(hashed, at)) | (least == load(hashed, at + last))
            chosen = bitmask(is_closed & (least != 0)) & first_lanes(size - at)
            while chosen:
                place = at + trailing_zeros(chosen)
                chosen &= chosen - 1
                kmer = _joined(forward, place, WORD) >> 2 * (3 * WORD - k)
                other = _joined(reverse, place + 2 * WORD, -WORD) & (1 << 2 * k) - 1
                seeds.hashes[np.uint64(count)] = min(kmer, other) * _GOLDEN_RATIO
                seeds.places[np.uint64(count)] = (block + place - start) << 1 | (other < kmer)
                count += 1
    return count


@inline
def _joined(words: Array, at: int, step: int) -> int:
    high, middle = np.int64(words[np.uint64(at)]), np.int64(words[np.uint64(at + step)])
    return int(high << 32 | middle << 16 | np.int64(words[np.uint64(at + 2 * step)]))


@inline
def _top_bits(hashed: int, bits: int) -> int:
    """The top bits as a number from 0, in the order of signed hashes."""
    return (hashed >> (64 - bits)) + (1 << (bits - 1))


@inline
def _key(hashed: int, place_bits: int) -> int:
    """The least entry that a hash can have. Its top bit is turned, as the shelves' are signed."""
    return (hashed << SHELF_BITS ^ -1 << 63) & -1 << place_bits


@kernel
def make_entries(codes: Bytes, spans: Ints, k: int, place_bits: int) -> tuple[Ints, Ints]:
    """The entries of some stretches of a reference, shelf by shelf, and the shelves' offsets."""
    longest = total = as_int(0)
    for span in spans:
        longest, total = max(longest, span[1] - span[0]), total + span[1] - span[0]
    seeds, count = room_for_seeds(longest), 0
    found, shelves = np.empty(total, np.int64), np.empty(total, np.uint8)
    offsets = np.zeros((1 << SHELF_BITS) + 2, np.int64)
    for span in spans:
        for seed in range(find_seeds(codes, span[0], span[1], k, seeds)):
            found[count] = _key(seeds.hashes[seed], place_bits) | seeds.places[seed] + 2 * span[0]
            shelves[count] = _top_bits(seeds.hashes[seed], SHELF_BITS)
            offsets[shelves[count] + 2] += 1
            count += 1
    for shelf in range(1, len(offsets)):
        offsets[shelf] += offsets[shelf - 1]
    entries = np.empty(count, np.int64)
    for entry in range(count):
        entries[offsets[shelves[entry] + 1]] = found[entry]
        offsets[shelves[entry] + 1] += 1
    return entries, offsets[:-1]


@kernel
def fill_buckets(entries: Ints, first: int, bits: int, buckets: Ints) -> None:
    """Write the starts of one shelf's `1 << bits` buckets; its entries start at `first`."""
    buckets[:] = 0
    for entry in entries:
        buckets[_top_bits(entry, bits)] += 1
    for bucket in range(len(buckets)):
        buckets[bucket], first = first, first + buckets[bucket]


@subroutine
def look_up(index: Index, seeds: Seeds, count: int) -> None:
    """Find each seed's entries, in three rounds so that the reads from memory overlap."""
    entries, buckets = index.entries, index.buckets
    hashes, firsts, counts = seeds.hashes[:count], seeds.firsts, seeds.counts
    for seed in range(count):
        firsts[seed] = _top_bits(hashes[seed], index.bucket_bits)
        prefetch(buckets, firsts[seed])
    for seed in range(count):
        bucket = firsts[seed]
        firsts[seed], counts[seed] = buckets[np.uint64(bucket)], buckets[np.uint64(bucket + 1)]
        prefetch(entries, firsts[seed])
        prefetch(entries, firsts[seed] + SHORT_BUCKET - 1)
    for seed in range(count):
        first, stop, least = firsts[seed], counts[seed], _key(hashes[seed], index.place_bits)
        most = least + (1 << index.place_bits) - 1
        if stop - first > SHORT_BUCKET:
            firsts[seed] = first_from(entries, first, stop, least)
            counts[seed] = first_from(entries, firsts[seed], stop, most) - firsts[seed]
            continue
        below = above = 0
        for at in range(0, SHORT_BUCKET, lanes_of(entries)):
            below |= bitmask(load(entries, first + at) < least) << at
            above |= bitmask(load(entries, first + at) > most) << at
        within = (1 << stop - first) - 1
        firsts[seed] = first + count_ones(below & within)
        counts[seed] = count_ones(~(below | above) & within)


@inline
def hit_of(index: Index, entry: int, place: int, length: int) -> tuple[int, int, int]:
    """A seed's entry as the strand, and the positions in the reference and the read so turned."""
    found = index.entries[np.uint64(entry)] & (1 << index.place_bits) - 1
    is_reverse = (found ^ place) & 1
    return is_reverse, found >> 1, length - index.k - (place >> 1) if is_reverse else place >> 1
