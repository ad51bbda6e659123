"""Rows sorted into numbered partitions chunk by chunk, and read back partition by partition."""

import itertools
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from gfdb.core.columns import offsets_of
from gfdb.core.memory import MEGABYTE, Claim, empty, unclaimed
from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.gather import merge_chunks
from gfdb.store.spill import SpillFile

Chunk = tuple[Array, Ints]  # partition `p` is `rows[offsets[p]:offsets[p + 1]]`
SPILL_PIECE_BYTES = 4 * MEGABYTE
LEAST_RUN_SHARE = 8  # of its budget, however much others hold: short runs are slow to read back


class Partitions:
    """Past `budget` bytes, the chunks in memory are merged into one run on disk.

    That happens sooner if other holders need the memory. Any thread may add chunks and, once all
    are added, take partitions.
    """

    def __init__(self, dtype: Any, count: int, budget: int) -> None:
        self.dtype, self._count, self._budget = np.dtype(dtype), count, budget
        self._runs: list[int] = []  # where each starts in the file: its offsets, and then its rows
        self._spilled = np.zeros(count + 1, np.int64)  # the sum of their offsets
        self._file = SpillFile()
        self._claim = Claim("partitions")
        self._lock = threading.Lock()
        self._forget_chunks()

    def _forget_chunks(self) -> None:
        self._chunks: list[Array] = []
        self._addresses: list[int] = []
        self._offsets = np.empty((4, self._count + 1), np.int64)
        self._held = 0
        self._claim.hold(0)

    def add(self, rows: Array, offsets: Ints) -> None:
        with self._lock:
            if len(self._chunks) == len(self._offsets):
                self._offsets = np.concatenate([self._offsets, self._offsets])
            self._offsets[len(self._chunks)] = offsets
            self._chunks.append(rows)
            self._addresses.append(rows.ctypes.data)
            self._held += rows.nbytes + offsets.nbytes
            self._claim.hold(self._held)
            if self._held > self._budget // (LEAST_RUN_SHARE if unclaimed() < 0 else 1):
                self._spill()

    def ranges(self, rows: int) -> list[range]:
        """Runs of partitions that hold about `rows` rows each, and together all."""
        return _ranges(self._offsets_in_memory() + self._spilled, rows)

    def take(self, partitions: range) -> Chunk:
        """The rows of some partitions, in the order of the partitions."""
        return self._merge(partitions, [self._load(run, partitions) for run in self._runs])

    def pieces(self, partition: int, rows: int) -> Iterator[Array]:
        """One partition's rows: all at once up to `rows`, and else in pieces of at most so many."""
        own = range(partition, partition + 1)
        held = self._offsets[: len(self._chunks), partition : partition + 2]
        if np.diff(held.sum(axis=0) + self._spilled[partition : partition + 2])[0] <= rows:
            yield self.take(own)[0]
            return
        for chunk, (first, last) in zip(self._chunks, held, strict=True):
            yield from (chunk[at : min(at + rows, last)] for at in range(first, last, rows))
        for run in self._runs:
            first, last = self._offsets_in(run, own)
            yield from (
                self._read(run, at, min(at + rows, last)) for at in range(first, last, rows)
            )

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

    def _load(self, run: int, partitions: range) -> Chunk:
        offsets = self._offsets_in(run, partitions)
        return self._read(run, offsets[0], offsets[-1]), offsets - offsets[0]

    def _offsets_in(self, run: int, partitions: range) -> Ints:
        offsets = np.empty(len(partitions) + 1, np.int64)
        self._file.read_into(offsets, run + partitions.start * offsets.itemsize)
        return offsets

    def _read(self, run: int, first: int, last: int) -> Array:
        rows = empty(last - first, self.dtype)
        self._file.read_into(rows, run + self._spilled.nbytes + int(first) * rows.itemsize)
        return rows

    def _spill(self) -> None:
        offsets = self._offsets_in_memory()
        self._runs.append(self._file.append(offsets))
        for piece in _ranges(offsets, SPILL_PIECE_BYTES // self.dtype.itemsize):
            self._file.append(self._merge(piece, [])[0].view(np.uint8))
        self._spilled += offsets
        self._forget_chunks()


def _ranges(offsets: Ints, rows: int) -> list[range]:
    cuts = [0, *(np.flatnonzero(np.diff(offsets[:-1] // rows)) + 1).tolist(), len(offsets) - 1]
    return [range(a, b) for a, b in itertools.pairwise(cuts) if offsets[b] > offsets[a]]
