"""Aligning pairs of sequences."""

import numpy as np

from gfdb.alignment.aligner import Aligned, Aligner
from gfdb.alignment.pairing import Pairing, paired
from gfdb.alignment.scoring import Matrix, Mode, Score, choose_scoring
from gfdb.alignment.sides import (
    ALIGNMENTS,
    Side,
    alignment_rows,
    as_given,
    best_per_query,
    check_band,
    in_order,
    score_pairs,
)
from gfdb.core.declaration import operation
from gfdb.core.parameters import Count, Natural
from gfdb.core.table import Batches, Queries, Table
from gfdb.index.collection import named


@operation()
def align(
    queries: Queries,
    targets: Queries,
    *,
    mode: Mode = "global",
    pairing: Pairing = "all",
    match: Score | None = None,
    mismatch: Score | None = None,
    gap_open: Score | None = None,
    gap_extend: Score | None = None,
    matrix: Matrix | None = None,
    band: Natural | None = None,
    both_strands: bool = False,
    min_score: int | None = None,
    top: Count | None = None,
    cigar: bool = True,
) -> Table:
    """Find the best alignment of each pair of a query and a target.

    A gap of n letters costs `gap_open + n * gap_extend`. Letter case is ignored, and without a
    matrix N is a letter like any other. Memory is linear in the sequences' lengths. Of equally
    good alignments, it gives the one that ends first, with its gaps as far left as they go.

    Args:
        queries: Sequences or reads, or strings of letters.
        targets: The same; they are held in memory.
        mode: `global` aligns both whole (Needleman-Wunsch); `local`, their best parts
            (Smith-Waterman-Gotoh); `semiglobal`, the whole query within the target; `overlap`
            leaves gaps at the ends of both free.
        pairing: `all`; `name`, for equal names; or a table with the columns `query` and `target`
            and, where names repeat, `query_sample` and `target_sample`.
        match: The score of equal letters; by default 2.
        mismatch: The penalty for unequal letters; by default 3.
        gap_open: The penalty for starting a gap; by default 5, or 11 with a matrix.
        gap_extend: The penalty for each letter of a gap; by default 2, or 1 with a matrix.
        matrix: BLOSUM45, 50, 62, 80 or 90, PAM30, 70 or 250, or NUC.4.4; or a table, square or
            with the columns `a`, `b` and `score`.
        band: How far an alignment may stray from the main diagonal.
        both_strands: Take the better of the query and its reverse complement; U counts as T.
            It is off, since the letters need not be DNA.
        min_score: Drop the pairs that score less.
        top: Keep only this many pairs of each query, best first.
        cigar: Without it only scores are found, about twice as fast, and the positions are NULL.

    Example:
        align(genes, isolates, mode='semiglobal', both_strands=True)
    """
    scoring = choose_scoring(match, mismatch, gap_open, gap_extend, matrix)
    scoring = scoring.for_strands(both_strands)
    aligner = Aligner(scoring, mode, band)
    stored = in_order(targets) if top else as_given(targets)
    right = Side.of(stored, scoring)
    pieces = paired(named(queries), stored, pairing)

    def batches() -> Batches:
        for rows, pairs in pieces():
            left = Side.of(rows, scoring, both_strands)
            check_band(aligner, left, right, pairs)
            if both_strands or top or min_score is not None or not cigar:
                scores, turned = score_pairs(aligner, left, right, pairs)
                kept = best_per_query(pairs[:, 0], scores, top) if top else np.arange(len(pairs))
                kept = kept if min_score is None else kept[scores[kept] >= min_score]
                pairs, scores = turned[kept], scores[kept]
            aligned = (
                aligner.align(left.letters, right.letters, pairs)
                if cigar
                else Aligned.of_scores(scores)
            )
            yield alignment_rows(left, right, pairs, aligned)

    return Table.stream(ALIGNMENTS, batches)
