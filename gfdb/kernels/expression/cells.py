"""Sums and transforms of the stored cells of a sparse matrix. NaN is a missing value."""

import math

import numpy as np

from gfdb.kernels.arrays import Floats, Ints
from gfdb.kernels.jit import inline, kernel
from gfdb.kernels.searching import first_from
from gfdb.kernels.sparse import SparseRows

# Sums are of differences from the first value, so that a large mean costs the variance no digits.
STORED, FIRST, SUM, SQUARES, DETECTED, MISSING, FIELDS = range(7)
SAME, LOG1P, EXPM1 = range(3)
MEMO_BITS = 9
_ODD = np.uint64(0x9E3779B97F4A7C15)


@inline
def start_of(rows: SparseRows, row: int, column: int) -> np.uint64:
    """Where a row's cells from some column on start."""
    low, high = rows.starts[row], rows.starts[row + 1]
    return np.uint64(first_from(rows.columns, low, high, column) if column else low)


@inline
def _applied(function: int, value: float, memo: Floats) -> float:
    """Counts take few values in a row, so results are kept in a table that fits the cache.

    The table starts as zeros, since each function gives 0 for 0.
    """
    if function == SAME:
        return value
    slot = np.float64(value).view(np.uint64) * _ODD >> np.uint64(64 - MEMO_BITS)
    if memo[slot, 0] != value:
        memo[slot, 0] = value
        memo[slot, 1] = math.log1p(value) if function == LOG1P else math.expm1(value)
    return float(memo[slot, 1])


@inline
def _add(tally: Floats, slot: np.uint64, value: float, least: float) -> None:
    if math.isnan(value):
        tally[slot, MISSING] += 1
        return
    stored = tally[slot, STORED]
    if not stored:
        tally[slot, FIRST] = value
    change = value - tally[slot, FIRST]
    tally[slot, STORED] = stored + 1
    tally[slot, SUM] += change
    tally[slot, SQUARES] += change * change
    tally[slot, DETECTED] += (value != 0) & (value >= least)


@kernel
def tally_rows(rows: SparseRows, start: int, stop: int, least: float, tally: Floats) -> None:
    """Fill `tally[start:stop]`. Values are detected if they are at `least` so large, and not 0."""
    for row in range(start, stop):
        for value in rows.values[rows.starts[row] : rows.starts[row + 1]]:
            _add(tally, np.uint64(row), value, least)


@kernel
def tally_columns(
    rows: SparseRows,
    chosen: Ints,
    start: int,
    stop: int,
    least: float,
    function: int,
    tally: Floats,
) -> None:
    """Like `tally_rows` for a function of some columns, in the chosen rows and in their order."""
    memo = np.zeros((1 << MEMO_BITS, 2))
    for row in chosen:
        for at in range(start_of(rows, row, start), np.uint64(rows.starts[row + 1])):
            if rows.columns[at] >= stop:
                break
            value = _applied(function, rows.values[at], memo)
            _add(tally, np.uint64(rows.columns[at]), value, least)


@kernel
def transform_rows(
    rows: SparseRows, start: int, stop: int, divisors: Floats, function: int, target: Floats
) -> None:
    """Give `target` the function of each value over its row's divisor."""
    memo = np.zeros((1 << MEMO_BITS, 2))
    for row in range(start, stop):
        divisor = divisors[row]
        for at in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
            target[at] = _applied(function, rows.values[at] / divisor, memo)
