"""Operations and scalars as the functions of the `gfdb` module."""

import collections
import copyreg
import functools
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl
import pyarrow as pa

from gfdb.core.declaration import Declaration
from gfdb.core.errors import OptionError, log
from gfdb.core.executor import parallel_map, thread_count, thread_limit
from gfdb.core.matrices import Rows, load_matrix
from gfdb.core.parameters import Takes
from gfdb.core.table import Table
from gfdb.formats.conversion import Outcome, convert_paths, with_reference
from gfdb.formats.files import PARQUET
from gfdb.formats.outputs import write_table
from gfdb.formats.targets import Target
from gfdb.frontends.calls import (
    as_paths,
    as_table,
    call,
    check_threads,
    cluster_for,
    result_targets,
    with_usual_names,
)
from gfdb.frontends.frames import scan_stored, to_frame, to_lazy_frame
from gfdb.frontends.scalars import apply_scalar
from gfdb.store.provenance import Provenance

PathLike = str | os.PathLike[str]

PIECES_PER_THREAD, LEAST_SHARED_BYTES = 4, 1 << 16
_COMMON_OPTIONS = {"out": None, "overwrite": False, "threads": None}


def python_function(declaration: Declaration) -> Callable[..., Any]:
    function = (_scalar if declaration.overloads else _operation)(declaration)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(declaration.function).parameters.values()
    ]
    if not declaration.overloads:
        common = _COMMON_OPTIONS | ({"scheduler": None} if declaration.spreads else {})
        parameters += [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
            for name, default in common.items()
        ]
    function.__name__ = function.__qualname__ = declaration.name
    function.__module__, function.__doc__ = "gfdb", declaration.function.__doc__
    function.__dict__["__signature__"] = inspect.Signature(parameters)
    return function


def _operation(declaration: Declaration) -> Callable[..., Any]:
    names = declaration.result_names

    def function(
        *positional: Any,
        out: PathLike | None = None,
        overwrite: bool = False,
        threads: int | None = None,
        **named: Any,
    ) -> Any:
        scheduler = named.pop("scheduler", None) if declaration.spreads else None
        target = None if out is None else Target(os.fspath(out))
        targets = result_targets(target, names, overwrite) if target else []
        frames: list[Any]
        with (
            thread_limit(check_threads(threads)),
            cluster_for(scheduler, target, threads) as workers,
        ):
            made = call(declaration, positional, named, workers)
            tables = list(made.results.values())
            if not target:
                frames = list(map(to_lazy_frame if declaration.lazy else to_frame, tables))
            else:
                if workers:  # whose files will be gone when an export's frame is read
                    again = functools.partial(call, declaration, positional, named)
                    tables = [Table.stream(made.first.schema, lambda: again().first.batches())]
                written = zip(targets, made.write(target, overwrite), tables, strict=True)
                frames = [
                    scan_stored(paths) if paths and one.format == PARQUET else to_lazy_frame(table)
                    for one, paths, table in written
                ]
        return _several(declaration.name, names, frames) if names else frames[0]

    return function


def _several(operation: str, names: tuple[str, ...], frames: Sequence[Any]) -> Any:
    return _result_type(operation, names)(*frames)


@functools.cache
def _result_type(operation: str, names: tuple[str, ...]) -> Any:
    def reduced(results: Sequence[Any]) -> Any:
        """No module has this class for pickle to find."""
        return _several, (operation, names, tuple(results))

    several = collections.namedtuple(f"{operation}_result", names)  # type: ignore[misc]
    copyreg.pickle(several, reduced)
    return several


