"""Builds a graph from k-mers, or from longer segments that overlap by k - 1."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from gfdb.assembly.graph import Graph
from gfdb.core.columns import as_text, from_text, offsets_of, slices
from gfdb.core.executor import for_each
from gfdb.core.kmer_codes import column_to_keys, key_dtype, key_words
from gfdb.core.memory import default_budget, empty, scratch
from gfdb.index.suffix_sorting import check_room
from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.kernels.assembly.junctions import NONE, find_chains, list_starts, meet, spell_kmers
from gfdb.kernels.sorting import partition_by_digit
from gfdb.kmer_tables.counting import Counted
from gfdb.kmer_tables.extraction import extract
from gfdb.store.partitions import Partitions

SEGMENTS_PER_TASK = 1 << 17
STARTS_PER_PART = 1 << 13  # so that a part's hash table stays in the cache
MOST_PART_BITS = 12
NOTHING = np.empty(0, np.int64)


def compact_kmers(counted: Iterable[Counted], k: int, canonical: bool = True) -> Graph:
    """The k-mers must be distinct. Their order fixes that of the unitigs."""
    words = key_words(k)
    keys, numbers = [np.empty(0, key_dtype(words))], [NOTHING]
    for kmers, counts in counted:
        keys.append(column_to_keys(kmers, k))
        numbers.append(counts.to_numpy())
        check_room(sum(map(len, keys)), 16 * words + 40)
    kmers, counts = np.concatenate(keys), np.concatenate(numbers)
    del keys, numbers
    following = np.full(2 * len(kmers), NONE, np.int32 if len(kmers) < 1 << 30 else np.int64)
    _meet(kmers, kmers, k, canonical, following, NOTHING, NOTHING)
    sides, offsets = find_chains(following, canonical)

    bounds, totals = offsets_of(np.diff(offsets) + k - 1), np.empty(len(offsets) - 1, np.int64)
    letters = empty(bounds[-1], np.uint8)

    def spell(chains: Ints) -> None:
        own = offsets[chains[0] : chains[-1] + 2]
        spell_kmers(kmers, counts, k, sides, own, letters[bounds[chains[0]] :], totals[chains[0] :])

    cuts = np.flatnonzero(np.diff(offsets[:-1] // SEGMENTS_PER_TASK)) + 1
    for_each(spell, filter(len, np.split(np.arange(len(totals)), cuts)))
    return link_segments(from_text(letters, bounds), totals / np.diff(offsets), k, canonical)


def link_segments(sequences: pa.Array, depths: Floats, k: int, canonical: bool = True) -> Graph:
    """The sequences must be of k bases or more, in upper case."""
    data, offsets = as_text(sequences)
    firsts, lasts = (
        extract(slices(data, starts, np.full(len(starts), k)), k, False).keys
        for starts in (offsets[:-1], offsets[1:] - k)
    )
    sources, targets = np.empty((2, 2 * len(sequences)), np.int64)
    _meet(firsts, lasts, k, canonical, np.empty(0, np.int32), sources, targets)
    return Graph(k, canonical, sequences, depths, sources, targets)


def _meet(
    firsts: Array, lasts: Array, k: int, canonical: bool, following: Array, *vertices: Ints
) -> None:
    bits = min((2 * len(firsts) // STARTS_PER_PART).bit_length(), MOST_PART_BITS, 2 * (k - 1))
    parts = Partitions(key_dtype(key_words(k), counted=True), 1 << bits, default_budget() // 4)

    def add(first: int) -> None:
        own = slice(first, first + SEGMENTS_PER_TASK)
        starts = scratch("starts", 2 * len(firsts[own]), parts.dtype)
        list_starts(firsts[own], lasts[own], first, k, canonical, starts)
        grouped = empty(len(starts), parts.dtype)
        parts.add(grouped, partition_by_digit(starts, grouped, 0, bits))

    for_each(add, range(0, len(firsts), SEGMENTS_PER_TASK))
    sources, targets = vertices
    for_each(
        lambda some: meet(*parts.take(some), following, sources, targets),
        parts.ranges(SEGMENTS_PER_TASK),
    )
