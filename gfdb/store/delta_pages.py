"""Encodes the values of a table of k-mers, or the like, several times as fast as pyarrow does.

Each column must be one text throughout, whole numbers, or keys of one width in order.
"""

import sys
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text, from_numbers, is_constant, lengths_of, read_only
from gfdb.core.memory import empty, scratch
from gfdb.core.schemas import BLOB, TEXT
from gfdb.kernels.arrays import Bytes, Ints
from gfdb.store.thrift import write_varint

LEAST_ROWS = 1 << 14
_ENCODINGS = {TEXT: None, pa.int64(): "DELTA_BINARY_PACKED", BLOB: "DELTA_BYTE_ARRAY"}


class Page(NamedTuple):
    """All of a column. From its `extremes` alone, pyarrow can make the metadata."""

    pieces: list[Any]
    extremes: pa.Array


def delta_pages(rows: pa.Table, encodings: dict[str, str | None]) -> list[Page] | None:
    """None if a column does not fit, or if loading numba would cost more than it saves."""
    fits = all(_ENCODINGS.get(field.type, "") == encodings[field.name] for field in rows.schema)
    if not fits or len(rows) < LEAST_ROWS or "numba" not in sys.modules:
        return None
    levels = _run(len(rows), 1)  # every column is stored as one that may have NULLs
    pages = []
    for values in rows.columns:
        encode = _constant if values.type == TEXT else _keys if values.type == BLOB else _numbers
        if values.null_count or not (page := encode(values)):
            return None
        page.pieces.insert(0, len(levels).to_bytes(4, "little") + levels)
        pages.append(page)
    return pages


def _run(count: int, byte: int) -> bytearray:
    """One value many times, in Parquet's hybrid of run lengths and packed bits."""
    run = bytearray()
    write_varint(run, count << 1)
    run.append(byte)
    return run


def _constant(values: pa.ChunkedArray) -> Page | None:
    if not is_constant(values):
        return None
    return Page([b"\1", _run(len(values), 0)], values[:2].combine_chunks())  # codes of one bit


def _numbers(values: pa.ChunkedArray) -> Page:
    numbers = np.concatenate(values.chunks, out=empty(len(values), np.int64))
    return Page([_packed(numbers)], from_numbers(np.array([numbers.min(), numbers.max()])))


def _keys(values: pa.ChunkedArray) -> Page | None:
    from gfdb.kernels.formats.deltas import split_prefixes
    from gfdb.kernels.simd import VECTOR_BYTES

    texts, width = [as_text(chunk) for chunk in values.chunks], len(values[0].as_py())
    if any((lengths_of(text) != width).any() for text in texts):
        return None
    keys = scratch("keys", (len(values) + 1) * width + VECTOR_BYTES, np.uint8)
    np.concatenate([text.data for text in texts], out=keys[: len(values) * width])
    shared, suffixes = empty(len(values), np.int64), empty(len(keys), np.uint8)
    if (size := split_prefixes(keys, width, shared, suffixes)) < 0:
        return None
    pieces = [_packed(shared), _packed(width - shared), suffixes[:size]]
    return Page(pieces, pa.concat_arrays([*values[:1].chunks, *values[len(values) - 1 :].chunks]))


def _packed(numbers: Ints) -> Bytes:
    from gfdb.kernels.formats.deltas import BLOCK, pack_deltas

    packed = empty(9 * (len(numbers) + BLOCK), np.uint8)
    return packed[: pack_deltas(read_only(numbers), packed)]