def _scalar(declaration: Declaration) -> Callable[..., Any]:
    def function(*positional: Any, **named: Any) -> Any:
        options = declaration.bind(positional, named)
        values = [options.pop(name) for name in declaration.column_names]

        def on_series(series: Sequence[pl.Series]) -> pl.Series:
            rows = 0 if 0 in map(len, series) else max(map(len, series))
            arrays = [
                (one if len(one) == rows else one.new_from_index(0, rows)).to_arrow()
                for one in series
            ]
            return pl.Series(series[0].name, apply_scalar(declaration, arrays, options))

        if any(isinstance(value, pl.Expr) for value in values):
            expressions = [
                value if isinstance(value, pl.Expr) else pl.lit(value) for value in values
            ]
            return pl.map_batches(
                expressions, on_series, _polars_type(declaration), is_elementwise=True
            )
        if all(map(_is_single, values)):
            arrays = [pa.array([value]) for value in values]
            return apply_scalar(declaration, arrays, options)[0].as_py()
        series = [pl.Series([value] if _is_single(value) else value) for value in values]
        if (
            len(
                {
                    len(one)
                    for one, value in zip(series, values, strict=True)
                    if not _is_single(value)
                }
            )
            > 1
        ):
            raise OptionError(f"{declaration.name}: the columns differ in length.")
        # In pieces on all threads, as DuckDB and polars would run it.
        rows = max(map(len, series))
        step = rows // (PIECES_PER_THREAD * thread_count()) + 1
        if sum(one.estimated_size() for one in series) < LEAST_SHARED_BYTES:
            return on_series(series)
        pieces = (
            [one[at : at + step] if len(one) == rows else one for one in series]
            for at in range(0, rows, step)
        )
        return pl.concat(parallel_map(on_series, pieces))

    return function


def _is_single(value: Any) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__len__")


def _polars_type(declaration: Declaration) -> Any:
    return pl.Series(pa.array([], declaration.result_type)).dtype


def convert(
    source: Any = (),
    out: PathLike | None = None,
    *,
    overwrite: bool = False,
    threads: int | None = None,
    scheduler: Any = None,
    **options: Any,
) -> pl.LazyFrame | None:
    """Convert files of any readable format, or a frame, to any fitting writable format.

    Into a folder, FASTQ, FASTA and SAM are committed sample by sample: if some fail, `BatchError`
    is raised after the others are done, and a rerun does only what is missing or changed.

    Args:
        source: Files, globs or folders; or a table of any kind.
        out: A folder, or a file whose suffix names the format. `{column}` splits it.
        overwrite: Replace what is there.
        threads: How many threads to use; by default, all cores.
        scheduler: A Dask scheduler's address, or a client, whose workers are to convert files.
        options: `sheet`, `sample`, `interleaved` and `quality_encoding`, as for `read_fastq`;
            `reference`, to read CRAM, or to export mappings that have lost their SAM header;
            those of `read_matrix`.

    Returns:
        The table, if it was stored as Parquet.
    """
    if out is None:
        raise OptionError("convert needs out, the path to write.")
    target = Target(os.fspath(out))
    with thread_limit(check_threads(threads)), cluster_for(scheduler, target, threads) as workers:
        if options.get("reference") is not None:
            options["reference"] = as_table(
                options["reference"], Takes(("sequences",)), "reference"
            )
        if (sources := as_paths(source)) is not None:
            written = convert_paths(sources, target, options, overwrite, _log_outcome, workers)
        else:
            table = with_reference(as_table(source, Takes(), "the table"), options.get("reference"))
            written = write_table(table, target, Provenance("convert"), overwrite)
        return scan_stored(written) if target.format == PARQUET else None


def to_anndata(
    matrix: Any,
    *,
    obs: Any = None,
    var: Any = None,
    obsm: Mapping[str, Any] | None = None,
    rows: Rows = None,
) -> Any:
    """Make an AnnData object of a matrix. It needs the extra `anndata`.

    Args:
        matrix: A matrix of any form, or a path.
        obs: A sample sheet or clusters, matched to the samples by name.
        var: Likewise, a table of the features.
        obsm: Embeddings of the samples by name, as `{"X_pca": scores}`.
        rows: What a wide table's rows are, if its first column does not say.
    """
    from gfdb.formats.anndata_objects import annotated_anndata

    def table(value: Any, name: str, *kinds: str) -> Table:
        return with_usual_names(as_table(value, Takes(kinds), f"the table {name}"))

    return annotated_anndata(
        load_matrix(table(matrix, "matrix", "matrix", "embedding"), rows),
        None if obs is None else table(obs, "obs", "clusters"),
        None if var is None else table(var, "var", "clusters"),
        {name: load_matrix(table(one, name, "embedding")) for name, one in (obsm or {}).items()},
    )


def _log_outcome(outcome: Outcome) -> None:
    log.info(str(outcome))
