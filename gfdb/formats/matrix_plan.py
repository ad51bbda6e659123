"""What a text table's start shows: whether it is a matrix, and where its names and values are."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.errors import FormatError, OptionError, excerpt, listing, log, suggestion
from gfdb.core.memory import MEGABYTE
from gfdb.core.names import (
    ANY_HEADING,
    FEATURE_HEADING,
    ROW_NAMES,
    SAMPLE_HEADING,
)
from gfdb.core.schemas import kinds
from gfdb.formats.files import shown
from gfdb.formats.grid import Layout, find_layout, read_cells
from gfdb.formats.matrix_parts import Reading
from gfdb.formats.spelled_numbers import NUMBER, is_missing
from gfdb.formats.text_blocks import Lines, read_lines
from gfdb.kernels.arrays import Ints

HEAD_LETTERS = MEGABYTE // 4
_LENGTHS = re.compile(r"(gene|effective|eff)?[\W_]?(length|width)", re.IGNORECASE)
_ANNOTATION = re.compile(r"(gene|entrez)+[\W_]?(gene)?[\W_]?id|entrez(gene)?", re.IGNORECASE)
_CHROMOSOMES, _COORDINATES = ("chr", "chrom", "chromosome"), ("start", "end", "stop", "strand")
SUMMARIES = (
    "^(__.*|no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique"
    "|N_(unmapped|multimapping|noFeature|ambiguous))$"
)
OLD_SUMMARY = "no_feature"  # without it, `ambiguous` is a name like any other


class Plan(NamedTuple):
    layout: Layout
    name_column: int | None
    value_columns: list[int]
    headings: list[str]  # of those columns
    rows: str


def is_wide_text(path: Path) -> bool:
    """Whether a text table is of no kind that its headings would show."""
    headings = {name.lower() for name in _layout(_head(path), path).names}
    known = [kind.identified_by for kind in kinds().values()]
    return not any(set(names) <= headings for names in [*known, ["feature", "value"], ["axis_1"]])


def is_square(path: Path) -> bool:
    """Whether the rows are named as the columns are, as those of distances are."""
    layout = _layout(text := _head(path), path)
    names = _head_cells(text, layout, path)[0].fill_null("").to_pylist()
    return {name.strip() for name in names} <= set(layout.names[1:])


def is_plainly_matrix(path: Path) -> bool:
    """Whether a text table, of which nothing else is known, is features by samples."""
    try:
        text = _head(path)
        layout = _layout(text, path)
        corner, cells = layout.names[0], _head_cells(text, layout, path)
    except FormatError:
        return False
    if corner.lower() == "feature" or not len(cells) or not is_wide_text(path):
        return False
    if corner in ("", ROW_NAMES) or FEATURE_HEADING.fullmatch(corner):
        others = set(range(1, len(layout.names))) - _annotation(layout.names)
        others = {at for at in others if not FEATURE_HEADING.fullmatch(layout.names[at])}
        return bool(others) and not any(_is_text(cells[at]) for at in others)
    return _has_summary(path)


def _head(path: Path) -> str:
    """Enough of the start to show the layout, however long the lines are."""
    text = b""
    for lines in read_lines(path, HEAD_LETTERS):
        if (text := text + lines.text).count(b"\n") > 50:
            break
    if not text.strip():
        raise FormatError(f"{shown(path)} is empty.")
    return text.decode()


def _layout(text: str, path: Path) -> Layout:
    layout = find_layout(text, path, numbers_may_head=True)
    if len(layout.names) == 1:  # R's write.table separates by spaces
        layout = find_layout(text, path, " ", numbers_may_head=True)
    return layout


def _head_cells(text: str, layout: Layout, path: Path) -> pa.Table:
    return body_cells(Lines(path, text.encode(), 1, 0, False), layout)[0]


def body_cells(lines: Lines, layout: Layout) -> tuple[pa.Table, Ints]:
    """The rows below the header that are neither empty nor comments, and their lines."""
    blank = f' \t"{layout.separator}'
    texts = [
        line
        if number > layout.header_line
        and line.lstrip(blank)
        and not (line.startswith("#") and layout.separator not in line.rstrip(blank))
        else ""
        for number, line in enumerate(lines.text.decode().split("\n"), lines.first_line)
    ]
    body = layout._replace(header_line=0)
    cells = read_cells("\n".join(texts), body, lines.path, lines.first_line)
    return cells, np.flatnonzero(list(map(bool, texts)))[: len(cells)] + lines.first_line


def plan_of(path: Path, name: str, reading: Reading) -> Plan:
    text = _head(path)
    layout = _layout(text, path)
    has_header = _has_header(layout, path) if reading.header is None else reading.header
    if not has_header:
        headings = ["feature", *map(str, range(2, len(layout.names) + 1))]
        layout = Layout(layout.header_line - 1, layout.separator, headings)
    cells = _head_cells(text, layout, path)
    chosen = [_column(column, layout.names, path) for column in reading.columns or ()]
    name_column, rows = _orientation(layout.names, cells, path, reading)
    chosen = chosen or _value_columns(layout, cells, name_column, rows, path)
    headings = [layout.names[at] for at in chosen]
    if not has_header:
        headings = [f"{name}_{heading}" for heading in headings] if headings[1:] else [name]
    return Plan(layout, name_column, chosen, headings, rows)


def _has_header(layout: Layout, path: Path) -> bool:
    corner, *others = layout.names
    are_numbers = [bool(re.fullmatch(NUMBER, name)) for name in others if name]
    if not any(are_numbers[-1:]) or _heads_names(corner):
        return True
    if len(are_numbers) == 1 or re.match(SUMMARIES, corner) or _has_summary(path):
        return False
    if not all(are_numbers):
        return True
    raise FormatError(
        f"{shown(path)}, line {layout.header_line}: {listing(map(excerpt, layout.names), 4)} could "
        "be names of columns or a row of values. Give read_matrix header=true or header=false."
    )


def _has_summary(path: Path) -> bool:
    """HTSeq writes no header, and ends with the reads that it did not count."""
    return any(b"no_feature" in lines.text for lines in read_lines(path))


def _orientation(
    headings: list[str], cells: pa.Table, path: Path, reading: Reading
) -> tuple[int | None, str]:
    """Which column names the rows, if any, and what the rows are."""
    first = _name_column(headings, cells, path, reading)
    corner = headings[first]
    if SAMPLE_HEADING.fullmatch(corner) or FEATURE_HEADING.fullmatch(corner):
        return first, reading.rows or (
            "samples" if SAMPLE_HEADING.fullmatch(corner) else "features"
        )
    is_measured = not _is_text(cells[first]) and _share(cells[first], r"^[\s+-]*\d*\.\d") > 0.5
    if corner in (reading.columns or ()) or (is_measured and reading.rows == "samples"):
        return None, reading.rows or "samples"
    if not reading.rows and (is_measured or reading.columns):
        raise OptionError(
            f"{shown(path)}: the first heading, {excerpt(corner)}, does not say what the rows are. "
            "Give rows='samples' or rows='features'."
        )
    if not reading.rows and not ANY_HEADING.fullmatch(corner):
        log.info(f"{shown(path)}: the rows are taken for features; if not, give rows='samples'.")
    return first, reading.rows or "features"


def _name_column(headings: list[str], cells: pa.Table, path: Path, reading: Reading) -> int:
    """The first that is not blank, unless it holds numbers and the last is headed as names are."""
    used = [at for at, name in enumerate(headings) if name or cells[at].null_count < len(cells)]
    if _has_row_numbers(headings, cells, reading):
        return 1
    first = used[0]
    headed = [
        at
        for at in used
        if any(p.fullmatch(headings[at]) for p in (FEATURE_HEADING, SAMPLE_HEADING))
    ]
    if _heads_names(headings[first]) or _is_text(cells[first]):
        return first
    if not (headed := [at for at in headed if _is_text(cells[at])]):
        return first
    if headed[0] != used[-1]:
        raise FormatError(
            f"{shown(path)}: the rows may be named by {headings[first]} or by "
            f"{headings[headed[0]]}. Put the names first, under the heading feature or sample."
        )
    return headed[0]


def _has_row_numbers(headings: list[str], cells: pa.Table, reading: Reading) -> bool:
    """Whether R or pandas has numbered the rows, and their names come second."""
    if headings[0] not in ("", ROW_NAMES) or len(headings) < 3 or not _is_text(cells[1]):
        return False
    counts = [[str(row + start) for row in range(len(cells))] for start in (0, 1)]
    may_be_labels = reading.rows == "samples" and not _heads_names(headings[1])
    return cells[0].to_pylist() in counts and not may_be_labels


def _heads_names(heading: str) -> bool:
    return any(
        pattern.fullmatch(heading) for pattern in (FEATURE_HEADING, SAMPLE_HEADING, ANY_HEADING)
    )


def _share(cells: pa.ChunkedArray, pattern: str) -> float:
    """Of the cells that are not missing."""
    filled = cells.filter(pc.invert(is_missing(cells)))
    return float(pc.mean(pc.match_substring_regex(filled, pattern)).as_py() or 0)


def _is_text(cells: pa.ChunkedArray) -> bool:
    """A few words among numbers are faults, and make no column text."""
    start = cells[:1].to_pylist()
    return not (start and (start[0] or "").isdigit()) and _share(cells, r"(?i)^\s*\pL") > 0.5


def _column(name: str, headings: list[str], path: Path) -> int:
    if name not in headings:
        raise OptionError(f"{shown(path)} has no column {name}.{suggestion(name, headings)}")
    return headings.index(name)


def _annotation(headings: list[str]) -> set[int]:
    """Columns that describe features, though they may hold numbers."""
    lower = [heading.lower() for heading in headings]
    places = (*_CHROMOSOMES, *_COORDINATES) if set(lower) & set(_CHROMOSOMES) else ()
    return {
        at
        for at, heading in enumerate(lower)
        if heading in places or _LENGTHS.fullmatch(heading) or _ANNOTATION.fullmatch(heading)
    }


def _value_columns(
    layout: Layout, cells: pa.Table, name_column: int | None, rows: str, path: Path
) -> list[int]:
    headings, place = layout.names, f"{shown(path)}, line {layout.header_line}"
    is_last = name_column is not None and not any(headings[name_column + 1 :])
    first = 0 if name_column is None or is_last else name_column
    others = [
        at
        for at in range(first, len(headings))
        if at != name_column and (headings[at] or cells[at].null_count < len(cells))
    ]
    annotation = _annotation(headings) if rows == "features" else set()
    aside = {at for at in others if at in annotation or _is_text(cells[at])}
    if not (chosen := [at for at in others if at not in aside]):
        raise FormatError(f"{place}: no column holds numbers. They are {listing(headings)}.")
    if unnamed := [at + 1 for at in chosen if not headings[at]]:
        raise FormatError(f"{place}: column {unnamed[0]} has values, but no name.")
    if aside:
        names = listing(headings[at] for at in sorted(aside))
        log.info(f"{shown(path)}: set aside as annotation: {names}.")
    return chosen
