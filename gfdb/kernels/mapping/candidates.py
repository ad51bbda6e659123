"""The first stage for short reads: each read's likely places, by its seeds or by its mate."""

from typing import NamedTuple

import numpy as np

from gfdb.kernels.arrays import Array, Floats, Ints, as_int
from gfdb.kernels.growing import grown
from gfdb.kernels.jit import inline, kernel, subroutine
from gfdb.kernels.mapping.gapless import CLIP, best_diagonal, join_neighbours, score_diagonal
from gfdb.kernels.mapping.pairing import Inserts, could_pair
from gfdb.kernels.mapping.places import (
    PLACE,
    Genome,
    Place,
    Strands,
    luck_of,
    mixed,
    read_span,
)
from gfdb.kernels.mapping.seeds import Index, Seeds, room_for_seeds
from gfdb.kernels.mapping.voting import MOST_VOTES, Ballot, empty_ballot, unpack, vote
from gfdb.kernels.sam_flags import REVERSE
from gfdb.kernels.searching import span_at
from gfdb.kernels.sorting import shell_sort

LEAST_STRETCH = 18  # a lone seed that chance put there scores less
MOST_ALIGNED = 40  # with gaps, of one read's places
LEAST_MARGIN, WIDEST_MARGIN = 20, 40  # how far behind the best those may be
RESCUE_MARGIN = 17  # a place this far behind the best can still win by its mate
MOST_RESCUES = 24


class Search(NamedTuple):
    most_places: int  # for each read
    luck: int  # the seed of random choices; below 0, the first is chosen


class Found(NamedTuple):
    """Read `i` has `places[offsets[i]:offsets[i + 1]]`."""

    places: Array
    offsets: Ints
    doubts: Floats  # each read's share of frequent seeds


@kernel
def find_places(
    index: Index, genome: Genome, reads: Strands, has_mate: Array, inserts: Inserts, search: Search
) -> Found:
    """`has_mate` marks the reads whose second mate is the next."""
    count, longest = len(has_mate), as_int(0)
    for read in range(count):
        longest = max(longest, reads.offsets[read + 1] - reads.offsets[read])
    seeds, ballot = room_for_seeds(longest), empty_ballot()
    found = Found(np.empty(0, PLACE), np.zeros(count + 1, np.int64), np.empty(count))
    mates, read = np.empty((2, MOST_VOTES + MOST_RESCUES), PLACE), as_int(0)
    while read < count:
        used = found.offsets[read]
        places = grown(found.places, used, used + count + mates.size)
        found = Found(places, found.offsets, found.doubts)
        read = _fill(
            index, genome, reads, has_mate, inserts, search, seeds, ballot, mates, found, read
        )
    return Found(found.places[: found.offsets[count]], found.offsets, found.doubts)


@subroutine
def _fill(
    index: Index,
    genome: Genome,
    reads: Strands,
    has_mate: Array,
    inserts: Inserts,
    search: Search,
    seeds: Seeds,
    ballot: Ballot,
    mates: Array,
    found: Found,
    read: int,
) -> int:
    """Go on from `read` while there is room, and return how far that was."""
    while read < len(has_mate) and found.offsets[read] + mates.size <= len(found.places):
        size, is_whole, counts = 1 + has_mate[read], True, (as_int(0), as_int(0))
        for mate in range(size):
            voted, all_voted, found.doubts[read + mate] = vote(
                index, genome, reads, read + mate, search.luck, seeds, ballot
            )
            count = _score_diagonals(genome, reads, read + mate, ballot.found[:voted], mates[mate])
            is_whole &= all_voted and count <= search.most_places
            count = _keep_best(reads, mates[mate, :count], search, ballot.found)
            counts = (counts[0], count) if mate else (count, counts[1])
        if size == 2 and inserts.is_known:
            counts = _rescue(genome, reads, read, inserts, bool(is_whole), mates, counts)
        for mate in range(size):
            at = found.offsets[read]
            for place in range(counts[mate]):
                found.places[at + place] = mates[mate, place]
            read += 1
            found.offsets[read] = at + counts[mate]
    return read


