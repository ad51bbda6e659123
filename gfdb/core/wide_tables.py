"""Which columns of a wide table are names and which are values, and the values as an array."""

import re
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_numbers
from gfdb.core.errors import TableError, listing, suggestion
from gfdb.core.executor import for_each
from gfdb.core.memory import empty
from gfdb.core.names import (
    ANY_HEADING,
    FEATURE_HEADING,
    SAMPLE_HEADING,
    name_order,
    numbered,
    refuse_repeats,
)
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.kernels.arrays import Floats, Ints

CELLS_PER_COPY = 1 << 20
LEAST_WIDE_ROWS = 256  # in a batch, since each of its columns costs time too
LONG_COLUMNS = ("sample", "feature", "value")
_AXIS = re.compile(r"axis_\d+")


def wide_values(
    table: Table, rows: str | None, columns: Sequence[str] | None
) -> tuple[pa.Array, pa.Array, Floats]:
    """The samples and the features, each in `name_order`, and a row of values for each sample."""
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
    by_row, by_column = names.take(from_numbers(down)), headers.take(from_numbers(across))
    items, features = (by_row, by_column) if lie == "samples" else (by_column, by_row)
    values = empty(len(items) * len(features), np.float64).reshape(len(items), len(features))
    ordered = [chosen[at] for at in across]
    _fill_rows(values if lie == "samples" else values.T, np.argsort(down), held, ordered)
    return items, features, values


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
