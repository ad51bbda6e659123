"""A compacted de Bruijn graph, and the edits that all steps of an assembly make to it.

See `kernels.assembly.junctions` for segments, sides and vertices.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text, from_numbers, from_text, lengths_of, offsets_of, slices
from gfdb.formats.joining import joined
from gfdb.index.results import spread
from gfdb.kernels.arrays import Array, Bytes, Flags, Floats, Ints
from gfdb.kernels.assembly.junctions import NONE, find_chains
from gfdb.sequence.bases import revcomp


@dataclass(frozen=True)
class Graph:
    """Side `s` leads from the vertex `sources[s]` to `targets[s]`, where others start."""

    k: int
    canonical: bool
    sequences: pa.Array
    depths: Floats  # the mean count of each segment's k-mers
    sources: Ints
    targets: Ints
    bases_per_count: float = 1.0  # turns `depths` into how often a base was read

    def __len__(self) -> int:
        return len(self.depths)

    @cached_property
    def lengths(self) -> Ints:
        return lengths_of(as_text(self.sequences))

    @cached_property
    def kmers(self) -> Ints:
        return self.lengths - self.k + 1

    @cached_property
    def letters(self) -> tuple[Bytes, Ints]:
        """The bases of all sides, and where each starts."""
        data, offsets = as_text(self.sequences)
        starts = np.stack([offsets[:-1], offsets[:-1] + len(data)], axis=1).ravel()
        return np.concatenate([data, as_text(revcomp(self.sequences)).data]), starts

    @cached_property
    def _adjacency(self) -> tuple[Ints, Ints, Ints]:
        order = np.argsort(self.sources, kind="stable")
        firsts = np.searchsorted(self.sources[order], self.targets)
        return order, firsts, np.searchsorted(self.sources[order], self.targets, "right") - firsts

    @property
    def out_degrees(self) -> Ints:
        return self._adjacency[2]

    @cached_property
    def forced(self) -> Ints:
        """Each side's successor, if it has just one; else NONE."""
        order, firsts, degrees = self._adjacency
        return np.where(degrees == 1, order[firsts.clip(max=len(order) - 1)], NONE)

    @cached_property
    def successors(self) -> list[list[int]]:
        order, firsts, degrees = (array.tolist() for array in self._adjacency)
        return [order[at : at + count] for at, count in zip(firsts, degrees, strict=True)]

    def links(self) -> tuple[Ints, Ints]:
        """Each pair of sides of which one leads to the other, on both strands."""
        order, firsts, degrees = self._adjacency
        sides, numbers = spread(degrees)
        return sides, order[firsts[sides] + numbers]

    @cached_property
    def typical_depth(self) -> float:
        """The median depth of a base. Short and shallow segments are mostly errors: they count
        little, and by their reads.
        """
        is_sound = (self.kmers > 3 * self.k) & (self.depths > 2.5)
        weights = self.kmers * np.where(is_sound, 1, self.depths / 1000)
        order = np.argsort(self.depths)
        middle = np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)
        return float(self.depths[order[middle]]) if len(self) else 0.0

    def only(self, is_kept: Flags) -> Graph:
        sides = np.repeat(is_kept, 2)
        return replace(
            self,
            sequences=self.sequences.filter(is_kept),
            depths=self.depths[is_kept],
            sources=self.sources[sides],
            targets=self.targets[sides],
        )

    def joined(self) -> Graph:
        """With every unbranched chain as one segment."""
        sides = np.arange(2 * len(self))
        is_mutual = (self.forced != NONE) & (self.forced[self.forced ^ 1] == sides ^ 1)
        following = np.where(is_mutual & (self.forced != sides ^ 1), self.forced, NONE)
        return self.of_paths(*find_chains(following, self.canonical))

    def of_paths(self, sides: Ints, offsets: Ints) -> Graph:
        """A graph with a segment for each path `sides[offsets[i]:offsets[i + 1]]`."""
        firsts, lasts = sides[offsets[:-1]], sides[offsets[1:] - 1]
        kmers = self.kmers[sides >> 1]
        return replace(
            self,
            sequences=self.spell(sides, offsets),
            depths=_sums(kmers * self.depths[sides >> 1], offsets) / _sums(kmers, offsets),
            sources=np.stack([self.sources[firsts], self.sources[lasts ^ 1]], axis=1).ravel(),
            targets=np.stack([self.targets[lasts], self.targets[firsts ^ 1]], axis=1).ravel(),
        )

    def spell(self, sides: Ints, offsets: Ints) -> pa.Array:
        letters, starts = self.letters
        shared = np.full(len(sides), self.k - 1)
        shared[offsets[:-1]] = 0
        data, bounds = as_text(
            slices(letters, starts[sides] + shared, self.lengths[sides >> 1] - shared)
        )
        return from_text(data, bounds[offsets])

    def in_context(self, reach: int) -> pa.Array:
        """Each segment with up to `reach` bases more at each end, as far as there is one way on."""
        letters, starts = self.letters
        owners, at, left = np.arange(2 * len(self)), self.forced, np.full(2 * len(self), reach)
        steps = [(owners[:0], at[:0], left[:0])]
        while (goes_on := (at != NONE) & (left > 0) & (at >> 1 != owners >> 1)).any():
            owners, at, left = owners[goes_on], at[goes_on], left[goes_on]
            steps.append((owners, at, np.minimum(self.kmers[at >> 1], left)))
            at, left = self.forced[at], left - steps[-1][2]
        owners, at, lengths = map(np.concatenate, zip(*steps, strict=True))
        order = np.argsort(owners, kind="stable")
        data, _ = as_text(slices(letters, starts[at[order]] + self.k - 1, lengths[order]))
        sizes = np.bincount(owners, lengths, 2 * len(self)).astype(np.int64)
        ends, rows = from_text(data, offsets_of(sizes)), 2 * np.arange(len(self))
        before, after = revcomp(ends.take(from_numbers(rows + 1))), ends.take(from_numbers(rows))
        return joined(before, self.sequences, after)


def _sums(values: Array, offsets: Ints) -> Array:
    return np.add.reduceat(values, offsets[:-1])
