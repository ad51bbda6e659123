"""Encodes one Parquet row group, so that many can be encoded at once for one file.

pyarrow encodes the values, unless `delta_pages` can. The pages are compressed and checksummed
here: on shotgun reads, zstd's entropy coder alone is three times as fast as level 1, and smaller,
and pyarrow cannot ask for that. A trial on each column of bases or qualities picks between it and
match finding.
"""

import functools
import threading
from collections.abc import Callable, Iterator
from compression import zstd
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from zlib_ng import zlib_ng

from gfdb.core.columns import from_numbers, is_constant
from gfdb.core.memory import MEGABYTE, scratch
from gfdb.core.schemas import BLOB, TEXT, known_columns
from gfdb.store import thrift
from gfdb.store.delta_pages import delta_pages
from gfdb.store.thrift import INT32, INT64, Struct

# Field numbers from parquet.thrift.
FILE_ROW_GROUPS = 4
GROUP_COLUMNS, GROUP_SIZE, GROUP_ROWS = 1, 2, 3
GROUP_OFFSET, GROUP_COMPRESSED_SIZE, GROUP_ORDINAL = 5, 6, 7
CHUNK_METADATA = 3
PATH, CODEC, UNCOMPRESSED_SIZE, COMPRESSED_SIZE, DATA_OFFSET, DICTIONARY_OFFSET = 3, 4, 6, 7, 9, 11
VALUE_COUNT, SIZE_STATISTICS = 5, 16
PAGE_SIZE, PAGE_COMPRESSED_SIZE, PAGE_CHECKSUM, DATA_PAGE, PAGE_VALUE_COUNT = 2, 3, 4, 5, 1
ZSTD_CODEC = 6

_LITERAL_COMPRESSION_MODE = 1002  # ZSTD_c_literalCompressionMode; fast levels turn it off
_LEVEL = zstd.CompressionParameter.compression_level
TRIAL_SHARE, LEAST_TRIAL_BYTES = 64, 1 << 14  # how much of a column is compressed both ways
TRIAL_ROWS = 1 << 10

Compress = Callable[[bytes | memoryview], bytes]
Page = tuple[Struct, bytes | memoryview]  # its header, and its values uncompressed


class RowGroup(NamedTuple):
    """Offsets in `metadata` count from the first byte of `pieces`."""

    pieces: list[Any]
    metadata: Struct
    footer: Struct  # of a file with only this group


def encode_row_group(rows: pa.Table) -> RowGroup:
    storages = _storages(rows.schema)
    encodings = {name: _encoding(storage, rows[name]) for name, storage in storages.items()}
    own = delta_pages(rows, encodings)
    given = pa.table([page.extremes for page in own], schema=rows.schema) if own else rows
    data, footer = _encode_plainly(given, storages, encodings)
    group = footer[FILE_ROW_GROUPS][1][1][0]
    pieces: list[Any] = []
    size = plain_size = 0
    for number, chunk in enumerate(group[GROUP_COLUMNS][1][1]):
        column = chunk[CHUNK_METADATA][1]
        start = column.get(DICTIONARY_OFFSET, column[DATA_OFFSET])[1]
        encoded = data[start : start + column[COMPRESSED_SIZE][1]]
        pages = list(_pages_in(encoded))
        if own:
            pages[-1] = _refilled(pages[-1][0], column, own[number].pieces, len(rows))
        compress = _compressors.best_for(encoded, storages[column[PATH][1][1][0].decode()])
        pieces += _pack_pages(pages, column, compress)
        shift_column(column, size)
        size += column[COMPRESSED_SIZE][1]
        plain_size += column[UNCOMPRESSED_SIZE][1]
    group[GROUP_ROWS], group[GROUP_SIZE] = (INT64, len(rows)), (INT64, plain_size)
    group[GROUP_COMPRESSED_SIZE] = INT64, size
    group.pop(GROUP_ORDINAL, None)
    return RowGroup(pieces, group, footer)


def shift_column(column: Struct, distance: int) -> None:
    for field in DATA_OFFSET, DICTIONARY_OFFSET:
        if field in column:
            column[field] = INT64, column[field][1] + distance


def _pages_in(chunk: memoryview) -> Iterator[Page]:
    at = 0
    while at < len(chunk):
        header, start = thrift.decode(chunk, at)
        at = start + header[PAGE_COMPRESSED_SIZE][1]
        yield header, chunk[start:at]


def _refilled(header: Struct, column: Struct, pieces: list[Any], count: int) -> Page:
    """A column's one data page with other values, and its metadata to match."""
    header[PAGE_SIZE] = INT32, sum(map(len, pieces))
    header[DATA_PAGE][1][PAGE_VALUE_COUNT], column[VALUE_COUNT] = (INT32, count), (INT64, count)
    column.pop(SIZE_STATISTICS, None)
    return header, b"".join(pieces)


