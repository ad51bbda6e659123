"""Maps long reads: chain seeds, choose chains, align the pieces between cuts, and stitch them."""

import numpy as np

from gfdb.alignment.aligner import Aligned, Aligner
from gfdb.alignment.scoring import Scoring
from gfdb.core.columns import as_text, offsets_of, read_only
from gfdb.index.results import spread
from gfdb.kernels.alignment import pairwise
from gfdb.kernels.alignment.lanes import Letters
from gfdb.kernels.arrays import Array, Bytes, Ints, Text
from gfdb.kernels.mapping.chaining import POSITION_BITS, READ_BITS, find_chains
from gfdb.kernels.mapping.pairing import Choice
from gfdb.kernels.mapping.places import PLACE, Genome, Strands
from gfdb.kernels.mapping.selection import choose_chains
from gfdb.kernels.mapping.stitching import stitch
from gfdb.kernels.sam_flags import SECONDARY, SUPPLEMENTARY
from gfdb.mapping.pieces import Piece
from gfdb.mapping.placed import AS_THEY_ARE, Placed, align_in_turn, read_starts, stretches
from gfdb.mapping.reference import Reference

SCORING = Scoring(AS_THEY_ARE, gap_open=4, gap_extend=2, match=2, mismatch=4)  # minimap2's
LONGEST_END = 800  # beyond the outer anchors; a longer match would have had seeds
ANCHORED = 4 * LONGEST_END  # a bonus that no alignment of an end can do without


def place_long_reads(piece: Piece, reference: Reference, choice: Choice) -> Placed:
    """A read's first place is its primary one."""
    reads, genome = piece.strands(), reference.genome
    chains, cuts = find_chains(reference.seeds, genome, reads)
    chains = choose_chains(reads, chains, choice)
    chains = chains[chains["is_kept"] > 0]
    owners, numbers = spread(chains["cuts"])
    places, shared = np.zeros(len(chains), PLACE), ["read", "chrom", "flag", "mapq", "is_kept"]
    places[shared], places["weight"] = chains[shared], 1
    cigars = _align(places, owners, cuts[chains["first_cut"][owners] + numbers], reads, genome)

    places = places[places["columns"] - places["edits"] >= choice.min_identity * places["columns"]]
    is_first = np.diff(places["read"], prepend=-1) != 0
    places["flag"] |= np.where(places["flag"] & SECONDARY, 0, SUPPLEMENTARY).astype(np.int32)
    places["flag"][is_first] &= ~(SECONDARY | SUPPLEMENTARY)
    return Placed(places, cigars)


def _align(places: Array, owners: Ints, cuts: Ints, reads: Strands, genome: Genome) -> Text:
    """Give the places their alignments' spans and figures, and return their CIGARs."""
    origins, lengths = read_starts(reads, places)
    down, across = cuts & (1 << READ_BITS) - 1, cuts >> READ_BITS & (1 << POSITION_BITS) - 1
    down += origins[owners]
    inner = np.flatnonzero(np.diff(owners) == 0)
    middles = align_in_turn(
        Aligner(SCORING, "global"),
        stretches(reads.codes, down[inner], np.diff(down)[inner]),
        stretches(genome.codes, across[inner], np.diff(across)[inner]),
    )
    bounds = offsets_of(np.bincount(owners, minlength=len(places)) - 1)
    first, last = bounds[:-1] + np.arange(len(places)), bounds[1:] + np.arange(len(places))
    chrom_starts, chrom_stops = genome.starts[places["chrom"]], genome.starts[places["chrom"] + 1]
    lefts = _extend(
        reads.codes, down[first], origins, genome.codes, across[first], chrom_starts, backwards=True
    )
    rights = _extend(
        reads.codes, down[last], origins + lengths, genome.codes, across[last], chrom_stops, False
    )

    sums = np.diff(np.pad(middles.results, [(1, 0), (0, 0)]).cumsum(axis=0)[bounds], axis=0)
    sums += lefts.results + rights.results
    skipped = np.stack([end.results[:, pairwise.TARGET_START] for end in (lefts, rights)])
    gaps = (SCORING.gap_open * (skipped > 0) + SCORING.gap_extend * skipped).sum(axis=0)
    places["score"] = sums[:, pairwise.BEST_SCORE] - 2 * ANCHORED - gaps
    places["columns"] = sums[:, pairwise.LENGTH] + skipped.sum(axis=0)
    places["edits"] = places["columns"] - sums[:, pairwise.MATCHES]
    places["start"] = across[first] - lefts.results[:, pairwise.TARGET_STOP]
    places["stop"] = across[last] + rights.results[:, pairwise.TARGET_STOP]
    places["read_start"] = down[first] - origins - lefts.results[:, pairwise.QUERY_STOP]
    places["read_stop"] = down[last] - origins + rights.results[:, pairwise.QUERY_STOP]
    places["cigar"] = np.arange(len(places))
    left, middle, right = (as_text(part.cigars) for part in (lefts, middles, rights))
    return stitch(left, middle, right, bounds, skipped)


def _extend(
    reads: Bytes,
    down: Ints,
    read_ends: Ints,
    genome: Bytes,
    across: Ints,
    ends: Ints,
    backwards: bool,
) -> Aligned:
    """Align outwards from cuts, over their anchors and on for as long as it pays."""
    heights = np.minimum(abs(read_ends - down), LONGEST_END)
    widths = np.minimum(abs(ends - across), heights + heights // 4 + 8)

    def outwards(codes: Bytes, starts: Ints, lengths: Ints) -> Letters:
        if not backwards:
            return stretches(codes, starts, lengths)
        # Turning all letters round also turns round the order of the stretches.
        data, offsets, same = stretches(codes, (starts - lengths)[::-1], lengths[::-1])
        return Letters(read_only(data[::-1]), read_only(offsets[-1] - offsets[::-1]), same)

    aligner = Aligner(SCORING, "local", bonuses=(ANCHORED, 0))
    return align_in_turn(aligner, outwards(reads, down, heights), outwards(genome, across, widths))
