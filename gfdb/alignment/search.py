"""Database search by seed and extend."""

import functools
from collections.abc import Callable, Iterator
from typing import Annotated, NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.alignment import statistics
from gfdb.alignment.alphabets import Alphabet, guess_alphabet
from gfdb.alignment.anchors import DNA_SEEDER, PROTEIN_SEEDER, LaidOut, Seeder, find_anchors
from gfdb.alignment.dna_extension import extend_dna
from gfdb.alignment.hits import NO_LETTER, Hits, whole_pairs
from gfdb.alignment.pairing import PAIRS_PER_PIECE
from gfdb.alignment.protein_extension import extend_proteins
from gfdb.alignment.scoring import UNKNOWN, Scoring, choose_scoring, letter_codes
from gfdb.alignment.sides import ALIGNMENTS, Side, alignment_rows, best_per_query, in_order
from gfdb.core.columns import as_text, from_numbers, read_only
from gfdb.core.declaration import operation
from gfdb.core.errors import TableError
from gfdb.core.parameters import Count, Within
from gfdb.core.table import Batches, Queries, Table
from gfdb.core.tasks import once
from gfdb.core.workers import on_worker
from gfdb.kernels.alignment.pairwise import QUERY_START, TARGET_START
from gfdb.store.spread import in_shares

HITS = pa.schema([*ALIGNMENTS, ("bits", pa.float64()), ("evalue", pa.float64())])


class Method(NamedTuple):
    scoring: Scoring
    target_scoring: Scoring
    statistics: statistics.Statistics
    seeder: Seeder
    extend: Callable[..., Hits]
    both_strands: bool


@functools.cache
def _method(alphabet: Alphabet) -> Method:
    def with_others(scoring: Scoring, code: int, padding: int) -> Scoring:
        codes = scoring.codes.copy()
        codes[:128][codes[:128] == UNKNOWN], codes[NO_LETTER] = code, padding
        return scoring._replace(codes=read_only(codes))

    if alphabet == "protein":
        blosum = choose_scoring(None, None, 11, 1, "BLOSUM62")
        # Targets are padded with the code after the matrix's last.
        blosum = with_others(blosum, blosum.codes[ord("X")], blosum.codes.max() + 1)
        return Method(
            blosum, blosum, statistics.BLOSUM62_11_1, PROTEIN_SEEDER, extend_proteins, False
        )
    # Other letters, as N, have different codes on the two sides, and so match nothing.
    plain = Scoring(
        letter_codes(["A", "C", "G", "TU"]), gap_open=5, gap_extend=2, match=2, mismatch=3
    )
    sides = with_others(plain, 4, 4), with_others(plain, 5, 5)
    return Method(*sides, statistics.DNA_2_3_5_2, DNA_SEEDER, extend_dna, True)


@operation(spreads=True)
def search(
    queries: Queries,
    database: Queries,
    *,
    evalue: Annotated[float, Within(1e-300)] = 1e-3,
    exact: bool = False,
    top: Count | None = None,
    alphabet: Alphabet | None = None,
) -> Table:
    """Find the local alignments of each query in a database, best first, as BLAST does.

    DNA is searched on both strands, and every place that a query matches is a hit; the scores
    are 2 and -3, with gaps at 5 + 2n. For proteins, each pair has one hit; the scores are
    BLOSUM62's, with gaps at 11 + n. Stretches of low complexity seed nothing, but are aligned.
    `-o hits.m8` writes BLAST's tabular format.

    Args:
        queries: Sequences or reads, or strings of letters.
        database: Sequences of the same alphabet. Both tables are held in memory.
        evalue: The most hits as good as one that a query may expect by chance.
        exact: Run Smith-Waterman on every pair instead: one hit for each pair and strand.
        top: Keep only this many hits of each query.
        alphabet: By default, told from the letters.

    Example:
        search(genes, isolates, evalue=1e-10)
    """

    @once
    def loaded() -> tuple[pa.RecordBatch, Method, Side, LaidOut | None]:
        asked, stored = in_order(queries), in_order(database)
        guesses = guess_alphabet(asked["sequence"]), guess_alphabet(stored["sequence"])
        if not alphabet and None not in guesses and guesses[0] != guesses[1]:
            raise TableError(
                f"{queries.label} looks like {guesses[0]} and {database.label} like {guesses[1]}. "
                "Translate the DNA with translate_dna, or set alphabet."
            )
        method = _method(alphabet or guesses[1] or guesses[0] or "dna")
        targets = Side.of(stored, method.target_scoring)
        laid_out = None if exact else LaidOut.of(targets.letters, method.seeder, method.scoring)
        return asked, method, targets, laid_out

    def batches(share: int, shares: int) -> Batches:
        asked, method, targets, laid_out = loaded()
        asked = asked[len(asked) * share // shares : len(asked) * (share + 1) // shares]
        for rows in _portions(
            asked, PAIRS_PER_PIECE // max(targets.size, 1) if exact else None, method
        ):
            side = Side.of(rows, method.scoring, method.both_strands)
            spaces = method.statistics.spaces(side.lengths, len(targets.letters.data), targets.size)
            least = method.statistics.least_scores(evalue, spaces)
            if laid_out is None:
                pairs = np.argwhere(np.ones((len(least), targets.size), np.bool_)).copy()
                hits = whole_pairs(side.letters, targets.letters, pairs, method.scoring, least)
            else:
                wanted = np.minimum(method.seeder.least_anchor, least)
                own = LaidOut.of(side.letters, method.seeder, method.scoring)
                anchors = find_anchors(
                    own, laid_out, method.seeder, method.scoring, int(wanted.min())
                )
                anchors = anchors.take(anchors.score >= wanted[anchors.query])
                hits = method.extend(side.letters, targets.letters, anchors, method.scoring, least)
            results = hits.aligned.results
            hits = hits.take(
                np.lexsort((results[:, QUERY_START], results[:, TARGET_START], *hits.pairs.T))
            )
            hits = hits.take(best_per_query(hits.pairs[:, 0] % side.size, hits.aligned.scores, top))
            scores = hits.aligned.scores
            figures = (
                method.statistics.bits(scores),
                method.statistics.evalues(scores, spaces[hits.pairs[:, 0]]),
            )
            columns = alignment_rows(side, targets, *hits).columns
            yield pa.record_batch([*columns, *map(from_numbers, figures)], HITS)

    on_worker(lambda: len(loaded()))  # refuses unfit tables now
    return in_shares(HITS, batches)


def _portions(
    queries: pa.RecordBatch, most_rows: int | None, method: Method
) -> Iterator[pa.RecordBatch]:
    offsets, start = as_text(queries["sequence"]).offsets, 0
    while start < len(queries):
        count = (
            int(np.searchsorted(offsets, offsets[start] + method.seeder.indexed_letters)) - start
        )
        count = max(count if most_rows is None else min(count, most_rows), 1)
        yield queries.slice(start, count)
        start += count
