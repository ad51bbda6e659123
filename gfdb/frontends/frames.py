"""Between gfdb's tables and the frames that Python users hold.

A DataFrame goes in and out without polars' own threads, which a forked process has lost.
"""

import functools
import os
import sys
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Any, cast

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source

from gfdb.core.errors import TableError
from gfdb.core.executor import limited, parallel_map, thread_count
from gfdb.core.forks import require_polars
from gfdb.core.memory import require_memory
from gfdb.core.names import ROW_NAMES
from gfdb.core.paths import is_address
from gfdb.core.schemas import plain_schema
from gfdb.core.table import Held, Table
from gfdb.store.folder import is_part
from gfdb.store.parquet_reader import read_parquet
from gfdb.store.spill import spool
from gfdb.store.tables import table_files

_origins: dict[int, Table] = {}
_sam_headers: dict[int, Mapping[str, str]] = {}
_results: set[int] = set()  # the DataFrames that gfdb made
_spelling = threading.RLock()
ROWS_PER_BATCH = 1 << 15
LEAST_DEFERRED_ROWS = 1 << 18
BYTES_PER_HELD_ROW = 40  # two string views and a number


def _new_lock() -> None:
    global _spelling
    _spelling = threading.RLock()


os.register_at_fork(after_in_child=_new_lock)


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
    frame = _Deferred(table) if is_large else _spelled(table)
    _results.add(id(frame))
    weakref.finalize(frame, _results.discard, id(frame))
    return frame


def _spelled(table: Table) -> pl.DataFrame:
    # Batch by batch, so that the rows are never held in both layouts.
    frames = list(parallel_map(pl.DataFrame, table.batches(keep_views=True)))
    first, *others = frames or [pl.DataFrame(pa.RecordBatch.from_pylist([], table.schema))]
    frame = functools.reduce(lambda above, below: above.vstack(below, in_place=True), others, first)
    remember_headers(frame, table.sam_headers)
    return frame


def _for_another_process(frame: pl.DataFrame) -> Any:
    """How multiprocessing sends a result: polars' own way needs its threads."""
    if id(frame) not in _results:
        return frame.__reduce_ex__(2)
    return _received, (_as_arrow(frame), _sam_headers.get(id(frame), {}))


def _received(rows: pa.Table, sam_headers: Mapping[str, str]) -> pl.DataFrame:
    return to_frame(Table.of(rows, sam_headers=sam_headers))


ForkingPickler.register(pl.DataFrame, _for_another_process)
ForkingPickler.register(_Deferred, _for_another_process)


def remember_headers(frame: Any, sam_headers: Mapping[str, str]) -> None:
    """This very object keeps them, though none that is made from it does."""
    if sam_headers:
        _sam_headers[id(frame)] = sam_headers
        weakref.finalize(frame, _sam_headers.pop, id(frame))


def remember_origin(frame: Any, table: Table) -> weakref.finalize[..., Any]:
    """If this very object comes back, it is read as the table behind it, fast paths and all.

    Calling the result ends that.
    """
    _origins[id(frame)] = table
    return weakref.finalize(frame, _origins.pop, id(frame))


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

    if table.parquet_files and not is_address(table.parquet_files[0]):
        frame = _scan_files(table.parquet_files)
    else:
        frame = register_io_source(scan, schema=pl.Schema(table.schema))
    remember_origin(frame, table)
    return frame


def _scan_files(paths: Sequence[str]) -> pl.LazyFrame:
    if paths[1:] or is_part(Path(paths[0]).name):  # a part's name is never used again
        return pl.scan_parquet(list(paths), glob=False)
    # polars keeps the footer, and would read a replacement by it. An open file stays as it is.
    with Path(paths[0]).open("rb") as file:
        return pl.scan_parquet(file)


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


def _as_arrow(frame: pl.DataFrame, keep_views: bool = False) -> pa.Table:
    coded = pl.Categorical | pl.Enum
    series = (one.cast(pl.String) if isinstance(one.dtype, coded) else one for one in frame)
    return pa.table(
        list(map(pa.chunked_array if keep_views else pl.Series.to_arrow, series)), frame.columns
    )


def _from_data_frame(frame: pl.DataFrame, label: str) -> Table:
    is_wide = frame.width > 3 and all(type.is_numeric() for type in frame.dtypes[1:])
    if is_wide or set(frame.columns) >= {"a", "b"} or "feature" in frame.columns:
        # Numbers need no copy, and names that repeat are quickest to tell apart as polars has them.
        return Table.of(_as_arrow(frame, keep_views=True), label=label)
    by_name = {series.name: series for series in frame.get_columns()}
    height = frame.height

    def scan(columns: list[str]) -> Iterator[pa.RecordBatch]:
        def part(start: int) -> list[pa.RecordBatch]:
            chosen = [by_name[name].slice(start, ROWS_PER_BATCH) for name in columns]
            return list(_as_arrow(pl.DataFrame(chosen)).to_batches())

        for batches in parallel_map(part, range(0, height, ROWS_PER_BATCH)):
            yield from batches

    return Table(plain_schema(_as_arrow(frame.clear()).schema), scan, label, is_cheap=True)


def _from_lazy_frame(frame: pl.LazyFrame, label: str) -> Table:
    require_polars(f"{label}, a LazyFrame,", ", or give a path or a DataFrame")

    def scan(columns: list[str]) -> Iterator[pa.RecordBatch]:
        chosen = frame.select(pl.nth([schema.get_field_index(name) for name in columns]))
        for part in chosen.collect_batches(chunk_size=ROWS_PER_BATCH, lazy=True):
            yield from part.to_arrow().to_batches()

    schema = plain_schema(frame.clear().collect().to_arrow().schema)
    return Table(schema, scan, label)
