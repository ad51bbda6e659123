"""Tables from the arrays that an index gives."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_numbers, offsets_of, repeated
from gfdb.core.errors import TableError
from gfdb.core.executor import parallel_map
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.kernels.arrays import Array, Ints

ROWS_PER_PIECE = 1 << 16
MOST_MATCHES = 50_000_000  # by default; about 5 GB of rows


def check_matches(count: int, most: int, remedy: str) -> None:
    if count > most:
        raise TableError(f"there are more than {most:,} matches; {remedy}, or raise max_matches.")


def pick(values: pa.Array, rows: Array) -> pa.Array:
    if len(values) == 1:
        return repeated(values[0].as_py(), len(rows))
    return values.take(from_numbers(rows))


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
