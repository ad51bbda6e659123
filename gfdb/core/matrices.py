"""Matrices as kernels and libraries take them, from long or wide tables and back."""

import functools
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_floats, from_numbers
from gfdb.core.errors import OptionError, TableError, excerpt, listing, suggestion
from gfdb.core.executor import for_each
from gfdb.core.memory import empty, require_memory
from gfdb.core.names import (
    ANY_HEADING,
    FEATURE_HEADING,
    SAMPLE_HEADING,
    Speller,
    Triples,
    name_order,
    numbered,
    refuse_repeats,
)
from gfdb.core.parameters import About, Takes
from gfdb.core.schemas import TEXT, kinds
from gfdb.core.table import Batches, Held, Table
from gfdb.kernels.arrays import Array, Flags, Floats, Ints

CELLS_PER_BATCH = 1 << 18
CELLS_PER_COPY = 1 << 20
LEAST_WIDE_ROWS = 256  # in a batch, since each of its columns costs time too
LONG_COLUMNS = ("sample", "feature", "value")
_AXIS = re.compile(r"axis_\d+")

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

    def by(self, by: str) -> "Matrix":
        """With samples, as it is loaded, or features as the items."""
        if by == "sample":
            return self
        values = self.values.T.tocsr() if self.is_sparse else np.ascontiguousarray(self.values.T)
        return Matrix(self.features, self.items, values, self.label)

    def take(
        self, items: Ints | Flags | None = None, features: Ints | Flags | None = None
    ) -> "Matrix":
        """Some rows or columns, by rising numbers or by flags."""
        matrix = self
        if items is not None:
            matrix = replace(matrix, items=_chosen(self.items, items), values=self.values[items])
        if features is not None:
            names = _chosen(self.features, features)
            matrix = replace(matrix, features=names, values=matrix.values[:, features])
        return matrix

    def at_least(self, items: int, features: int = 1) -> "Matrix":
        """The matrix, if it is large enough for a method."""
        if self.shape[0] < items or self.shape[1] < features:
            holds = f"{self.shape[0]} by {self.shape[1]}" if all(self.shape) else "no values"
            raise TableError(
                f"{self.label} holds {holds}; the method needs at least {items} items "
                f"by {features} features."
            )
        return self

    def complete(self) -> "Matrix":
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
        return _from_wide(table, rows, columns)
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


def _from_wide(table: Table, rows: Rows, columns: Columns) -> Matrix:
    if not (rows or columns) and {"a", "b", "distance"} <= set(table.columns):
        raise TableError(
            f"{table.label} holds distances, and this method needs points. pcoa gives points for "
            "distances, and kmedoids clusters them as they are."
        )
    axes = axis_columns(table)
    first = _name_column(table, bool(axes or columns))
    is_value = first in (columns or axes)
    lie = rows or (None if is_value else _named_rows(table, first))
    lie = lie or ("samples" if columns or axes else None)
    if not lie:
        raise TableError(
            f"{table.label} is no matrix: its columns are {listing(table.columns, 8)}. A long one "
            "has the columns sample, feature and value. For a wide one, name its first column "
            "sample or feature, or give rows='samples' or rows='features'."
        )
    has_names = not is_value and _holds_names(table, first, bool(columns or axes))
    others = [name for name in table.columns if not has_names or name != first]
    chosen = list(columns or axes or others)
    _require_numbers(table, chosen)
    # Not `batches`, whose casts and cuts cost time for each of perhaps thousands of columns.
    held = [batch for batch in table.scan(list(dict.fromkeys([first, *chosen]))) if len(batch)]
    names = _row_names(held, first, table) if has_names else numbered(sum(map(len, held)))
    headers = pa.array(chosen, TEXT)
    refuse_repeats(headers, "columns", "name", "Name each once.")
    down, across = name_order(names), name_order(headers)
    by_row, by_column = _chosen(names, down), _chosen(headers, across)
    items, features = (by_row, by_column) if lie == "samples" else (by_column, by_row)
    values = empty(len(items) * len(features), np.float64).reshape(len(items), len(features))
    ordered = [chosen[at] for at in across]
    _fill_rows(values if lie == "samples" else values.T, np.argsort(down), held, ordered)
    return Matrix(items, features, values, table.label)


def axis_columns(table: Table) -> list[str]:
    return [name for name in table.columns if _AXIS.fullmatch(name)]


def _name_column(table: Table, has_chosen: bool) -> str:
    """The first, unless it holds numbers and one further on is plainly the names."""
    if has_chosen and "item" in table.columns:
        return "item"
    texts = [field.name for field in table.schema if field.type == TEXT]
    later = [name for name in texts if _named_rows(table, name)]
    first = table.columns[0] if table.columns else ""
    return later[0] if later and first not in texts and not _named_rows(table, first) else first


def _named_rows(table: Table, heading: str) -> str | None:
    """What the rows are, if this column's heading says."""
    if heading not in table.columns or (
        pa.types.is_floating(table.schema.field(heading).type)
        and heading not in ("item", *LONG_COLUMNS)
    ):
        return None
    if SAMPLE_HEADING.fullmatch(heading):
        return "samples"
    return "features" if FEATURE_HEADING.fullmatch(heading) else None


def _holds_names(table: Table, first: str, has_chosen: bool) -> bool:
    type = table.schema.field(first).type
    if _named_rows(table, first):
        return True
    if pa.types.is_integer(type) and not has_chosen and not ANY_HEADING.fullmatch(first):
        raise TableError(
            f"{table.label}: its first column, {first}, may hold names or values. Rename it "
            "sample or feature, put a column of names before it, or give the option columns."
        )
    return not pa.types.is_floating(type)


def _fill_rows(
    values: Floats, places: Ints, held: list[pa.RecordBatch], columns: list[str]
) -> None:
    """Put each row of some columns in its place, with NaN for NULL."""
    doubles = pa.schema([(name, pa.float64()) for name in columns])
    step = max(CELLS_PER_COPY // max(len(columns), 1), LEAST_WIDE_ROWS)
    numbers = [batch.select(columns) for batch in held] if columns else []
    batches = [batch.slice(top, step) for batch in numbers for top in range(0, len(batch), step)]

    def fill(batch_at: tuple[pa.RecordBatch, int]) -> None:
        batch, start = batch_at
        batch = batch if batch.schema == doubles else batch.cast(doubles, safe=False)
        block = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
        values[places[start : start + len(block)]] = block

    for_each(fill, zip(batches, accumulate(map(len, batches), initial=0), strict=False))


def _require_numbers(table: Table, columns: list[str]) -> None:
    types = dict(zip(table.columns, table.schema.types, strict=True))
    kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    unfit = {one for one in set(types.values()) if not any(is_kind(one) for is_kind in kinds)}
    for name in columns:
        if name not in types:
            raise TableError(f"{table.label} has no column {name}.{suggestion(name, types)}")
        if types[name] in unfit:
            raise TableError(
                f"{table.label}: column {name} does not hold numbers. "
                "Leave it out, or name the others with the option columns."
            )


def _row_names(held: list[pa.RecordBatch], name: str, table: Table) -> pa.Array:
    label = table.label
    named = Table(table.select(name).schema, lambda _: held, label).with_text(name)
    column = named.collect()[name]
    if column.null_count:
        raise TableError(f"{label}: column {name} must have a name in every row.")
    names = column.combine_chunks()
    refuse_repeats(names, label, name, "Sum such rows with GROUP BY, or rename them.")
    return names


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
