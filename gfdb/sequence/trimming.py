"""Trimming reads."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text, lengths_of, replace_column, slices
from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError, TableError
from gfdb.core.parameters import Count, Natural, Within
from gfdb.core.schemas import TEXT
from gfdb.core.table import Reads, Table
from gfdb.kernels.arrays import Flags, Text
from gfdb.kernels.sequence.trimming import trim_adapters, trim_by_quality
from gfdb.sequence.qualities import quality_text
from gfdb.store.fragments import filter_fragments

# The start that all adapters of each kit share.
KITS = {"illumina": "AGATCGGAAGAGC", "nextera": "CTGTCTCTTATA", "small_rna": "TGGAATTCTCGG"}
LONGEST_ADAPTER = 255  # mismatches are counted in bytes


@operation()
def trim_reads(
    reads: Reads,
    *,
    quality: Annotated[int, Within(0, 93)] = 20,
    adapters: Sequence[str] | None = None,
    min_length: Natural = 20,
    min_overlap: Count = 3,
    max_error_rate: Annotated[float, Within(0, 0.49)] = 0.1,
) -> Table:
    """Cut poor bases, then adapters, from the 3' end of reads, and drop those left too short.

    A pair is kept or dropped as a whole. The cuts are those of `cutadapt -q -a --no-indels`.

    Args:
        reads: A reads table. Extra columns are kept.
        quality: The Phred score below which the tail is cut; 0 cuts nothing.
        adapters: Sequences (N is any base), or the kits `illumina`, `nextera` and `small_rna`.
        min_length: The least length that each read of a pair must keep.
        min_overlap: The fewest bases of an adapter that count at a read's end.
        max_error_rate: The share of mismatches allowed in an adapter.

    Example:
        trim_reads(reads, quality=25, adapters=['illumina'], min_length=50)
    """
    adapter_text = _adapter_text(adapters or ())
    overlaps = np.arange(LONGEST_ADAPTER + 1)
    shortest = min([min_overlap, *lengths_of(adapter_text)])
    allowed = np.where(overlaps < shortest, -1, overlaps * max_error_rate).astype(np.int64)

    def trim(batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Flags]:
        bases, scores = as_text(batch["sequence"]), quality_text(batch["quality"])
        lengths = lengths_of(bases)
        if (lengths != lengths_of(scores)).any() or bases.data.max(initial=0) > 127:
            raise TableError(f"{reads.label}: every read needs as many qualities as bases.")
        trim_by_quality(scores, quality, lengths)
        if adapters:
            trim_adapters(bases, adapter_text, allowed, lengths)
        for name, text in ("sequence", bases), ("quality", scores):
            batch = replace_column(batch, name, slices(text.data, text.offsets[:-1], lengths))
        return batch, lengths >= min_length

    return filter_fragments(reads.require("reads", "sequence", "quality"), trim, np.logical_and)


def _adapter_text(adapters: Sequence[str]) -> Text:
    sequences = [KITS.get(adapter.lower(), adapter.upper()) for adapter in adapters]
    for given, sequence in zip(adapters, sequences, strict=True):
        if not 0 < len(sequence) <= LONGEST_ADAPTER or set(sequence) - set("ACGTN"):
            raise OptionError(
                f"the adapter {given!r} must be 1 to {LONGEST_ADAPTER} letters of ACGTN, "
                f"or one of {', '.join(KITS)}."
            )
    return as_text(pa.array(sequences, TEXT))
