"""Reads and sequences as FASTQ and FASTA text, each sequence on one line."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.columns import as_text, lengths_of, replace_column
from gfdb.core.errors import TableError, excerpt, log
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.formats.joining import joined
from gfdb.kernels.arrays import Bytes
from gfdb.store.spill import rereadable


def encode_fastq(reads: pa.RecordBatch) -> Bytes:
    bases, qualities = lengths_of(as_text(reads["sequence"])), lengths_of(as_text(reads["quality"]))
    for row in np.flatnonzero(bases != qualities)[:1]:
        raise TableError(
            f"read {excerpt(reads['name'][row].as_py())} has {bases[row]} bases and "
            f"{qualities[row]} qualities; FASTQ needs as many of each."
        )
    pieces = "@", *_header(reads), "\n", reads["sequence"], "\n+\n", reads["quality"], "\n"
    return _join(reads, pieces, lines=4)


def encode_fasta(sequences: pa.RecordBatch) -> Bytes:
    return _join(sequences, (">", *_header(sequences), "\n", sequences["sequence"], "\n"), lines=2)


def with_samples_apart(sequences: Table) -> Table:
    """Samples that share a name, as consensus sequences do, must stay apart in one file."""
    if "sample" not in sequences.columns or len(sequences.samples() or ()) == 1:
        return sequences
    from gfdb.core.engine import query_rows

    sequences = rereadable(sequences.with_text("sample"))
    shared = "SELECT name FROM names GROUP BY name HAVING min(sample) < max(sample) LIMIT 1"
    if not query_rows(shared, names=sequences.select("sample", "name")):
        return sequences
    log.info("the samples share names, so each name starts with its sample's.")

    def rename(rows: pa.RecordBatch) -> pa.RecordBatch:
        samples = pc.replace_substring_regex(rows["sample"], r"\s", "_")
        return replace_column(rows, "name", joined(samples, "_", rows["name"], nulls="replace"))

    return sequences.map(sequences.schema, rename)


def _header(records: pa.RecordBatch) -> list[Any]:
    for column in {"name", "comment"}.intersection(records.schema.names):
        data = as_text(records[column]).data
        if data.min(initial=255) <= ord("\r") and np.isin(data, (0, ord("\r"))).any():
            raise _broken(records, pc.match_substring_regex(records[column], r"[\r\x00]"))
    if "comment" not in records.schema.names or records["comment"].null_count == len(records):
        return [records["name"]]
    # A comment of tab-separated SAM tags was set off by a tab as well.
    has_tabs = pc.match_substring(records["comment"], "\t")
    gap = pc.if_else(has_tabs, pa.scalar("\t", TEXT), pa.scalar(" ", TEXT))
    return [records["name"], gap, records["comment"]]


def _join(records: pa.RecordBatch, pieces: tuple[Any, ...], lines: int) -> Bytes:
    rows = joined(*pieces, nulls="replace")
    text = as_text(rows).data
    if np.count_nonzero(text == ord("\n")) != lines * len(records):
        raise _broken(records, pc.greater(pc.count_substring(rows, "\n"), lines))
    return text


def _broken(records: pa.RecordBatch, is_broken: pa.Array) -> TableError:
    name = records["name"][pc.index(is_broken, True).as_py()].as_py()
    return TableError(f"record {excerpt(name)} holds a line break or NUL; remove it.")
