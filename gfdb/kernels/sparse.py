"""Sparse matrices by rows, with some rows and columns chosen and put in another order."""

from typing import NamedTuple

import numpy as np

from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.kernels.bits import trailing_zeros
from gfdb.kernels.jit import kernel

_ONE = np.uint64(1)


class SparseRows(NamedTuple):
    """Row `r` has its cells from `starts[r]` up to `starts[r + 1]`."""

    starts: Ints
    columns: Array  # int32
    values: Floats


@kernel
def count_kept(rows: SparseRows, chosen: Ints, places: Array, sizes: Ints) -> None:
    """For each chosen row, how many of its cells are in columns that have a place."""
    for number, row in enumerate(chosen):
        size = 0
        for column in rows.columns[rows.starts[row] : rows.starts[row + 1]]:
            size += places[np.uint32(column)] >= 0
        sizes[number] = size


@kernel
def move_cells(rows: SparseRows, chosen: Ints, places: Array, target: SparseRows) -> int:
    """Copy the chosen rows, with column `c` moved to `places[c]`, or dropped if that is -1.

    A row is sorted by spreading it out and walking a bitmap of its columns; a second bitmap marks
    the first one's words. Returns a row that has a column twice, or else -1.
    """
    spread = np.empty(len(places), np.float64)
    words = np.zeros(len(places) // 64 + 1, np.uint64)
    summary = np.zeros(len(words) // 64 + 1, np.uint64)
    for number, row in enumerate(chosen):
        for at in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
            signed = places[np.uint32(rows.columns[at])]
            if signed >= 0:
                place = np.uint64(signed)
                word = place >> np.uint64(6)
                spread[place] = rows.values[at]
                words[word] |= _ONE << (place & np.uint64(63))
                summary[word >> np.uint64(6)] |= _ONE << (word & np.uint64(63))
        to = np.uint64(target.starts[number])
        for group in range(len(summary)):
            filled, summary[group] = summary[group], 0
            while filled:
                word = np.uint64(64 * group + trailing_zeros(filled))
                bits, words[word] = words[word], 0
                while bits:
                    place = word * np.uint64(64) + np.uint64(trailing_zeros(bits))
                    target.columns[to], target.values[to] = place, spread[place]
                    to, bits = to + _ONE, bits & (bits - _ONE)
                filled &= filled - _ONE
        if to < target.starts[number + 1]:
            return int(row)
    return -1
