"""The first stage for long reads: chains of seeds that run in step along the reference.

An anchor is `strand << 62 | position << READ_BITS | position in the read so turned`.
"""

from typing import Any

import numpy as np

from gfdb.kernels.arrays import Array, Ints, as_int
from gfdb.kernels.bits import bit_length
from gfdb.kernels.growing import grown
from gfdb.kernels.jit import inline, kernel, subroutine
from gfdb.kernels.mapping.places import Genome, Strands
from gfdb.kernels.mapping.seeds import Index, Seeds, find_seeds, hit_of, look_up, room_for_seeds
from gfdb.kernels.sam_flags import REVERSE
from gfdb.kernels.searching import span_at
from gfdb.kernels.sorting import shell_sort

READ_BITS, POSITION_BITS = 26, 36
RARE, MOST_ENTRIES, WIDEST_SPACING = 10, 5000, 500  # a seed of n entries is used every n bases
LONGEST_GAP, LONGEST_INDEL = 5000, 2000
LOOK_BACK, ENOUGH_CLOSE = 256, 3  # anchors to try as predecessors; and of those, close ones
CLOSE, IN_STEP = 2, 16  # diagonals apart; the first is less than a tandem repeat's period
LEAST_CHAIN = 40
LEAST_BREAK, BREAK_SPACINGS = 700, 25  # a stretch this long without anchors is something else
PIECE = 100  # the least distance between the cuts of a chain
NONE = -1


# The fields that a place has too mean the same; the spans are those of the anchors.
CHAIN = np.dtype(
    [
        *((name, "i8") for name in ("read", "chrom", "flag", "score", "mapq", "is_kept")),
        *((name, "i8") for name in ("start", "stop", "read_start", "read_stop")),
        ("anchors", "i8"),
        ("rival", "i8"),  # the best score of another chain for the same part of the read
        ("first_cut", "i8"),
        ("cuts", "i8"),
    ]
)
Chain = Any  # one record


@inline
def in_read(anchor: int) -> int:
    return anchor & (1 << READ_BITS) - 1


@inline
def in_genome(anchor: int) -> int:
    return anchor >> READ_BITS & (1 << POSITION_BITS) - 1


@kernel
def find_chains(index: Index, genome: Genome, reads: Strands) -> tuple[Array, Ints]:
    """The chains of all reads, and their cuts.

    Cuts are anchors too, from the end of a chain's first anchor to the start of its last.
    """
    longest = as_int(0)
    for read in range(len(reads.offsets) - 1):
        longest = max(longest, reads.offsets[read + 1] - reads.offsets[read])
    seeds, chains, cuts = room_for_seeds(longest), np.empty(0, CHAIN), np.empty(0, np.int64)
    found = used_cuts = as_int(0)
    for read in range(len(reads.offsets) - 1):
        start, stop = reads.offsets[read], reads.offsets[read + 1]
        count = find_seeds(reads.codes, start, stop, index.k, seeds)
        look_up(index, seeds, count)
        work = np.empty((5, _thin_out(seeds, count)), np.int64)
        anchors, scores, links, ends, path = work[0], work[1], work[2], work[3], work[4]
        _list_anchors(index, seeds, count, stop - start, anchors)
        ends = ends[: _link(genome, anchors, index.k, scores, links, ends)]
        if found + len(anchors) > len(chains):
            chains = grown(chains, found, found + len(anchors))
        if used_cuts + 2 * len(anchors) > len(cuts):
            cuts = grown(cuts, used_cuts, used_cuts + 2 * len(anchors))
        for end in ends:
            size = _trace(end & (1 << 32) - 1, links, path)
            while size:
                last = _unbroken(anchors, path[:size])
                chain = chains[found]
                chain.read, chain.first_cut = read, used_cuts
                if _describe(genome, anchors, scores, path[last:size], index.k, chain):
                    chain.cuts = _cut(anchors, path[last:size], index.k, cuts[used_cuts:])
                    found, used_cuts = found + 1, used_cuts + chain.cuts
                size = last
    return chains[:found], cuts[:used_cuts]


@subroutine
def _thin_out(seeds: Seeds, count: int) -> int:
    """Drop most of the frequent seeds, and return how many anchors are left."""
    total, last = 0, -WIDEST_SPACING
    for seed in range(count):
        entries, at = seeds.counts[seed], seeds.places[seed] >> 1
        if entries > RARE:
            is_due = entries <= MOST_ENTRIES and at - last >= min(entries, WIDEST_SPACING)
            seeds.counts[seed], last = entries * is_due, at if is_due else last
        total += seeds.counts[seed]
    return total


