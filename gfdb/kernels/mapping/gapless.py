"""Scores a short read on one diagonal, and tells whether gaps could do better.

Scores are bwa's. A place's `score` counts CLIP against each clipped end.
"""

from gfdb.kernels.arrays import Array
from gfdb.kernels.bits import count_ones, trailing_zeros
from gfdb.kernels.jit import inline, subroutine
from gfdb.kernels.mapping.places import NO_CIGAR, Genome, Place, Strands, read_span
from gfdb.kernels.sam_flags import REVERSE
from gfdb.kernels.simd import VECTOR_BYTES, bitmask, first_lanes, load

MISMATCH, GAP_OPEN, GAP_EXTEND, CLIP = 4, 6, 1, 5  # a match scores 1
NARROW_BAND, WIDEST_BAND = 16, 128
NEAR_END = 12  # two mismatches so near an end may be a gap
CLUSTER = 10  # and so may three within this many letters


@inline
def _mismatches(genome: Genome, position: int, reads: Strands, at: int, left: int) -> int:
    """A bit for each of the next letters that differ, up to a vector's worth or those `left`."""
    differ = bitmask(load(genome.codes, position) != load(reads.codes, at))
    return int(differ & first_lanes(left))


@subroutine
def score_diagonal(
    genome: Genome,
    reads: Strands,
    read: int,
    is_reverse: int,
    diagonal: int,
    chrom: int,
    place: Place,
) -> None:
    """Fill `place` with the best stretch of the read on a diagonal, within one sequence."""
    origin, length = read_span(reads, read, is_reverse)
    low = max(genome.starts[chrom] - diagonal, 0)
    high = max(min(genome.starts[chrom + 1] - diagonal, length), low)
    start = done = low
    score, edits = -CLIP * (low > 0), 0
    best = -length - 2 * CLIP, low, low, 0
    previous = before_that = -length
    may_have_gap = False
    for at in range(low, high, VECTOR_BYTES):
        differ = _mismatches(genome, diagonal + at, reads, origin + at, high - at)
        while differ:
            mismatch = at + trailing_zeros(differ)
            differ &= differ - 1
            score += mismatch - done
            if score - CLIP >= best[0]:
                best = score - CLIP, start, mismatch, edits
            score, edits, done = score - MISMATCH, edits + 1, mismatch + 1
            if score < -CLIP:
                score, start, edits = -CLIP, done, 0
            is_at_end = previous >= 0 and (mismatch < NEAR_END or previous >= length - NEAR_END)
            may_have_gap |= is_at_end or mismatch - before_that < CLUSTER
            previous, before_that = mismatch, previous
    score += high - done - CLIP * (high < length)
    if score >= best[0]:
        best = score, start, high, edits
    place.score, place.read_start, place.read_stop, place.edits = best
    place.start, place.stop, place.columns = (
        diagonal + best[1],
        diagonal + best[2],
        best[2] - best[1],
    )
    place.read, place.flag, place.chrom, place.diagonal = (
        read,
        REVERSE * is_reverse,
        chrom,
        diagonal,
    )
    place.band = NARROW_BAND * (may_have_gap or best[1] > low or best[2] < high)
    place.promise = place.score + (high - low - place.columns) // 2 + GAP_OPEN * may_have_gap
    place.cigar, place.is_kept = NO_CIGAR, False


@subroutine
def best_diagonal(
    genome: Genome, reads: Strands, read: int, is_reverse: int, first: int, last: int
) -> int:
    """The diagonal from `first` to `last` with the most matches; all must be in the genome."""
    origin, length = read_span(reads, read, is_reverse)
    best, least = first, length
    for diagonal in range(first, last + 1):
        count = 0
        for at in range(0, length, VECTOR_BYTES):
            count += count_ones(_mismatches(genome, diagonal + at, reads, origin + at, length - at))
        if count < least:
            best, least = diagonal, count
    return best


@subroutine
def join_neighbours(places: Array) -> None:
    """Where nearby diagonals hold different parts of a read, widen the band of the better one.

    `places` are one read's, in the order of strand and diagonal. The other gets no columns.
    """
    for right in range(1, len(places)):
        for left in range(right - 1, -1, -1):
            one, other = places[left], places[right]
            shift = other.diagonal - one.diagonal
            if one.flag != other.flag or one.chrom != other.chrom or shift > WIDEST_BAND // 2:
                break
            shared = min(one.read_stop, other.read_stop) - max(one.read_start, other.read_start)
            if one.band and other.band and 2 * shared < min(one.columns, other.columns):
                if one.score < other.score:
                    one, other = other, one
                while one.band < min(shift + max(other.band // 2, 8), WIDEST_BAND):
                    one.band *= 2
                joined = one.score + other.score + 2 * CLIP - max(shared, 0) - GAP_OPEN - shift
                one.promise, other.columns, other.band = max(one.promise, joined), 0, 0
