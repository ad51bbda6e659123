"""Reads TSV and CSV files, and gives their columns types."""

import contextlib
import functools
import re
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.engine import evaluate
from gfdb.core.errors import FormatError, GfdbError, excerpt
from gfdb.core.kmer_codes import LONGEST_SHORT_K
from gfdb.core.schemas import KMER_COLUMNS, TEXT, known_columns
from gfdb.core.table import Table
from gfdb.formats.defusing import without_defusing
from gfdb.formats.files import read_text, shown
from gfdb.formats.grid import Layout, find_layout, line_of, read_cells
from gfdb.formats.limits import MOST_COLUMNS, too_wide

_MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null"]
_GROUPED_BY_POINTS = r"^[+-]?[1-9]\d?\d?(\.\d{3})+(,\d*)?$"  # where commas are decimal marks
# Leading zeros and very many digits mark an identifier, which must stay text.
_WHOLE = r"[+-]?(?:0|[1-9]\d{0,17})"
_TYPES = [
    ("true|false", pa.bool_()),
    (r"[+-]?(?:0|[1-9]\d{0,18})", pa.int64()),
    (rf"(?:{_WHOLE}(?:\.\d*)?|[+-]?\.\d+)(?:e[+-]?\d+)?|[+-]?inf|nan", pa.float64()),
]


def read_delimited(path: Path) -> Table:
    """A table with a header, or a list of sequences."""
    text = read_text(path)
    layout = find_layout(text, path)
    if len(layout.names) == 1 and re.match(r'"[^"\n]*" "', text):  # as R's write.table writes
        layout = find_layout(text, path, " ")
    if len(layout.names) == 1 and re.fullmatch("[ACGTUN]{4,}", layout.names[0].upper()):
        layout = layout._replace(header_line=layout.header_line - 1, names=["sequence"])
    check_width(layout, path)
    return typed_table(read_cells(text, layout, path), text, layout, path)


def check_width(layout: Layout, path: Path) -> None:
    if len(layout.names) > MOST_COLUMNS:
        raise too_wide(shown(path), MOST_COLUMNS, " If it is a matrix, use read_matrix.")


def typed_table(
    cells: pa.Table, text: str, layout: Layout, path: Path, texts: Sequence[str] = ()
) -> Table:
    """The filled rows of a file's cells. The columns `texts` stay text, whatever they hold."""
    cells = cells.filter(functools.reduce(pc.or_, (column.is_valid() for column in cells.columns)))
    if layout.names[1:] and not layout.names[-1] and cells.columns[-1].null_count == len(cells):
        cells = cells.remove_column(cells.num_columns - 1)  # the lines end in a separator
    headings = without_defusing(pa.array(cells.column_names, TEXT), path).to_pylist()
    names = [name.lower() if name.lower() in known_columns() else name for name in headings]
    columns = []
    for name, given, values in zip(names, cells.column_names, cells.columns, strict=True):
        values = without_defusing(values, path, name)
        if given in texts:
            columns.append(pc.utf8_trim(values, " "))
            continue
        try:
            columns.append(_typed(name, values.combine_chunks(), layout.separator))
        except _UnfitCellError as error:
            cell = error.args[0]
            place = f"{shown(path)}, line {line_of(text, cell)}"
            raise FormatError(
                f"{place}: column {name} needs a number, not {excerpt(cell)}."
            ) from None
        except GfdbError as error:
            raise FormatError(f"{shown(path)}, column {name}: {error}") from None
    return Table.of(pa.table(columns, names), label=shown(path))


class _UnfitCellError(Exception):
    pass


def _typed(name: str, values: pa.Array, separator: str) -> pa.Array:
    """A column is text if the schemas say so, or unless all its cells are of another type."""
    known, trimmed = known_columns().get(name), pc.utf8_trim(values, " ")
    if name in KMER_COLUMNS:
        is_long = (pc.max(pc.binary_length(trimmed)).as_py() or 0) > LONGEST_SHORT_K
        macro = f"long_kmer(bases, {name == 'kmer'})" if is_long else f"{name}(bases)"
        return evaluate(macro, {"bases": trimmed})
    if known and known.type == "text":
        return values if name == "comment" else trimmed
    numbers = pc.if_else(pc.is_in(trimmed, pa.array(_MISSING, TEXT)), None, trimmed)
    if separator == ";" and pc.any(pc.match_substring(numbers, ",")).as_py():
        is_grouped = pc.match_substring_regex(numbers, _GROUPED_BY_POINTS)
        numbers = pc.if_else(is_grouped, pc.replace_substring(numbers, ".", ""), numbers)
        numbers = pc.replace_substring(numbers, ",", ".")
    for pattern, type in _TYPES:
        fits = pc.match_substring_regex(numbers, f"^(?:{pattern})$", ignore_case=True)
        is_allowed = not known or type != pa.bool_() or known.type == "bool"
        if pc.all(fits, min_count=0 if known else 1).as_py() and is_allowed:
            with contextlib.suppress(pa.ArrowInvalid):  # 19 digits may be too many
                return pc.utf8_ltrim(numbers, "+").cast(type)
    if known and not known.is_everyday:
        raise _UnfitCellError(values[pc.index(fits, False).as_py()].as_py())
    return values
