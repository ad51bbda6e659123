"""Reads an HDF5 dataset from many threads. The library reads and inflates on one at a time."""

import bisect
import os
from typing import Any

import numpy as np

from gfdb.core.memory import scratch
from gfdb.kernels.arrays import Array

CHUNKS_PER_READ = 16  # those at either end are inflated twice


class Numbers:
    """A dataset of one dimension. Layouts other than plain and gzipped are left to the library."""

    def __init__(self, dataset: Any) -> None:
        self._dataset, self._type, self._is_shuffled = dataset, dataset.dtype, dataset.shuffle
        self._chunk = dataset.chunks[0] if dataset.chunks else 0
        filters = dataset.id.get_create_plist().get_nfilters()
        self._is_direct = (
            dataset.compression == "gzip"
            and filters == 1 + self._is_shuffled
            and dataset.id.get_num_chunks() == -(-len(dataset) // self._chunk)
        )
        self.least_read = CHUNKS_PER_READ * self._chunk if filters else 0
        self._firsts, self._places = ([], []) if filters else self._plain_runs()
        self._descriptor = dataset.file.id.get_vfd_handle()

    def _plain_runs(self) -> tuple[list[int], list[int]]:
        """For each unbroken run of numbers, the first one's index and its place in the file."""
        from h5py import h5t

        dataset, chunks = self._dataset, list[Any]()
        is_as_numpy = self._type.kind in "fiu" and dataset.id.get_type() == h5t.py_create(
            self._type
        )
        if dataset.file.userblock_size or not is_as_numpy:
            return [], []
        if not self._chunk:
            return ([], []) if (place := dataset.id.get_offset()) is None else ([0], [place])
        dataset.id.chunk_iter(chunks.append)
        firsts = [chunk.chunk_offset[0] for chunk in chunks]
        if not firsts or firsts != list(range(0, len(dataset), self._chunk)):
            return [], []
        places = np.array([chunk.byte_offset for chunk in chunks])
        breaks = np.flatnonzero(np.r_[True, np.diff(places) != self._chunk * self._type.itemsize])
        return (breaks * self._chunk).tolist(), places[breaks].tolist()

    def _read_plain(self, start: int, stop: int) -> Array:
        numbers = scratch(f"hdf5_{self._type.kind}", stop - start, self._type)
        for run in range(bisect.bisect(self._firsts, start) - 1, bisect.bisect(self._firsts, stop)):
            first, end = self._firsts[run], min([stop, *self._firsts[run + 1 : run + 2]])
            room = numbers[max(first - start, 0) : end - start].view(np.uint8)
            place = self._places[run] + max(start - first, 0) * self._type.itemsize
            if os.preadv(self._descriptor, [room.data], place) < len(room):
                raise ValueError("its values lie past its end")
        return numbers

    def read(self, start: int, stop: int) -> Array:
        if self._places:
            return self._read_plain(start, stop)
        if not self._is_direct or start == stop:
            numbers: Array = self._dataset[start:stop]
            return numbers
        firsts = range(start - start % self._chunk, stop, self._chunk)
        return np.concatenate([self._inflated(at)[max(start - at, 0) : stop - at] for at in firsts])

    def _inflated(self, first: int) -> Array:
        from zlib_ng import zlib_ng

        skipped_filters, packed = self._dataset.id.read_direct_chunk((first,))
        if skipped_filters:
            return np.asarray(self._dataset[first : first + self._chunk])
        width = self._type.itemsize
        inflater = zlib_ng.decompressobj()
        data = np.frombuffer(inflater.decompress(packed, self._chunk * width + 1), np.uint8)
        if len(data) != self._chunk * width or not inflater.eof:
            raise ValueError("a chunk does not expand to its stated size")
        if self._is_shuffled:  # the first bytes of all the numbers come first
            data = np.stack(tuple(data.reshape(width, self._chunk)), axis=1)
        numbers: Array = data.view(self._type).reshape(self._chunk)
        return numbers