@subroutine
def _list_anchors(index: Index, seeds: Seeds, count: int, length: int, anchors: Ints) -> None:
    forward, backward = 0, len(anchors)  # from both ends, so that both strands are nearly sorted
    for seed in range(count):
        for entry in range(seeds.firsts[seed], seeds.firsts[seed] + seeds.counts[seed]):
            is_reverse, position, at = hit_of(index, entry, seeds.places[seed], length)
            forward, backward = forward + 1 - is_reverse, backward - is_reverse
            anchor = is_reverse << 62 | position << READ_BITS | at
            anchors[backward if is_reverse else forward - 1] = anchor
    shell_sort(anchors)


@subroutine
def _link(genome: Genome, anchors: Ints, k: int, scores: Ints, links: Ints, ends: Ints) -> int:
    """Give each anchor its best predecessor (Li 2018). Lists the chains' ends, the best first."""
    for at in range(len(anchors)):
        anchor = anchors[at]
        reach = min(
            LONGEST_GAP,
            in_genome(anchor) - genome.starts[span_at(genome.starts, in_genome(anchor))],
        )
        best, link, close = k, NONE, 0
        for earlier in range(at - 1, max(at - LOOK_BACK, 0) - 1, -1):
            other = anchors[np.uint64(earlier)]
            across, down = (
                (anchor >> READ_BITS) - (other >> READ_BITS),
                in_read(anchor) - in_read(other),
            )
            if across > reach or close == ENOUGH_CLOSE:
                break
            shift = abs(across - down)
            if min(across, down) > 0 and shift <= LONGEST_INDEL:
                cost = shift // 8 + bit_length(shift) // 2
                score = scores[np.uint64(earlier)] + min(across, down, k) - cost
                best, link = max(best, score), earlier if score > best else link
                close += shift <= CLOSE
        scores[at], links[at], ends[at] = best, link, best >= LEAST_CHAIN
        if link != NONE and best > scores[link]:
            ends[link] = False
    count = 0
    for at in range(len(anchors)):
        is_end, ends[count] = ends[at], -scores[at] << 32 | at
        count += is_end
    shell_sort(ends[:count])
    return count


@inline
def _trace(at: int, links: Ints, path: Ints) -> int:
    """List a chain backwards, as far as no better one has taken it."""
    size = 0
    while at != NONE and links[at] >= NONE:
        path[size], size = at, size + 1
        following, links[at] = links[at], NONE - 1
        at = following
    return size


@inline
def _unbroken(anchors: Ints, path: Ints) -> int:
    """Where in `path` the chain's first stretch ends, which no inversion or junk interrupts."""
    span = in_read(anchors[path[0]]) - in_read(anchors[path[-1]])
    longest = max(LEAST_BREAK, BREAK_SPACINGS * span // len(path))
    for at in range(len(path) - 1, 0, -1):
        step = anchors[path[at - 1]] - anchors[path[at]]
        if min(in_read(step), in_genome(step)) > longest:
            return at
    return 0


@inline
def _describe(
    genome: Genome, anchors: Ints, scores: Ints, path: Ints, k: int, chain: Chain
) -> bool:
    """Returns whether the chain is good enough."""
    first, last = anchors[path[-1]], anchors[path[0]]
    chain.start, chain.stop = in_genome(first), in_genome(last) + k
    chain.read_start, chain.read_stop = in_read(first), in_read(last) + k
    chain.score, chain.anchors = scores[path[0]] - scores[path[-1]] + k, len(path)
    chain.chrom, chain.flag = span_at(genome.starts, chain.start), REVERSE * (first >> 62)
    return bool(chain.score >= max(LEAST_CHAIN, 2 * k))


@subroutine
def _cut(anchors: Ints, path: Ints, k: int, cuts: Ints) -> int:
    """Cut in the middle of anchors that are in step with both their neighbours."""
    diagonal_step = 1 << READ_BITS | 1
    cuts[0], last, count = anchors[path[-1]] + k * diagonal_step, anchors[path[0]], 1
    for at in range(len(path) - 2, 0, -1):
        anchor = anchors[path[at]]
        before, after = anchor - anchors[path[at + 1]], anchors[path[at - 1]] - anchor
        shift = abs(in_read(before) - in_genome(before)) + abs(in_read(after) - in_genome(after))
        cut = anchor + k // 2 * diagonal_step
        gone = min(
            in_read(cut) - in_read(cuts[count - 1]), in_genome(cut) - in_genome(cuts[count - 1])
        )
        is_inside = in_read(cut) < in_read(last) and in_genome(cut) < in_genome(last)
        if is_inside and gone >= PIECE * (1 if shift <= IN_STEP else 4):
            cuts[count], count = cut, count + 1
    cuts[count] = last
    return count + 1