def _encode_plainly(
    rows: pa.Table, storages: dict[str, str], encodings: dict[str, str | None]
) -> tuple[memoryview, Struct]:
    """A whole uncompressed file, and its footer."""
    leaves = [leaf for field in rows.schema for leaf in _leaves(field.name, field.type)]
    columns = [
        values if encodings[name] else _as_dictionary(values)
        for name, values in zip(rows.column_names, rows.columns, strict=True)
    ]
    # No encoding comes near this bound: the worst stores a byte in four.
    buffer = scratch("parquet", 4 * rows.nbytes + (len(leaves) + 1) * MEGABYTE // 8, np.uint8)
    sink = pa.FixedSizeBufferWriter(pa.py_buffer(buffer))
    pq.write_table(
        pa.Table.from_arrays(columns, rows.column_names),
        sink,
        row_group_size=max(len(rows), 1),
        use_dictionary=[leaf for leaf in leaves if not encodings.get(leaf)],
        column_encoding={name: encoding for name, encoding in encodings.items() if encoding},
        # The least and greatest sequence would help no query, and can be megabytes long.
        write_statistics=[leaf for leaf in leaves if storages.get(leaf) not in ("letters", "text")],
        compression="none",
        data_page_version="1.0",
        max_rows_per_page=1 << 17,
        write_batch_size=max(1, min(1 << 17, (len(rows) << 20) // max(rows.nbytes, 1))),
        store_schema=False,
    )
    data = buffer[: sink.tell()].data
    footer_size = int.from_bytes(data[-8:-4], "little")
    return data, thrift.decode(data, len(data) - 8 - footer_size)[0]


def _storages(schema: pa.Schema) -> dict[str, str]:
    """How to store each column: as the schemas say for its name and type, in any kind of table."""
    known = known_columns()
    return {
        name: known[name].storage if name in known and known[name].fits(type) else "dictionary"
        for name, type in zip(schema.names, schema.types, strict=True)
    }


def _encoding(storage: str, values: pa.ChunkedArray) -> str | None:
    """Parquet's encoding for each way to store a column; none for a dictionary."""
    type = values.type
    if pa.types.is_float64(type) and 2 * len(values[:TRIAL_ROWS].unique()) > TRIAL_ROWS:
        return "BYTE_STREAM_SPLIT"  # measurements, which seldom repeat
    if storage in ("text", "letters") and type == TEXT:
        return "DELTA_LENGTH_BYTE_ARRAY"
    if storage == "sorted" and type == BLOB:
        return "DELTA_BYTE_ARRAY"
    if storage in ("sorted", "counts") and pa.types.is_integer(type):
        return "DELTA_BINARY_PACKED"
    return None


def _as_dictionary(values: pa.ChunkedArray) -> Any:
    """Spare pyarrow from hashing a column of one text, as `sample` mostly is."""
    if values.type != TEXT or not is_constant(values) or values.null_count:
        return values
    codes = from_numbers(np.zeros(len(values), np.int32))
    return pa.DictionaryArray.from_arrays(codes, values[:1].combine_chunks(), safe=False)


def _leaves(name: str, type: pa.DataType) -> Iterator[str]:
    """The paths that Parquet stores a column under: several, if it is nested."""
    if pa.types.is_struct(type):
        for field in type:
            yield from _leaves(f"{name}.{field.name}", field.type)
    elif hasattr(type, "value_type"):
        yield from _leaves(f"{name}.list.element", type.value_type)
    else:
        yield name


class _Compressors(threading.local):
    """Each thread keeps its own, since making one costs more than a small page does."""

    def __init__(self) -> None:
        self.entropy_only = _compressor({_LEVEL: -4096, _LITERAL_COMPRESSION_MODE: 1})
        self.quick = _compressor({_LEVEL: 1})
        self.thorough = _compressor({_LEVEL: 3, zstd.CompressionParameter.min_match: 7})

    def best_for(self, pages: memoryview, storage: str) -> Compress:
        if storage == "sorted":
            return bytes  # the differences between sorted keys are noise
        if storage != "letters":
            return self.quick
        trial = pages[len(pages) // 2 :][: max(len(pages) // TRIAL_SHARE, LEAST_TRIAL_BYTES)]
        gain = len(self.entropy_only(trial)) / len(self.quick(trial))
        # Reads that repeat, as amplicons do, pass quickly even at a higher level.
        return self.thorough if gain > 2 else self.quick if gain > 1 else self.entropy_only


def _compressor(options: dict[int, int]) -> Compress:
    compressor = zstd.ZstdCompressor(options=options)
    return functools.partial(compressor.compress, mode=compressor.FLUSH_FRAME)


_compressors = _Compressors()


def _pack_pages(pages: list[Page], column: Struct, compress: Compress) -> list[Any]:
    """Compress and checksum a column chunk's pages, and bring its metadata up to date."""
    pieces: list[Any] = []
    plain_size = 0
    for header, plain in pages:
        body = compress(plain)
        checksum = zlib_ng.crc32(body)
        header[PAGE_COMPRESSED_SIZE] = INT32, len(body)
        header[PAGE_CHECKSUM] = INT32, checksum - (checksum >> 31 << 32)  # stored signed
        pieces += thrift.encode(header), body
        plain_size += len(pieces[-2]) + len(plain)
    column[DATA_OFFSET] = INT64, 0
    if DICTIONARY_OFFSET in column:
        column[DICTIONARY_OFFSET] = INT64, 0
        column[DATA_OFFSET] = INT64, len(pieces[0]) + len(pieces[1])
    if compress is not bytes:
        column[CODEC] = INT32, ZSTD_CODEC
    column[UNCOMPRESSED_SIZE] = INT64, plain_size
    column[COMPRESSED_SIZE] = INT64, sum(map(len, pieces))
    return pieces
