"""Finding many patterns at once through an FM-index."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text, lengths_of, offsets_of, read_only
from gfdb.core.declaration import operation
from gfdb.core.executor import parallel_map
from gfdb.core.parameters import Count, Takes, Within
from gfdb.core.schemas import TEXT
from gfdb.core.table import Queries, Table
from gfdb.index.alphabets import PAIRED_BASES, Alphabet, comparable, translated
from gfdb.index.collection import check_letters, named
from gfdb.index.fm_tables import FmIndex, damaged, open_index
from gfdb.index.results import MOST_MATCHES, as_batch, check_matches, pick, spread, strands
from gfdb.kernels.arrays import Bytes, Flags, Ints, Text
from gfdb.kernels.index.backward_search import bound_mismatches, find_positions, search

SequencesOrIndex = Annotated[Table, Takes(("sequences", "fm_index"), letters=True)]
Mismatches = Annotated[int, Within(0, 3)]  # each one more costs several times as much

PATTERNS_PER_PIECE = 1 << 13  # in an exact search
RANKS_PER_TURN = 1 << 16
_QUERY = {"query_sample": TEXT, "query": TEXT, "sample": TEXT}
COUNTS_SCHEMA = pa.schema(_QUERY | {"count": pa.int64()})
PLACES_SCHEMA = pa.schema(
    _QUERY
    | {"chrom": TEXT, "start": pa.int64(), "stop": pa.int64()}
    | {"strand": TEXT, "mismatches": pa.int64()}
)


class Found(NamedTuple):
    """Some patterns, and the ranges of ranks that match them."""

    labels: pa.RecordBatch  # each pattern's sample and name
    lengths: Ints
    patterns: Ints  # from here on, a value per range
    is_reverse: Flags
    first_ranks: Ints
    sizes: Ints
    mismatches: Ints


@operation()
def locate(
    sequences: SequencesOrIndex,
    patterns: Queries,
    *,
    mismatches: Mismatches = 0,
    both_strands: bool = True,
    alphabet: Alphabet | None = None,
    max_matches: Count = MOST_MATCHES,
) -> Table:
    """Find every place where each of many patterns occurs, exactly or with a few mismatches.

    `start` and `stop` are on the forward strand. A pattern that is its own reverse complement is
    listed once per place. In DNA, a letter other than ACGTU is a mismatch, even against itself.

    Args:
        sequences: The sequences to search in, or their stored `fm_index`.
        patterns: Sequences, reads or strings of letters.
        mismatches: How many letters may differ.
        both_strands: Whether to search the reverse strand of DNA too.
        alphabet: By default `dna` if 90% of the sequences' letters are ACGTUN.
        max_matches: Refuse to list more places than this.

    Example:
        locate(isolates, 'GATTACA', mismatches=1)
    """
    wanted, index = named(patterns), open_index(sequences, alphabet)
    pieces, total = [], 0
    for found in _search(index, wanted, mismatches, both_strands):
        pieces.append(found)
        total += int(found.sizes.sum())
        check_matches(total, max_matches, "use count_occurrences or longer patterns")

    def rows(found: Found) -> pa.RecordBatch:
        turns = zip(*_places(index, found, sequences.label), strict=True)
        ranges, places = map(np.concatenate, turns)
        order = np.lexsort((2 * places + found.is_reverse[ranges], found.patterns[ranges]))
        ranges, (samples, chroms, starts) = ranges[order], index.layout.describe(places[order])
        queries = found.patterns[ranges]
        columns = [*(pick(label, queries) for label in found.labels.columns), samples, chroms]
        columns += starts, starts + found.lengths[queries] - 1
        columns += strands(found.is_reverse[ranges]), found.mismatches[ranges]
        return as_batch(PLACES_SCHEMA, columns)

    matched = [found for found in pieces if len(found.sizes)]
    return Table.stream(PLACES_SCHEMA, lambda: parallel_map(rows, matched))


@operation()
def count_occurrences(
    sequences: SequencesOrIndex,
    patterns: Queries,
    *,
    mismatches: Mismatches = 0,
    both_strands: bool = True,
    alphabet: Alphabet | None = None,
) -> Table:
    """Count the places that `locate` would list, for each pattern and sample, zeros included.

    Args:
        sequences: The sequences to search in, or their stored `fm_index`.
        patterns: Sequences, reads or strings of letters.
        mismatches: How many letters may differ.
        both_strands: Whether to search the reverse strand of DNA too.
        alphabet: By default `dna` if 90% of the sequences' letters are ACGTUN.

    Example:
        count_occurrences(isolates, genes, mismatches=2)
    """
    wanted, index = named(patterns), open_index(sequences, alphabet)
    encoded = index.layout.samples.dictionary_encode()
    samples, sample_of_row = encoded.dictionary, encoded.indices.to_numpy()

    def rows(found: Found) -> pa.RecordBatch:
        counts = np.zeros(len(found.lengths) * len(samples), np.int64)
        if len(samples) == 1:  # no place need be known
            np.add.at(counts, found.patterns, found.sizes)
        else:
            for ranges, places in _places(index, found, sequences.label):
                owners = sample_of_row[index.layout.rows_at(places)]
                np.add.at(counts, found.patterns[ranges] * len(samples) + owners, 1)
        queries, owners = spread(np.full(len(found.lengths), len(samples)))
        labels = (pick(label, queries) for label in found.labels.columns)
        return as_batch(COUNTS_SCHEMA, [*labels, pick(samples, owners), counts])

    return Table.stream(
        COUNTS_SCHEMA, lambda: parallel_map(rows, _search(index, wanted, mismatches, both_strands))
    )


def _search(index: FmIndex, patterns: Table, allowed: int, both_strands: bool) -> Iterator[Found]:
    def ranges(letters: Bytes, offsets: Ints) -> Ints:
        coded = Text(read_only(translated(letters, index.codes)), read_only(offsets))
        least = np.zeros(len(letters), np.uint8)
        if allowed:
            bound_mismatches(index.tables, coded, least)
        return search(index.tables, coded, least, allowed)

    def find(batch: pa.RecordBatch) -> Found:
        check_letters(batch["sequence"], patterns.label)
        given = as_text(batch["sequence"])
        letters, offsets = comparable(given.data, index.alphabet), given.offsets
        states = ranges(letters, offsets)
        forward = len(states)
        if both_strands and index.alphabet == "dna":
            # Turning all letters round also turns round the order of the patterns.
            turned = translated(letters[::-1], PAIRED_BASES)
            more = ranges(turned, offsets[-1] - offsets[::-1])
            more[:, 0] = len(batch) - 1 - more[:, 0]
            more = more[~_are_palindromes(letters, turned, offsets)[more[:, 0]]]
            states = np.concatenate([states, more])
        rows, _, low, high, mismatches = states.T
        is_reverse = np.arange(len(states)) >= forward
        labels = batch.select(["sample", "name"])
        return Found(labels, lengths_of(given), rows, is_reverse, low, high - low, mismatches)

    size = PATTERNS_PER_PIECE >> 3 * allowed
    return parallel_map(
        find, (b.slice(at, size) for b in patterns.batches() for at in range(0, len(b), size))
    )


def _are_palindromes(letters: Bytes, turned: Bytes, offsets: Ints) -> Flags:
    """Whether each pattern equals its reverse complement, which is in `turned` from the end."""
    starts, lengths = offsets[:-1], np.diff(offsets)
    others = offsets[-1] - offsets[1:]
    equal = np.ones(len(starts), bool)
    rows, step = np.flatnonzero(lengths), 0
    while len(rows):
        equal[rows] = letters[starts[rows] + step] == turned[others[rows] + step]
        step += 1
        rows = rows[equal[rows] & (2 * step < lengths[rows])]
    return equal


def _places(index: FmIndex, found: Found, label: str) -> Iterator[tuple[Ints, Ints]]:
    """Each match's range, and its place in the text, so many at a time."""
    bounds = offsets_of(found.sizes)
    for start in range(0, bounds[-1], RANKS_PER_TURN):
        matches = np.arange(start, min(start + RANKS_PER_TURN, bounds[-1]))
        ranges = np.searchsorted(bounds, matches, side="right") - 1
        ranks, places = found.first_ranks[ranges] + matches - bounds[ranges], np.empty_like(matches)
        if (
            not find_positions(index.tables, ranks, places)
            or places.max() >= index.layout.starts[-1]
        ):
            raise damaged(label, "its ranks do not fit its letters")
        yield ranges, places
