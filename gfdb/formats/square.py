"""Distances as a square, or a triangle, with a row and a column for each item."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.columns import from_numbers
from gfdb.core.declaration import operation
from gfdb.core.errors import FormatError, StoreError, TableError, excerpt, listing
from gfdb.core.names import name_order
from gfdb.core.pairs import Distances, distances_table, is_distances, load_distances
from gfdb.core.parameters import Paths, Takes
from gfdb.core.schemas import BLOB, TEXT
from gfdb.core.table import Table
from gfdb.core.wide_tables import LONG_COLUMNS
from gfdb.formats.files import CSV, PHYLIP, TSV, find_files, format_of, opened, read_text, shown
from gfdb.kernels.arrays import Flags, Floats

ROUNDING = 1e-6  # by which the two halves may differ
_MASH_LINE = r"(?P<a>[^\t\n]+)\t(?P<b>[^\t\n]+)\t(?P<distance>[^\t\n]*)\t[^\t\n]*\t\d+/\d+\s*"


@operation(lazy=True)
def read_distances(source: Paths) -> Table:
    """Read distances from a PHYLIP file, or from a square table in TSV or CSV.

    Either may hold just the lower or the upper triangle. A table with the columns `a`, `b` and
    `distance` does as well, or the output of `mash dist`. Every pair must have one distance, of 0
    or more.

    Args:
        source: A file, or `-` for standard input; plain or compressed.

    Example:
        read_distances('taxa.phy')
    """
    return distances_in(find_files(source, [PHYLIP, TSV, CSV]))


@operation()
def square_distances(distances: Annotated[Table, Takes(("distances",))]) -> Table:
    """Lay distances out as a square, with a row and a column for each `item`.

    Written to `.tsv` or `.csv`, it is what R and spreadsheets take.

    Args:
        distances: A distances table.

    Example:
        square_distances(pairs)
    """
    loaded = as_square(distances) or load_distances(distances)
    names = loaded.names.to_pylist()
    if not names:
        raise TableError(f"{distances.label} holds no distances.")
    if "item" in names:
        raise TableError(f"{distances.label} has an item named 'item', as the first column is.")
    columns = dict(zip(names, map(from_numbers, loaded.square()), strict=True))
    return Table.of({"item": loaded.names} | columns)


def distances_in(files: list[Path]) -> Table:
    from gfdb.formats.inputs import open_files
    from gfdb.formats.phylip import is_phylip, read_phylip

    if len(files) > 1:
        raise StoreError(f"distances come from one file, not {listing(map(shown, files), 3)}.")
    [path], format = files, format_of(files[0])
    if format not in (PHYLIP, TSV, CSV):
        found = load_distances(open_files(format, files, shown(path)))
    elif is_phylip(text := read_text(path)) or (format == PHYLIP and path.suffix != ".dist"):
        found = read_phylip(text, shown(path))
    else:
        found = _read_mash(text, shown(path)) if is_mash(path) else _read_table(text, path)
    return replace(distances_table(found), label=shown(path))


def is_mash(path: Path) -> bool:
    """Whether a file starts as the output of `mash dist` does, which has no header."""
    with opened(path) as (stream, _):
        return bool(re.match(_MASH_LINE.encode(), stream.read(1 << 14).lstrip()))


def _read_mash(text: str, label: str) -> Distances:
    lines = pc.split_pattern(pa.array([text], TEXT), "\n").values
    rows = pc.extract_regex(lines, f"^{_MASH_LINE}$")
    is_filled = pc.not_equal(pc.utf8_trim_whitespace(lines), "")
    if (at := pc.index(pc.and_(rows.is_null(), is_filled), True).as_py()) >= 0:
        line = excerpt(lines[at].as_py())
        raise FormatError(f"{label}, line {at + 1}: {line} lacks the five fields of mash dist.")
    a, b, values = rows.drop_null().flatten()
    columns = {"a": a, "b": b, "distance": from_numbers(as_numbers(values))}
    return load_distances(Table.of(columns, label=label))


def _read_table(text: str, path: Path) -> Distances:
    from gfdb.formats.defusing import without_defusing
    from gfdb.formats.delimited import read_delimited
    from gfdb.formats.grid import find_layout, read_cells

    layout, label = find_layout(text, path), shown(path)
    if {"a", "b", "distance"} <= {name.lower() for name in layout.names} and layout.names[0]:
        table = read_delimited(path)
        if is_distances(table := table.rename({name: name.lower() for name in table.columns})):
            return load_distances(replace(table, label=label))
    numbers = [str(number) for number in range(len(layout.names))]
    cells = read_cells(text, layout._replace(names=numbers), path)
    columns = [pc.utf8_trim_whitespace(column).fill_null("") for column in cells.columns]
    texts = pa.chunked_array(
        [part for own in columns for part in own.chunks], TEXT
    ).combine_chunks()
    is_filled = np.asarray(pc.not_equal(texts, "")).reshape(len(columns), -1)
    rows = np.flatnonzero(is_filled.any(axis=0))
    across = [at for at, name in enumerate(layout.names) if at and (name or is_filled[at].any())]
    headers = without_defusing(pa.array([layout.names[at] for at in across], TEXT), path)
    names = without_defusing(texts.take(from_numbers(rows)), path)

    def place(row: int) -> str:
        lines = text.split("\n")[layout.header_line :]
        filled = [at for at, line in enumerate(lines) if line.strip(f" \t{layout.separator}")]
        return f"{label}, line {layout.header_line + 1 + filled[min(row, len(filled) - 1)]}"

    order = _column_order(names, headers, label)
    chosen = (np.take(across, order) * len(cells) + rows[:, None]).ravel()
    values = as_numbers(texts.take(from_numbers(chosen))).reshape(len(rows), -1)
    return from_square(names, values, is_filled.ravel()[chosen].reshape(values.shape), place, label)


def _column_order(names: pa.Array, headers: pa.Array, label: str) -> list[int]:
    """Where each row's own column is. R rewrites names in headers, as `1a-b` to `X1a.b`."""
    rows, columns = names.to_pylist(), headers.to_pylist()
    if sorted(rows) == sorted(columns) and rows:
        places = {name: at for at, name in enumerate(columns)}
        return [places[name] for name in rows]
    plain = [[re.sub(r"^x+|\W", "", name.lower()) for name in side] for side in (rows, columns)]
    if plain[0] == plain[1] and rows:
        return list(range(len(rows)))
    odd = listing(map(excerpt, sorted(set(rows) ^ set(columns))), 3)
    raise FormatError(
        f"{label} is no square table of distances: it has {len(rows)} rows and {len(columns)} "
        f"columns of them{odd and f', and only one side has {odd}'}."
    )


