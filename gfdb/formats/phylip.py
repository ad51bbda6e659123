"""PHYLIP's distance files: the number of items, and then each one's name and distances."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.columns import as_text, from_lists, from_numbers
from gfdb.core.errors import FormatError, TableError, excerpt
from gfdb.core.executor import parallel_map
from gfdb.core.memory import require_memory
from gfdb.core.pairs import PAIRS_PER_BATCH, Distances, load_distances, row_starts
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.formats.square import as_numbers, as_square, from_square
from gfdb.kernels.arrays import Floats

NAME_WIDTH = 10
_COUNT = re.compile(r"\A(?:[^\n]*\n){0,5}?[ \t]*(\d{1,9})[ \t]*(?:\n|\Z)")
_NUMBERS = re.compile(r"(?:\s*+(?:[-+.,\deE]++|-?nan|-?inf|na|\?)(?!\S))*+\s*", re.IGNORECASE)
_HOLDS_DISTANCES = re.compile(r"\s(-?\d*[.,]\d|\d+\s+\d+$)")

Shape = Callable[[int, int], range]  # the columns of a row, from its number and the count
Style = Callable[[str, int], tuple[str, str]]  # a line's name and the rest, given how many follow

SHAPES: list[Shape] = [
    lambda row, count: range(count),
    lambda row, count: range(row),
    lambda row, count: range(row + 1),
    lambda row, count: range(row + 1, count),
    lambda row, count: range(row, count),
]


def _first_word(line: str, wanted: int) -> tuple[str, str]:
    name, *rest = line.split(maxsplit=1)
    return name, "".join(rest)


def _up_to_tab(line: str, wanted: int) -> tuple[str, str]:
    return line.partition("\t")[::2] if "\t" in line else _first_word(line, wanted)


def _fixed_width(line: str, wanted: int) -> tuple[str, str]:
    return line[:NAME_WIDTH], line[NAME_WIDTH:]


def _all_but_the_numbers(line: str, wanted: int) -> tuple[str, str]:
    name = line.rsplit(maxsplit=wanted)[0]
    return name, line[len(name) :]


STYLES: list[Style] = [_up_to_tab, _first_word, _fixed_width, _all_but_the_numbers]


class Row(NamedTuple):
    line: int
    name: str
    values: Floats


def is_phylip(text: str) -> bool:
    return bool(_COUNT.match(text))


def read_phylip(text: str, label: str) -> Distances:
    """The file does not say how it is laid out, so each layout is tried until one fits all rows."""
    if not (header := _COUNT.match(text)):
        is_alignment = re.match(r"\s*\d+[ \t]+\d+", text)
        raise FormatError(
            f"{label}, line 1: a PHYLIP file of distances starts with the number of items."
            + " This seems to be an alignment; save it as FASTA." * bool(is_alignment)
        )
    count = int(header[1])
    numbered = enumerate(text[header.end() :].split("\n"), header[0].count("\n") + 1)
    lines = [(number, line.rstrip()) for number, line in numbered if line.strip()]
    attempts = []
    for order, shape in enumerate(SHAPES):
        for style in STYLES:
            rows, used = _rows(lines, count, shape, style)
            if len(rows) == count and used == len(lines):
                return _distances(rows, shape, label)
            attempts.append((len(rows) > 0, -order, len(rows), used))
    # The fault is where the first shape that fits a row stops fitting.
    *_, fitting, used = max(attempts)
    if used == len(lines):
        raise FormatError(f"{label} ends after {fitting:,} of its {count:,} rows.")
    fault = "is more than" if fitting == count else f"does not fit as row {fitting + 1:,} of"
    number, line = lines[used]
    raise FormatError(
        f"{label}, line {number}: {excerpt(line)} {fault} the {count:,} that the file announces. "
        "A row is a name and its distances."
    )


def _rows(
    lines: list[tuple[int, str]], count: int, shape: Shape, style: Style
) -> tuple[list[Row], int]:
    """As many rows as fit a layout, and the lines that they take."""
    rows: list[Row] = []
    used = 0
    while len(rows) < count and used < len(lines):
        wanted, stop = len(shape(len(rows), count)), used + 1
        name, rest = style(lines[used][1], wanted)
        is_set_off = lines[used][1].startswith("\t", len(name))
        if not name.strip() or (not is_set_off and _HOLDS_DISTANCES.search(name.strip())):
            break
        pieces, found = [rest], len(rest.split())
        while found < wanted and stop < len(lines):
            pieces.append(lines[stop][1])
            found, stop = found + len(pieces[-1].split()), stop + 1
        numbers = " ".join(pieces).strip()
        values = as_numbers(pc.utf8_split_whitespace(pa.array([numbers], TEXT)).values[:found])
        if len(values) != wanted or (np.isnan(values).any() and not _NUMBERS.fullmatch(numbers)):
            break
        rows.append(Row(lines[used][0], name.strip(), values))
        used = stop
    return rows, used


def _distances(rows: list[Row], shape: Shape, label: str) -> Distances:
    count = len(rows)
    require_memory(40 * count**2, f"reading the distances of {count:,} items", "Use fewer items.")
    values, is_given = np.zeros((count, count)), np.zeros((count, count), np.bool_)
    for at, row in enumerate(rows):
        columns = shape(at, count)
        values[at, columns.start : columns.stop] = row.values
        is_given[at, columns.start : columns.stop] = True
    names = pa.array([row.name for row in rows], TEXT)
    return from_square(names, values, is_given, lambda at: f"{label}, line {rows[at].line}", label)


def phylip_text(table: Table) -> Iterator[Any]:
    """A square, a row a line, with all digits. A tab ends a name that has spaces."""
    distances = as_square(table) or load_distances(table)
    names, count = distances.names.to_pylist(), len(distances.names)
    for name in names:
        if not re.fullmatch(r"\S([\S ]*\S)?", name):
            raise TableError(f"{table.label}: PHYLIP cannot hold the name {excerpt(name)}.")
    labels = [name.ljust(NAME_WIDTH) + ("\t" if " " in name else " ") for name in names]
    starts, step = row_starts(count), PAIRS_PER_BATCH // max(count, 1) + 1

    def text(top: int) -> Any:
        rows, columns = np.arange(top, min(top + step, count))[:, None], np.arange(count)
        low, high = np.minimum(rows, columns), np.maximum(rows, columns)
        values = distances.condensed[starts[low] + high - low - 1] * (low < high)
        cells = from_lists(
            from_numbers(values.ravel()).cast(TEXT), np.arange(len(rows) + 1) * count
        )
        space, newline, nothing = (pa.scalar(mark, TEXT) for mark in (" ", "\n", ""))
        parts = pa.array(labels[top : top + step], TEXT), pc.binary_join(cells, space), newline
        return as_text(pc.binary_join_element_wise(*parts, nothing)).data

    yield f"{count:5}\n".encode()
    if count == 1:
        yield f"{labels[0]}0\n".encode()
    else:
        yield from parallel_map(text, range(0, count, step))
