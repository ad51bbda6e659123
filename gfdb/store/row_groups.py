"""Encodes one Parquet row group, so that many can be encoded at once for one file.

pyarrow encodes every column. Only the pages of bases and qualities are compressed here, since
zstd's entropy coder alone is three times as fast on shotgun reads, and smaller, and pyarrow
cannot ask for that.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from backports import zstd
from zlib_ng import zlib_ng

from gfdb.core.schemas import BLOB, TEXT, kinds
from gfdb.store import thrift
from gfdb.store.thrift import INT32, INT64, Struct

# Field numbers from parquet.thrift.
FILE_ROW_GROUPS = 4
GROUP_COLUMNS, GROUP_OFFSET, GROUP_COMPRESSED_SIZE, GROUP_ORDINAL = 1, 5, 6, 7
CHUNK_METADATA = 3
CODEC, UNCOMPRESSED_SIZE, COMPRESSED_SIZE, DATA_OFFSET, DICTIONARY_OFFSET = 4, 6, 7, 9, 11
PAGE_COMPRESSED_SIZE, PAGE_CHECKSUM = 3, 4
ZSTD_CODEC = 6

_LITERAL_COMPRESSION_MODE = 1002  # ZSTD_c_literalCompressionMode; fast levels turn it off
_WITH_MATCHES: dict[int, int] = {zstd.CompressionParameter.compression_level: 1}
_ENTROPY_ONLY: dict[int, int] = {
    zstd.CompressionParameter.compression_level: -4096,
    _LITERAL_COMPRESSION_MODE: 1,
}
TRIAL_BYTES = 1 << 17


class RowGroup(NamedTuple):
    """Offsets in `metadata` count from the first byte of `pieces`."""

    pieces: list[Any]
    metadata: Struct


def encode_row_group(rows: pa.Table) -> RowGroup:
    data, footer = encode_with_pyarrow(rows)
    group = footer[FILE_ROW_GROUPS][1][1][0]
    pieces: list[Any] = []
    size = 0
    for chunk in group[GROUP_COLUMNS][1][1]:
        column = chunk[CHUNK_METADATA][1]
        start = column.get(DICTIONARY_OFFSET, column[DATA_OFFSET])[1]
        pages = data[start : start + column[COMPRESSED_SIZE][1]]
        is_letters = _storage(rows.schema, _column_name(column)) == "letters"
        pieces += _compress_letters(pages, column) if is_letters else [pages]
        shift_column(column, size - start)
        size += column[COMPRESSED_SIZE][1]
    group[GROUP_COMPRESSED_SIZE] = INT64, size
    group.pop(GROUP_ORDINAL, None)
    return RowGroup(pieces, group)


def shift_column(column: Struct, distance: int) -> None:
    for field in DATA_OFFSET, DICTIONARY_OFFSET:
        if field in column:
            column[field] = INT64, column[field][1] + distance


def encode_with_pyarrow(rows: pa.Table) -> tuple[memoryview, Struct]:
    """A whole file in memory, and its footer."""
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, rows.schema, **_writer_options(rows.schema)) as writer:
        writer.write_table(rows, row_group_size=max(len(rows), 1))
    data = memoryview(sink.getvalue()).cast("B")
    footer_size = int.from_bytes(data[-8:-4], "little")
    return data, thrift.Reader(data, len(data) - 8 - footer_size).struct()


def _column_name(column: Struct) -> str:
    path: list[bytes] = column[3][1][1]
    return path[0].decode()


def _storage(schema: pa.Schema, name: str) -> str:
    """How the schemas say to store a column of this name and type, in any kind of table."""
    for kind in kinds().values():
        for column in kind.columns.values():
            if name in (column.name, column.alias) and column.fits(schema.field(name).type):
                return column.storage
    return "dictionary"


def _encoding(storage: str, type: pa.DataType) -> tuple[str | None, str]:
    """The encoding (none for a dictionary) and the codec of each way to store a column."""
    if type == TEXT and storage in ("text", "letters"):
        return "DELTA_LENGTH_BYTE_ARRAY", "none" if storage == "letters" else "zstd"
    if storage == "sorted" and type == BLOB:
        return "DELTA_BYTE_ARRAY", "none"
    if storage == "sorted" and pa.types.is_integer(type):
        return "DELTA_BINARY_PACKED", "none"
    if storage == "counts" and pa.types.is_integer(type):
        return "DELTA_BINARY_PACKED", "zstd"
    return None, "zstd"


def _leaves(name: str, type: pa.DataType) -> Iterator[str]:
    """The paths that Parquet stores a column under: several, if it is nested."""
    if pa.types.is_struct(type):
        for field in type:
            yield from _leaves(f"{name}.{field.name}", field.type)
    elif hasattr(type, "value_type"):
        yield from _leaves(f"{name}.list.element", type.value_type)
    else:
        yield name


def _writer_options(schema: pa.Schema) -> dict[str, Any]:
    storages = {name: _storage(schema, name) for name in schema.names}
    ways = {
        leaf: _encoding(storages[field.name], field.type)
        for field in schema
        for leaf in _leaves(field.name, field.type)
    }
    return {
        "use_dictionary": [name for name, (encoding, _) in ways.items() if not encoding],
        "column_encoding": {name: encoding for name, (encoding, _) in ways.items() if encoding},
        "compression": {name: codec for name, (_, codec) in ways.items()},
        "compression_level": {name: 1 for name, (_, codec) in ways.items() if codec == "zstd"},
        # The least and greatest sequence would help no query, and can be megabytes long.
        "write_statistics": [
            name for name in ways if storages.get(name) not in ("letters", "text")
        ],
        "write_page_checksum": True,
        "data_page_version": "1.0",
        "max_rows_per_page": 1 << 17,
        "store_schema": False,
    }


def _compress_letters(pages: memoryview, column: Struct) -> list[Any]:
    """Compress a column chunk's plain pages, and bring its metadata up to date."""
    trial = pages[max(len(pages) - TRIAL_BYTES, 0) // 2 :][:TRIAL_BYTES]
    options = min(
        _ENTROPY_ONLY, _WITH_MATCHES, key=lambda way: len(zstd.compress(trial, None, way))
    )
    compressor = zstd.ZstdCompressor(options=options)
    reader = thrift.Reader(pages)
    pieces: list[Any] = []
    plain_size = 0
    while reader.position < len(pages):
        header = reader.struct()
        page = pages[reader.position :][: header[PAGE_COMPRESSED_SIZE][1]]
        reader.position += len(page)
        body = compressor.compress(page, compressor.FLUSH_FRAME)
        checksum = zlib_ng.crc32(body)
        header[PAGE_COMPRESSED_SIZE] = INT32, len(body)
        header[PAGE_CHECKSUM] = INT32, checksum - (checksum >> 31 << 32)  # stored signed
        pieces += thrift.encode(header), body
        plain_size += len(pieces[-2]) + len(page)
    column[CODEC] = INT32, ZSTD_CODEC
    column[UNCOMPRESSED_SIZE] = INT64, plain_size
    column[COMPRESSED_SIZE] = INT64, sum(map(len, pieces))
    return pieces
