"""Reads held on both strands, and overlaps between them.

A node is a read on one strand: `2 * read + is_reverse`.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.columns import as_text, lengths_of, read_only, run_starts, take_rows
from gfdb.core.names import numbered
from gfdb.core.table import Table
from gfdb.core.tasks import once
from gfdb.kernels.arrays import Array, Flags, Ints
from gfdb.kernels.assembly.overlaps import Nodes
from gfdb.kernels.mapping.places import Strands
from gfdb.mapping.pieces import Piece, is_long
from gfdb.sequence.bases import check_nucleotides
from gfdb.store.spread import shared

USUAL_OVERLAP, USUAL_LONG_OVERLAP = 40, 1000  # or a third of a usual read


@dataclass(frozen=True)
class ReadSet:
    """In a task, it travels as the name of a file, which the worker loads."""

    sequences: pa.Array
    nodes: Nodes
    is_long: bool

    @classmethod
    def of(cls, sequences: pa.Array) -> ReadSet:
        """There must be at least one."""
        check_nucleotides(sequences, "overlaps")
        piece = _piece(sequences)
        codes, offsets, _ = piece.strands()
        starts = np.column_stack([offsets[:-1], 2 * offsets[-1] - offsets[1:]]).ravel()
        nodes = Nodes(codes, read_only(starts), read_only(np.repeat(piece.lengths, 2)))
        return cls(sequences, nodes, is_long(piece))

    @property
    def lengths(self) -> Ints:
        return self.nodes.lengths[::2]

    @property
    def usual_overlap(self) -> int:
        rising = np.sort(self.lengths)
        usual = rising[np.searchsorted(rising.cumsum(), rising.sum() / 2)]
        return int(np.clip(usual // 3, 1, USUAL_LONG_OVERLAP if self.is_long else USUAL_OVERLAP))

    def strands(self, first: int, stop: int) -> Strands:
        return _piece(self.sequences[first:stop]).strands()

    @cached_property
    def _stored(self) -> Callable[[], ReadSet]:
        rows = shared(Table.of({"sequence": self.sequences}))
        return once(lambda: ReadSet.of(rows.collect()[0].combine_chunks()), is_kept=False)

    def __reduce__(self) -> Any:
        return operator.call, (self._stored,)


def _piece(sequences: pa.Array) -> Piece:
    rows = pa.record_batch({"name": numbered(len(sequences)), "sequence": sequences})
    return Piece(rows, np.zeros(len(sequences), np.bool_))


def longest_first(reads: Table) -> pa.Array:
    """The sequences, in an order that owes nothing to that of the rows."""
    letters = reads.require("reads", "sequence").select("sequence").collect()[0].combine_chunks()
    keys = pa.table({"length": lengths_of(as_text(letters)), "letters": letters})
    return letters.take(pc.sort_indices(keys, [("length", "descending"), ("letters", "ascending")]))


class Overlaps(NamedTuple):
    """`a[a_start:a_stop]` matches `b[b_start:b_stop]`, each counted along its node's strand."""

    a: Array
    b: Array
    a_start: Array
    a_stop: Array
    b_start: Array
    b_stop: Array
    matches: Array

    def take(self, rows: Array | slice) -> Overlaps:
        return take_rows(self, rows)

    def joined(self, other: Overlaps) -> Overlaps:
        return Overlaps(*map(np.concatenate, zip(self, other, strict=True)))

    def swapped(self) -> Overlaps:
        a, b, a_start, a_stop, b_start, b_stop, matches = self
        return Overlaps(b, a, b_start, b_stop, a_start, a_stop, matches)

    def turned(self, lengths: Ints) -> Overlaps:
        """The same overlaps on the other strand. `lengths` are those of the nodes."""
        a, b = lengths[self.a].astype(np.int32), lengths[self.b].astype(np.int32)
        spans = a - self.a_stop, a - self.a_start, b - self.b_stop, b - self.b_start
        return Overlaps(self.a ^ 1, self.b ^ 1, *spans, self.matches)

    def unless(self, is_other: Flags, other: Overlaps) -> Overlaps:
        return Overlaps(*(np.where(is_other, *pair) for pair in zip(other, self, strict=True)))

    def best_of(self, keys: Ints) -> Overlaps:
        """For each key, in their order, the first with the most matches."""
        order = np.lexsort((-self.matches, keys))
        return self.take(order[run_starts(keys[order])])

    def once(self) -> Overlaps:
        """One for each pair of nodes, whichever strand it was found on."""
        keys = np.minimum(pair_keys(self.a, self.b), pair_keys(self.b ^ 1, self.a ^ 1))
        return self.best_of(keys)

    @property
    def length(self) -> Array:
        return np.asarray(np.minimum(self.a_stop - self.a_start, self.b_stop - self.b_start))


def pair_keys(firsts: Array, seconds: Array) -> Ints:
    return np.asarray(firsts.astype(np.int64) << 32 | seconds)
