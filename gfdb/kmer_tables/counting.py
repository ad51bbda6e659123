"""Counting k-mers.

1. Text is cut into super-k-mers, runs of k-mers with one minimizer, and put in 4,096 bins.
2. In each bin, equal super-k-mers are merged, and their k-mers tallied in a table in the cache.
3. The distinct k-mers are split by prefix and radix-sorted.

Both hand-overs go through `Partitions`, which spills. Up to k = 9, an array is indexed directly.
"""

import itertools
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text, from_numbers, read_only, repeated
from gfdb.core.declaration import operation
from gfdb.core.engine import query
from gfdb.core.executor import for_each, parallel_map, thread_count
from gfdb.core.kmer_codes import (
    DEFAULT_K,
    LONGEST_K,
    key_dtype,
    key_words,
    keys_to_column,
    kmer_type,
)
from gfdb.core.memory import MEGABYTE, empty, memory_budget, scratch
from gfdb.core.parameters import Count, Size, Within
from gfdb.core.progress import tracked
from gfdb.core.schemas import BLOB, TEXT
from gfdb.core.table import Batches, ReadsOrSequences, Sample, Table
from gfdb.core.tasks import memory_share
from gfdb.kernels.arrays import Ints, Text
from gfdb.kernels.kmer_tables.packed import MOST_COUNT, PREFIX_BITS, pack_by_prefix, unpack
from gfdb.kernels.kmer_tables.short_kmers import LANES, roll_short_kmers
from gfdb.kernels.kmer_tables.superkmers import BIN_BITS, find_superkmers, group_by_bin
from gfdb.kernels.kmer_tables.tally import count_bins, merge_superkmers
from gfdb.kernels.sorting import sort_keys
from gfdb.store.partitions import Partitions
from gfdb.store.samples import for_each_sample, samples_of
from gfdb.store.spread import Piece, Task, by_sample, cut_up, in_pieces, shared, shared_samples

KmerLength = Annotated[int, Within(1, LONGEST_K)]
Counted = tuple[pa.Array, pa.Array]  # k-mers in order, and their counts

LONGEST_DIRECT_K = 9  # up to here, an array with a place for every k-mer stays in the cache
WINDOW_LETTERS = 1 << 20
TASK_BYTES = 4 * MEGABYTE


class Counting(NamedTuple):
    k: int
    canonical: bool
    min_count: int
    budget: int


@operation(spreads=True)
def count_kmers(
    reads: ReadsOrSequences,
    *,
    k: KmerLength = DEFAULT_K,
    min_count: Count = 1,
    canonical: bool = True,
    memory: Size | None = None,
) -> Table:
    """Count each sample's k-mers.

    Letter case is ignored and U is T; k-mers with any other letter are skipped.

    Args:
        reads: Reads or sequences.
        k: The length of the k-mers.
        min_count: Drop the k-mers that are rarer than this.
        canonical: Count both strands as one. Without it the column is `stranded_kmer`.
        memory: How much k-mer data to hold before spilling to disk, such as `4GB`. By default,
            and at most, half of the memory that the process may use.

    Example:
        count_kmers(reads, k=21, min_count=2)
    """
    threads, name = thread_count(), "kmer" if canonical else "stranded_kmer"
    schema = pa.schema({"sample": TEXT, name: kmer_type(k), "count": pa.int64()})
    reads = reads.require("reads", "sequence")
    memory_budget(memory)  # refuses a bad size now

    def count(sample: Sample, least: int = min_count) -> Batches:
        # Small samples run side by side, a thread each, and share the budget.
        share = memory_share() or min(thread_count(), threads) / threads
        counting = Counting(k, canonical, least, int(share * memory_budget(memory)))
        for kmers, counts in count_sequences(sample.table, counting):
            yield pa.record_batch([repeated(sample.name, len(kmers)), kmers, counts], schema)

    def divide(sample: Sample, tasks: int) -> list[Task]:
        """Count each cut of the reads, and then sum each range of the k-mers."""
        cuts = cut_up(sample, tasks)[1]
        pieces = [Piece(partial(count, Sample(sample.name, cut, 0), 1)) for cut in cuts]
        counted = shared(in_pieces(schema, lambda: pieces))
        return [
            partial(_summed, counted, low, high, min_count)
            for low, high in itertools.pairwise(_even_bounds(k, canonical, tasks))
        ]

    samples = shared_samples(lambda: samples_of(reads, ["sequence"]))
    work = partial(for_each_sample, count, doing="counting samples")
    return by_sample(schema, work, samples, divide, is_sorted=True)


