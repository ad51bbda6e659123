"""Lists of edges as text: with a header or none, split by spaces too, or Cytoscape's SIF."""

import re
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.edge_columns import NOT_NODES, named_ends
from gfdb.core.errors import FormatError, excerpt
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.formats.delimited import check_width, typed_table
from gfdb.formats.files import opened, read_text, shown
from gfdb.formats.grid import HEAD_LETTERS, Layout, find_layout, read_cells

_NUMBER = r"^\s*[+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?\s*$"
# What R, pandas and spreadsheets write in place of a number.
_NO_NUMBER = re.compile(r"(?i)#?n/?a|nan|null|none|[+-]?inf(inity)?|#\S+[!?]|err:\d+|[-.?]")
_HEADING = (
    r"(?i)node|vertex|gene|protein|name|symbol|source|target|partner|interact|parent|child|species"
    r"|^(from|to|first|second|left|right|[ijuvxy]|(id|v|var|col|column)\W?_?[12ab])$|[\W_]id$"
)
_WEIGHT = re.compile(r"'weight': ([^,}]+)")


def has_edge_header(path: Path) -> bool:
    with opened(path) as (stream, _):
        first = stream.readline(HEAD_LETTERS).decode(errors="replace")
    return named_ends(re.split(r"[\t,; ]", first)[:3]) is not None


def read_edge_list(path: Path) -> Table:
    """Nodes stay text, so that 007 is not 7."""
    text = read_text(path)
    if ".sif" in map(str.lower, path.suffixes):
        return _read_sif(text, path)
    text, layout = _split_up(text, path)
    check_width(layout, path)
    cells = read_cells(text, layout, path)
    ends = named_ends(layout.names)
    if not ends and layout.names[0] not in NOT_NODES and len(layout.names) > 1:
        are_numbers = list(map(_is_numbers, cells.columns))
        if are_numbers[0] == are_numbers[1] and not _has_header(layout, cells, are_numbers, path):
            layout = _headless(layout, are_numbers)
            cells, ends = read_cells(text, layout, path), ("a", "b")
    return typed_table(cells, text, layout, path, ends or ())


def _split_up(text: str, path: Path) -> tuple[str, Layout]:
    """Where no other separator parts the last line, spaces do."""
    last = _without_attributes(text.rstrip().rpartition("\n")[2])
    if " " in last.strip() and not re.search("[\t,;]", last):
        lines = ("" if line[:1] == "%" else _without_attributes(line) for line in text.split("\n"))
        text = "\n".join(line if line[:2] == "# " else "\t".join(line.split()) for line in lines)
    return text, find_layout(text, path)


def _without_attributes(line: str) -> str:
    """Of the dictionary that networkx ends a line with, only the weight is kept."""
    ends, brace, attributes = line.partition(" {")
    if not (brace and line.endswith("}")):
        return line
    weight = _WEIGHT.search(attributes)
    return f"{ends} {weight[1]}" if weight else ends


def _is_numbers(cells: pa.ChunkedArray) -> bool:
    return bool(pc.all(pc.match_substring_regex(cells, _NUMBER)).as_py())


def _is_value(cell: str) -> bool:
    return bool(re.match(_NUMBER, cell) or _NO_NUMBER.fullmatch(cell))


def _has_header(layout: Layout, cells: pa.Table, are_numbers: list[bool], path: Path) -> bool:
    """To take an edge for a header would lose it, so a line that may be either is refused."""
    ends = layout.names[:2]
    if are_numbers[0]:
        return not all(re.match(_NUMBER, top) for top in ends)
    nodes = pc.utf8_trim_whitespace(pa.chunked_array(cells[0].chunks + cells[1].chunks, TEXT))
    tops = [top for top, numbers in zip(layout.names, are_numbers, strict=True) if numbers]
    if pc.any(pc.is_in(nodes, pa.array(ends, TEXT))).as_py() or any(map(_is_value, tops)):
        return False
    are_words = all(re.search(_HEADING, top) for top in ends)
    if tops or (are_words and not pc.all(pc.match_substring_regex(nodes, _HEADING)).as_py()):
        return True
    raise FormatError(
        f"{shown(path)}, line {layout.header_line}: {excerpt(layout.names[0])} and "
        f"{excerpt(layout.names[1])} may be a header or an edge. Head the two columns a and b."
    )


def _headless(layout: Layout, are_numbers: list[bool]) -> Layout:
    """A third column of numbers is the weight."""
    further = [f"column_{number}" for number in range(3, len(layout.names) + 1)]
    if further and (are_numbers[2] or _is_value(layout.names[2])):
        further[0] = "weight"
    return Layout(layout.header_line - 1, layout.separator, ["a", "b", *further])


def _read_sif(text: str, path: Path) -> Table:
    """A line is a node, a type of interaction and any number of partners; or a node alone."""
    rows: list[tuple[str, str, str | None]] = []
    separator = "\t" if "\t" in text else None
    for number, line in enumerate(text.split("\n"), 1):
        cells = [cell.strip() for cell in line.split(separator) if cell.strip()]
        if len(cells) == 2:
            raise FormatError(
                f"{shown(path)}, line {number}: {excerpt(line)} needs a node, a type and a partner."
            )
        rows += [(cells[0], other, cells[1]) for other in cells[2:]]
        rows += [(cells[0], cells[0], None)] if len(cells) == 1 else []
    columns = [pa.array([row[at] for row in rows], TEXT) for at in range(3)]
    return Table.of(pa.table(columns, ["a", "b", "interaction"]), label=shown(path))
