"""Brings small records together by fragment or by position, spilling what does not fit."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gfdb.core.executor import parallel_map
from gfdb.core.memory import MEGABYTE, default_budget, empty, scratch
from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.mapping_tables.fragments import group_by_key
from gfdb.kernels.sorting import partition_by_digit
from gfdb.store.partitions import Partitions

MOST_HELD_BYTES = 384 * MEGABYTE
FRAGMENT_BITS = 10
RECORDS_PER_STEP = 1 << 16
RECORDS_PER_PIECE = 1 << 22
WINDOW_BITS, WIDEST_WINDOW_BITS, FEW_WINDOWS_BITS = 16, 18, 12


class _Shuffle:
    def __init__(self, dtype: Any, shift: int, bits: int) -> None:
        self._shift, self._bits = shift, bits
        budget = min(default_budget() // 8, MOST_HELD_BYTES)
        self._partitions = Partitions(dtype, 1 << bits, budget)

    def add(self, records: Array) -> None:
        """Any thread may add records. They are copied."""
        if len(records):
            ordered = empty(len(records), records.dtype)
            offsets = partition_by_digit(records, ordered, self._shift, self._bits)
            self._partitions.add(ordered, offsets)


class ByFragment(_Shuffle):
    """For records whose key is a fragment's hash."""

    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype, 64 - FRAGMENT_BITS, FRAGMENT_BITS)

    def map[Result](self, work: Callable[[Array, Ints], Result]) -> Iterator[Result]:
        """Give `work` some whole fragments at a time: their records, and each one's offset."""

        def step(partitions: range) -> Result:
            records, bounds = self._partitions.take(partitions)
            grouped = scratch("grouped", len(records), records.dtype)
            return work(grouped, group_by_key(records, bounds, grouped))

        return parallel_map(step, self._partitions.ranges(RECORDS_PER_STEP))


class ByWindow(_Shuffle):
    """For records whose key is a position below `size`, shifted left by `shift`."""

    def __init__(self, dtype: Any, size: int, shift: int = 0) -> None:
        bits = size.bit_length()
        self.window_bits = min(max(bits - FEW_WINDOWS_BITS, WINDOW_BITS), WIDEST_WINDOW_BITS)
        self.windows = [
            range(start, min(start + (1 << self.window_bits), size))
            for start in range(0, size, 1 << self.window_bits)
        ]
        super().__init__(dtype, shift + self.window_bits, max(bits - self.window_bits, 0))

    def take(self, window: range) -> Array:
        number = window.start >> self.window_bits
        return np.asarray(self._partitions.take(range(number, number + 1))[0])

    def pieces(self, window: range) -> Iterator[Array]:
        """As `take`, some at a time: all the reads of an amplicon or a virus are in one window."""
        return self._partitions.pieces(window.start >> self.window_bits, RECORDS_PER_PIECE)
