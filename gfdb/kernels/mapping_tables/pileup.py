"""Pileups from differences: a base that equals the reference costs one lane of a comparison."""

from typing import NamedTuple

import numpy as np

from gfdb.kernels.arrays import Array, Bytes, Ints, Text
from gfdb.kernels.bits import move, prefetch, trailing_zeros
from gfdb.kernels.jit import inline, kernel
from gfdb.kernels.mapping_tables.cigars import (
    DELETION,
    INSERTION,
    KIND_BITS,
    KIND_MASK,
    MATCH,
    USES_READ,
    USES_REFERENCE,
    Cigars,
)
from gfdb.kernels.mapping_tables.events import (
    ALIGNED,
    BASES,
    CORE,
    DELETED,
    HEAVIEST,
    INSERTED,
    UNUSABLE,
    add_point,
    add_stretch,
)
from gfdb.kernels.simd import VECTOR_BYTES, bitmask, load_until

NO_BASE = 4
BASE_CODES = np.full(256, NO_BASE, np.uint8)
BASE_CODES[list(b"ACGTU")] = BASE_CODES[list(b"acgtu")] = 0, 1, 2, 3, 3
LETTERS = np.frombuffer(b"ACGTN", np.uint8)
PHRED_ZERO, _SAME = ord("!"), ord("=")

EDGE = 8  # so near a read's end, aligners write an indel as mismatches or a clip
EDGE_WEIGHT = 15
ASSUMED_QUALITY = 30  # of the bases of a read without qualities
READS_AHEAD = 8
_REPORTED = (BASES, BASES + 2, BASES + 4, BASES + 6, INSERTED, DELETED)


class Reads(NamedTuple):
    """Positions count from 0 through all reference sequences. Ends and limits are exclusive."""

    starts: Ints  # negative for a row that does not count
    firsts: Ints  # the first position that its mate has not covered
    limits: Ints  # the end of its reference sequence
    strands: Ints
    mapqs: Ints
    cigars: Cigars
    sequence: Text
    quality: Text


@inline
def quality_at(reads: Reads, row: int, base: int) -> int:
    start, end = reads.quality.offsets[row], reads.quality.offsets[row + 1]
    if start == end:
        return ASSUMED_QUALITY
    return int(reads.quality.data[start + base]) - PHRED_ZERO if start + base < end else 0


@inline
def _passes(reads: Reads, row: int, base: int, least: int) -> bool:
    has_none = reads.quality.offsets[row] == reads.quality.offsets[row + 1]
    return bool(has_none or quality_at(reads, row, base) >= least)


@inline
def core_of(reads: Reads, row: int) -> tuple[int, int]:
    """Where a read could show an indel. A clipped mate's core starts where its partner's ends."""
    start = reads.starts[row]
    end = min(start + reads.cigars.spans[row], reads.limits[row])
    return max(start + EDGE, reads.firsts[row] - EDGE), end - EDGE


@inline
def _add_differences(
    reads: Reads,
    row: int,
    base: int,
    reference: Bytes,
    start: int,
    end: int,
    least: int,
    events: Ints,
    count: int,
) -> int:
    """Compare the read, from `base` on, with `reference[start:end]`."""
    letters, scores = reads.sequence.offsets[row] + base, reads.quality.offsets[row] + base
    has_scores = reads.quality.offsets[row] < reads.quality.offsets[row + 1]
    size, strand = end - start, reads.strands[row]
    for step in range(0, size, VECTOR_BYTES):
        read = load_until(reads.sequence.data, letters + step, letters + size)
        odd = bitmask(read != load_until(reference, start + step, end))
        if has_scores:
            phred = load_until(reads.quality.data, scores + step, scores + size)
            odd |= bitmask(phred < least + PHRED_ZERO) & bitmask(read != 0)
        while odd:
            at = step + trailing_zeros(odd)
            odd &= odd - 1
            letter, position = reads.sequence.data[letters + at], start + at
            code = BASE_CODES[reference[position] if letter == _SAME else letter]
            is_usable = code != NO_BASE and _passes(reads, row, base + at, least)
            inside = position - reads.starts[row]
            is_edge = inside < EDGE or inside >= reads.cigars.spans[row] - EDGE
            weight = min(quality_at(reads, row, base + at), reads.mapqs[row])
            weight = max(min(weight, EDGE_WEIGHT if is_edge else HEAVIEST), 0)
            channel = BASES + 2 * code if is_usable else UNUSABLE
            count = add_point(events, count, position, channel + strand, weight)
    return count


