"""Rank sums of the columns of a sparse matrix. Zeros tie, and so need no sorting."""

import math

import numpy as np

from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.kernels.expression.cells import start_of
from gfdb.kernels.jit import kernel
from gfdb.kernels.sparse import SparseRows


@kernel
def gather_columns(
    rows: SparseRows, classes: Ints, start: int, starts: Ints, values: Floats, owners: Array
) -> None:
    """Copy some columns, from `start` on, without zeros, NaN, or rows of a negative class.

    Column `start + c` fills `values` from `starts[c]` on, and `owners` gets the values' classes.
    """
    ends, width = starts[:-1].copy(), len(starts) - 1
    for row, owner in enumerate(classes):
        if owner < 0:
            continue
        for at in range(start_of(rows, row, start), np.uint64(rows.starts[row + 1])):
            column, value = np.uint64(rows.columns[at] - start), rows.values[at]
            if column >= width:
                break
            if value != 0 and not math.isnan(value):
                to = np.uint64(ends[column])
                values[to], owners[to] = value, owner
                ends[column] += 1


@kernel
def sum_ranks(
    starts: Ints,
    values: Floats,
    owners: Array,
    order: Ints,
    zeros: Ints,
    sums: Floats,
    ties: Floats,
) -> None:
    """Add up each column's ranks by class, and `t^3 - t` over its groups of `t` ties.

    `order` sorts each column, counting from its start. `zeros` and `sums` are columns by classes.
    """
    for column in range(len(ties)):
        start, size = starts[column], starts[column + 1] - starts[column]
        own, sorting = values[start:], order[start:]
        zero_count, negatives, first = zeros[column].sum(), 0, 0
        while first < size:
            value, last = own[np.uint64(sorting[first])], first + 1
            while last < size and own[np.uint64(sorting[last])] == value:
                last += 1
            if value < 0:
                negatives = last
            rank = (first + last + 1) / 2 + (zero_count if value > 0 else 0)
            for at in range(first, last):
                sums[column, np.uint64(owners[np.uint64(start + sorting[at])])] += rank
            ties[column] += float(last - first) ** 3 - (last - first)
            first = last
        for owner in range(sums.shape[1]):
            sums[column, owner] += zeros[column, owner] * (negatives + (zero_count + 1) / 2)
        ties[column] += float(zero_count) ** 3 - zero_count
