"""Tables as TSV and CSV text. k-mers are written as bases, since R rounds 64-bit integers."""

import csv
import io
import itertools
from collections import Counter
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gfdb.core.engine import evaluate
from gfdb.core.errors import FormatError, GfdbError
from gfdb.core.kmer_codes import LONGEST_SHORT_K, kmer_letters
from gfdb.core.nulls import skipping_nulls
from gfdb.core.schemas import BLOB, KMER_COLUMNS, TEXT, known_columns
from gfdb.core.table import Table
from gfdb.formats.files import CSV, format_by_suffix, opened, shown

# A spreadsheet would run these as formulas; a lone sign, as for a strand, is harmless.
_FORMULA = r"'*(?:[=@\t\r]|[+-].)"
_HEAD_LINES = 50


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
    return pa.record_batch(list(map(column, names, batch.columns)), names)


def encode_rows(batch: pa.RecordBatch, separator: str) -> bytes:
    import polars as pl

    batch = readable(batch)
    columns = [_defuse(values) if separator == "," else values for values in batch.columns]
    text = io.BytesIO()
    frame = pl.DataFrame([pl.Series(f"c{at}", values) for at, values in enumerate(columns)])
    frame.write_csv(text, include_header=False, separator=separator)
    return text.getvalue()


def encode_header(names: list[str], separator: str) -> bytes:
    text = io.StringIO()
    cells = _defuse(pa.array(names, TEXT)).to_pylist() if separator == "," else names
    csv.writer(text, delimiter=separator, lineterminator="\n").writerow(cells)
    return text.getvalue().encode()


def _defuse(values: pa.Array) -> pa.Array:
    if values.type != TEXT:
        return values
    return pc.replace_substring_regex(values, f"(?s)^({_FORMULA})", r"'\1")


def read_delimited(path: Path) -> Table:
    """A table with a header. The columns that gfdb's schemas know as text stay text."""
    skipped, separator, header = _find_header(path)
    known = known_columns()
    names = [name.lower() if name.lower() in known else name for name in header]
    as_text = {
        name: TEXT for name in names if name in known and known[name].type in ("text", "kmer")
    }

    def skip_if_empty(row: Any) -> str:
        return "error" if row.text.strip(f" \t{separator}") else "skip"

    with opened(path) as (stream, _):
        try:
            rows = pyarrow.csv.read_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    skip_rows=skipped + 1, column_names=names, use_threads=False, block_size=1 << 26
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator, newlines_in_values=True, invalid_row_handler=skip_if_empty
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=as_text,
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            )
        except pa.ArrowInvalid as error:
            if "Empty CSV" not in str(error):
                raise FormatError(f"{shown(path)}: {error}") from None
            rows = pa.schema([(name, as_text.get(name, pa.null())) for name in names]).empty_table()
    filled = [column.is_valid() for column in rows.columns]
    rows = rows.filter(list(itertools.accumulate(filled, pc.or_))[-1])
    columns = [_restore(path, name, rows.column(at)) for at, name in enumerate(names)]
    return Table.of(pa.table(columns, names), label=shown(path))


def _find_header(path: Path) -> tuple[int, str, list[str]]:
    """The first line with as many filled cells as most lines have: titles have fewer."""
    with opened(path) as (stream, _):
        text = io.TextIOWrapper(io.BytesIO(stream.read(1 << 20)), "utf-8-sig", "replace")
    head = list(itertools.islice(text, _HEAD_LINES))
    if any("\0" in line for line in head):
        raise FormatError(f"{shown(path)} is not UTF-8 text, nor in a format that gfdb reads.")
    best = (0, 0, ",", [""])
    for separator in ",\t;" if format_by_suffix(path) == CSV else "\t,;":
        rows = [_cells(line, separator) for line in head]
        widths = Counter(len(row) for row in rows if any(row) and not row[0].startswith("#"))
        width = max(widths, key=lambda size: (widths[size], size), default=0)
        for number, row in enumerate(rows):
            is_title = sum(map(bool, row)) < max(width - 1, min(width, 2))
            if len(row) == width > best[0] and not is_title and not row[0].startswith("# "):
                best = width, number, separator, row
    if not best[0]:
        raise FormatError(f"{shown(path)} has no header line.")
    return best[1:]


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line[: csv.field_size_limit() - 1]], delimiter=separator), [])
    return [cell.strip() for cell in cells]


def _restore(path: Path, name: str, values: pa.ChunkedArray) -> Any:
    """Undo what writing did to a column."""
    if pa.types.is_binary(values.type):
        raise FormatError(f"{shown(path)}: column {name} is not UTF-8. Save the file as UTF-8.")
    if name in KMER_COLUMNS:
        bases = pc.utf8_trim_whitespace(values).combine_chunks()
        canonical = name == "kmer"
        is_long = (pc.max(pc.binary_length(bases)).as_py() or 0) > LONGEST_SHORT_K
        macro = f"long_kmer(bases, {canonical})" if is_long else f"{name}(bases)"
        try:
            return evaluate(macro, {"bases": bases})
        except GfdbError as error:
            raise FormatError(f"{shown(path)}, column {name}: {error}") from None
    if format_by_suffix(path) == CSV and values.type in (TEXT, pa.string()):
        return pc.replace_substring_regex(values, f"(?s)^'({_FORMULA})", r"\1")
    return values
