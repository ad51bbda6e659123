"""Sparse matrices by rows, as kernels take them. Importing this does not load numba."""

from typing import NamedTuple

from gfdb.kernels.arrays import Array, Floats, Ints


class SparseRows(NamedTuple):
    """Row `r` has its cells from `starts[r]` up to `starts[r + 1]`."""

    starts: Ints
    columns: Array  # int32; as uint32, they spare numba its test for negative indices
    values: Floats
