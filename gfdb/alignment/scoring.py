"""How letters and gaps are scored, and the options that say so."""

import functools
from collections.abc import Callable, Iterable
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text, read_only, row_at
from gfdb.core.errors import OptionError, TableError, excerpt, listing
from gfdb.core.parameters import Takes, Within
from gfdb.core.table import Table
from gfdb.kernels.alignment.lanes import Letters
from gfdb.kernels.arrays import Array, Floats, Ints

MATRICES = (
    "BLOSUM45",
    "BLOSUM50",
    "BLOSUM62",
    "BLOSUM80",
    "BLOSUM90",
    "PAM30",
    "PAM70",
    "PAM250",
    "NUC.4.4",
)
LARGEST_SCORE = 1_000_000
UNKNOWN = -1  # the code of a byte that is no letter

Mode = Literal["global", "semiglobal", "overlap", "local"]
Score = Annotated[int, Within(0, LARGEST_SCORE)]
Matrix = Annotated[Table | str, Takes(words=MATRICES)]


class Scoring(NamedTuple):
    """Penalties are positive. With a `matrix[query code, target code]`, that scores the letters."""

    codes: Array  # each byte's code
    gap_open: int
    gap_extend: int
    match: int = 0
    mismatch: int = 0
    matrix: Ints | None = None

    @property
    def best(self) -> int:
        return self.match if self.matrix is None else max(int(self.matrix.max()), 0)

    @property
    def typical(self) -> int:
        """About what a letter scores with itself."""
        return self.match if self.matrix is None else int(np.median(self.matrix.diagonal()))

    @property
    def worst(self) -> int:
        """The largest penalty for a pair of letters."""
        return self.mismatch if self.matrix is None else max(-int(self.matrix.min()), 1)

    def for_strands(self, both_strands: bool) -> Scoring:
        """With both strands U is T, since either is the complement of A."""
        if not both_strands:
            return self
        codes, known = self.codes.copy(), self.codes[list(b"TU")]
        codes[list(b"TtUu")] = known[0] if known[0] != UNKNOWN else known[1]
        return self._replace(codes=read_only(codes))

    def letters(self, sequences: pa.Array, names: pa.Array | None = None) -> Letters:
        """Sequences as the kernels take them. A letter that has no score is refused."""
        text = as_text(sequences)
        highest = int(text.data.max(initial=0))
        if np.array_equal(self.codes[: highest + 1], np.arange(highest + 1)):
            return Letters(*text, self.codes[:0])  # as plain capitals, they are their own codes
        plain = self.matrix is None and highest < 128
        if not plain and (self.codes[np.flatnonzero(np.bincount(text.data))] == UNKNOWN).any():
            position = int((self.codes[text.data] == UNKNOWN).argmax())
            row = row_at(text, position)
            letter = sequences[row].as_py()[position - text.offsets[row]]
            lack = (
                "which the matrix lacks" if self.matrix is not None else "which is no ASCII letter"
            )
            name = excerpt((sequences if names is None else names)[row].as_py())
            raise TableError(
                f"the sequence {name} has {letter!r} at position "
                f"{position - text.offsets[row] + 1}, {lack}. Replace it, as with X or N."
            )
        return Letters(*text, self.codes)


def letter_codes(groups: Iterable[str]) -> Array:
    """Codes that number some groups of letters, in either case."""
    codes = np.full(256, UNKNOWN, np.int32)
    for code, group in enumerate(groups):
        codes[list((group.upper() + group.lower()).encode())] = code
    return read_only(codes)


@functools.cache
def _ascii_codes() -> Array:
    codes = np.full(256, UNKNOWN, np.int32)
    codes[:128] = list(bytes(range(128)).upper())
    return read_only(codes)


def choose_scoring(
    match: int | None,
    mismatch: int | None,
    gap_open: int | None,
    gap_extend: int | None,
    matrix: Table | str | None,
) -> Scoring:
    """Whatever is not given is as in BLAST: that for proteins if there is a matrix."""

    def given(value: int | None, usual: int) -> int:
        return usual if value is None else value

    if matrix is None:
        return Scoring(
            _ascii_codes(),
            given(gap_open, 5),
            given(gap_extend, 2),
            given(match, 2),
            given(mismatch, 3),
        )
    if match is not None or mismatch is not None:
        raise OptionError("give either a matrix, or match and mismatch.")
    alphabet, scores = named_matrix(matrix) if isinstance(matrix, str) else _table_matrix(matrix)
    return Scoring(letter_codes(alphabet), given(gap_open, 11), given(gap_extend, 1), matrix=scores)


@functools.cache
def named_matrix(name: str) -> tuple[str, Ints]:
    from Bio.Align import substitution_matrices

    if name.upper() not in MATRICES:
        raise OptionError(f"matrix must be one of {', '.join(MATRICES)}, not {name!r}.")
    scores = substitution_matrices.load(name.upper())  # type: ignore[no-untyped-call]
    return scores.alphabet, np.array(scores, np.int64)


def _table_matrix(table: Table) -> tuple[str, Ints]:
    scores = letter_pairs(
        table, "score", "whole score", lambda score: abs(score) <= LARGEST_SCORE and score % 1 == 0
    )
    alphabet = "".join(sorted({letter for pair in scores for letter in pair}))
    return alphabet, square_of(scores, alphabet, f"{table.label} holds no score").astype(np.int64)


def letter_pairs(
    table: Table, column: str, wanted: str, is_fit: Callable[[float], bool]
) -> dict[tuple[str, str], float]:
    """From rows of `a`, `b` and `column`, or a square table with a column of letters."""
    columns = {name.strip(): cells for name, cells in table.collect().to_pydict().items()}
    named = {name.lower(): cells for name, cells in columns.items()}
    if {"a", "b", column} <= named.keys():
        rows = list(zip(named["a"], named["b"], named[column], strict=True))
    else:
        texts = (cells for cells in columns.values() if cells and isinstance(cells[0], str))
        side: list[object] = next(texts, [])
        rows = [
            (a, b, value)
            for b, cells in columns.items()
            for a, value in zip(side, cells, strict=False)
            if len(b) == 1 and cells is not side and value is not None
        ]
    complaint = (
        f"{table.label}: a matrix is square, or has the columns a, b and {column}, with one "
        f"{wanted} for each pair of letters; found"
    )
    if not rows and any(columns.values()):
        raise TableError(f"{complaint} the columns {listing(columns)}.")
    values: dict[tuple[str, str], float] = {}
    for a, b, value in rows:
        pair, number = (_letter(a), _letter(b)), _number(value)
        if not (all(pair) and is_fit(number)) or values.setdefault(pair, number) != number:
            raise TableError(f"{complaint} {excerpt((a, b, value))}.")
    return values


def _letter(cell: object) -> str:
    text = cell.strip() if isinstance(cell, str) else ""
    return text.upper() if len(text) == 1 and text.isascii() else ""


def _number(cell: object) -> float:
    """One cell that is no number makes text of its whole column, and is the one to complain of."""
    try:
        return float(str(cell))
    except ValueError:
        return np.nan


def square_of(values: dict[tuple[str, str], float], alphabet: str, complaint: str) -> Floats:
    """A pair that is given one way only holds for both, so a triangle is enough."""
    values = {(b, a): value for (a, b), value in values.items()} | values
    missing = [f"{a}/{b}" for a in alphabet for b in alphabet if (a, b) not in values]
    if missing or not alphabet:
        raise TableError(f"{complaint} for {listing(missing) or 'any letter'}.")
    return np.array([[values[a, b] for b in alphabet] for a in alphabet])
