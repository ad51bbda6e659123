"""Tables from the arrays that an index gives."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text, from_numbers, from_text, offsets_of, read_only
from gfdb.core.errors import TableError
from gfdb.core.executor import parallel_map
from gfdb.core.memory import empty
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.index.layout import add_up_lengths, copy_rows
from gfdb.kernels.simd import VECTOR_BYTES

ROWS_PER_PIECE = 1 << 16
MOST_MATCHES = 50_000_000  # by default; about 5 GB of rows


def check_matches(count: int, most: int, remedy: str) -> None:
    if count > most:
        raise TableError(f"there are more than {most:,} matches; {remedy}, or raise max_matches.")


def pick(values: pa.Array, rows: Array) -> pa.Array:
    """`values.take(rows)`; several times as fast where few labels fill many rows."""
    if len(rows) <= len(values) or values.type != TEXT or values.null_count:
        return values.take(from_numbers(rows))
    (data, starts), rows = as_text(values), read_only(rows.astype(np.int64, copy=False))
    offsets = empty(len(rows) + 1, np.int64)
    add_up_lengths(starts, rows, offsets)
    letters = empty(offsets[-1] + VECTOR_BYTES, np.uint8)
    copy_rows(np.append(data, np.zeros(VECTOR_BYTES, np.uint8)), starts, rows, letters, offsets)
    return from_text(letters, offsets)


def strands(is_reverse: Array) -> pa.Array:
    return pick(pa.array(["+", "-"], TEXT), is_reverse.view(np.uint8))


def spread(counts: Ints) -> tuple[Ints, Ints]:
    """For items that each have `count` parts: every part's item, and its number within it."""
    items = np.repeat(np.arange(len(counts)), counts)
    return items, np.arange(len(items)) - offsets_of(counts)[items]


def in_pieces(schema: pa.Schema, count: int, columns: Callable[[slice], list[Any]]) -> Table:
    """A table of `count` rows whose columns are made as it is read, on all threads."""

    def piece(start: int) -> pa.RecordBatch:
        return as_batch(schema, columns(slice(start, min(start + ROWS_PER_PIECE, count))))

    return Table.stream(schema, lambda: parallel_map(piece, range(0, count, ROWS_PER_PIECE)))


def as_batch(schema: pa.Schema, columns: list[Any]) -> pa.RecordBatch:
    """From Arrow arrays, and numpy arrays of integers."""
    arrays = [
        from_numbers(column.astype(np.int64, copy=False))
        if isinstance(column, np.ndarray)
        else column
        for column in columns
    ]
    return pa.record_batch(arrays, schema)
