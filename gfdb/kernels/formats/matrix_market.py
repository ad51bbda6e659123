"""The entries of a Matrix Market file: lines of a row, a column and perhaps a value."""

from typing import NamedTuple

import numpy as np

from gfdb.kernels.arrays import Array, Bytes, Floats, Ints, as_int
from gfdb.kernels.jit import inline, kernel

NEWLINE, SPACE, COMMENT = ord("\n"), ord(" "), ord("%")
MOST_EXACT_DIGITS = 15
_ONE = np.uint64(1)


class Entries(NamedTuple):
    rows: Array  # int32, from 0
    columns: Array
    values: Floats


@inline
def _is_blank(byte: int) -> bool:
    return byte <= SPACE and byte != NEWLINE


@inline
def _past_blanks(text: Bytes, at: np.uint64) -> np.uint64:
    while _is_blank(text[at]):
        at += _ONE
    return at


@inline
def _digits(text: Bytes, at: np.uint64) -> tuple[int, np.uint64]:
    """The number at `at`, or -1 if it is more than a few digits; and where its word ends."""
    value, start = 0, at
    while ord("0") <= text[at] <= ord("9"):
        value, at = 10 * value + as_int(text[at]) - ord("0"), at + _ONE
    if text[at] > SPACE or at == start or at - start > MOST_EXACT_DIGITS:
        value = -1
        while text[at] > SPACE:
            at += _ONE
    return value, at


@kernel
def parse_entries(
    text: Bytes, height: int, width: int, has_values: bool, entries: Entries, others: Ints
) -> tuple[int, int, int, bool]:
    """Parse whole lines, as far as the first bad one.

    A value that is not plain digits is left to the caller: a row of `others` gets its entry, start
    and length. Returns the counts of entries, of such values and of lines, and whether all is well.
    """
    at, count, other_count, lines = np.uint64(0), 0, 0, 0
    while at < len(text):
        at = _past_blanks(text, at)
        if text[at] == COMMENT:
            while text[at] != NEWLINE:
                at += _ONE
        elif text[at] != NEWLINE:
            row, at = _digits(text, at)
            column, at = _digits(text, _past_blanks(text, at))
            start = _past_blanks(text, at)
            value, stop = _digits(text, start)
            at = _past_blanks(text, stop)
            is_whole = (stop > start) == has_values and text[at] == NEWLINE
            if not (is_whole and 0 < row <= height and 0 < column <= width):
                return count, other_count, lines, False
            entry = np.uint64(count)
            entries.rows[entry], entries.columns[entry] = row - 1, column - 1
            entries.values[entry] = value if has_values else 1
            if value < 0 and has_values:
                others[other_count, 0], others[other_count, 1] = count, start
                others[other_count, 2] = stop - start
                other_count += 1
            count += 1
        at, lines = at + _ONE, lines + 1
    return count, other_count, lines, True
