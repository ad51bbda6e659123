"""Between scipy's `csr_array` and the kernels that work on it, on all threads."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from gfdb.core.columns import offsets_of, read_only
from gfdb.core.executor import for_each, parallel_map, thread_count
from gfdb.core.memory import empty
from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.kernels.sparse import SparseRows

LEAST_CELLS_TO_SHARE = 1 << 16
PIECES_PER_THREAD = 4


class RepeatedCellError(Exception):
    """Its argument is the row."""


def sparse_rows(values: Any) -> SparseRows:
    """A `csr_array` as kernels take it; or a dense array, with every cell stored."""
    if isinstance(values, np.ndarray):
        height, width = values.shape
        parts = np.arange(height + 1) * width, np.tile(np.arange(width, dtype=np.int32), height)
        return SparseRows(*map(read_only, (*parts, values.reshape(-1))))
    parts = values.indptr.astype(np.int64), values.indices.astype(np.int32, copy=False)
    return SparseRows(*map(read_only, (*parts, values.data)))


def csr(starts: Array, columns: Array, values: Floats, width: int) -> Any:
    """Without a copy: 64-bit starts would make scipy widen the columns too."""
    from scipy.sparse import csr_array

    starts = starts.astype(np.int32 if len(values) < 2**31 else np.int64)
    return csr_array((values, columns, starts), (len(starts) - 1, width))


def with_entries(values: Any, entries: Floats) -> Any:
    """A sparse matrix with other numbers in the same places."""
    return type(values)((entries, values.indices, values.indptr), values.shape)


def shares(sizes: Array, per_thread: int = PIECES_PER_THREAD) -> list[slice]:
    """Runs of rows or columns, each with about as many cells, for the threads to share."""
    ends = offsets_of(sizes)
    count = min(per_thread * thread_count(), ends[-1] // LEAST_CELLS_TO_SHARE + 1)
    bounds = [*np.searchsorted(ends, np.arange(count) * ends[-1] // count).tolist(), len(sizes)]
    return list(map(slice, bounds[:-1], bounds[1:], strict=True))


def rearranged(sparse: Any, rows: Ints, columns: Ints, may_reuse: bool = False) -> Any:
    """`sparse[rows][:, columns]` with sorted indices. No column may be named twice.

    If it `may_reuse` the matrix's memory, and no row moves, it does: fresh pages cost most.
    """
    from gfdb.kernels.rearranging import count_kept, move_cells

    source, rows = sparse_rows(sparse), read_only(rows)
    places = _places(columns, sparse.shape[1])
    sizes = np.diff(source.starts)[rows]
    pieces = shares(sizes)
    if len(columns) < len(places):
        for_each(lambda piece: count_kept(source, rows[piece], places, sizes[piece]), pieces)
    starts = offsets_of(sizes)
    if may_reuse and len(columns) == len(places) and np.array_equal(rows, range(sparse.shape[0])):
        target = SparseRows(starts, sparse.indices.astype(np.int32, copy=False), sparse.data)
    else:
        target = SparseRows(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1]))

    def move(piece: slice) -> int:
        return move_cells(
            source, rows[piece], places, target._replace(starts=starts[piece.start :])
        )

    if (row := max(parallel_map(move, pieces))) >= 0:
        raise RepeatedCellError(row)
    return csr(*target, len(columns))


def rearranged_as_read(
    starts: Ints,
    read: Callable[[int, int], tuple[Array, Floats]],
    step: int,
    rows: Ints,
    columns: Ints,
) -> Any:
    """Like `rearranged` with all rows and columns, of a matrix that is never held as it was.

    `read(start, stop)` gives the columns (int32) and values of about `step` cells, which are moved
    while they are in the cache. The `starts` of the rows, and the columns, must be sound.
    """
    from gfdb.kernels.rearranging import move_cells

    cells = empty(starts[-1], np.int32), empty(starts[-1], np.float64)
    target = SparseRows(offsets_of(np.diff(starts)[rows]), *cells)
    homes, places = target.starts[_places(rows, len(rows))], _places(columns, len(columns))

    def move(piece: tuple[int, int]) -> None:
        first, own = piece[0], starts[piece[0] : piece[1] + 1]
        source = SparseRows(*map(read_only, (own - own[0], *read(own[0], own[-1]))))
        chosen = read_only(np.arange(len(own) - 1))
        if (row := move_cells(source, chosen, places, target._replace(starts=homes[first:]))) >= 0:
            raise RepeatedCellError(first + row)

    firsts = np.unique(np.searchsorted(starts, np.arange(0, starts[-1], step))).tolist()
    for_each(move, pairwise([*firsts, len(rows)]))
    return csr(*target, len(columns))


def _places(chosen: Ints, count: int) -> Array:
    """Where each of so many is among the chosen, or -1."""
    places = np.full(count, -1, np.int32)
    places[chosen] = np.arange(len(chosen))
    return places