def _even_bounds(k: int, canonical: bool, ranges: int) -> list[str]:
    """In SQL, k-mers that part all into even ranges. The lesser of two strands tends to be low."""
    shares = np.linspace(0, 1, ranges + 1)
    places = 1 - np.sqrt(1 - shares) if canonical else shares
    codes = [4**k + int(place * 4**k) for place in places]
    if kmer_type(k) == BLOB:
        return [f"unhex('{code.to_bytes(k // 4 + 1).hex()}')" for code in codes]
    return list(map(str, codes))


def _summed(counted: Table, low: str, high: str, min_count: int) -> Batches:
    kmer = counted.columns[1]
    return query(
        f"SELECT sample, {kmer}, sum(count) AS count FROM counted "
        f"WHERE {kmer} >= {low} AND {kmer} < {high} "
        f"GROUP BY ALL HAVING sum(count) >= {min_count} ORDER BY {kmer}",
        counted=counted,
    ).batches()


def count_sequences(sequences: Table, counting: Counting) -> Iterator[Counted]:
    texts = (as_text(batch[0]) for batch in sequences.batches(["sequence"]))
    windows = (window for text in texts for window in text_windows(text, counting.k))
    if counting.k <= LONGEST_DIRECT_K:
        return _count_directly(windows, counting)
    return _sort(_tally(_bin(windows, counting), counting), counting.k)


def text_windows(text: Text, k: int) -> Iterator[Text]:
    """Cut text into even pieces that overlap so that each k-mer is in exactly one."""
    starts = len(text.data) - k + 1
    step = -(-starts // max(round(starts / WINDOW_LETTERS), 1))
    for start in range(0, starts, max(step, 1)):
        data = text.data[start : start + step + k - 1]
        first, last = np.searchsorted(text.offsets, [start + 1, start + len(data)])
        offsets = text.offsets[first - 1 : last + 1] - start
        offsets[0], offsets[-1] = 0, len(data)
        yield Text(data, read_only(offsets))


def _count_directly(windows: Iterable[Text], counting: Counting) -> Iterator[Counted]:
    def tally(text: Text) -> Ints:
        kmers = scratch("kmers", len(text.data) + LANES, np.uint64)
        found = roll_short_kmers(text, counting.k, counting.canonical, kmers)[-1]
        return np.bincount(kmers[:found].view(np.int64), minlength=2 << 2 * counting.k)

    counts = sum(parallel_map(tally, windows), np.zeros(2 << 2 * counting.k, np.int64))
    kmers = np.flatnonzero(counts >= counting.min_count)
    yield from_numbers(kmers), from_numbers(counts[kmers])


def _bin(windows: Iterable[Text], counting: Counting) -> Partitions:
    bins = Partitions(key_dtype(2 * key_words(counting.k)), 1 << BIN_BITS, counting.budget // 2)

    def add(text: Text) -> None:
        found = scratch("superkmers", len(text.data), bins.dtype)
        numbers = scratch("bins", len(text.data), np.uint16)
        used = find_superkmers(text, counting.k, counting.canonical, found, numbers)
        grouped = empty(used, bins.dtype)
        bins.add(grouped, group_by_bin(found, numbers, grouped))

    for_each(add, windows)
    return bins


def _tally(bins: Partitions, counting: Counting) -> Partitions:
    k, canonical, min_count, budget = counting
    prefixes = Partitions(key_dtype(key_words(k)), 1 << PREFIX_BITS, budget // 2)

    def add(some: range) -> None:
        found, bounds = bins.take(some)
        merged = scratch("superkmers", len(found), key_dtype(2 * key_words(k), counted=True))
        bounds, kmers = merge_superkmers(found, bounds, k, merged)
        counted = scratch("kmers", int(kmers.sum()), key_dtype(key_words(k), counted=True))
        counted = counted[: count_bins(merged, bounds, kmers, k, canonical, min_count, counted)]
        packed = empty(len(counted) + counted["count"].sum() // MOST_COUNT, prefixes.dtype)
        offsets = pack_by_prefix(counted, k, packed)
        prefixes.add(packed[: offsets[-1]], offsets)

    ranges = bins.ranges(TASK_BYTES // 2 // bins.dtype.itemsize)
    for_each(add, tracked(ranges, "counting k-mers", len(ranges)))
    return prefixes


def _sort(prefixes: Partitions, k: int) -> Iterator[Counted]:
    def sort(some: range) -> Counted:
        rows, bounds = prefixes.take(some)
        sort_keys(rows, bounds)
        counts = empty(len(rows), np.int64)
        used = unpack(rows, bounds, some.start, k, counts)
        return keys_to_column(rows["key"][:used], k), from_numbers(counts[:used])

    ranges = prefixes.ranges(TASK_BYTES // (prefixes.dtype.itemsize + 8))  # with their counts
    return parallel_map(sort, tracked(ranges, "sorting k-mers", len(ranges)))
