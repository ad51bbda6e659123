"""Exact repeats within each sample."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from gfdb.core.columns import repeated, slices
from gfdb.core.declaration import operation
from gfdb.core.parameters import Count
from gfdb.core.schemas import TEXT
from gfdb.core.table import Batches, Queries, Sample, Table
from gfdb.index.alphabets import Alphabet, alphabet_of, comparable
from gfdb.index.collection import Collection, collect, named
from gfdb.index.matches import Matches, Suffixes, all_triples
from gfdb.index.results import MOST_MATCHES, in_pieces
from gfdb.index.suffix_sorting import scattered
from gfdb.kernels.arrays import Ints
from gfdb.kernels.index.tandems import find_runs
from gfdb.store.samples import for_each_sample, samples_of

LONGEST_UNIT_SHOWN = 100
_PLACE = {"chrom": TEXT, "start": pa.int64(), "stop": pa.int64()}
REPEATS_SCHEMA = pa.schema(
    {"sample": TEXT, **_PLACE, "type": TEXT, "length": pa.int64()}
    | {"period": pa.int64(), "copies": pa.float64(), "unit": TEXT}
    | {f"other_{name}": kind for name, kind in _PLACE.items()}
    | {"strand": TEXT}
)


@operation()
def find_repeats(
    sequences: Queries,
    *,
    min_length: Count = 20,
    type: Literal["tandem", "interspersed"] | None = None,
    both_strands: bool = True,
    alphabet: Alphabet | None = None,
    max_matches: Count = MOST_MATCHES,
) -> Table:
    """Find each sample's exact repeats, tandem and interspersed, at their full lengths.

    A tandem repeat is two or more `copies` of a `unit` of `period` letters; the first 100 are
    shown. An interspersed repeat is a pair of equal stretches that do not overlap and are not
    the two ends of one tandem repeat: the later is at `other_chrom`, `other_start` and
    `other_stop`, on `strand`. In DNA, a letter other than ACGTU matches nothing.

    Args:
        sequences: DNA, protein or any ASCII text without `$`.
        min_length: The least length of a whole tandem repeat, or of each stretch of a pair.
        type: Which repeats to find; by default both.
        both_strands: Whether to find inverted pairs in DNA too.
        alphabet: By default `dna` if 90% of a sample's letters are ACGTUN.
        max_matches: Refuse a sample with more than this of one type and strand; an inverted pair
            counts twice.

    Example:
        find_repeats(genome, min_length=14)
    """

    def find(sample: Sample) -> Batches:
        given = collect(sample.table)
        letters = alphabet or alphabet_of(given.text)
        text = comparable(given.text, letters)
        is_turned = both_strands and letters == "dna" and type != "tandem"
        suffixes = Suffixes.of(text, text[:0], text if is_turned else text[:0])
        runs = _runs(suffixes, min_length, max_matches)
        if type != "interspersed":
            yield from _tandem(given, runs).batches()
        if type != "tandem":
            pairs = _pairs(suffixes, runs, min_length, max_matches)
            yield from _interspersed(given, pairs).batches()

    rows = named(sequences)
    return Table.stream(
        REPEATS_SCHEMA,
        lambda: for_each_sample(find, samples_of(rows, rows.columns), "finding repeats"),
    )


def _runs(suffixes: Suffixes, least: int, most: int) -> Ints:
    """Rows of (start, length, period), in order."""
    order = suffixes.order
    ranks = scattered(np.arange(len(order), dtype=order.dtype), order, len(order))
    text, following = suffixes.text[: suffixes.split], np.empty(suffixes.split, order.dtype)
    runs = all_triples(lambda room: find_runs(text, ranks, least, following, room), most)
    return runs[np.lexsort(runs.T[::-1])]


def _pairs(suffixes: Suffixes, runs: Ints, least: int, most: int) -> Matches:
    found = [suffixes.maximal_pairs(across, least, most) for across in (False, True)]
    earlier, later, lengths = np.concatenate(found).T
    mirrored, is_reverse = suffixes.on_forward_strand(later, lengths)
    later = np.where(is_reverse, mirrored, later)
    are_apart = later >= earlier + lengths
    # A tandem repeat's start equals its end at every multiple of the period.
    spans = earlier * suffixes.split + later + lengths - earlier
    is_tandem = np.isin(spans, runs[:, 0] * suffixes.split + runs[:, 1]) & ~is_reverse
    return Matches(earlier, is_reverse, later, lengths).take(are_apart & ~is_tandem).in_order()


def _tandem(given: Collection, runs: Ints) -> Table:
    def columns(rows: slice) -> list[Any]:
        places, lengths, periods = runs[rows].T
        samples, chroms, starts = given.layout.describe(places)
        units = slices(given.text, places, np.minimum(periods, LONGEST_UNIT_SHOWN))
        place = [samples, chroms, starts, starts + lengths - 1, repeated("tandem", len(places))]
        unit = [periods, pa.array(lengths / periods), units]
        return [*place, lengths, *unit, *_nulls(len(places), REPEATS_SCHEMA.types[-4:])]

    return in_pieces(REPEATS_SCHEMA, len(runs), columns)


def _interspersed(given: Collection, pairs: Matches) -> Table:
    def columns(rows: slice) -> list[Any]:
        count = rows.stop - rows.start
        sample, chrom, start, stop, _, *other, length = pairs.take(rows).columns(given, given)
        unit = _nulls(count, REPEATS_SCHEMA.types[6:9])
        return [sample, chrom, start, stop, repeated("interspersed", count), length, *unit, *other]

    return in_pieces(REPEATS_SCHEMA, len(pairs.lengths), columns)


def _nulls(count: int, types: list[pa.DataType]) -> Iterator[pa.Array]:
    return (pa.nulls(count, one) for one in types)
