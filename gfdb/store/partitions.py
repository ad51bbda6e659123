"""Rows sorted into numbered partitions chunk by chunk, and read back partition by partition."""

import itertools
import threading
from typing import Any

import numpy as np

from gfdb.core.columns import offsets_of
from gfdb.core.memory import MEGABYTE, empty
from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.gather import merge_chunks
from gfdb.store.spill import SpillFile

Chunk = tuple[Array, Ints]  # partition `p` is `rows[offsets[p]:offsets[p + 1]]`
SPILL_PIECE_BYTES = 4 * MEGABYTE


class Partitions:
    """Past `budget` bytes, the chunks in memory are merged into one run on disk.

    Any thread may add chunks and, once all are added, take partitions.
    """

    def __init__(self, dtype: Any, count: int, budget: int) -> None:
        self.dtype, self._count, self._budget = np.dtype(dtype), count, budget
        self._runs: list[tuple[int, Ints]] = []  # where each starts in the file, and its offsets
        self._file = SpillFile()
        self._lock = threading.Lock()
        self._forget_chunks()

    def _forget_chunks(self) -> None:
        self._chunks: list[Array] = []
        self._addresses: list[int] = []
        self._offsets = np.empty((4, self._count + 1), np.int64)
        self._held = 0

    def add(self, rows: Array, offsets: Ints) -> None:
        with self._lock:
            if len(self._chunks) == len(self._offsets):
                self._offsets = np.concatenate([self._offsets, self._offsets])
            self._offsets[len(self._chunks)] = offsets
            self._chunks.append(rows)
            self._addresses.append(rows.ctypes.data)
            self._held += rows.nbytes + offsets.nbytes
            if self._held > self._budget:
                self._spill()

    def ranges(self, rows: int) -> list[range]:
        """Runs of partitions that hold about `rows` rows each, and together all."""
        return _ranges(self._offsets_in_memory() + sum(offsets for _, offsets in self._runs), rows)

    def take(self, partitions: range) -> Chunk:
        """The rows of some partitions, in the order of the partitions."""
        return self._merge(partitions, [self._load(run, partitions) for run in self._runs])

    def _offsets_in_memory(self) -> Ints:
        return np.asarray(self._offsets[: len(self._chunks)].sum(axis=0))

    def _merge(self, partitions: range, loaded: list[Chunk]) -> Chunk:
        held = self._offsets[: len(self._chunks), partitions.start : partitions.stop + 1]
        pieces = np.vstack([held, *(offsets for _, offsets in loaded)])
        addresses = np.array(self._addresses + [rows.ctypes.data for rows, _ in loaded], np.int64)
        offsets = offsets_of(np.diff(pieces.sum(axis=0)))
        rows = empty(offsets[-1], self.dtype)
        merge_chunks(addresses, pieces, rows.itemsize, rows.view(np.uint8), offsets[:-1].copy())
        return rows, offsets

    def _load(self, run: tuple[int, Ints], partitions: range) -> Chunk:
        start, offsets = run[0], run[1][partitions.start : partitions.stop + 1]
        rows = empty(offsets[-1] - offsets[0], self.dtype)
        self._file.read_into(rows, start + int(offsets[0]) * rows.itemsize)
        return rows, offsets - offsets[0]

    def _spill(self) -> None:
        offsets = self._offsets_in_memory()
        pieces = _ranges(offsets, SPILL_PIECE_BYTES // self.dtype.itemsize)
        starts = [self._file.append(self._merge(piece, [])[0].view(np.uint8)) for piece in pieces]
        self._runs += [(start, offsets) for start in starts[:1]]
        self._forget_chunks()


def _ranges(offsets: Ints, rows: int) -> list[range]:
    cuts = [0, *(np.flatnonzero(np.diff(offsets[:-1] // rows)) + 1).tolist(), len(offsets) - 1]
    return [range(a, b) for a, b in itertools.pairwise(cuts) if offsets[b] > offsets[a]]
