"""Tables as TSV and CSV text. k-mers are written as bases, since R rounds 64-bit integers."""

import csv
import io
import re

import pyarrow as pa

from gfdb.core.engine import evaluate
from gfdb.core.forks import require_polars
from gfdb.core.kmer_codes import kmer_letters
from gfdb.core.nulls import skipping_nulls
from gfdb.core.schemas import BLOB, KMER_COLUMNS, TEXT
from gfdb.formats.defusing import defused, is_by_position

FEW_CELLS = 2000  # are written in less time than polars takes to load
_PLAIN_CELL, _PLAIN_FLOAT = re.compile(r'[^,\t\r\n"]+'), re.compile(r"-?\d+\.\d+")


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
        defused(values) if defuse and (separator == "," or not is_by_position(name)) else values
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
    cells = defused(pa.array(names, TEXT)).to_pylist() if defuse else names
    csv.writer(text, delimiter=separator, lineterminator="\n").writerow(cells)
    return text.getvalue().encode()
