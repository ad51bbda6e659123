"""The queries or the targets of an alignment, and the table that aligned pairs of them make."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.alignment.aligner import Aligned, Aligner
from gfdb.alignment.scoring import Scoring
from gfdb.core.columns import from_floats, from_numbers
from gfdb.core.errors import OptionError, excerpt
from gfdb.core.schemas import kinds
from gfdb.core.table import Table
from gfdb.index.collection import named
from gfdb.index.results import pick, strands
from gfdb.kernels.alignment import pairwise
from gfdb.kernels.alignment.lanes import Letters
from gfdb.kernels.arrays import Ints
from gfdb.sequence.bases import revcomp

ALIGNMENTS = kinds()["alignments"].schema
KEY = ("sample", "name", "sequence")


class Side(NamedTuple):
    """With both strands, `letters` has all the sequences and then all their reverse complements."""

    samples: pa.Array
    names: pa.Array
    letters: Letters

    @classmethod
    def of(
        cls, rows: pa.RecordBatch | pa.Array, scoring: Scoring, both_strands: bool = False
    ) -> Side:
        """From rows with the columns of KEY, or from bare sequences."""
        samples, names, sequences = rows.columns if isinstance(rows, pa.RecordBatch) else [rows] * 3
        letters = scoring.letters(sequences, names)
        if both_strands:
            letters = scoring.letters(pa.concat_arrays([sequences, revcomp(sequences)]))
        return cls(samples, names, letters)

    @property
    def size(self) -> int:
        return len(self.names)

    @property
    def has_both_strands(self) -> bool:
        return len(self.letters.offsets) > self.size + 1

    @property
    def lengths(self) -> Ints:
        return np.diff(self.letters.offsets)


def as_given(sequences: Table) -> pa.RecordBatch:
    rows = named(sequences).collect()
    return pa.record_batch([column.combine_chunks() for column in rows.columns], rows.schema)


def in_order(sequences: Table) -> pa.RecordBatch:
    """All of a table's sequences, in an order that makes ties independent of the rows' own."""
    return as_given(sequences).sort_by([(name, "ascending") for name in KEY])


def check_band(aligner: Aligner, queries: Side, targets: Side, pairs: Ints) -> None:
    if aligner.band is None:
        return
    heights, widths = queries.lengths[pairs[:, 0]], targets.lengths[pairs[:, 1]]
    if (row := aligner.first_outside_band(heights, widths)) is not None:
        query, target = queries.names[pairs[row, 0]].as_py(), targets.names[pairs[row, 1]].as_py()
        raise OptionError(
            f"a band of {aligner.band} cannot hold a {aligner.mode} alignment of {excerpt(query)} "
            f"and {excerpt(target)}, whose lengths differ by {abs(heights[row] - widths[row])}."
        )


def score_pairs(aligner: Aligner, queries: Side, targets: Side, pairs: Ints) -> tuple[Ints, Ints]:
    """Each pair's score, and the pair with its query on the better strand."""
    check_band(aligner, queries, targets, pairs)
    scores = aligner.scores(queries.letters, targets.letters, pairs)
    if not queries.has_both_strands:
        return scores, pairs
    turned = pairs + np.array([queries.size, 0], np.int64)
    others = aligner.scores(queries.letters, targets.letters, turned)
    return np.maximum(scores, others), np.where((others > scores)[:, None], turned, pairs)


def best_per_query(queries: Ints, scores: Ints, most: int | None) -> Ints:
    """The numbers of each query's best pairs, best first; among equals, in their present order."""
    order = np.lexsort((-scores, queries))
    ranks = np.arange(len(order)) - np.searchsorted(queries[order], queries[order])
    return order if most is None else order[ranks < most]


def alignment_rows(queries: Side, targets: Side, pairs: Ints, aligned: Aligned) -> pa.RecordBatch:
    """Query positions are those of the query as given, whichever strand was aligned."""
    results, is_reverse = aligned.results, pairs[:, 0] >= queries.size
    query_rows, target_rows = pairs[:, 0] - is_reverse * queries.size, pairs[:, 1]
    start, stop = results[:, pairwise.QUERY_START], results[:, pairwise.QUERY_STOP]
    lengths = queries.lengths[pairs[:, 0]]
    start, stop = (
        np.where(is_reverse, lengths - stop, start),
        np.where(is_reverse, lengths - start, stop),
    )
    spans = start + 1, stop, results[:, pairwise.TARGET_START] + 1, results[:, pairwise.TARGET_STOP]
    unknown = pa.nulls(len(pairs), pa.int64()) if aligned.cigars.null_count else None
    with np.errstate(invalid="ignore"):
        identity = results[:, pairwise.MATCHES] / results[:, pairwise.LENGTH]
    columns = [
        pick(queries.names, query_rows),
        pick(targets.names, target_rows),
        from_numbers(aligned.scores),
        *(from_numbers(span) if unknown is None else unknown for span in spans),
        strands(is_reverse),
        aligned.cigars,
        from_floats(identity),
        pick(queries.samples, query_rows),
        pick(targets.samples, target_rows),
    ]
    return pa.record_batch(columns, ALIGNMENTS)
