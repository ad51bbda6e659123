"""Prose, as a table with a row for each line."""

from collections.abc import Sequence

import pyarrow as pa

from gfdb.core.errors import listing
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.formats.files import (
    CSV,
    PARQUET,
    TSV,
    find_files,
    format_by_suffix,
    read_text,
    sample_names,
)
from gfdb.formats.inputs import open_paths


def open_text(sources: Sequence[str]) -> Table:
    """`sample` is the line's number, after its file's name if there are several."""
    files = find_files(sources, [PARQUET, TSV, CSV])
    if format_by_suffix(files[0]):
        return open_paths(sources)
    lines = {
        f"{name}:{number}" if files[1:] else str(number): line
        for file, name in zip(files, sample_names(files), strict=True)
        for number, line in enumerate(read_text(file).split("\n"), 1)
        if line.strip()
    }
    columns = {"sample": pa.array(lines, TEXT), "text": pa.array(lines.values(), TEXT)}
    return Table.of(columns, label=listing(sources, 2))
