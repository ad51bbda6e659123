"""Data that is kept in memory while it fits, and in a nameless temporary file after that."""

import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa

from gfdb.core.executor import parallel_map
from gfdb.core.memory import Claim, default_budget, empty
from gfdb.core.table import Table
from gfdb.core.temporary import spill_errors, temporary_folder
from gfdb.kernels.arrays import Array

LARGEST_TRANSFER = 1 << 30  # one system call moves less than 2 GiB


class SpillFile:
    """Has no name, so that not even a killed process leaves it behind."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def append(self, data: Any) -> int:
        """Write a buffer, and return where it starts."""
        with self._lock, spill_errors():
            if self._file is None:
                self._file = tempfile.TemporaryFile(dir=temporary_folder())  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            start = self._file.tell()
            self._file.write(data)
            self._file.flush()
            return start

    def read_into(self, target: Array, start: int) -> None:
        assert self._file is not None
        data = target.view(np.uint8)
        for at in range(0, len(data), LARGEST_TRANSFER):
            os.preadv(self._file.fileno(), [data[at : at + LARGEST_TRANSFER].data], start + at)


Stored = Callable[[list[str]], pa.RecordBatch]


class Shelf:
    """Holds batches, and gives back a function that loads each.

    All shelves together keep an eighth of the budget in memory.
    """

    def __init__(self) -> None:
        self._claim, self._held = Claim("shelf"), 0
        self._file = SpillFile()
        self._is_full = False  # for good, since a small slice may pin a large batch

    def put(self, batch: pa.RecordBatch) -> Stored:
        size = batch.nbytes
        self._is_full = self._is_full or Claim.total("shelf") + size > default_budget() // 8
        if self._is_full:
            return self._spill(batch)
        self._held += size
        self._claim.hold(self._held)
        return partial(self._kept, batch)

    def _kept(self, batch: pa.RecordBatch, columns: list[str]) -> pa.RecordBatch:
        """A method, so that the shelf's claim lasts as long as its batches."""
        return batch

    def _spill(self, batch: pa.RecordBatch) -> Stored:
        sink = pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
            writer.write_batch(batch)
        data, names = sink.getvalue(), batch.schema.names
        start, size = self._file.append(data), data.size

        def load(columns: list[str]) -> pa.RecordBatch:
            stream = empty(size, np.uint8)
            self._file.read_into(stream, start)
            fields = [names.index(name) for name in columns]
            options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
            return pa.ipc.open_stream(pa.py_buffer(stream), options=options).read_next_batch()

        return load


def shelved(schema: pa.Schema, stored: Iterable[Stored], label: str) -> Table:
    loaders = list(stored)

    def scan(columns: list[str]) -> Iterator[pa.RecordBatch]:
        return parallel_map(lambda load: load(columns), loaders)

    return Table(schema, scan, label, is_cheap=True)


def spool(table: Table) -> Table:
    """Compute a table now, so that reading it again is cheap."""
    kept = shelved(table.schema, map(Shelf().put, table.batches()), table.label)
    return replace(kept, sam_headers=table.sam_headers, is_sorted=table.is_sorted)


def rereadable(table: Table) -> Table:
    """For work of two passes: files are read again, and anything computed is kept."""
    return table if table.is_cheap else spool(table)
