"""Tables as TSV and CSV text. k-mers are written as bases, since R rounds 64-bit integers."""

import contextlib
import csv
import functools
import io
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.columns import as_text
from gfdb.core.engine import evaluate, quote_name, quote_text
from gfdb.core.errors import FormatError, GfdbError, excerpt
from gfdb.core.forks import require_polars
from gfdb.core.kmer_codes import LONGEST_SHORT_K, kmer_letters
from gfdb.core.nulls import skipping_nulls
from gfdb.core.schemas import BLOB, KMER_COLUMNS, TEXT, known_columns
from gfdb.core.table import Table
from gfdb.formats.files import CSV, TSV, format_by_suffix, read_text, shown
from gfdb.formats.grid import Layout, find_layout, line_of, read_cells
from gfdb.formats.limits import MOST_COLUMNS, too_wide

# A spreadsheet would run these as formulas, and a reader would take the last for a comment. A lone
# sign, as for a strand, is harmless; so is a number.
_FORMULA = r"'*(?:[=@\t\r\n]|[+-].|#[ #])"
_DEFUSED = f"(?s)^'({_FORMULA})"
_FORMULA_STARTS = np.frombuffer(b"'=@\t\r\n+-#", np.uint8)
_SIGNED_NUMBER = r"^[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
FEW_CELLS = 2000  # are written in less time than polars takes to load
_PLAIN_CELL, _PLAIN_FLOAT = re.compile(r'[^,\t\r\n"]+'), re.compile(r"-?\d+\.\d+")
_MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null"]
_GROUPED_BY_POINTS = r"^[+-]?[1-9]\d?\d?(\.\d{3})+(,\d*)?$"  # where commas are decimal marks
# Leading zeros and very many digits mark an identifier, which must stay text.
_WHOLE = r"[+-]?(?:0|[1-9]\d{0,17})"
_TYPES = [
    ("true|false", pa.bool_()),
    (r"[+-]?(?:0|[1-9]\d{0,18})", pa.int64()),
    (rf"(?:{_WHOLE}(?:\.\d*)?|[+-]?\.\d+)(?:e[+-]?\d+)?|[+-]?inf|nan", pa.float64()),
]


def readable(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The batch with k-mers as bases, and with lists and binary values as DuckDB prints them."""

    def column(name: str, values: pa.Array) -> pa.Array:
        if name in KMER_COLUMNS and values.type in (pa.int64(), BLOB):
            return skipping_nulls(kmer_letters, values)
        is_plain = values.type == TEXT or pa.types.is_primitive(values.type)
        if is_plain and not pa.types.is_temporal(values.type):
            return values
        return evaluate("value::VARCHAR", {"value": values})

    names = batch.schema.names
    return pa.record_batch(list(map(column, names, batch.columns, strict=True)), names)


def encode_rows(batch: pa.RecordBatch, separator: str, defuse: bool = False) -> bytes:
    """With `defuse`, no cell is a formula to a spreadsheet."""
    require_polars("writing CSV or TSV", ", or write Parquet")
    batch = readable(batch)
    columns = [
        _defuse(values) if defuse and (separator == "," or not _is_by_position(name)) else values
        for name, values in zip(batch.schema.names, batch.columns, strict=True)
    ]
    if len(batch) * len(columns) <= FEW_CELLS and (plain := _plain_rows(columns, separator)):
        return plain
    import polars as pl

    text = io.BytesIO()
    frame = pl.DataFrame([pl.Series(f"c{at}", values) for at, values in enumerate(columns)])
    frame.write_csv(text, include_header=False, separator=separator)
    return text.getvalue()


def _plain_rows(columns: list[pa.Array], separator: str) -> bytes | None:
    """None if a cell needs quotes, or is a number that Python spells unlike polars."""
    cells = []
    for values in columns:
        spelling = _PLAIN_FLOAT if values.type == pa.float64() else _PLAIN_CELL
        is_known = values.type in (TEXT, pa.float64()) or pa.types.is_integer(values.type)
        texts = [None if value is None else str(value) for value in values.to_pylist()]
        if not is_known or not all(text is None or spelling.fullmatch(text) for text in texts):
            return None
        cells.append([text or "" for text in texts])
    return "".join(f"{separator.join(row)}\n" for row in zip(*cells, strict=True)).encode()


def encode_header(names: list[str], separator: str, defuse: bool = False) -> bytes:
    text = io.StringIO()
    cells = _defuse(pa.array(names, TEXT)).to_pylist() if defuse else names
    csv.writer(text, delimiter=separator, lineterminator="\n").writerow(cells)
    return text.getvalue().encode()


def _is_by_position(column: str) -> bool:
    """In TSV, which programs read, a mark would shift these. Reading ignores a heading's case."""
    return column.lower() in ("sequence", "quality")


def _defuse(values: pa.Array) -> pa.Array:
    if values.type != TEXT:
        return values
    data, offsets = as_text(values)
    if not np.isin(data[offsets[:-1][offsets[:-1] < len(data)]], _FORMULA_STARTS).any():
        return values
    marked = pc.replace_substring_regex(values, f"(?s)^({_FORMULA})", r"'\1")
    return pc.if_else(pc.match_substring_regex(values, _SIGNED_NUMBER), values, marked)


def _is_defused(path: Path, column: str) -> bool:
    format = format_by_suffix(path)
    return format == CSV or (format == TSV and not _is_by_position(column))


def without_defusing_sql(path: Path, column: str, is_text: bool) -> str:
    """As `without_defusing`, for a column that DuckDB reads, and for its heading."""
    value = quote_name(column)
    if is_text and _is_defused(path, column):
        restored = rf"regexp_replace({value}, {quote_text(_DEFUSED)}, '\1')"
        value = f"if(starts_with({value}, ''''), {restored}, {value})"
    return f"{value} AS {quote_name(column[1:] if re.match(_DEFUSED, column) else column)}"


def without_defusing(values: pa.Array, path: Path, column: str = "") -> pa.Array:
    """Text as it was before it was written to a CSV or TSV file."""
    if not _is_defused(path, column) or not pc.any(pc.starts_with(values, "'")).as_py():
        return values
    return pc.replace_substring_regex(values, _DEFUSED, r"\1")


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
