"""Reads and sequences as FASTQ and FASTA text, each sequence on one line."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.columns import as_text, lengths_of
from gfdb.core.errors import TableError, excerpt
from gfdb.core.schemas import TEXT
from gfdb.formats.joining import joined
from gfdb.kernels.arrays import Bytes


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


def _header(records: pa.RecordBatch) -> list[Any]:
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
        row = pc.index(pc.greater(pc.count_substring(rows, "\n"), lines), True).as_py()
        raise TableError(
            f"record {excerpt(records['name'][row].as_py())} holds a line break; remove it."
        )
    return text
