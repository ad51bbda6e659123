"""One call of a scalar function on Arrow columns, whichever interface it came through."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from gfdb.core.declaration import Declaration
from gfdb.core.errors import TableError
from gfdb.core.executor import thread_limit
from gfdb.core.nulls import skipping_nulls
from gfdb.core.schemas import TEXT, plain_type


def apply_scalar(
    declaration: Declaration, columns: Sequence[Any], options: Mapping[str, Any]
) -> pa.Array:
    """Every column must have the type of one of the function's overloads."""
    arrays = [_conform(declaration, column) for column in columns]
    with thread_limit(1):  # DuckDB and polars share out the batches themselves
        return skipping_nulls(functools.partial(declaration.function, **options), *arrays)


def _conform(declaration: Declaration, column: Any) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if (given := column.type) in declaration.overloads:
        return column
    given = plain_type(given)
    for wanted in declaration.overloads:
        is_number = pa.types.is_integer(given) and pa.types.is_primitive(wanted)
        if (
            given in (wanted, pa.null())
            or is_number
            or (pa.types.is_floating(given) and wanted == pa.float64())
        ):
            return column.cast(wanted, safe=False)
    wanted = " or ".join("text" if one == TEXT else str(one) for one in declaration.overloads)
    raise TableError(f"{declaration.name} takes {wanted}, not {given}.")
