"""Whether rows are in the order that makes a fast path safe."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gfdb.core.table import Batches, Table
from gfdb.kernels.arrays import Flags


def same_as_next(batch: pa.RecordBatch, columns: Sequence[str]) -> Flags:
    same = np.ones(len(batch) - 1, np.bool_)
    for name in columns:
        same &= _compare("equal", batch[name])
    return same


def is_in_order(table: Table, within: Sequence[str], by: Sequence[str]) -> bool:
    """Whether each value of `within` is one run of rows, in which `by` strictly rises."""
    seen: set[tuple[Any, ...]] = set()
    for batch in _overlapping(table.batches([*within, *by])):
        same_group = same_as_next(batch, within)
        rises = np.zeros_like(same_group)
        for name in reversed(by):
            rises = _compare("less", batch[name]) | (rises & _compare("equal", batch[name]))
        if (same_group & ~rises).any():
            return False
        for row in [0] * (not seen) + (np.flatnonzero(~same_group) + 1).tolist():
            group = tuple(batch[name][row].as_py() for name in within)
            if group in seen:
                return False
            seen.add(group)
    return True


def _compare(comparison: str, values: pa.Array) -> Flags:
    import pyarrow.compute as pc

    truths = pc.call_function(comparison, [values[:-1], values[1:]])
    return np.asarray(truths.to_numpy(zero_copy_only=False))


def _overlapping(batches: Batches) -> Batches:
    """Each batch, and between two the pair of rows where they meet."""
    last = None
    for batch in batches:
        if last is not None:
            yield pa.concat_batches([last, batch.slice(0, 1)])
        yield batch
        last = batch.slice(len(batch) - 1)
