"""Chooses among a long read's chains: the best for each part of the read, with its MAPQ."""

import math

import numpy as np

from gfdb.kernels.arrays import Array
from gfdb.kernels.jit import inline, kernel
from gfdb.kernels.mapping.chaining import LEAST_CHAIN
from gfdb.kernels.mapping.pairing import ALL, FIRST, HIGHEST_MAPQ, NONE, Choice
from gfdb.kernels.mapping.places import Place, Strands, luck_of, mixed
from gfdb.kernels.sam_flags import REVERSE, SECONDARY
from gfdb.kernels.sorting import shell_sort

SURE_ANCHORS = 10


@kernel
def choose_chains(reads: Strands, places: Array, choice: Choice) -> Array:
    """The chains to report, each read's best first. `places` are in the order of the reads."""
    chosen, count, first = np.empty(len(places), places.dtype), 0, 0
    ranks, parts = np.empty(len(places), np.int64), np.empty(len(places), np.int64)
    while first < len(places):
        read, size, start = np.int64(places[first].read), 0, count
        luck, length = (
            luck_of(reads, read, choice.luck),
            reads.offsets[read + 1] - reads.offsets[read],
        )
        while first + size < len(places) and places[first + size].read == read:
            place = places[first + size]
            chance = 0 if choice.multi == FIRST else mixed(luck + place.start) >> 50
            ranks[size] = -np.int64(place.score) << 36 | chance << 24 | size
            size += 1
        shell_sort(ranks[:size])
        found = 0
        for rank in ranks[:size]:
            place = places[first + (rank & (1 << 24) - 1)]
            part = 0
            while part < found and not _compete(chosen[parts[part]], place, length):
                part += 1
            place.is_kept, place.band = (
                True,
                LEAST_CHAIN // 2,
            )  # `band` holds the best rival's score
            if part == found:
                parts[found], found = count, found + 1
            else:
                best = chosen[parts[part]]
                best.band = max(best.band, place.score)
                best.is_kept &= place.score < best.score or choice.multi != NONE
                place.is_kept, place.band = (
                    place.score == best.score and choice.multi == ALL,
                    place.score,
                )
                place.flag |= SECONDARY
            chosen[count] = place
            count += place.is_kept
        for place in chosen[start:count]:
            sureness = (1 - place.band / place.score) * min(place.columns / SURE_ANCHORS, 1)
            place.mapq = min(int(40 * sureness * math.log(place.score)), HIGHEST_MAPQ)
        first += size
    return chosen[:count]


@inline
def _as_sequenced(place: Place, length: int) -> tuple[int, int]:
    if place.flag & REVERSE:
        return length - place.read_stop, length - place.read_start
    return np.int64(place.read_start), np.int64(place.read_stop)


@inline
def _compete(one: Place, other: Place, length: int) -> bool:
    """Whether two chains explain much the same part of a read."""
    (start, stop), (other_start, other_stop) = (
        _as_sequenced(one, length),
        _as_sequenced(other, length),
    )
    shared = min(stop, other_stop) - max(start, other_start)
    return 2 * shared >= min(stop - start, other_stop - other_start)
