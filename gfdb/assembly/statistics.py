"""The usual figures of an assembly."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.columns import as_text, lengths_of
from gfdb.core.declaration import operation
from gfdb.core.parameters import Count
from gfdb.core.schemas import TEXT
from gfdb.core.statistics import share
from gfdb.core.table import Queries, Sample, Table
from gfdb.kernels.arrays import Ints
from gfdb.kernels.sequence.letters import total_gc
from gfdb.store.samples import for_each_sample, samples_of

STATISTICS = pa.schema(
    {"sample": TEXT, "contigs": pa.int64(), "bases": pa.int64()}
    | dict.fromkeys(["mean_length", "median_length"], pa.float64())
    | dict.fromkeys(["max_length", "n50", "l50", "ng50", "lg50"], pa.int64())
    | dict.fromkeys(["completeness", "gc"], pa.float64())
)


@operation()
def assembly_stats(
    contigs: Queries, *, genome_size: Count | None = None, min_length: Count = 1
) -> Table:
    """Give each sample's number of contigs, their lengths, N50, L50 and GC content.

    The `l50` longest contigs, of `n50` bases or more, hold half of all bases. `ng50` and `lg50` are
    the same for half of the genome, and NULL if the contigs hold less. `completeness` is their
    total length over the genome's, so duplicates and contamination can take it above 1.

    Args:
        contigs: Contigs, or any sequences.
        genome_size: The genome's length in bases, for `ng50`, `lg50` and `completeness`.
        min_length: Leave out shorter contigs.

    Example:
        assembly_stats(isolates, genome_size=20000)
    """

    def figures(sample: Sample) -> Iterator[dict[str, Any]]:
        parts, strong, weak = [np.empty(0, np.int64)], 0, 0
        for (letters,) in (batch.columns for batch in sample.table.batches(["sequence"])):
            text = as_text(letters.filter(pc.greater_equal(pc.binary_length(letters), min_length)))
            parts.append(lengths_of(text))
            strong, weak = np.add((strong, weak), total_gc(text.data))
        lengths = np.sort(np.concatenate(parts))[::-1]
        total = int(lengths.sum())
        row: dict[str, Any] = {"sample": sample.name, "contigs": len(lengths)}
        row |= {"bases": total, "gc": share(strong, strong + weak)}
        if total:
            row |= {"mean_length": lengths.mean(), "median_length": np.median(lengths)}
            row["max_length"], (row["n50"], row["l50"]) = lengths[0], _halfway(lengths, total)
        if genome_size:
            row["ng50"], row["lg50"] = _halfway(lengths, genome_size)
            row["completeness"] = total / genome_size
        yield row

    samples = samples_of(contigs.require("sequences", "sample", "sequence"), ["sequence"])
    rows = list(for_each_sample(figures, samples, "measuring contigs"))
    return Table.of(pa.Table.from_pylist(rows, STATISTICS))


def _halfway(falling: Ints, total: int) -> tuple[int, int] | tuple[None, None]:
    """The length and the rank of the contig with which half of `total` is reached."""
    rank = int(np.searchsorted(2 * falling.cumsum(), total))
    return (int(falling[rank]), rank + 1) if rank < len(falling) else (None, None)
