"""Matrices as kernels and libraries take them, from long or wide tables and back."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_floats, from_numbers
from gfdb.core.errors import OptionError, TableError, excerpt
from gfdb.core.memory import require_memory
from gfdb.core.names import (
    Speller,
    Triples,
)
from gfdb.core.parameters import About, Takes
from gfdb.core.schemas import kinds
from gfdb.core.table import Batches, Held, Table
from gfdb.core.wide_tables import LONG_COLUMNS, wide_values
from gfdb.kernels.arrays import Array, Flags, Floats, Ints

CELLS_PER_BATCH = 1 << 18

MatrixTable = Annotated[Table, Takes(("matrix", "embedding"))]
By = Annotated[Literal["sample", "feature"], About("Whether samples or features are the items.")]
Rows = (
    Annotated[
        Literal["samples", "features"],
        About("What a wide table's rows are, if its first heading is not like sample or gene."),
    ]
    | None
)
Columns = (
    Annotated[
        Sequence[str], About("The columns of a wide table to use; of an embedding, its axes.")
    ]
    | None
)


@dataclass(frozen=True)
class Matrix:
    """Items in rows, and what was measured of them in columns; both in `name_order`.

    `values` is float64, with NaN for missing: a numpy array, or a scipy `csr_array` with sorted
    indices. Several matrices may share it, so it is never written to.
    """

    items: pa.Array
    features: pa.Array
    values: Any
    label: str = "the matrix"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.items), len(self.features)

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.values, np.ndarray)

    @property
    def stored(self) -> Floats:
        """The values that are held, in one row: of a sparse matrix, hardly any zeros."""
        stored: Floats = self.values.data if self.is_sparse else self.values.reshape(-1)
        return stored

    def dense(self, dtype: Any = np.float64) -> Array:
        """The values as a C-ordered array; a view, if they are one already."""
        if not self.is_sparse:
            return np.ascontiguousarray(self.values, dtype)
        rows, columns = self.shape
        job = f"{self.label} with its zeros filled in, {rows:,} by {columns:,},"
        require_memory(rows * columns * np.dtype(dtype).itemsize, job, "Choose fewer features.")
        filled: Array = self.values.astype(dtype, copy=False).toarray()
        return filled

    def sparse(self) -> Any:
        from scipy.sparse import csr_array

        return self.values if self.is_sparse else csr_array(self.values)

    def by(self, by: str) -> Matrix:
        """With samples, as it is loaded, or features as the items."""
        if by == "sample":
            return self
        values = self.values.T.tocsr() if self.is_sparse else np.ascontiguousarray(self.values.T)
        return Matrix(self.features, self.items, values, self.label)

    def take(
        self, items: Ints | Flags | None = None, features: Ints | Flags | None = None
    ) -> Matrix:
        """Some rows or columns, by rising numbers or by flags."""
        matrix = self
        if items is not None:
            matrix = replace(matrix, items=_chosen(self.items, items), values=self.values[items])
        if features is not None:
            names = _chosen(self.features, features)
            matrix = replace(matrix, features=names, values=matrix.values[:, features])
        return matrix

    def at_least(self, items: int, features: int = 1) -> Matrix:
        """The matrix, if it is large enough for a method."""
        if self.shape[0] < items or self.shape[1] < features:
            holds = f"{self.shape[0]} by {self.shape[1]}" if all(self.shape) else "no values"
            raise TableError(
                f"{self.label} holds {holds}; the method needs at least {items} items "
                f"by {features} features."
            )
        return self

    def complete(self) -> Matrix:
        """The matrix, if no value is missing or infinite."""
        with np.errstate(all="ignore"):
            if np.isfinite(self.stored.sum()) or np.isfinite(self.stored).all():
                return self
        unfit = ~np.isfinite(self.stored)
        raise TableError(
            f"{self.label} has missing or infinite values ({unfit.sum():,}), as at "
            f"{self.cell(int(unfit.argmax()))}. Fill them in, or filter them out."
        )

    def cell(self, at: int) -> str:
        """The names of the cell that `stored[at]` is, for a message."""
        row, column = divmod(at, self.shape[1])
        if self.is_sparse:
            row = int(np.searchsorted(self.values.indptr, at, "right")) - 1
            column = self.values.indices[at]
        return f"{excerpt(self.items[row].as_py())}, {excerpt(self.features[column].as_py())}"


def _chosen(names: pa.Array, choice: Array) -> pa.Array:
    return names.take(from_numbers(np.arange(len(names))[choice]))


def is_long(table: Table) -> bool:
    return {"feature", "value"} <= set(table.columns)


def load_matrix(table: Table, rows: Rows = None, columns: Columns = None) -> Matrix:
    """A long table as a sparse matrix, or a wide one as a dense matrix; samples are the items."""
    if not is_long(table):
        return Matrix(*wide_values(table, rows, columns), table.label)
    if isinstance(table.scan, _Unread):
        return replace(table.scan.read(rows, columns and tuple(columns)), label=table.label)
    if columns:
        raise OptionError(f"columns is for wide tables, and {table.label} is long: filter it.")
    if isinstance(table.scan, _Cells):
        return replace(table.scan.matrix, label=table.label)
    return _from_long(table)


def _from_long(table: Table) -> Matrix:
    from scipy.sparse import csr_array

    cells = Triples(table, "matrix", LONG_COLUMNS)
    samples, features, values = cells.whole()
    shape = len(cells.first_names), len(cells.second_names)
    if (samples[1:] >= samples[:-1]).all():
        starts = np.searchsorted(samples, np.arange(shape[0] + 1, dtype=np.int32))
        starts = starts.astype(np.int32 if len(values) < 2**31 else np.int64)
        sparse = csr_array((values, features, starts), shape)
        if not sparse.has_canonical_format:
            sparse = sparse.copy()
            sparse.sum_duplicates()
    else:
        sparse = csr_array((values, (samples, features)), shape)
    matrix = Matrix(cells.first_names, cells.second_names, sparse, table.label)
    if sparse.nnz < len(values):
        counts = csr_array((np.ones(len(values)), (samples, features)), shape)
        raise TableError(
            f"{table.label} has several rows for {matrix.cell(int(counts.data.argmax()))}. "
            "Sum them with GROUP BY sample, feature."
        )
    return matrix


def matrix_table(matrix: Matrix, label: str = "the matrix", with_zeros: bool = False) -> Table:
    """The long table of a matrix whose items are samples. The next operation takes its arrays."""
    return Table(kinds()["matrix"].schema, _Cells(matrix, with_zeros), label, is_cheap=True)


def unread_matrix(read: Callable[[Rows, Columns], Matrix], label: str) -> Table:
    """The long table of a file that is read when it is known which rows and columns are meant."""
    return Table(kinds()["matrix"].schema, _Unread(functools.cache(read)), label, is_cheap=True)


@dataclass(frozen=True)
class _Unread:
    read: Callable[[Rows, Columns], Matrix]

    def __call__(self, columns: list[str]) -> Batches:
        return _Cells(self.read(None, None))(columns)


@dataclass(frozen=True)
class _Cells(Held):
    """A matrix's rows. Zeros are left out, but for one in a sample or feature that has no more."""

    matrix: Matrix
    with_zeros: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.matrix.shape) if self.with_zeros else len(self.matrix.stored)

    def __call__(self, columns: list[str]) -> Batches:
        matrix, (height, width) = self.matrix, self.matrix.shape
        samples, features = Speller(matrix.items), Speller(matrix.features)
        is_seen = np.zeros(width, np.bool_)

        def batch(down: Array, across: Array, values: Floats) -> pa.RecordBatch:
            arrays = [samples(down), features(across), from_floats(values)]
            return pa.record_batch(arrays, LONG_COLUMNS)

        step = max(CELLS_PER_BATCH * height // max(self.size, 1), 1)
        for start in range(0, height if width else 0, step):
            sizes, across, values = self._cells(matrix.values[start : start + step])
            if not sizes.all():
                places = np.cumsum(sizes)[sizes == 0]
                across, values = np.insert(across, places, 0), np.insert(values, places, 0)
            is_seen[across] = True
            down = np.repeat(np.arange(start, start + len(sizes)), np.maximum(sizes, 1))
            yield batch(down, across, values)
        if height and len(unseen := np.flatnonzero(~is_seen)):
            yield batch(np.full(len(unseen), height - 1), unseen, np.zeros(len(unseen)))

    def _cells(self, block: Any) -> tuple[Array, Array, Floats]:
        """How many cells each row of a block has, and their columns and values."""
        if self.matrix.is_sparse and not self.with_zeros:
            block = block.copy()
            block.eliminate_zeros()
            return np.diff(block.indptr), block.indices, block.data
        block = block.toarray() if self.matrix.is_sparse else block
        is_given = (block != 0) | self.with_zeros
        across = np.broadcast_to(np.arange(block.shape[1]), block.shape)
        return is_given.sum(axis=1), across[is_given], block[is_given]


def embedding_table(names: pa.Array, coordinates: Array, key: str = "item") -> Table:
    """One row for each name, with its coordinates as `axis_1`, `axis_2` and so on."""
    axes = np.ascontiguousarray(coordinates.T, np.float64)
    columns = {f"axis_{number}": from_numbers(axis) for number, axis in enumerate(axes, 1)}
    return Table.of({key: names} | columns)
