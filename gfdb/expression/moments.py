"""Totals, means and variances of a matrix's rows or columns, with its zeros left unfilled."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gfdb.core.columns import read_only
from gfdb.core.executor import for_each
from gfdb.core.matrices import Matrix
from gfdb.core.sparse import shares, sparse_rows, with_entries
from gfdb.kernels.arrays import Floats, Ints
from gfdb.kernels.expression import cells
from gfdb.kernels.sparse import SparseRows

ROWS_TO_GUESS_FROM = 64


class Moments(NamedTuple):
    """Of the values that are not missing, zeros included. Without any, the mean is 0."""

    sizes: Floats
    means: Floats
    squares: Floats  # the sums of squared differences from the mean

    @property
    def variances(self) -> Floats:
        """By n - 1; NaN for fewer than two values."""
        return self.squares / np.where(self.sizes > 1, self.sizes - 1, np.nan)

    def plus(self, other: Moments) -> Moments:
        """Of both sets of values together (Chan, Golub and LeVeque)."""
        sizes, gaps = self.sizes + other.sizes, other.means - self.means
        share = other.sizes / np.maximum(sizes, 1)
        squares = self.squares + other.squares + gaps**2 * self.sizes * share
        return Moments(sizes, self.means + gaps * share, squares)


class Tally(NamedTuple):
    moments: Moments
    totals: Floats
    detected: Ints
    missing: Ints


def tally_items(values: Any, least: float | None = None) -> Tally:
    """Of an array or a `csr_array`. Values are detected if not zero, and at `least` so large."""
    rows, tally = sparse_rows(values), np.zeros((values.shape[0], cells.FIELDS))
    for_each(
        lambda some: cells.tally_rows(rows, some.start, some.stop, _bound(least), tally),
        shares(np.diff(rows.starts)),
    )
    return _finished(tally, values.shape[1])


def tally_features(
    values: Any,
    items: Ints | None = None,
    least: float | None = None,
    function: int = cells.SAME,
) -> Tally:
    """Like `tally_items`, over some items or all, and of a function of the values."""
    items = np.arange(values.shape[0]) if items is None else items
    return tally_groups(values, [items], least, function)[0]


def tally_groups(
    values: Any, groups: Iterable[Ints], least: float | None = None, function: int = cells.SAME
) -> list[Tally]:
    """Threads share the columns, so each sum is in the order of the rows on any number of them."""
    rows, width = sparse_rows(values), values.shape[1]

    def of_group(items: Ints) -> Tally:
        tally, bound = np.zeros((width, cells.FIELDS)), _bound(least)

        def add(some: slice) -> None:
            cells.tally_columns(rows, items, some.start, some.stop, bound, function, tally)

        for_each(add, shares(_guessed_sizes(rows, width, items), per_thread=1))
        return _finished(tally, len(items))

    return [of_group(read_only(items)) for items in groups]


def _guessed_sizes(rows: SparseRows, width: int, items: Ints) -> Ints:
    """Of each column, within some rows."""
    step = len(items) // ROWS_TO_GUESS_FROM + 1
    some = [rows.columns[rows.starts[row] : rows.starts[row + 1]] for row in items[::step]]
    return np.bincount(np.concatenate([rows.columns[:0], *some]), minlength=width) * step


def _bound(least: float | None) -> float:
    return -np.inf if least is None else float(least)


def _finished(tally: Floats, count: int) -> Tally:
    stored, firsts, sums, squares, detected, missing = tally.T
    shifts, nothing = sums / np.maximum(stored, 1), np.zeros(len(tally))
    held = Moments(stored, firsts + shifts, np.maximum(squares - sums * shifts, 0))
    moments = held.plus(Moments(count - stored - missing, nothing, nothing))
    totals = firsts * stored + sums
    return Tally(moments, totals, detected.astype(np.int64), missing.astype(np.int64))


def transformed(matrix: Matrix, function: int, divisors: Floats | None = None) -> Matrix:
    """One of the kernel's functions of each value, after it is divided by its item's divisor."""
    rows, values = sparse_rows(matrix.values), np.empty(len(matrix.stored))
    own = read_only(np.ones(matrix.shape[0]) if divisors is None else divisors)
    for_each(
        lambda some: cells.transform_rows(rows, some.start, some.stop, own, function, values),
        shares(np.diff(rows.starts)),
    )
    return with_stored(matrix, values)


def with_stored(matrix: Matrix, values: Floats) -> Matrix:
    """The same cells with other values."""
    if not matrix.is_sparse:
        return replace(matrix, values=values.reshape(matrix.shape))
    return replace(matrix, values=with_entries(matrix.values, values))
