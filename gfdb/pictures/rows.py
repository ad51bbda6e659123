"""Tables as the arrays that are drawn."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from gfdb.core.columns import repeated
from gfdb.core.engine import query
from gfdb.core.errors import TableError, excerpt, listing, suggestion
from gfdb.core.names import coded
from gfdb.core.schemas import TEXT
from gfdb.core.table import Batches, Sample, Table
from gfdb.kernels.arrays import Floats, Ints
from gfdb.store.samples import samples_of


class Rows:
    """Those of some columns that a table has, in memory. `rows[name]` gives numbers."""

    def __init__(self, table: Table, *columns: str, may_be_empty: bool = False) -> None:
        self.label = table.label
        present = [name for name in dict.fromkeys(columns) if name in table.columns]
        self.held = table.select(*present).collect()
        if not len(self) and not may_be_empty:
            raise TableError(f"{self.label} holds no rows to draw.")

    @classmethod
    def selected(cls, sql: str, given: Table, may_be_empty: bool = False) -> Rows:
        """The result of a query on the table `given`."""
        result = replace(query(sql, given=given), label=given.label)
        return cls(result, *result.columns, may_be_empty=may_be_empty)

    def __len__(self) -> int:
        return len(self.held)

    def __contains__(self, name: str) -> bool:
        """Whether the column is there, and not all NULL."""
        return name in self.held.column_names and self.held[name].null_count < len(self)

    def __getitem__(self, name: str) -> Floats:
        """With NaN for NULL, though not throughout."""
        numbers: Floats = self._cast(name, pa.float64()).to_numpy(zero_copy_only=False)
        if len(numbers) and not np.isfinite(numbers).any():
            raise TableError(f"{self.label}: column {name} holds no numbers to draw.")
        return numbers

    def complete(self, name: str) -> Floats:
        if not np.isfinite(numbers := self[name]).all():
            raise TableError(f"{self.label}: column {name} has NULLs; filter those rows out.")
        return numbers

    def text(self, name: str) -> pa.Array:
        """With '' for NULL, and throughout if the column is not there."""
        return self._cast(name, TEXT).fill_null("") if name in self else repeated("", len(self))

    def groups(self, name: str, order: str | None = None) -> dict[str, Ints]:
        """The rows of each value of a column, each in the order of another."""
        names, codes = coded(self.text(name))
        rows = np.lexsort((self[order], codes)) if order else np.argsort(codes, kind="stable")
        parts = np.split(rows, np.cumsum(np.bincount(codes))[:-1])
        return dict(zip(names.to_pylist(), parts, strict=False))

    def _cast(self, name: str, type: pa.DataType) -> pa.Array:
        if name not in self.held.column_names:
            raise TableError(f"{self.label} has no column {name}.")
        try:
            return self.held[name].cast(type, safe=False).combine_chunks()
        except pa.ArrowException:
            wanted = "text" if type == TEXT else "numbers"
            raise TableError(f"{self.label}: column {name} must hold {wanted}.") from None


def sample_sql(table: Table) -> str:
    """The column `sample` for a query, whether or not the table has it."""
    return "sample::VARCHAR AS sample" if "sample" in table.columns else "'' AS sample"


def only_samples(table: Table, names: Sequence[str]) -> Table:
    if "sample" not in table.columns:
        raise TableError(f"{table.label} has no column sample.")
    known = {one.name: one for one in samples_of(table, table.columns)}
    for name in names:
        if name not in known:
            hint = suggestion(name, known) or f" It has {listing(known) or 'none'}."
            raise TableError(f"{table.label} has no sample {excerpt(name)}.{hint}")
    return of_samples(table, [one for name, one in known.items() if name in names])


def of_samples(table: Table, samples: list[Sample]) -> Table:
    """A table like this one, with only these rows."""

    def scan(columns: list[str]) -> Batches:
        for sample in samples:
            yield from sample.table.batches(columns)

    return replace(table, scan=scan, parquet_files=(), samples=lambda: samples, is_sorted=False)
