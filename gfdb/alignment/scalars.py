"""Scalar functions of two sequences."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from gfdb.alignment.aligner import Aligner
from gfdb.alignment.scoring import Mode, Score, choose_scoring
from gfdb.alignment.sides import Side, score_pairs
from gfdb.core.columns import from_numbers, lengths_of
from gfdb.core.declaration import scalar
from gfdb.core.errors import TableError, excerpt
from gfdb.core.kmer_codes import key_dtype
from gfdb.core.parameters import LARGEST, Natural
from gfdb.core.schemas import TEXT
from gfdb.formats.inputs import open_paths
from gfdb.kernels.alignment import bit_parallel
from gfdb.kernels.arrays import Array, Text

STRIP_WORDS = 2  # more would widen narrow bands, and fewer would not keep the CPU busy


def _ascii(sequences: pa.Array) -> Text:
    return Text(*choose_scoring(None, None, None, None, None).letters(sequences)[:2])


def _masks() -> Array:
    return np.zeros(256, key_dtype(STRIP_WORDS))


@scalar({TEXT: pa.int64()})
def hamming_distance(a: pa.Array, b: pa.Array) -> pa.Array:
    """The number of positions at which two equally long sequences differ, case aside.

    Args:
        a: A sequence.
        b: Another of the same length.

    Example:
        hamming_distance('GATTACA', 'gactata')
    """
    firsts, seconds, distances = _ascii(a), _ascii(b), np.empty(len(a), np.int64)
    for row in np.flatnonzero(lengths_of(firsts) != lengths_of(seconds))[:1]:
        raise TableError(
            f"hamming_distance: {excerpt(a[row].as_py())} and {excerpt(b[row].as_py())} differ in "
            "length; edit_distance takes any lengths."
        )
    bit_parallel.hamming_distances(firsts, seconds, distances)
    return from_numbers(distances)


@scalar({TEXT: pa.int64()})
def edit_distance(a: pa.Array, b: pa.Array, *, max_distance: Natural | None = None) -> pa.Array:
    """The fewest substitutions, insertions and deletions between two sequences, case aside.

    The time grows with the length times the distance.

    Args:
        a: A sequence.
        b: Another.
        max_distance: Give NULL, sooner, where the distance is greater.

    Example:
        edit_distance('GATTACA', 'GCATGCT')
    """
    distances = np.empty(len(a), np.int64)
    most = min(LARGEST if max_distance is None else max_distance, LARGEST // 8)
    bit_parallel.edit_distances(_ascii(a), _ascii(b), most, _masks(), distances)
    if max_distance is None:
        return from_numbers(distances)
    return pa.array(distances, mask=distances == bit_parallel.TOO_FAR)


@scalar({TEXT: pa.int64()})
def lcs_distance(a: pa.Array, b: pa.Array) -> pa.Array:
    """The fewest insertions and deletions between two sequences, case aside.

    Args:
        a: A sequence.
        b: Another.

    Example:
        lcs_distance('GATTACA', 'GCATGCT')
    """
    distances = np.empty(len(a), np.int64)
    bit_parallel.indel_distances(_ascii(a), _ascii(b), _masks(), distances)
    return from_numbers(distances)


@scalar({TEXT: pa.int64()})
def alignment_score(
    query: pa.Array,
    target: pa.Array,
    *,
    mode: Mode = "global",
    match: Score | None = None,
    mismatch: Score | None = None,
    gap_open: Score | None = None,
    gap_extend: Score | None = None,
    matrix: str | None = None,
    band: Natural | None = None,
    both_strands: bool = False,
) -> pa.Array:
    """The score of the best alignment of two sequences, as `align` gives it.

    Args:
        query: A sequence.
        target: Another.
        mode: Which ends may be left out; see `align`.
        match: The score of equal letters; by default 2.
        mismatch: The penalty for unequal letters; by default 3.
        gap_open: The penalty for starting a gap; by default 5, or 11 with a matrix.
        gap_extend: The penalty for each letter of a gap; by default 2, or 1 with a matrix.
        matrix: The name of a substitution matrix, such as `BLOSUM62`, or the path of a table.
        band: How far an alignment may stray from the main diagonal.
        both_strands: Take the better of the query and its reverse complement; U counts as T.
            It is off, since the letters need not be DNA.

    Example:
        alignment_score('HEAGAWGHEE', 'PAWHEAE', mode='local', matrix='BLOSUM50')
    """
    table = matrix if matrix is None or not Path(matrix).exists() else open_paths([matrix])
    scoring = choose_scoring(match, mismatch, gap_open, gap_extend, table).for_strands(both_strands)
    pairs = np.repeat(np.arange(len(query)), 2).reshape(-1, 2)
    sides = Side.of(query, scoring, both_strands), Side.of(target, scoring)
    return from_numbers(score_pairs(Aligner(scoring, mode, band), *sides, pairs)[0])
