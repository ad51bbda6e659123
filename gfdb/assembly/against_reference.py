"""Contigs against a reference: each is mapped to the other, as long reads are."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.assembly.findings import Findings, cover, runs
from gfdb.assembly.polishing import LETTERS
from gfdb.core.columns import as_text, from_text, offsets_of, run_starts, slices, take_rows
from gfdb.core.executor import parallel_map
from gfdb.core.names import numbered
from gfdb.core.statistics import share
from gfdb.index.results import spread
from gfdb.kernels.arrays import Array, Bytes, Flags, Ints
from gfdb.kernels.mapping.pairing import FIRST, Choice
from gfdb.kernels.mapping_tables.cigars import (
    KIND_BITS,
    KIND_MASK,
    MATCH,
    USES_READ,
    USES_REFERENCE,
)
from gfdb.kernels.sam_flags import REVERSE
from gfdb.mapping.long_reads import place_long_reads
from gfdb.mapping.pieces import Piece
from gfdb.mapping.placed import read_starts
from gfdb.mapping.reference import Reference
from gfdb.mapping_tables.rows import cigars_of

CHOICE = Choice(multi=FIRST, luck=0, min_identity=0.0, chance_score=0.0)
PIECE_LETTERS = 1 << 20
LONGEST_QUERY = 1 << 22  # longer sequences are mapped in parts
SHORTEST_BLOCK, LONGEST_INDEL = 65, 85  # about those of MUMmer's alignments
LONGEST_SMALL_INDEL = 20  # MUMmer seldom aligns across a longer one
LEAST_MISJOIN = 1000  # as in QUAST (Gurevich 2013)
SHORTEST_COLLAPSE = 200
FOREIGN = 0.1  # a block with this much less identity than the rest is of something else
FAITHFUL = 0.01  # and one within this of the rest is no paralogue
PENALTY = 10  # in columns, for each difference, when blocks compete
LONG_INDEL = "long indel"


class Blocks(NamedTuple):
    """Alignments without long gaps. Positions count from 0 in the joined sequences of each side."""

    query_start: Ints
    query_stop: Ints
    start: Ints
    stop: Ints
    is_reverse: Flags
    substitutions: Ints
    indels: Ints
    indel_bases: Ints
    columns: Ints
    number: Ints

    def take(self, rows: Array | slice) -> Blocks:
        return take_rows(self, rows)


class Differences(NamedTuple):
    """Substitutions and gaps, at their places in the joined queries."""

    block: Ints  # its number
    position: Ints
    gap_length: Ints  # 0 for a substitution


def against_reference(contigs: Reference, reference: Reference) -> Findings:
    """Mapping the reference to the contigs finds every copy of a repeat that they hold once."""
    (forth, differences), (back, _) = _blocks(contigs, reference), _blocks(reference, contigs)
    borders, size = contigs.genome.starts, reference.genome.starts[-1]
    forth = forth.take(_is_within(forth, FOREIGN))
    placed = cover(size, forth.start, forth.stop)
    covered = (placed + cover(size, back.query_start, back.query_stop) > 0).sum()
    aligned = (cover(borders[-1], forth.query_start, forth.query_stop) > 0).sum()
    is_own = _is_own(forth, size)
    telling = forth.take(is_own | _is_within(forth, FAITHFUL) | (forth.columns >= LEAST_MISJOIN))
    problems = _breaks(telling, borders, reference.genome.starts)
    misjoins = sum(len(starts) for kind, (starts, _) in problems.items() if kind != LONG_INDEL)
    back = back.take(_is_within(back, FOREIGN))
    is_repeat = cover(borders[-1], back.start, back.stop) > 1
    problems["collapsed repeat"] = collapsed = runs(is_repeat, borders, SHORTEST_COLLAPSE)

    own = forth.take(is_own)
    is_long = differences.gap_length > LONGEST_SMALL_INDEL
    is_unsure = _may_change_copy(own, back, runs(is_repeat, borders), borders)[differences.position]
    gaps = differences.gap_length[np.isin(differences.block, own.number) & ~is_unsure & ~is_long]
    long = differences.position[np.isin(differences.block, telling.number) & is_long]
    starts, stops = problems[LONG_INDEL]
    problems[LONG_INDEL] = np.append(starts, long), np.append(stops, long + 1)
    edits, columns = (own.substitutions + own.indel_bases).sum(), own.columns.sum()
    figures = {
        "covered_fraction": share(covered, size),
        "aligned_fraction": share(aligned, borders[-1]),
        "identity": share(columns - edits, columns),
        "misjoins": misjoins,
        "collapsed_repeats": len(collapsed[0]),
        "duplication": share(placed.sum(dtype=np.int64), (placed > 0).sum()),
        "snps": np.count_nonzero(gaps == 0),
        "indels": np.count_nonzero(gaps),
        "indel_bases": gaps.sum(),
        "long_indels": len(problems[LONG_INDEL][0]),
    }
    return Findings(figures, problems)


def _blocks(queries: Reference, targets: Reference) -> tuple[Blocks, Differences]:
    """In the order of the queries' positions."""
    codes, borders = queries.genome
    owners, numbers = spread(-(-np.diff(borders) // LONGEST_QUERY))
    cuts = np.append(borders[owners] + numbers * LONGEST_QUERY, borders[-1])
    firsts = run_starts(cuts[:-1] // PIECE_LETTERS).tolist()

    def align(task: tuple[int, int]) -> tuple[Blocks, Differences]:
        own = cuts[task[0] : task[1] + 1]
        letters = from_text(LETTERS[codes[own[0] : own[-1]]], own - own[0])
        rows = pa.record_batch({"name": numbered(len(letters)), "sequence": letters})
        return _aligned(Piece(rows, np.zeros(len(rows), np.bool_)), own, targets)

    tasks = zip(firsts, [*firsts[1:], len(owners)], strict=True)
    parts, differing = zip(*parallel_map(align, tasks), strict=True)
    blocks = Blocks(*map(np.concatenate, zip(*parts, strict=True)))
    order = np.lexsort((blocks.query_stop, blocks.query_start))
    differences = Differences(*map(np.concatenate, zip(*differing, strict=True)))
    return blocks.take(order[blocks.columns[order] >= SHORTEST_BLOCK]), differences


def _is_within(blocks: Blocks, margin: float) -> Flags:
    """Whether a block's identity is at most `margin` below that of all."""
    edits = blocks.substitutions + blocks.indel_bases
    usual = share(edits.sum(), blocks.columns.sum()) or 0
    return edits <= (usual + margin) * blocks.columns


def _aligned(piece: Piece, origins: Ints, targets: Reference) -> tuple[Blocks, Differences]:
    places, text = place_long_reads(piece, targets, CHOICE)
    cigars = cigars_of(pa.record_batch({"cigar": from_text(*text).take(places["cigar"])}), "")
    kinds, lengths = cigars.operations & KIND_MASK, cigars.operations >> KIND_BITS
    is_gap = kinds != MATCH
    breaks = np.flatnonzero(is_gap & (lengths > LONGEST_INDEL))
    firsts = np.sort(np.append(cigars.offsets[:-1], breaks + 1))
    stops = np.sort(np.append(cigars.offsets[1:], breaks))
    owners = np.searchsorted(cigars.offsets[:-1], firsts, "right") - 1
    owned, heads = places[owners], cigars.offsets[owners]

    def sums(values: Ints, since: Ints) -> tuple[Ints, Ints]:
        """Of the operations from `since` to each block's first, and to its end."""
        totals = offsets_of(values)
        return totals[firsts] - totals[since], totals[stops] - totals[since]

    downs, acrosses = (lengths * (kinds & side > 0) for side in (USES_READ, USES_REFERENCE))
    down = np.stack(sums(downs, heads)) + owned["read_start"]
    across = np.stack(sums(acrosses, heads)) + owned["start"]
    is_reverse, reads = owned["flag"] & REVERSE > 0, owned["read"]
    down = np.where(is_reverse, origins[reads + 1] - down[::-1], origins[reads] + down)

    def letters(codes: Bytes, starts: Ints, steps: Ints) -> Bytes:
        """Those that the operations without a gap align, end to end."""
        passed = offsets_of(steps)
        shifts = np.repeat(starts - passed[cigars.offsets[:-1]], np.diff(cigars.offsets))
        return as_text(slices(codes, passed[:-1] + shifts, lengths * ~is_gap)).data

    strands = piece.strands()
    ours = letters(strands.codes, read_starts(strands, places)[0] + places["read_start"], downs)
    differing = np.flatnonzero(ours != letters(targets.genome.codes, places["start"], acrosses))
    substitutions = np.diff(np.searchsorted(differing, offsets_of(lengths * ~is_gap)))
    counted = substitutions, is_gap.astype(np.int64), lengths * is_gap, lengths
    counts = [sums(values, firsts)[1] for values in counted]
    numbers = origins[0] << 24 | np.arange(len(firsts))  # unique over all pieces
    blocks = Blocks._make([*down, *across, is_reverse, *counts, numbers])

    matched = offsets_of(lengths * ~is_gap)
    holders = np.searchsorted(matched, differing, "right") - 1
    gaps = np.flatnonzero(is_gap & (lengths <= LONGEST_INDEL))
    operations = np.append(holders, gaps)
    within = np.append(differing - matched[holders], np.zeros_like(gaps))
    block, passed = np.searchsorted(firsts, operations, "right") - 1, offsets_of(downs)
    inside = passed[operations] + within - passed[firsts[block]]
    positions = np.where(is_reverse[block], down[1, block] - 1 - inside, down[0, block] + inside)
    positions = positions.clip(0, origins[-1] - 1)
    return blocks, Differences(numbers[block], positions, (lengths * is_gap)[operations])


def _may_change_copy(own: Blocks, back: Blocks, repeats: tuple[Ints, Ints], borders: Ints) -> Flags:
    """Where a contig leaves a block within a repeat: just where, and so what differs, is moot.

    Such a repeat maps back twice, or else the two mappings leave it at different places.
    """
    ends = np.setdiff1d([own.query_start, own.query_stop], borders)
    starts, stops = repeats
    before, within = np.searchsorted(ends, [starts - SHORTEST_BLOCK, stops + SHORTEST_BLOCK])
    unsure = cover(borders[-1], starts[before < within], stops[before < within])
    others = np.union1d([back.start, back.stop], borders)
    around = others[np.searchsorted(others, ends) - np.array([[1], [0]])]
    nearest = np.where(ends - around[0] < around[1] - ends, *around)
    is_same_end = (abs(nearest - ends) < LEAST_MISJOIN) & ~np.isin(nearest, borders)
    unsure += cover(borders[-1], *np.sort([ends, nearest], axis=0)[:, is_same_end])
    return unsure > 0


def _is_own(blocks: Blocks, size: int) -> Flags:
    """False for the blocks that lie mostly where better ones do, as those of paralogues."""
    scores = blocks.columns - PENALTY * (blocks.substitutions + blocks.indels)
    is_taken, is_own = np.zeros(size, np.bool_), np.zeros(len(scores), np.bool_)
    for block in np.argsort(-scores, kind="stable"):
        span = is_taken[blocks.start[block] : blocks.stop[block]]
        is_own[block] = 2 * np.count_nonzero(span) < len(span)
        span |= is_own[block]
    return is_own


def _breaks(blocks: Blocks, borders: Ints, chroms: Ints) -> dict[str, tuple[Ints, Ints]]:
    """Where a contig's next block does not go on from the one before, even round the origin."""
    one, other = blocks.take(slice(-1)), blocks.take(slice(1, None))
    contig = np.searchsorted(borders, blocks.query_start, "right")
    chrom = np.searchsorted(chroms, blocks.start, "right") - 1
    skipped = np.where(one.is_reverse, one.start - other.stop, other.start - one.stop)
    shifts = abs(skipped - (other.query_start - one.query_stop))
    shifts = np.minimum(shifts, abs(np.diff(chroms)[chrom[1:]] - shifts))
    kinds = {
        "translocation": np.diff(chrom) != 0,
        "inversion": one.is_reverse != other.is_reverse,
        "relocation": shifts > LEAST_MISJOIN,
        LONG_INDEL: shifts > LONGEST_SMALL_INDEL,
    }
    starts, stops = np.sort([one.query_stop - 1, other.query_start], axis=0)
    found, is_open = {}, np.diff(contig) == 0
    for kind, is_kind in kinds.items():
        found[kind] = starts[is_open & is_kind], stops[is_open & is_kind] + 1
        is_open &= ~is_kind
    return found
