"""The mark that keeps a spreadsheet from running a cell of a CSV or TSV file as a formula."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text
from gfdb.core.engine import quote_name, quote_text
from gfdb.core.schemas import TEXT
from gfdb.formats.files import CSV, TSV, format_by_suffix

# A spreadsheet would run these as formulas, and a reader would take the last for a comment. A lone
# sign, as for a strand, is harmless; so is a number.
_FORMULA = r"'*(?:[=@\t\r\n]|[+-].|#[ #])"
_DEFUSED = f"(?s)^'({_FORMULA})"
_FORMULA_STARTS = np.frombuffer(b"'=@\t\r\n+-#", np.uint8)
_SIGNED_NUMBER = r"^[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def is_by_position(column: str) -> bool:
    """In TSV, which programs read, a mark would shift these. Reading ignores a heading's case."""
    return column.lower() in ("sequence", "quality")


def defused(values: pa.Array) -> pa.Array:
    if values.type != TEXT:
        return values
    data, offsets = as_text(values)
    if not np.isin(data[offsets[:-1][offsets[:-1] < len(data)]], _FORMULA_STARTS).any():
        return values
    import pyarrow.compute as pc

    marked = pc.replace_substring_regex(values, f"(?s)^({_FORMULA})", r"'\1")
    return pc.if_else(pc.match_substring_regex(values, _SIGNED_NUMBER), values, marked)


def _is_defused(path: Path, column: str) -> bool:
    format = format_by_suffix(path)
    return format == CSV or (format == TSV and not is_by_position(column))


def without_defusing_sql(path: Path, column: str, is_text: bool) -> str:
    """As `without_defusing`, for a column that DuckDB reads, and for its heading."""
    value = quote_name(column)
    if is_text and _is_defused(path, column):
        restored = rf"regexp_replace({value}, {quote_text(_DEFUSED)}, '\1')"
        value = f"if(starts_with({value}, ''''), {restored}, {value})"
    return f"{value} AS {quote_name(column[1:] if re.match(_DEFUSED, column) else column)}"


def without_defusing(values: pa.Array, path: Path, column: str = "") -> pa.Array:
    """Text as it was before it was written to a CSV or TSV file."""
    import pyarrow.compute as pc

    if not _is_defused(path, column) or not pc.any(pc.starts_with(values, "'")).as_py():
        return values
    return pc.replace_substring_regex(values, _DEFUSED, r"\1")
