"""The reads that no other contains, the overlaps between them, and the contigs along paths."""

from typing import NamedTuple

import numpy as np

from gfdb.assembly.contigs import Contigs
from gfdb.assembly.long_overlaps import long_matches, proper_overlaps, trusted_spans
from gfdb.assembly.polishing import LETTERS, polished
from gfdb.assembly.read_sets import Overlaps, ReadSet, longest_first, pair_keys
from gfdb.assembly.short_overlaps import short_holders, short_overlaps
from gfdb.core.columns import as_text, from_text, offsets_of, read_only, slices
from gfdb.core.table import Table
from gfdb.kernels.arrays import Flags, Ints
from gfdb.kernels.assembly.layout import NONE, trace_paths

EDGES_PER_NODE = 10  # of short reads; shorter overlaps follow from these


class StringGraph(NamedTuple):
    reads: ReadSet
    starts: Ints  # the part of each node that is used
    stops: Ints
    is_kept: Flags  # of each read
    bases: Ints  # in each read and in those that it contains
    edges: Overlaps  # on both strands, in the order of `a` and `b`

    @classmethod
    def of(cls, table: Table, min_overlap: int | None) -> StringGraph | None:
        sequences = longest_first(table)
        if not len(as_text(sequences).data):
            return None
        reads = ReadSet.of(sequences)
        least, numbers = min_overlap or reads.usual_overlap, np.arange(len(sequences))
        if reads.is_long:
            matches = long_matches(reads, least)
            starts, stops = trusted_spans(reads, matches)
            edges, is_inside = proper_overlaps(matches, starts, stops, least)
            holders = _holders(edges.take(is_inside), (stops - starts)[::2])
            edges = edges.take(~is_inside)
        else:
            starts, stops = np.zeros_like(reads.nodes.lengths), reads.nodes.lengths
            holders = short_holders(reads, least)
        sizes = (stops - starts)[::2]
        is_kept = (holders == numbers) & (sizes >= least)
        if not reads.is_long:
            edges = short_overlaps(reads, numbers[is_kept], least, EDGES_PER_NODE)
            edges = edges.take((edges.a_start > 0) & (edges.b_stop < stops[edges.b]))
        edges = edges.take(is_kept[edges.a >> 1] & is_kept[edges.b >> 1]).once()
        edges = edges.joined(edges.turned(reads.nodes.lengths).swapped())
        edges = edges.take(np.argsort(pair_keys(edges.a, edges.b)))
        while (holders != holders[holders]).any():
            holders = holders[holders]
        bases = np.bincount(holders, sizes, len(sizes)).astype(np.int64)
        return cls(reads, starts, stops, is_kept, bases, edges)

    def shifts(self, edges: Overlaps) -> Ints:
        """How far after the start of `a` that of `b` lies."""
        a, b = edges.a_start - self.starts[edges.a], edges.b_start - self.starts[edges.b]
        return np.asarray(a - b)

    def contigs(self, following: Ints, is_kept: Flags, least_depth: float = 0) -> Contigs:
        """Spell and polish the paths that the next node of each makes."""
        is_first = following[np.arange(len(following)) ^ 1] == NONE
        firsts = np.argsort(~is_first, kind="stable")  # what these leave is on cycles
        steps = np.empty((len(is_kept), 2), np.int64)
        nodes, heads = steps[: trace_paths(read_only(following), firsts, ~is_kept, steps)].T

        # Reads are cut where their overlap's first seed lies, so the joins are exact.
        starts, stops = self.starts.copy(), self.stops.copy()
        joins = self.edges.take(following[self.edges.a] == self.edges.b)
        stops[joins.a], starts[joins.b] = joins.a_start, joins.b_start
        sizes = np.maximum(stops - starts, 0)[nodes]
        held = self.reads.nodes
        codes = as_text(slices(held.codes, (held.starts + starts)[nodes], sizes)).data

        bounds = np.append(np.flatnonzero(np.diff(heads, prepend=NONE)), len(heads))
        offsets = offsets_of(sizes)[bounds]
        depths = np.diff(offsets_of(self.bases[nodes >> 1])[bounds]) / np.diff(offsets).clip(min=1)
        chosen = ((depths > least_depth) | (np.diff(bounds) > 1)) & (np.diff(offsets) > 0)
        drafts = from_text(LETTERS[codes], offsets).filter(chosen)
        is_circular = following[nodes[bounds[1:] - 1]] != NONE
        return polished(Contigs(drafts, depths[chosen], is_circular[chosen]), self.reads)


def _holders(inside: Overlaps, sizes: Ints) -> Ints:
    """For each read, a larger one that contains it, or else itself."""
    ranks, holders = np.argsort(np.argsort(-sizes, kind="stable")), np.arange(len(sizes))
    a, b = inside.a >> 1, inside.b >> 1
    larger, smaller = np.where(ranks[a] < ranks[b], [a, b], [b, a])
    held, rows = np.unique(smaller, return_index=True)
    holders[held] = larger[rows]
    return holders
