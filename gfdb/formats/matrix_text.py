"""Wide matrices in CSV and TSV, as R, Excel, featureCounts and HTSeq write them."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.columns import from_numbers
from gfdb.core.errors import FormatError, log
from gfdb.core.executor import parallel_map, prefetch
from gfdb.core.memory import MEGABYTE
from gfdb.core.names import (
    numbered,
    shown_names,
)
from gfdb.core.schemas import TEXT
from gfdb.formats.defusing import without_defusing
from gfdb.formats.files import shown
from gfdb.formats.matrix_parts import FileMatrix, Names, Reading
from gfdb.formats.matrix_plan import OLD_SUMMARY, SUMMARIES, Plan, body_cells, plan_of
from gfdb.formats.spelled_numbers import NotNumberError, parse_numbers
from gfdb.formats.text_blocks import Lines, read_lines
from gfdb.kernels.arrays import Floats, Ints

BLOCK_LETTERS = 8 * MEGABYTE  # Arrow's reader has a cost for each column of each block
MOST_DENSE_CELLS = 1 << 22  # larger matrices of mostly zeros are kept sparse

_TOTAL = re.compile("(grand )?(total|sum)s?", re.IGNORECASE)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = rf"(?i)^(\d\d?[- .]+{_MONTH}(-\d+)?|{_MONTH}-\d\d|\d+[-/.]\d+[-/.]\d+|\d\.\d+E\+\d\d)$"


class _Block(NamedTuple):
    names: pa.Array
    values: Any
    lines: Ints


def read_wide_text(path: Path, name: str, reading: Reading) -> FileMatrix:
    """`name` is for the sample of a file without a header."""
    reading.only("text", "rows", "columns", "header", "decimal")
    plan = plan_of(path, name, reading)
    blocks = list(parallel_map(lambda lines: _block(lines, plan, reading), _body(path, plan)))
    names = pa.concat_arrays([block.names for block in blocks])
    names = numbered(len(names)) if plan.name_column is None else names
    lines, values = np.concatenate([block.lines for block in blocks]), _stacked(blocks)
    del blocks
    headings = without_defusing(pa.array(plan.headings, TEXT), path)
    if len(kept := _measured(names, values, path, plan.rows == "features")) < len(names):
        names, values, lines = names.take(from_numbers(kept)), values[kept], lines[kept]
    if len(kept := _measured(headings, values.T, path, False)) < len(headings):
        headings, values = headings.take(from_numbers(kept)), values[:, kept]
    down = Names(names, lambda at: f"{shown(path)}, line {lines[at]}")
    across = Names(headings, lambda _: f"{shown(path)}, line {plan.layout.header_line}")
    if plan.rows == "samples":
        return FileMatrix(down, across, values)
    if len(dates := names.filter(pc.match_substring_regex(names, _DATE))):
        log.warning(
            f"{shown(path)}: a spreadsheet may have turned these names into dates or numbers: "
            f"{shown_names(dates)}."
        )
    return FileMatrix(across, down, values.T)


def _body(path: Path, plan: Plan) -> Iterator[Lines]:
    wanted = BLOCK_LETTERS if len(plan.headings) > 1000 else MEGABYTE
    return prefetch(read_lines(path, wanted))


def _block(lines: Lines, plan: Plan, reading: Reading) -> _Block:
    cells, numbers = body_cells(lines, plan.layout)
    path, columns = lines.path, cells.columns
    names = pc.utf8_trim_whitespace(columns[plan.name_column or 0].combine_chunks().fill_null(""))
    if plan.name_column is not None and (row := pc.index(names, "").as_py()) >= 0:
        raise FormatError(f"{shown(path)}, line {numbers[row]}: the row has values, but no name.")
    chunks = itertools.chain.from_iterable(columns[at].chunks for at in plan.value_columns)
    texts = pa.chunked_array(chunks, TEXT).combine_chunks()
    try:
        values = parse_numbers(texts, plan.layout.separator, reading.decimal)
    except NotNumberError as error:
        column, row = divmod(error.at, len(names))
        raise FormatError(
            f"{shown(path)}, line {numbers[row]}, column {plan.headings[column]}: {error}"
        ) from None
    return _Block(
        without_defusing(names, path), _compact(values, len(plan.headings), lines), numbers
    )


def _compact(values: Floats, width: int, lines: Lines) -> Any:
    block = values.reshape(width, -1).T
    if (lines.first_line - 1 + len(block)) * width < MOST_DENSE_CELLS:
        return block
    from scipy.sparse import csr_array

    return csr_array(block) if 2 * np.count_nonzero(values) < len(values) else block


def _stacked(blocks: list[_Block]) -> Any:
    if all(isinstance(block.values, np.ndarray) for block in blocks):
        return np.vstack([block.values for block in blocks])
    from scipy.sparse import csr_array, vstack

    return vstack([csr_array(block.values) for block in blocks], "csr")


def _measured(names: pa.Array, values: Any, path: Path, may_be_summaries: bool) -> Ints:
    """The rows that are neither a counting tool's summaries nor a spreadsheet's closing total."""
    is_aside = np.zeros(len(names), np.bool_)
    if may_be_summaries:
        is_aside = np.array(pc.match_substring_regex(names, SUMMARIES), np.bool_)
        if pc.index(names, OLD_SUMMARY).as_py() < 0:
            is_aside &= np.array(pc.match_substring_regex(names, "^N?_"), np.bool_)
    if len(names) > 2 and _TOTAL.fullmatch(names[-1].as_py()):
        totals, last = values.sum(axis=0), values[[len(names) - 1]].sum(axis=0)
        agrees = np.isclose(totals, 2 * last, 1e-3)
        is_aside[-1] = last[agrees].any() and (agrees | np.isnan(totals)).all()
    if is_aside.any():
        aside = shown_names(names.filter(pa.array(is_aside)))
        log.info(f"{shown(path)}: set aside as summaries: {aside}.")
    return np.flatnonzero(~is_aside)
