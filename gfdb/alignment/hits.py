"""Gapped alignments that a search found, and the stretches in which it looks for them.

`least` is, for each query, the score that its hits must reach.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.alignment.aligner import Aligned, Aligner
from gfdb.alignment.scoring import Scoring
from gfdb.core.columns import copy_slices, offsets_of, read_only
from gfdb.core.schemas import TEXT
from gfdb.kernels.alignment.lanes import Letters
from gfdb.kernels.alignment.pairwise import RESULT_COLUMNS
from gfdb.kernels.arrays import Ints

TRIAL_SHARE = 0.6  # of the needed score, which the band around an anchor must hold
MOST_WINDOW_LETTERS = 1 << 25  # copied at a time
NO_LETTER = 255  # a byte that no text has; a search's scoring pairs it badly with every letter


class Hits(NamedTuple):
    pairs: Ints
    aligned: Aligned

    def take(self, rows: Ints) -> Hits:
        return Hits(
            self.pairs[rows], Aligned(self.aligned.results[rows], self.aligned.cigars.take(rows))
        )

    @classmethod
    def joined(cls, parts: list[Hits]) -> Hits:
        pairs = np.concatenate([np.empty((0, 2), np.int64), *(part.pairs for part in parts)])
        results = [
            np.empty((0, RESULT_COLUMNS), np.int64),
            *(part.aligned.results for part in parts),
        ]
        cigars = pa.concat_arrays([pa.array([], TEXT), *(part.aligned.cigars for part in parts)])
        return cls(pairs, Aligned(np.concatenate(results), cigars))


def whole_pairs(
    queries: Letters, targets: Letters, pairs: Ints, scoring: Scoring, least: Ints
) -> Hits:
    """Each pair's best local alignment, if it is good enough."""
    aligner = Aligner(scoring, "local")
    pairs = pairs[aligner.scores(queries, targets, pairs) >= least[pairs[:, 0]]]
    return Hits(pairs, aligner.align(queries, targets, pairs))


def bands_around(lowest: Ints, highest: Ints, spare: int) -> Ints:
    """Bands that hold these diagonals; of few widths, as each width needs its own call."""
    return np.asarray(2 ** np.ceil(np.log2((highest - lowest) // 2 + spare)), np.int64)


def portions(rows: Ints, lengths: Ints) -> Iterator[Ints]:
    cuts = np.flatnonzero(np.diff(np.cumsum(lengths[rows]) // MOST_WINDOW_LETTERS)) + 1
    return iter(np.split(rows, cuts))


def windows(
    source: Letters,
    rows: Ints,
    starts: Ints,
    lengths: Ints,
    bounds: Ints | None = None,
    filler: int = NO_LETTER,
) -> Letters:
    """Stretches of sequences, with `filler` beyond their ends or their `bounds`."""
    low, high = (0, np.diff(source.offsets)[rows]) if bounds is None else bounds.T
    offsets = offsets_of(lengths)
    data = np.full(offsets[-1], filler, np.uint8)
    first, stop = np.maximum(starts, low), np.minimum(starts + lengths, high)
    inside = np.flatnonzero(stop > first)
    spans = source.offsets[rows] + first, stop - first, offsets[:-1] + first - starts
    copy_slices(source.data, spans[0][inside], spans[1][inside], data, spans[2][inside])
    return Letters(read_only(data), read_only(offsets), source.codes)
