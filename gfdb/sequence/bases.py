"""Scalar functions of sequences."""

from typing import Literal

import numpy as np
import pyarrow as pa

from gfdb.core.columns import (
    as_text,
    from_floats,
    from_text,
    lengths_of,
    offsets_of,
    row_at,
)
from gfdb.core.complements import COMPLEMENTS
from gfdb.core.declaration import scalar
from gfdb.core.errors import TableError, excerpt
from gfdb.core.memory import empty
from gfdb.core.schemas import TEXT
from gfdb.kernels.arrays import Text
from gfdb.kernels.sequence import letters
from gfdb.kernels.simd import VECTOR_BYTES
from gfdb.sequence.genetic_codes import BASE_SETS, amino_acids


def check_nucleotides(sequence: pa.Array, needed_by: str) -> Text:
    text = as_text(sequence)
    if not (known := COMPLEMENTS[text.data]).all():
        position = int(known.argmin())
        row = row_at(text, position)
        value = sequence[row].as_py()
        raise TableError(
            f"{needed_by}: {excerpt(value)} has {value[position - text.offsets[row]]!r}, "
            "which is no IUPAC nucleotide code."
        )
    return text


@scalar({TEXT: TEXT})
def revcomp(sequence: pa.Array) -> pa.Array:
    """The reverse complement, with IUPAC codes and letter case kept.

    U pairs with A, and A always with T.

    Args:
        sequence: DNA or RNA.

    Example:
        revcomp('AACGTn')
    """
    text = as_text(sequence)
    result = empty(len(text.data) + VECTOR_BYTES, np.uint8)
    if not letters.turn_rows(text, np.ones(len(sequence), np.bool_), COMPLEMENTS, result):
        check_nucleotides(sequence, "revcomp")
    return from_text(result, text.offsets)


@scalar({TEXT: pa.float64()})
def gc_content(sequence: pa.Array) -> pa.Array:
    """The share of G and C, from 0 to 1.

    Letters that could be either, such as N, are left out. With none left, the result is NULL.

    Args:
        sequence: DNA or RNA.

    Example:
        gc_content('ACGGNt')
    """
    fractions = np.empty(len(sequence))
    letters.gc_fractions(as_text(sequence), fractions)
    return from_floats(fractions)


@scalar({TEXT: TEXT})
def transcribe(sequence: pa.Array) -> pa.Array:
    """The RNA of a coding strand: T becomes U.

    Args:
        sequence: DNA.

    Example:
        transcribe('ATGt')
    """
    text = as_text(sequence)
    result = empty(len(text.data), np.uint8)
    letters.swap_thymine(text.data, result)
    return from_text(result, text.offsets)


@scalar({TEXT: TEXT})
def translate_dna(
    sequence: pa.Array, *, frame: Literal[1, 2, 3, -1, -2, -3] = 1, code: int = 1
) -> pa.Array:
    """The amino acids of each whole codon; `*` is a stop.

    An ambiguous codon gives X, unless all its readings agree.

    Args:
        sequence: DNA or RNA.
        frame: The first base to read; negative frames read the reverse complement.
        code: NCBI's number for the genetic code, such as 2 for vertebrate mitochondria.

    Example:
        translate_dna('ATGGCNTGA', code=2)
    """
    text = as_text(revcomp(sequence) if frame < 0 else sequence)
    if text.data.max(initial=0) > 127:
        check_nucleotides(sequence, "translate_dna")
    skipped = abs(frame) - 1
    offsets = offsets_of(np.maximum(lengths_of(text) - skipped, 0) // 3)
    result = empty(offsets[-1], np.uint8)
    letters.translate_rows(text, skipped, BASE_SETS, amino_acids(code), result, offsets)
    return from_text(result, offsets)
