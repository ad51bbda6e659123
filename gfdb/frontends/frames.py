"""Between gfdb's tables and the frames that Python users hold."""

import sys
import threading
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source

from gfdb.core.errors import TableError
from gfdb.core.executor import limited, thread_count
from gfdb.core.memory import require_memory
from gfdb.core.names import ROW_NAMES
from gfdb.core.paths import is_address
from gfdb.core.schemas import plain_schema
from gfdb.core.table import Held, Table
from gfdb.store.parquet_reader import read_parquet
from gfdb.store.spill import spool
from gfdb.store.tables import table_files

# A LazyFrame that comes back unchanged is read as the table behind it, fast paths and all.
_origins: dict[int, Table] = {}
_sam_headers: dict[int, Mapping[str, str]] = {}
_spelling = threading.RLock()
ROWS_PER_BATCH = 1 << 15
LEAST_DEFERRED_ROWS = 1 << 18
BYTES_PER_HELD_ROW = 40  # two string views and a number


class _Deferred(pl.DataFrame):
    """Turns into a plain DataFrame when anything about it is first asked for.

    Until then, an operation that is given it takes the table's arrays, which are a third the size.
    """

    def __init__(self, table: Table) -> None:
        self.table = table

    def __getattribute__(self, name: str) -> Any:
        if name == "__class__":  # as isinstance asks
            return pl.DataFrame
        with _spelling:
            if table := _deferred_table(self):
                job = f"{table.label} as a frame"
                size = BYTES_PER_HELD_ROW * cast(Held, table.scan).size
                require_memory(size, job, "Query it in SQL, or write it with out=.")
                object.__setattr__(self, "__dict__", vars(_spelled(table)))
                object.__setattr__(self, "__class__", pl.DataFrame)
        return getattr(self, name)


def _deferred_table(frame: Any) -> Table | None:
    return object.__getattribute__(frame, "table") if type(frame) is _Deferred else None


def to_frame(table: Table) -> pl.DataFrame:
    is_large = isinstance(table.scan, Held) and table.scan.size >= LEAST_DEFERRED_ROWS
    return _Deferred(table) if is_large else _spelled(table)


def _spelled(table: Table) -> pl.DataFrame:
    # Batch by batch, so that the rows are never held in both layouts.
    frames = [pl.DataFrame(batch) for batch in table.batches(keep_views=True)]
    frame = pl.concat(frames, rechunk=False) if frames else pl.DataFrame(table.schema.empty_table())
    remember_headers(frame, table.sam_headers)
    return frame


def remember_headers(frame: Any, sam_headers: Mapping[str, str]) -> None:
    """This very object keeps them, though none that is made from it does."""
    if sam_headers:
        _sam_headers[id(frame)] = sam_headers
        weakref.finalize(frame, _sam_headers.pop, id(frame))


def to_lazy_frame(table: Table) -> pl.LazyFrame:
    threads = thread_count()

    def scan(
        columns: list[str] | None, predicate: pl.Expr | None, rows: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        for batch in limited(table.batches(columns or None, keep_views=True), threads):
            frame = pl.DataFrame(batch.slice(0, rows))
            yield frame if predicate is None else frame.filter(predicate)
            if rows is not None and (rows := rows - len(frame)) <= 0:
                return

    if table.parquet_files and not any(map(is_address, table.parquet_files)):
        frame = pl.scan_parquet(list(table.parquet_files), glob=False)
    else:
        frame = register_io_source(scan, schema=pl.DataFrame(table.schema.empty_table()).schema)
    _origins[id(frame)] = table
    weakref.finalize(frame, _origins.pop, id(frame))
    return frame


def scan_stored(paths: list[Path]) -> pl.LazyFrame | None:
    files = [file for path in paths for file in table_files(path)]
    return to_lazy_frame(read_parquet(files, str(paths[0]))) if files else None


def from_frame(frame: Any, label: str) -> Table:
    """A table from polars, pandas, Arrow, AnnData, a DuckDB relation or a dict of columns."""
    if id(frame) in _origins:
        return _origins[id(frame)]
    if table := _deferred_table(frame):
        return table
    return _from_rows(frame, label).with_headers(_sam_headers.get(id(frame), {}))


def _from_rows(frame: Any, label: str) -> Table:
    if isinstance(frame, pl.LazyFrame):
        return _from_lazy_frame(frame, label)
    if isinstance(frame, pl.DataFrame):
        return _from_data_frame(frame, label)
    if "anndata" in sys.modules and isinstance(frame, sys.modules["anndata"].AnnData):
        from gfdb.formats.matrix import anndata_table

        return anndata_table(frame, label)
    try:
        if (pandas := sys.modules.get("pandas")) and isinstance(
            frame, pandas.DataFrame | pandas.Series
        ):
            frame = _from_pandas(pandas.DataFrame(frame))
        if isinstance(frame, dict | pa.Table | pa.RecordBatch):
            return Table.of(frame, label=label)
        reader = pa.RecordBatchReader.from_stream(frame)
    except (TypeError, pa.ArrowException) as error:
        raise TableError(
            f"{label} must be a table or a path, not {type(frame).__name__} ({error})."
        ) from None
    return spool(
        Table.stream(reader.schema, lambda: reader, label=label)
    )  # it can be read only once


def _from_pandas(frame: Any) -> pa.Table:
    """An index that is named, or is text, gives the first columns."""
    index = frame.index
    if index.names == [None] and index.inferred_type in ("string", "categorical"):
        frame = frame.rename_axis(ROW_NAMES)
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return pa.Table.from_pandas(
        frame.reset_index(levels) if levels else frame, preserve_index=False
    )


def _from_data_frame(frame: pl.DataFrame, label: str) -> Table:
    is_wide = frame.width > 3 and all(type.is_numeric() for type in frame.dtypes[1:])
    if not (is_wide or set(frame.columns) >= {"a", "b"} or "feature" in frame.columns):
        return replace(_from_lazy_frame(frame.lazy(), label), is_cheap=True)
    # Numbers need no copy, and names that repeat are quickest to tell apart as polars holds them.
    frame = frame.with_columns((pl.selectors.categorical() | pl.selectors.enum()).cast(pl.String))
    rows = frame.to_arrow(compat_level=pl.CompatLevel.newest())
    return Table.stream(rows.schema, rows.to_batches, label=label, is_cheap=True)


def _from_lazy_frame(frame: pl.LazyFrame, label: str) -> Table:
    def scan(columns: list[str]) -> Iterator[pa.RecordBatch]:
        chosen = frame.select(pl.nth([schema.get_field_index(name) for name in columns]))
        for part in chosen.collect_batches(chunk_size=ROWS_PER_BATCH, lazy=True):
            yield from part.to_arrow().to_batches()

    schema = plain_schema(frame.clear().collect().to_arrow().schema)
    return Table(schema, scan, label)
