"""Maps short reads: vote, score without gaps, rescue mates, align with gaps, and choose."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from gfdb.alignment.aligner import Aligner
from gfdb.alignment.scoring import Scoring
from gfdb.core.columns import as_text
from gfdb.core.schemas import TEXT
from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.mapping.candidates import Found, Search, find_places
from gfdb.kernels.mapping.gapless import CLIP, GAP_EXTEND, GAP_OPEN, MISMATCH
from gfdb.kernels.mapping.gapped import adopt_alignments
from gfdb.kernels.mapping.pairing import ALL, FIRST, RANDOM, Choice, Inserts, choose_places
from gfdb.kernels.mapping.places import Genome, Strands
from gfdb.kernels.sam_flags import REVERSE
from gfdb.mapping.head_start import compile_meanwhile
from gfdb.mapping.pieces import Piece
from gfdb.mapping.placed import AS_THEY_ARE, Placed, align_in_turn, read_starts, stretches
from gfdb.mapping.reference import Reference

SCORING = Scoring(AS_THEY_ARE, GAP_OPEN, GAP_EXTEND, match=1, mismatch=MISMATCH)
UNKNOWN_INSERTS = Inserts(False, 0.0, 1.0, 1, 1000)
MOST_PLACES, MOST_EQUAL_PLACES = 64, 1000
LEAST_PAIRS = 20  # to learn insert sizes from
SURE_MAPQ = 20
LONGEST_INSERT = 50_000
DEVIATIONS = 5  # from the mean, of a proper pair


def place_short_reads(
    piece: Piece, reference: Reference, inserts: Inserts, choice: Choice
) -> Placed:
    """All the places that were weighed; `is_kept` marks those to report."""
    reads, genome = piece.strands(), reference.genome
    most = MOST_EQUAL_PLACES if choice.multi == ALL else MOST_PLACES
    search = Search(most, -1 if choice.multi == FIRST else choice.luck)
    found = find_places(reference.seeds, genome, reads, piece.has_mate, inserts, search)
    room = np.empty(2 * len(found.places))
    choose = partial(choose_places, reads, *found, piece.has_mate, inserts, choice, room)
    compile_meanwhile(choose)
    cigars = pa.concat_arrays([pa.nulls(0, TEXT), *_align_with_gaps(found, genome, reads)])
    choose()
    places = found.places
    has_end = places["read_stop"] == piece.lengths[places["read"]]
    places["score"] += CLIP * (2 - (places["read_start"] == 0) - has_end)  # as bwa reports it
    return Placed(places, as_text(cigars))


def _align_with_gaps(found: Found, genome: Genome, reads: Strands) -> Iterator[pa.Array]:
    rows = np.flatnonzero(found.places["band"])
    places, done = found.places[rows], 0
    starts, lengths = read_starts(reads, places)
    bands, diagonals = places["band"], places["diagonal"]
    lefts = np.maximum(diagonals - bands, genome.starts[places["chrom"]])
    rights = np.minimum(diagonals + lengths + bands, genome.starts[places["chrom"] + 1])
    # Where a sequence's start cuts a window short, a wider band starts at the window's corner.
    is_cut = lefts > diagonals - bands
    wider = 4 ** np.ceil(np.log2(bands + abs(diagonals - lefts)) / 2).astype(np.int64)
    shapes = 2 * np.where(is_cut, wider, bands) + is_cut
    for shape in np.unique(shapes).tolist():
        own, band = np.flatnonzero(shapes == shape), shape // 2
        aligned = align_in_turn(
            Aligner(SCORING, "local", band, 0 if shape % 2 else band, (CLIP, CLIP)),
            stretches(reads.codes, starts[own], lengths[own]),
            stretches(genome.codes, lefts[own], (rights - lefts)[own]),
        )
        adopt_alignments(found.places, found.offsets, rows[own], lefts[own], aligned.results, done)
        done += len(own)
        yield aligned.cigars


def align_one_pair() -> None:
    """The least job that compiles the aligner as the mapper uses it."""
    pair = stretches(np.zeros(1, np.uint8), np.zeros(1, np.int64), np.ones(1, np.int64))
    align_in_turn(Aligner(SCORING, "local"), pair, pair)


def chance_score(reference: Reference) -> float:
    """About the best score, with both ends clipped, that a read finds in random sequence."""
    return math.log(2 * reference.genome.starts[-1], 4)


def learn_inserts(piece: Piece, reference: Reference) -> Inserts:
    """From the pairs whose mates each have one sure place, robustly against chimeras."""
    if not piece.has_mate.any():
        return UNKNOWN_INSERTS
    choice = Choice(RANDOM, 0, 0.0, chance_score(reference))
    places = place_short_reads(piece, reference, UNKNOWN_INSERTS, choice).places
    sizes = insert_sizes(places[(places["is_kept"] > 0) & (places["mapq"] >= SURE_MAPQ)], piece)
    sizes = sizes[abs(sizes) < LONGEST_INSERT]
    if len(sizes) < LEAST_PAIRS:
        return UNKNOWN_INSERTS
    low, high = np.percentile(sizes, [25, 75])
    spread = max(high - low, 20)  # amplicons can be all of one size
    usual = sizes[(sizes >= low - 3 * spread) & (sizes <= high + 3 * spread)]
    mean = float(usual.mean())
    deviation = max(float(usual.std()), 0.1 * abs(mean), 1.0)
    least, most = round(mean - DEVIATIONS * deviation), round(mean + DEVIATIONS * deviation)
    return Inserts(True, mean, deviation, max(least, 1) if mean > 0 else least, most)


def insert_sizes(places: Array, piece: Piece) -> Ints:
    ones, others = places[:-1], places[1:]
    are_mates = piece.has_mate[ones["read"]] & (others["read"] == ones["read"] + 1)
    are_opposed = (ones["chrom"] == others["chrom"]) & (
        (ones["flag"] ^ others["flag"]) & REVERSE > 0
    )
    sizes = np.where(
        ones["flag"] & REVERSE, ones["stop"] - others["start"], others["stop"] - ones["start"]
    )
    return np.asarray(sizes[are_mates & are_opposed])
