"""For pairs of rows, the sum over their columns of a term that is 0 for equal values.

`core` chooses the term: `(a - b)**2`, `|a - b|`, or `a log2(a / m) + b log2(b / m)` with the mean
`m`. Each lane of a vector is a pair of its own, so sums run in the order of the columns.
"""

from typing import Any

import numpy as np

from gfdb.kernels.arrays import Array, Floats, Ints, as_int
from gfdb.kernels.distance.logarithms import times_log2
from gfdb.kernels.float_vectors import absolute, multiply_add
from gfdb.kernels.jit import inline, kernel, subroutine
from gfdb.kernels.pairs import pair_index
from gfdb.kernels.simd import VECTOR_BYTES, fill, load, store

SQUARED, ABSOLUTE, ENTROPY = range(3)
LANES = VECTOR_BYTES // 8
HEIGHT, WIDTH = 4, 2 * LANES  # the pairs whose sums stay in registers
DEPTH = 192  # columns at a time, so that one panel stays in the first cache and a strip in the next


@kernel
def dense_sums(first: Floats, second: Floats, core: int) -> Floats:
    """The sums of each row of `first` with each of `second`. Best with some 128 in `first`."""
    height, width = -(-len(first) // WIDTH) * WIDTH, -(-len(second) // WIDTH) * WIDTH
    sums = np.zeros(height * width)
    strip, panel = np.empty(height * 2 * DEPTH), np.empty(WIDTH * 2 * DEPTH)
    for start in range(0, first.shape[1], DEPTH):
        depth = min(DEPTH, first.shape[1] - start)
        for row in range(0, height, WIDTH):
            _pack(first, row, start, depth, core, strip[row * 2 * DEPTH :])
        for column in range(0, width, WIDTH):
            _pack(second, column, start, depth, core, panel)
            for row in range(0, len(first), HEIGHT):
                left = strip[(row - row % WIDTH) * 2 * DEPTH + row % WIDTH :]
                tile = sums[row * width + column :]
                if core == SQUARED:  # a constant makes a loop of its own
                    _add_tile(left, panel, depth, as_int(SQUARED), tile, width)
                elif core == ABSOLUTE:
                    _add_tile(left, panel, depth, as_int(ABSOLUTE), tile, width)
                else:
                    _add_entropies(left, panel, depth, tile, width)
    return sums.reshape(height, width)[: len(first), : len(second)]


@subroutine
def _pack(rows: Floats, top: int, start: int, depth: int, core: int, panel: Floats) -> None:
    """Turn `WIDTH` rows into columns. For entropies, each value's `a log2(2a)` follows them."""
    for lane in range(WIDTH):
        values = rows[min(top + lane, len(rows) - 1), start:]
        for at in range(depth):
            panel[at * WIDTH + lane] = values[at]
    if core == ENTROPY:
        for at in range(0, depth * WIDTH, LANES):
            store(panel, DEPTH * WIDTH + at, times_log2(load(panel, at) * 2.0) * 0.5)


@inline
def _added(sums: Any, value: Any, low: Any, high: Any, core: int) -> Any:
    low, high = low - value, high - value
    if core == SQUARED:
        return multiply_add(low, low, sums[0]), multiply_add(high, high, sums[1])
    return sums[0] + absolute(low), sums[1] + absolute(high)


@inline
def _load_two(values: Floats, at: int) -> Any:
    return load(values, at), load(values, at + LANES)


@inline
def _store_two(values: Floats, at: int, vectors: Any) -> None:
    store(values, at, vectors[0])
    store(values, at + LANES, vectors[1])


@inline
def _add_tile(left: Floats, panel: Floats, depth: int, core: int, tile: Floats, step: int) -> None:
    first, second = _load_two(tile, as_int(0)), _load_two(tile, step)
    third, fourth = _load_two(tile, 2 * step), _load_two(tile, 3 * step)
    for column in range(depth):
        at = column * WIDTH
        low, high = _load_two(panel, at)
        first = _added(first, left[np.uint64(at)], low, high, core)
        second = _added(second, left[np.uint64(at + 1)], low, high, core)
        third = _added(third, left[np.uint64(at + 2)], low, high, core)
        fourth = _added(fourth, left[np.uint64(at + 3)], low, high, core)
    _store_two(tile, as_int(0), first)
    _store_two(tile, step, second)
    _store_two(tile, 2 * step, third)
    _store_two(tile, 3 * step, fourth)


@inline
def _entropy_term(left: Floats, row: int, panel: Floats, at: int) -> Any:
    apart = load(panel, DEPTH * WIDTH + at) + left[np.uint64(DEPTH * WIDTH + row)]
    return apart - times_log2(load(panel, at) + fill(panel, left[np.uint64(row)]))


@inline
def _add_entropies(left: Floats, panel: Floats, depth: int, tile: Floats, step: int) -> None:
    for row in range(HEIGHT):
        low, high = _load_two(tile, row * step)
        for at in range(0, depth * WIDTH, WIDTH):
            low += _entropy_term(left, at + row, panel, at)
            high += _entropy_term(left, at + row, panel, at + LANES)
        _store_two(tile, row * step, (low, high))


@inline
def _term(first: float, second: float, core: int) -> float:
    if core == SQUARED:
        return (first - second) ** 2
    if core == ABSOLUTE or first == second or first == 0 or second == 0:
        return abs(first - second)
    mean = (first + second) / 2
    return float(first * np.log2(first / mean) + second * np.log2(second / mean))


@kernel
def filled_in(bounds: Ints, rows: Array, values: Floats, chosen: Ints, count: int) -> Floats:
    """Some columns of a sparse matrix, as `sparse_sums` takes it, with their zeros."""
    dense = np.zeros((count, len(chosen)))
    for place, column in enumerate(chosen):
        for at in range(bounds[column], bounds[column + 1]):
            dense[rows[at], place] = values[at]
    return dense


@kernel
def sparse_sums(
    bounds: Ints, rows: Array, values: Floats, chosen: Ints, core: int, count: int
) -> Floats:
    """The condensed sums of `count` rows, over `chosen` columns, which list rising `rows`.

    Each row first counts as if the other were empty; only the cells that both have are visited.
    """
    alone, sums = np.zeros(count), np.zeros(count * (count - 1) // 2)
    for column in chosen:
        for at in range(bounds[column], bounds[column + 1]):
            value, own = values[at], _term(values[at], 0.0, core)
            alone[rows[at]] += own
            before = pair_index(as_int(rows[at]), as_int(0), count)
            for other in range(at + 1, bounds[column + 1]):
                apart = own + _term(values[other], 0.0, core)
                sums[np.uint64(before + rows[other])] += _term(value, values[other], core) - apart
    at = 0
    for low in range(count):
        for high in range(low + 1, count):
            sums[at] += alone[low] + alone[high]
            at += 1
    return sums
