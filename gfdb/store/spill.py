"""Data that is kept in memory while it fits, and in a nameless temporary file after that."""

import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, Any

import numpy as np
import pyarrow as pa

from gfdb.core.errors import StoreError
from gfdb.core.executor import parallel_map
from gfdb.core.memory import default_budget, empty
from gfdb.core.table import Table
from gfdb.kernels.arrays import Array

LARGEST_TRANSFER = 1 << 30  # one system call moves less than 2 GiB


class SpillFile:
    """Has no name, so that not even a killed process leaves it behind."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def append(self, data: Any) -> int:
        """Write a buffer, and return where it starts."""
        with self._lock, _reporting():
            if self._file is None:
                self._file = tempfile.TemporaryFile(prefix="gfdb-")  # noqa: SIM115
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


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"cannot spill to {tempfile.gettempdir()}: {error.strerror}. "
            "Set TMPDIR to a folder with more room."
        ) from None


Stored = Callable[[list[str]], pa.RecordBatch]


class Shelf:
    """Holds batches, and gives back a function that loads each."""

    def __init__(self) -> None:
        self._room = default_budget() // 8
        self._file = SpillFile()

    def put(self, batch: pa.RecordBatch) -> Stored:
        self._room -= batch.nbytes
        if self._room >= 0:
            return lambda columns: batch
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
