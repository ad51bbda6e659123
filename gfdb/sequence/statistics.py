"""Summaries of reads, per sample."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text, lengths_of, repeated
from gfdb.core.declaration import operation
from gfdb.core.executor import for_each, parallel_map
from gfdb.core.schemas import TEXT
from gfdb.core.statistics import share
from gfdb.core.table import Reads, Sample, Table
from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.sequence import qualities
from gfdb.kernels.sequence.letters import total_gc
from gfdb.sequence.qualities import quality_text
from gfdb.store.samples import for_each_sample, samples_of

STATS = pa.schema(
    {"sample": TEXT}
    | dict.fromkeys(["reads", "bases", "min_length"], pa.int64())
    | {"mean_length": pa.float64(), "max_length": pa.int64(), "n50": pa.int64()}
    | dict.fromkeys(["gc", "q20", "q30"], pa.float64())
)
QUANTILES = {"p10": 0.1, "p25": 0.25, "median": 0.5, "p75": 0.75, "p90": 0.9}
BY_POSITION = pa.schema(
    {"sample": TEXT, "mate": pa.int8(), "position": pa.int64(), "reads": pa.int64()}
    | {"mean": pa.float64()}
    | dict.fromkeys(QUANTILES, pa.int64())
)


@operation()
def read_stats(reads: Reads) -> Table:
    """Count each sample's reads and bases, with lengths, N50, GC, Q20 and Q30.

    `gc` is as `gc_content`; `q20` and `q30` are the shares of bases of at least that quality.

    Args:
        reads: Reads, or sequences without qualities.

    Example:
        read_stats(reads)
    """
    columns = ["sequence", *["quality"] * ("quality" in reads.columns)]

    def summarize(sample: Sample) -> Iterator[dict[str, Any]]:
        totals: Counter[str] = Counter()
        lengths: Counter[int] = Counter()
        for some_totals, some_lengths in parallel_map(_tally, sample.table.batches(columns)):
            totals.update(some_totals)
            lengths.update(some_lengths)
        if lengths:
            yield {"sample": sample.name, **length_stats(lengths)} | {
                "gc": share(totals["strong"], totals["strong"] + totals["weak"]),
                "q20": share(totals["q20"], totals["qualities"]),
                "q30": share(totals["q30"], totals["qualities"]),
            }

    samples = samples_of(reads.require("reads", *columns), columns)
    rows = list(for_each_sample(summarize, samples, "summarizing samples"))
    return Table.of(pa.Table.from_pylist(rows, STATS))


def length_stats(counts: Counter[int]) -> dict[str, float]:
    lengths, reads = np.array(sorted(counts.items(), reverse=True)).T
    bases = np.cumsum(lengths * reads)
    return {
        "reads": reads.sum(),
        "bases": bases[-1],
        "min_length": lengths[-1],
        "mean_length": bases[-1] / reads.sum(),
        "max_length": lengths[0],
        "n50": lengths[np.searchsorted(2 * bases, bases[-1])],
    }


def _tally(batch: pa.RecordBatch) -> tuple[dict[str, int], dict[int, int]]:
    text = as_text(batch["sequence"])
    totals = dict(zip(("strong", "weak"), total_gc(text.data), strict=True))
    if "quality" in batch.schema.names:
        scores = quality_text(batch["quality"]).data
        totals["qualities"] = len(scores)
        totals |= {f"q{least}": qualities.count_at_least(scores, least) for least in (20, 30)}
    lengths, counts = np.unique(lengths_of(text), return_counts=True)
    return totals, dict(zip(lengths.tolist(), counts.tolist(), strict=True))


@operation()
def quality_by_position(reads: Reads) -> Table:
    """Give the mean and percentiles of the Phred scores at each position, per sample and mate.

    Args:
        reads: A reads table.

    Example:
        quality_by_position(reads)
    """
    columns = ["quality", *["mate"] * ("mate" in reads.columns)]

    def summarize(sample: Sample) -> Iterator[pa.RecordBatch]:
        # Each thread has its own tallies, which for long reads are too large to make per batch.
        tallies: dict[int, dict[int, Array]] = defaultdict(dict)

        def tally(batch: pa.RecordBatch) -> None:
            _tally_positions(batch, tallies[threading.get_ident()])

        for_each(tally, sample.table.batches(columns))
        for mate in sorted({mate for own in tallies.values() for mate in own}):
            counts, *others = sorted(
                (own[mate] for own in tallies.values() if mate in own), key=len
            )[::-1]
            for other in others:
                counts[: len(other)] += other
            yield _position_rows(sample.name, mate, counts)

    samples = samples_of(reads.require("reads", *columns), columns)
    batches = list(for_each_sample(summarize, samples, "summarizing samples"))
    return Table.of(pa.Table.from_batches(batches, BY_POSITION))


def _tally_positions(batch: pa.RecordBatch, by_mate: dict[int, Array]) -> None:
    text = quality_text(batch["quality"])
    mates = batch["mate"].to_numpy() if "mate" in batch.schema.names else np.zeros(len(batch), int)
    for mate in np.unique(mates).tolist():
        rows = np.flatnonzero(mates == mate)
        counts = by_mate.setdefault(mate, np.zeros((0, qualities.SCORES), np.uint32))
        if (growth := int(lengths_of(text)[rows].max()) - len(counts)) > 0:
            counts = by_mate[mate] = np.pad(counts, ((0, growth), (0, 0)))
        qualities.tally_positions(text, rows, counts)


def _position_rows(sample: str, mate: int, counts: Array) -> pa.RecordBatch:
    scores: Ints = np.empty((len(QUANTILES), len(counts)), np.int64)
    reads, means = qualities.summarize_positions(counts, np.array([*QUANTILES.values()]), scores)
    keys = repeated(sample, len(counts)), np.full(len(counts), mate, np.int8)
    return pa.record_batch([*keys, np.arange(len(counts)) + 1, reads, means, *scores], BY_POSITION)
