"""Between Arrow arrays and the numpy arrays that kernels take, without copying."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa

from gfdb.core.memory import MEGABYTE, empty
from gfdb.core.schemas import TEXT
from gfdb.kernels.arrays import Array, Bytes, Flags, Ints, Text

MOST_SHARED_BYTES = 8 * MEGABYTE


def read_only(array: Array) -> Array:
    """numba compiles a kernel again for each mix of writable arguments, so inputs never are."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def as_text(array: pa.Array) -> Text:
    """A view of a large string or large binary array."""
    _, offsets_buffer, data_buffer = array.buffers()
    if len(array) == 0:
        return Text(read_only(np.empty(0, np.uint8)), read_only(np.zeros(1, np.int64)))
    offsets = np.frombuffer(offsets_buffer, np.int64, len(array) + 1, 8 * array.offset)
    first, last = offsets.item(0), offsets.item(-1)
    text = Text(np.frombuffer(data_buffer or b"", np.uint8)[first:last], offsets)
    if first:
        text = Text(text.data, offsets - first)
    text.data.setflags(write=False)
    text.offsets.setflags(write=False)
    return text


def _bits(flags: Flags | None) -> Any:
    return None if flags is None else pa.py_buffer(np.packbits(flags, bitorder="little"))


def from_text(data: Bytes, offsets: Ints, valid: Flags | None = None, type: Any = TEXT) -> pa.Array:
    buffers = [_bits(valid), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(type, len(offsets) - 1, buffers)


def from_rows(rows: Bytes, type: Any = TEXT) -> pa.Array:
    """Strings of one length, from the rows of a matrix of bytes."""
    offsets = np.arange(len(rows) + 1)
    offsets *= rows.shape[1]
    return from_text(np.ascontiguousarray(rows).reshape(-1), offsets, type=type)


def from_numbers(values: Array, valid: Flags | None = None) -> pa.Array:
    """As `pyarrow.array`, which would import pandas and look for NULLs."""
    buffers = [_bits(valid), pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def from_flags(flags: Flags) -> pa.Array:
    return pa.Array.from_buffers(pa.bool_(), len(flags), [None, _bits(flags)])


def take_rows[Columns: tuple[Any, ...]](columns: Columns, rows: Array | slice) -> Columns:
    """Some rows of a named tuple of arrays."""
    return type(columns)(*(column[rows] for column in columns))


def offsets_of(lengths: Ints) -> Ints:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def run_starts(values: Array) -> Ints:
    """Where each run of equal values starts."""
    is_new = np.ones(len(values), np.bool_)
    np.not_equal(values[1:], values[:-1], out=is_new[1:])
    return np.flatnonzero(is_new)


def lengths_of(text: Text) -> Ints:
    return np.diff(text.offsets)


def row_at(text: Text, position: int) -> int:
    """The row that holds `text.data[position]`."""
    return int(np.searchsorted(text.offsets, position, side="right")) - 1


def repeated(value: str, count: int) -> pa.Array:
    """A column of one text. The batches of a long table share its buffers."""
    if count * (8 + len(value)) > MOST_SHARED_BYTES:
        return _repeated.__wrapped__(value, count)
    return _repeated(value, 1 << int(count - 1).bit_length()).slice(0, count)


@functools.lru_cache(maxsize=4)
def _repeated(value: str, count: int) -> pa.Array:
    letters = value.encode()
    return from_rows(np.frombuffer(letters * count, np.uint8).reshape(count, len(letters)))


def is_constant(array: pa.Array) -> bool:
    """Whether a column has one value throughout; far quicker than hashing it."""
    return len(array) > 0 and bool(array.slice(1).equals(array.slice(0, len(array) - 1)))


def slices(data: Bytes, starts: Ints, lengths: Ints) -> pa.Array:
    """A text column of the stretches `data[start:start + length]`, which must lie within it."""
    offsets = offsets_of(lengths)
    letters = empty(offsets[-1], np.uint8)
    copy_slices(data, starts, lengths, letters, offsets)
    return from_text(letters, offsets)


def copy_slices(data: Bytes, starts: Ints, lengths: Ints, target: Bytes, places: Ints) -> None:
    from gfdb.kernels.gather import copy_spans

    copy_spans(read_only(data), read_only(starts), read_only(lengths), target, read_only(places))


def from_floats(values: Array) -> pa.Array:
    """Like `from_numbers`, with NULL for NaN."""
    missing = np.isnan(values)
    return pa.array(values, mask=missing) if np.count_nonzero(missing) else from_numbers(values)


def from_lists(values: pa.Array, offsets: Ints) -> pa.Array:
    return pa.LargeListArray.from_arrays(from_numbers(offsets), values)


def replace_column(batch: pa.RecordBatch, name: str, values: pa.Array) -> pa.RecordBatch:
    """Set a column in its place, or add it at the end."""
    if name not in batch.schema.names:
        return batch.append_column(name, values)
    return batch.set_column(batch.schema.get_field_index(name), name, values)
