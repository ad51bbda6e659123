"""Exact matches between two sets of sequences."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.columns import read_only, slices, take_rows
from gfdb.core.declaration import operation
from gfdb.core.parameters import Count
from gfdb.core.schemas import TEXT
from gfdb.core.table import Queries, Table
from gfdb.index.alphabets import Alphabet, alphabet_of, comparable, other_strand
from gfdb.index.collection import Collection, collect
from gfdb.index.results import MOST_MATCHES, check_matches, in_pieces, strands
from gfdb.index.suffix_sorting import check_room, lcp_array, sort_suffixes
from gfdb.kernels.arrays import Array, Bytes, Flags, Ints
from gfdb.kernels.index.matches import longest_run, match_lengths, pair_suffixes

USUAL_MATCHES = 1 << 20  # more are counted first, and found in a second sweep
STATISTICS_BYTES_PER_LETTER = 48
_SIDE = {"_sample": TEXT, "": TEXT, "_start": pa.int64(), "_stop": pa.int64()}
MATCHES_SCHEMA = pa.schema(
    {side + suffix: kind for side in ("query", "target") for suffix, kind in _SIDE.items()}
    | {"strand": TEXT, "length": pa.int64()}
)


def all_triples(find: Callable[[Ints], int], most: int) -> Ints:
    """The results of a kernel that counts them all, and writes those that fit."""
    room = np.empty((USUAL_MATCHES, 3), np.int64)
    count = find(room)
    check_matches(count, most, "raise min_length")
    if count > len(room):
        find(room := np.empty((count, 3), np.int64))
    return room[:count]


class Suffixes(NamedTuple):
    """Of a first text, a second, and perhaps the second's other strand, joined."""

    text: Bytes
    order: Array
    lcp: Array
    split: int  # where the second starts
    turn: int  # where its other strand starts

    @classmethod
    def of(cls, first: Bytes, second: Bytes, turned: Bytes) -> Suffixes:
        """`turned` is given on the forward strand."""
        text = read_only(np.concatenate([first, second, other_strand(turned)]))
        order = sort_suffixes(text)
        return cls(text, order, lcp_array(text, order), len(first), len(first) + len(second))

    def maximal_pairs(self, across: bool, least: int, most: int) -> Ints:
        """Rows of (earlier start, later start, length), as `pair_suffixes` finds them."""
        lists = np.empty((2, longest_run(self.lcp, least), 5), np.int64)
        return all_triples(
            lambda room: pair_suffixes(self[:3], self.split, across, least, most, lists, room), most
        )

    def on_forward_strand(self, places: Ints, lengths: Ints) -> tuple[Ints, Flags]:
        """Where in the second text some stretches start, and whether they were on its reverse."""
        is_reverse = places >= self.turn
        mirrored = len(self.text) - 1 - places - lengths
        return np.where(is_reverse, mirrored, places - self.split), is_reverse

    def matching_statistics(self) -> tuple[Ints, Ints]:
        """For each place from `split` on, the longest match in the first text, and its start."""
        check_room(len(self.text), STATISTICS_BYTES_PER_LETTER)
        lengths, places = np.zeros((2, len(self.text) - self.split), np.int64)
        match_lengths(self.order, self.lcp, self.split, lengths, places)
        return lengths, places


class Matches(NamedTuple):
    query_places: Ints
    is_reverse: Flags
    target_places: Ints
    lengths: Ints

    def take(self, rows: Array | slice) -> Matches:
        return take_rows(self, rows)

    def in_order(self) -> Matches:
        return self.take(np.lexsort(self[::-1]))

    def columns(self, queries: Collection, targets: Collection) -> list[Any]:
        columns: list[Any] = []
        for side, places in (queries, self.query_places), (targets, self.target_places):
            samples, names, starts = side.layout.describe(places)
            columns += samples, names, starts, starts + self.lengths - 1
        return [*columns, strands(self.is_reverse), self.lengths]


def _compare(
    queries: Table, targets: Table, both_strands: bool, alphabet: Alphabet | None
) -> tuple[Collection, Collection, Suffixes]:
    asked, known = collect(queries, unique=False), collect(targets)
    alphabet = alphabet or alphabet_of(asked.text, known.text)
    first, second = comparable(known.text, alphabet), comparable(asked.text, alphabet)
    turned = second if both_strands and alphabet == "dna" else second[:0]
    return asked, known, Suffixes.of(first, second, turned)


@operation()
def maximal_matches(
    queries: Queries,
    targets: Queries,
    *,
    min_length: Count = 20,
    both_strands: bool = True,
    alphabet: Alphabet | None = None,
    max_matches: Count = MOST_MATCHES,
) -> Table:
    """Find every exact match between queries and targets that can be extended neither way.

    All positions are on the forward strands. In DNA, a letter other than ACGTU matches nothing.

    Args:
        queries: DNA, protein or any ASCII text without `$`.
        targets: The sequences to compare them with.
        min_length: The shortest match to list.
        both_strands: Whether to match the reverse strand of DNA too.
        alphabet: By default `dna` if 90% of the letters of both are ACGTUN.
        max_matches: Refuse to list more matches than this.

    Example:
        maximal_matches(isolates, genome, min_length=100)
    """
    asked, known, suffixes = _compare(queries, targets, both_strands, alphabet)
    places, later, lengths = suffixes.maximal_pairs(True, min_length, max_matches).T
    matches = Matches(*suffixes.on_forward_strand(later, lengths), places, lengths).in_order()
    return in_pieces(
        MATCHES_SCHEMA, len(lengths), lambda rows: matches.take(rows).columns(asked, known)
    )


@operation()
def longest_common_substring(
    queries: Queries,
    targets: Queries,
    *,
    both_strands: bool = False,
    alphabet: Alphabet | None = None,
) -> Table:
    """Find the longest stretch of each query that occurs in any target, and one place for it.

    Of equally long ones, it is the query's first. A query that shares no letter has no row. In DNA,
    a letter other than ACGTU matches nothing.

    Args:
        queries: DNA, protein or any ASCII text without `$`.
        targets: The sequences to compare them with.
        both_strands: Whether to match the reverse strand of DNA too; off, since a common
            substring is one as written.
        alphabet: By default `dna` if 90% of the letters of both are ACGTUN.

    Example:
        longest_common_substring(genes, isolates)
    """
    asked, known, suffixes = _compare(queries, targets, both_strands, alphabet)
    lengths, places = suffixes.matching_statistics()
    # Only a match that is not the tail of the one before can be the longest.
    heads = np.flatnonzero((lengths > 0) & (lengths >= np.roll(lengths, 1)))
    starts, is_reverse = suffixes.on_forward_strand(heads + suffixes.split, lengths[heads])
    matches = Matches(starts, is_reverse, places[heads], lengths[heads])
    owners, longest = asked.layout.rows_at(starts), np.zeros(len(asked.layout.names), np.int64)
    np.maximum.at(longest, owners, matches.lengths)
    matches = matches.take(matches.lengths == longest[owners]).in_order()
    best = matches.take(np.unique(asked.layout.rows_at(matches.query_places), return_index=True)[1])

    def columns(rows: slice) -> list[Any]:
        some = best.take(rows)
        return [*some.columns(asked, known), slices(asked.text, some.query_places, some.lengths)]

    return in_pieces(MATCHES_SCHEMA.append(pa.field("substring", TEXT)), len(best.lengths), columns)