def as_numbers(cells: pa.Array) -> Floats:
    """NaN for whatever is no number."""
    try:
        return np.array(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        cells = pc.replace_substring(cells, ",", ".")
        is_number = pc.match_substring_regex(cells, r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$")
        return np.array(pc.if_else(is_number, cells, "nan").cast(pa.float64()))


def from_square(
    names: pa.Array, values: Floats, is_given: Flags, place: Callable[[int], str], label: str
) -> Distances:
    """A cell that is not given is taken from its mirror image. `place` says where a row is."""

    def refuse(faults: Flags, fault: Callable[[int, int], str]) -> None:
        if faults.any():
            row, column = divmod(int(faults.argmax()), len(names))
            a, b = (excerpt(names[at].as_py()) for at in (row, column))
            raise FormatError(f"{place(row)}: the distance of {a} and {b} {fault(row, column)}.")

    firsts = np.asarray(pc.index_in(names, names))
    for row in np.flatnonzero(firsts != np.arange(len(names)))[:1]:
        raise FormatError(f"{place(row)}: the name {excerpt(names[row].as_py())} is repeated.")
    is_own = np.eye(len(names), dtype=np.bool_)
    is_given = is_given & ~(is_own & np.isnan(values))  # as a dash or NA
    is_unknown = np.isnan(values) | ~is_given
    if np.tril(is_unknown, -1).sum() == (half := len(names) * (len(names) - 1) // 2):
        is_given = np.triu(is_given)
    elif np.triu(is_unknown, 1).sum() == half:
        is_given = np.tril(is_given)
    refuse(is_given & np.isnan(values), lambda *_: "is not a number")
    refuse(~(is_given | is_given.T | is_own), lambda *_: "is missing")
    refuse(
        is_given & is_own & (abs(values) > ROUNDING),
        lambda *at: f"is {values[at]:g}, not 0; give distances, not similarities",
    )
    values = np.where(is_own, 0, np.where(is_given, values, values.T))
    refuse(
        ~(values >= 0) | np.isinf(values),
        lambda *at: f"is {values[at]:g}; it must be finite, and 0 or more",
    )
    refuse(
        np.tril(abs(values - values.T) > ROUNDING * values),
        lambda a, b: f"is {values[a, b]:g} here, and {values[b, a]:g} the other way round",
    )
    order = name_order(names)
    rows = [np.maximum(values[row], values[:, row])[order[at:]] for at, row in enumerate(order, 1)]
    return Distances(names.take(from_numbers(order)), np.concatenate([[], *rows]) + 0.0, label)


def as_square(table: Table) -> Distances | None:
    """The distances of a table whose columns are named after its rows, with 0 on the diagonal."""

    def numbers(column: pa.Array) -> Floats:
        """A triangle has an empty column, and a dash on the diagonal makes text of any."""
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            return np.array(column.cast(pa.float64(), safe=False))
        return as_numbers(column.cast(TEXT))

    types = table.schema.types[1:]
    is_long = is_distances(table) or {*LONG_COLUMNS} <= {*table.columns}
    is_embedding = "axis_1" in table.columns
    if is_long or is_embedding or len(types) < 2 or any(map(pa.types.is_nested, types)):
        return None
    table = table.with_text(*(field.name for field in table.schema if field.type == BLOB))
    first = table.select(table.columns[0]).collect()[0].combine_chunks()
    if len(first) != len(types) or first.null_count or pa.types.is_nested(first.type):
        return None
    names = first.cast(TEXT)
    # A column that is named like one of gfdb's own has lost its capitals.
    headers = {name.lower(): name for name in table.columns[1:]} | {n: n for n in table.columns[1:]}
    own = [headers.get(name, headers.get(name.lower())) for name in names.to_pylist()]
    if set(own) != set(table.columns[1:]):
        return None
    rows = table.collect()
    names = rows[0].combine_chunks().cast(TEXT)
    values = np.stack([numbers(rows[name].combine_chunks()) for name in own], 1)
    if (abs(values.diagonal()) > ROUNDING).any():
        return None
    return from_square(names, values, ~np.isnan(values), lambda _: table.label, table.label)
