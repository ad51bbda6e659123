"""Writes Parquet files from row groups that are encoded on all threads."""

import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
from zlib_ng import zlib_ng

from gfdb.core.executor import parallel_map
from gfdb.core.memory import MEGABYTE
from gfdb.core.table import COLUMN_BYTES, Table
from gfdb.store import thrift
from gfdb.store.checksums import BLANK, CHECKSUM, sealed
from gfdb.store.provenance import Provenance, footer_entries
from gfdb.store.row_groups import (
    CHUNK_METADATA,
    FILE_ROW_GROUPS,
    GROUP_COLUMNS,
    GROUP_COMPRESSED_SIZE,
    GROUP_OFFSET,
    GROUP_ROWS,
    RowGroup,
    encode_row_group,
    shift_column,
)
from gfdb.store.thrift import BINARY, INT64, LIST, STRUCT

MAGIC = b"PAR1"
FILE_ROWS, FILE_KEY_VALUES = 3, 5  # field numbers from parquet.thrift
ROW_GROUP_ROWS = 1 << 17  # a look-up decodes one group, and the footer of all
ROW_GROUP_BYTES = 12 * MEGABYTE


def write_parquet(table: Table, path: Path, provenance: Provenance) -> int:
    """Write a table to a new file. Returns the number of rows."""
    groups = parallel_map(encode_row_group, _row_groups(table.batches()))
    return _write(groups, table, path, provenance)


def join_parquet(parts: Iterable[Path], like: Table, path: Path, provenance: Provenance) -> None:
    """Write the rows of files that gfdb wrote to a new one, without decoding them."""
    _write(itertools.chain.from_iterable(map(_groups_in, parts)), like, path, provenance)


def _groups_in(path: Path) -> Iterator[RowGroup]:
    with path.open("rb") as file:
        file.seek(-8, os.SEEK_END)
        size = int.from_bytes(file.read(4), "little")
        file.seek(-8 - size, os.SEEK_END)
        footer = thrift.decode(memoryview(file.read(size)), 0)[0]
        for metadata in footer[FILE_ROW_GROUPS][1][1]:
            file.seek(start := metadata[GROUP_OFFSET][1])
            group = RowGroup([file.read(metadata[GROUP_COMPRESSED_SIZE][1])], metadata, footer)
            _placed(group, -start)
            yield group


def _write(groups: Iterable[RowGroup], table: Table, path: Path, provenance: Provenance) -> int:
    with path.open("xb") as file:
        file.write(MAGIC)
        written, rows, group, crc = [], 0, None, zlib_ng.crc32(MAGIC)
        for group in groups:
            start = file.tell()
            for piece in group.pieces:
                file.write(piece)
                crc = zlib_ng.crc32(piece, crc)
            written.append(thrift.encode(_placed(group, start)))  # a small part of its dicts' size
            rows += group.metadata[GROUP_ROWS][1]
            if hasattr(os, "posix_fadvise"):
                # Starts the disk on these pages now, so that the commit's sync finds little to do.
                os.posix_fadvise(file.fileno(), start, 0, os.POSIX_FADV_DONTNEED)
        facts = footer_entries(table, provenance, file.tell()) | {CHECKSUM: BLANK}
        entries = [
            {1: (BINARY, key.encode()), 2: (BINARY, value.encode())} for key, value in facts.items()
        ]
        footer = (group or encode_row_group(table.schema.empty_table())).footer
        footer[FILE_ROWS] = INT64, rows
        footer[FILE_ROW_GROUPS] = LIST, (STRUCT, written)
        footer[FILE_KEY_VALUES] = LIST, (STRUCT, entries)
        encoded = thrift.encode(footer)
        file.write(sealed(encoded + len(encoded).to_bytes(4, "little") + MAGIC, file.tell(), crc))
    return rows


def _placed(group: RowGroup, start: int) -> thrift.Struct:
    group.metadata[GROUP_OFFSET] = INT64, start
    for chunk in group.metadata[GROUP_COLUMNS][1][1]:
        shift_column(chunk[CHUNK_METADATA][1], start)
    return group.metadata


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Gather batches into groups, and start a new one with each new sample, to help pruning."""
    pending: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        if pending and _starts_a_sample(pending, batch):
            yield pa.Table.from_batches(pending)
            pending, rows, size = [], 0, 0
        while len(batch):
            piece = batch.slice(0, ROW_GROUP_ROWS - rows)
            batch = batch.slice(len(piece))
            pending.append(piece)
            rows, size = rows + len(piece), size + piece.nbytes
            most_bytes = max(ROW_GROUP_BYTES, piece.num_columns * COLUMN_BYTES)
            if rows == ROW_GROUP_ROWS or size >= most_bytes:
                yield pa.Table.from_batches(pending)
                pending, rows, size = [], 0, 0
    if pending:
        yield pa.Table.from_batches(pending)


def _starts_a_sample(pending: list[pa.RecordBatch], batch: pa.RecordBatch) -> bool:
    if "sample" not in batch.schema.names:
        return False
    return bool(pending[0]["sample"][0] == pending[-1]["sample"][-1] != batch["sample"][0])
