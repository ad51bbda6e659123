"""Delimited text as columns of text: finds the separator and the header below any titles."""

import csv
import itertools
import re
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.csv

from gfdb.core.errors import FormatError, excerpt
from gfdb.core.names import ROW_NAMES
from gfdb.core.schemas import TEXT
from gfdb.formats.files import CSV, TSV, format_by_suffix, shown
from gfdb.formats.limits import LONGEST_LINE, MOST_MATRIX_COLUMNS, too_long, too_wide

HEAD_ROWS = 50
HEAD_LETTERS = 1 << 17  # the csv module's limit on one cell
_NUMBER = re.compile(r"\s*[+-]?\d+([.,]\d*)?\s*")


class Layout(NamedTuple):
    header_line: int
    separator: str
    names: list[str]


def find_layout(
    text: str, path: Path, separators: str = "\t,;", numbers_may_head: bool = False
) -> Layout:
    """No line that could be data is ever taken for a title."""
    format = format_by_suffix(path)
    usual = "," if format == CSV else "\t" if format == TSV else None
    lines = [line[0] for line in itertools.islice(re.finditer(r".+\n?|\n", text), HEAD_ROWS)]
    for number, line in enumerate(lines, 1):
        if max(map(line.count, separators)) >= MOST_MATRIX_COLUMNS:
            raise too_wide(f"{shown(path)}, line {number}", MOST_MATRIX_COLUMNS)
    layouts = filter(None, (_layout(lines, one, usual, numbers_may_head) for one in separators))
    # A separator that occurs only within cells may fit the rows, but not the header too.
    best = min(
        layouts,
        key=lambda one: (
            len(one.names) == 1,
            one.header_line,
            one.separator != usual,
            -len(one.names),
        ),
        default=None,
    )
    if not best or "\0" in lines[0]:
        raise FormatError(
            f"{shown(path)} is not a table: it has no header line that fits its rows."
        )
    return best


def _layout(
    lines: list[str], separator: str, usual: str | None, numbers_may_head: bool
) -> Layout | None:
    rows = [_split(line, separator) for line in _with_whole_header(lines, separator)]
    filled = [sum(1 for cell in row if cell.strip()) for row in rows]
    has_bare_title = False
    for number, row in enumerate(rows):
        below = next((len(rows[at]) for at in range(number + 1, len(rows)) if filled[at]), 0)
        is_set_off = filled[number + 1 : number + 2] == [0] and below != len(row)
        if not filled[number] or row[0].startswith(("# ", "##")) or (is_set_off and below):
            continue
        if filled[number] == 1 and max(filled[number:]) > 1 and (len(row) != 2 or row[0]):
            has_bare_title = True
            continue
        names = [cell.strip() for cell in row]
        if below == len(row) + 1:  # R leaves the corner out, or the rows end in a separator
            has_last = any("".join(other[len(row) :]).strip() for other in rows[number + 1 :])
            names = [ROW_NAMES, *names] if has_last else [*names, ""]
        is_foreign = usual == "\t" and separator != usual
        could_be_data = not numbers_may_head and any(map(_NUMBER.fullmatch, names))
        if has_bare_title and (is_foreign or could_be_data):
            return None
        if len(names) == 1 and usual not in (None, separator):
            return None
        return Layout(number + 1, separator, names)
    return None


def _with_whole_header(lines: list[str], separator: str) -> list[str]:
    """A first row that has line breaks within quotes takes the place of its last line."""
    if not lines or not lines[0].count('"') % 2:
        return lines
    cell = _cell_pattern(separator)
    row = re.match(rf"(?:{cell}{separator})*+{cell}\n", "".join(lines))
    count = row[0].count("\n") if row else 0
    return [*[""] * (count - 1), row[0], *lines[count:]] if row else lines


def _split(line: str, separator: str) -> list[str]:
    """A header of very many samples is longer than any one cell may be."""
    try:
        return next(csv.reader([line], delimiter=separator), [])
    except csv.Error:
        return next(csv.reader([line[:HEAD_LETTERS]], delimiter=separator), [])


def read_cells(text: str, layout: Layout, path: Path, first_line: int = 1) -> pa.Table:
    """Every cell below the header as text, or as NULL if it is empty."""
    names = [name or f"column_{number}" for number, name in enumerate(layout.names, 1)]
    body = "".join(text.split("\n", layout.header_line)[layout.header_line :]) + "\n"
    if len(body) > LONGEST_LINE and (found := _long_line(body)) is not None:
        line = first_line + layout.header_line + body.count("\n", 0, found)
        raise too_long(f"{shown(path)}, line {line}", "the line", LONGEST_LINE)
    uneven: list[Any] = []

    def skip_if_empty(row: Any) -> str:
        if not uneven and row.text.strip(f" \t{layout.separator}"):
            uneven.append(row)
        return "skip"

    cells = pyarrow.csv.read_csv(
        pa.BufferReader(body.encode()),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 28),
        pyarrow.csv.ParseOptions(
            delimiter=layout.separator,
            quote_char=_has_sound_quotes(body, layout.separator) and '"',
            newlines_in_values=True,
            invalid_row_handler=skip_if_empty,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, TEXT),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    for row in uneven[:1]:
        line = first_line - 1 + line_of(f"\n{text}\n", f"\n{row.text}\n")
        raise FormatError(
            f"{shown(path)}, line {line}: {excerpt(row.text)} has "
            f"{row.actual_columns} cells, and the header {row.expected_columns}."
        )
    return cells


def _long_line(text: str) -> int | None:
    """Where the first line over the limit starts. The text ends in a newline."""
    at = 0
    while (end := text.rfind("\n", at, at + LONGEST_LINE + 1)) >= 0:
        at = end + 1
    return at if at < len(text) else None


def line_of(text: str, piece: str) -> int:
    """The first line that holds some text."""
    return text.count("\n", 0, max(text.find(piece), 0)) + 1


def _has_sound_quotes(body: str, separator: str) -> bool:
    """False if a quote is part of a cell, as in `"5 end`, and would swallow the rows after it."""
    cell = _cell_pattern(separator)
    return '"' not in body or bool(re.fullmatch(rf"(?:{cell}[{separator}\n])*+", body))


def _cell_pattern(separator: str) -> str:
    return rf'(?:"(?:[^"]++|"")*+"|[^"{separator}\n][^{separator}\n]*+|)'
