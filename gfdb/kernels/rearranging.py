"""Sparse matrices by rows, with some rows and columns chosen and put in another order."""

import numpy as np

from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.bits import count_ones, prefetch, trailing_zeros
from gfdb.kernels.jit import inline, kernel
from gfdb.kernels.sparse import SparseRows

_LAST_IN_LINE = np.uint64(7)  # of the values in a line of the cache
_ONE, _SHIFT, _MASK = np.uint64(1), np.uint64(6), np.uint64(63)


@kernel
def count_kept(rows: SparseRows, chosen: Ints, places: Array, sizes: Ints) -> None:
    """For each chosen row, how many of its cells are in columns that have a place."""
    for number, row in enumerate(chosen):
        size = 0
        for column in rows.columns[rows.starts[row] : rows.starts[row + 1]]:
            size += places[np.uint32(column)] >= 0
        sizes[number] = size


@inline
def _rank_words(words: Array, summary: Array, ranked: Array) -> np.uint64:
    """Move each word that the summary marks to `ranked`, beside the count of the bits before it."""
    count = np.uint64(0)
    for group in range(len(summary)):
        filled, summary[group] = summary[group], 0
        while filled:
            word = np.uint64(64 * group + trailing_zeros(filled))
            bits, words[word], filled = words[word], 0, filled & (filled - _ONE)
            ranked[word + word], ranked[word + word + _ONE] = bits, count
            count += np.uint64(count_ones(bits))
    return count


@kernel
def move_cells(rows: SparseRows, chosen: Ints, places: Array, target: SparseRows) -> int:
    """Copy the chosen rows, with column `c` moved to `places[c]`, or dropped if that is -1.

    Each goes to its own of the target's `starts`, which need not rise. A cell's rank in its row is
    the count of bits before its own in a bitmap of the row's columns; a second bitmap marks the
    words that are worth a visit. Returns a row that has a column twice, or else -1.
    """
    kept, values = np.empty(len(places), np.uint32), np.empty(len(places), np.float64)
    summary = np.zeros(len(places) // 4096 + 1, np.uint64)
    words, ranked = np.zeros(64 * len(summary), np.uint64), np.empty(128 * len(summary), np.uint64)
    for number, row in enumerate(chosen):
        if rows.starts[row + 1] - rows.starts[row] > len(places):
            return int(row)
        size, first = np.uint64(0), target.starts[number]
        for at in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
            signed = places[np.uint32(rows.columns[at])]
            kept[size], values[size] = signed, rows.values[at]
            size += np.uint64(signed >= 0)
        for cell in range(size):
            words[np.uint64(kept[cell]) >> _SHIFT] |= _ONE << (kept[cell] & _MASK)
            if not cell & _LAST_IN_LINE:  # the target is written in no order that the CPU foresees
                prefetch(target.values, first + np.int64(cell))
                prefetch(target.columns, first + np.int64(cell))
        if size > len(words):  # visiting every word costs less than marking them
            for group in range(len(summary)):
                summary[group] = ~np.uint64(0)
        else:
            for cell in range(size):
                word = np.uint64(kept[cell]) >> _SHIFT
                summary[word >> _SHIFT] |= _ONE << (word & _MASK)
        if _rank_words(words, summary, ranked) < size:
            return int(row)
        for cell in range(size):
            place = np.uint64(kept[cell])
            pair = place >> _SHIFT << _ONE
            before = count_ones(ranked[pair] & ((_ONE << (place & _MASK)) - _ONE))
            to = np.uint64(first + before) + ranked[pair + _ONE]
            target.columns[to], target.values[to] = place, values[cell]
    return -1