@inline
def _score_diagonals(genome: Genome, reads: Strands, read: int, keys: Ints, places: Array) -> int:
    count, length = 0, reads.offsets[read + 1] - reads.offsets[read]
    for key in keys:
        is_reverse, diagonal = unpack(key)
        # A diagonal may run through several sequences.
        chrom, best = span_at(genome.starts, diagonal), 0
        while chrom + 1 < len(genome.starts) and genome.starts[chrom] < diagonal + length:
            place = places[min(count + (best > 0), len(places) - 1)]
            score_diagonal(genome, reads, read, is_reverse, diagonal, chrom, place)
            if place.score + 2 * CLIP > best:
                places[count], best = place, place.score + 2 * CLIP
            chrom += 1
        count += best >= LEAST_STRETCH
    return count


@subroutine
def _keep_best(reads: Strands, places: Array, search: Search, ranks: Ints) -> int:
    """Move the best places to the front, and have only the best of those aligned with gaps."""
    if len(places) < 2:
        return len(places)
    join_neighbours(places)
    read = as_int(places[0].read)
    luck = luck_of(reads, read, search.luck) if len(places) > search.most_places else 0
    for at in range(len(places)):
        chance = mixed(luck + places[at].start) >> 42 if search.luck >= 0 else 0
        ranks[at] = -places[at].promise << 32 | chance << 12 | at
    shell_sort(ranks[: len(places)])
    best, kept, aligned = -(ranks[0] >> 32), 0, 0
    # The nearer the best is to perfect, the less room is there for gaps to beat it.
    length = read_span(reads, read, 0)[1]
    margin = min(LEAST_MARGIN + max(length - best, 0), WIDEST_MARGIN)
    for rank in ranks[: len(places)]:
        place = places[rank & (1 << 12) - 1]
        place.is_kept = place.columns > 0 and kept < search.most_places
        kept += place.is_kept
        is_close = place.promise + margin >= best and aligned < MOST_ALIGNED
        place.band *= (
            is_close or place.promise == best or (aligned < 2 and 3 * place.promise > best)
        )
        aligned += place.band > 0
    kept = 0
    for at in range(len(places)):
        if places[at].is_kept:
            places[kept] = places[at]
            places[kept].is_kept, kept = False, kept + 1
    return kept


@subroutine
def _rescue(
    genome: Genome,
    reads: Strands,
    read: int,
    inserts: Inserts,
    is_whole: bool,
    mates: Array,
    counts: tuple[int, int],
) -> tuple[int, int]:
    """Look for each mate beside the other's good places, unless the seeds have found the pair."""
    first, second = _bests(mates[0, : counts[0]]), _bests(mates[1, : counts[1]])
    promises = first[1], second[1]
    if is_whole:
        for one in mates[0, : counts[0]]:
            for other in mates[1, : counts[1]]:
                is_good = one.score + other.score + RESCUE_MARGIN >= first[0] + second[0]
                if is_good and could_pair(inserts, one, other):
                    return counts
    totals = counts
    for mate in range(2):
        others, count, tried = mates[1 - mate], counts[1 - mate], 0
        for behind in range(RESCUE_MARGIN):
            for place in mates[mate, : counts[mate]]:
                if place.promise != promises[mate] - behind or tried == MOST_RESCUES:
                    continue
                is_alone = True
                for other in others[:count]:
                    is_alone &= not could_pair(inserts, place, other)
                if is_alone:
                    count += _scan(
                        genome, reads, read + 1 - mate, inserts, place, others[: count + 1]
                    )
                    tried += 1
        totals = (count, totals[1]) if mate else (totals[0], count)
    return totals


@inline
def _bests(places: Array) -> tuple[int, int]:
    score = promise = 0
    for place in places:
        score, promise = max(score, place.score), max(promise, place.promise)
    return score, promise


@inline
def _scan(
    genome: Genome, reads: Strands, read: int, inserts: Inserts, mate: Place, places: Array
) -> bool:
    """Try every diagonal that fits the mate. Returns whether the last of `places` is a new one."""
    is_reverse, length = int(mate.flag & REVERSE == 0), read_span(reads, read, 0)[1]
    if is_reverse:
        first, last = mate.start + inserts.least - length, mate.start + inserts.most - length
    else:
        first, last = mate.stop - inserts.most, mate.stop - inserts.least
    first = max(first, genome.starts[mate.chrom])
    last = min(last, genome.starts[mate.chrom + 1] - length)
    if first > last:
        return False
    diagonal, place = best_diagonal(genome, reads, read, is_reverse, first, last), places[-1]
    score_diagonal(genome, reads, read, is_reverse, diagonal, as_int(mate.chrom), place)
    for other in places[:-1]:
        if other.diagonal == diagonal and other.flag == place.flag:
            return False
    return bool(place.score + 2 * CLIP >= LEAST_STRETCH)