@kernel
def pileup_events(reads: Reads, reference: Bytes, least: int, events: Ints) -> int:
    """Write the reads' events, and return their number. Bases need a quality of `least`.

    As in `samtools mpileup`, an insertion goes with the position before it, and a deleted
    position has the quality of the base after it.
    """
    count, cigars = 0, reads.cigars
    for row in range(len(reads.starts)):
        coming = reads.starts[min(row + READS_AHEAD, len(reads.starts) - 1)]
        for line in range(3):
            prefetch(reference, coming + 64 * line)
        at, base, strand = reads.starts[row], 0, reads.strands[row]
        if at < 0:
            continue
        core_start, core_end = core_of(reads, row)
        count = add_stretch(events, count, core_start, core_end, CORE)
        last_counts = False
        for index in range(cigars.offsets[row], cigars.offsets[row + 1]):
            kind = cigars.operations[index] & KIND_MASK
            length = cigars.operations[index] >> KIND_BITS
            if kind & USES_REFERENCE:
                start, end = max(at, reads.firsts[row]), min(at + length, reads.limits[row])
                passes = _passes(reads, row, base + length - 1 if kind == MATCH else base, least)
                if kind == MATCH:
                    count = add_stretch(events, count, start, end, ALIGNED + strand)
                    count = _add_differences(
                        reads, row, base + start - at, reference, start, end, least, events, count
                    )
                elif kind == DELETION and passes:
                    count = add_stretch(events, count, start, end, DELETED + strand)
                at += length
                last_counts = passes and start < at == end
            elif kind == INSERTION and last_counts:
                count = add_point(events, count, at - 1, INSERTED + strand, 0)
                last_counts = False
            base += length if kind & USES_READ else 0
    return count


@kernel
def paint_reference(reads: Reads, reference: Bytes) -> None:
    """Copy the reads to where they align, as a stand-in for an unknown reference."""
    cigars = reads.cigars
    for row in range(len(reads.starts)):
        at, base = reads.starts[row], reads.sequence.offsets[row]
        for index in range(cigars.offsets[row], cigars.offsets[row + 1] if at >= 0 else 0):
            kind = cigars.operations[index] & KIND_MASK
            length = cigars.operations[index] >> KIND_BITS
            if kind == MATCH and at < reads.limits[row]:
                move(reference, at, reads.sequence.data, base, min(length, reads.limits[row] - at))
            at += length if kind & USES_REFERENCE else 0
            base += length if kind & USES_READ else 0


@kernel
def add_reference_bases(counts: Array, reference: Bytes) -> None:
    """The aligned bases that no event explains are the reference's."""
    for strand in range(2):
        aligned, unusable = counts[ALIGNED + strand], counts[UNUSABLE + strand]
        a, c = counts[BASES + strand], counts[BASES + 2 + strand]
        g, t = counts[BASES + 4 + strand], counts[BASES + 6 + strand]
        for at in range(len(reference)):
            unusable[at] += a[at] + c[at] + g[at] + t[at]
        for code in range(NO_BASE):
            row, letter = counts[BASES + 2 * code + strand], LETTERS[code]
            for at in range(len(reference)):
                row[at] += aligned[at] - unusable[at] if reference[at] == letter else 0


@kernel
def pileup_rows(counts: Array, offsets: Ints, columns: Array) -> int:
    """Write the offsets that have any count, and return their number.

    `columns` takes their A, C, G, T, insertions and deletions, then those of the reverse strand.
    """
    offsets.fill(0)
    for channel in _REPORTED:
        forward, reverse = counts[channel], counts[channel + 1]
        for at in range(len(offsets)):
            offsets[at] |= forward[at] | reverse[at]
    rows = 0
    for at in range(len(offsets)):
        is_seen, offsets[rows] = offsets[at] != 0, at
        rows += is_seen
    for column, channel in enumerate(_REPORTED):
        forward, reverse = counts[channel], counts[channel + 1]
        totals, reverses = columns[column], columns[column + len(_REPORTED)]
        for row in range(rows):
            source = np.uint64(offsets[row])
            totals[row], reverses[row] = forward[source] + reverse[source], reverse[source]
    return rows
