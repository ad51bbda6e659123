"""An alignment's columns as sets of states, and what changes between those cost on a tree."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np

from gfdb.alignment.columns import MultipleAlignment, Patterns
from gfdb.alignment.scoring import letter_pairs, square_of
from gfdb.core.columns import offsets_of, read_only
from gfdb.core.executor import parallel_map
from gfdb.core.memory import MEGABYTE, empty, require_memory
from gfdb.core.names import places_of
from gfdb.core.parameters import About
from gfdb.core.table import Table
from gfdb.core.trees import Tree
from gfdb.kernels.arrays import Array, Bytes, Floats, Ints
from gfdb.kernels.phylogeny import fitch, sankoff
from gfdb.kernels.simd import VECTOR_BYTES, aligned

Gap = Literal["missing", "state"]
Gaps = Annotated[
    Gap,
    About("Whether a gap is an unknown letter (the default, unless it has costs) or a state."),
]

LARGEST_COST = 1e12
LANES = VECTOR_BYTES // 8
BLOCK_COLUMNS = LANES * fitch.WORD_BITS
PIECE_BYTES = 2 * MEGABYTE  # of work for one thread at a time


class Histories(NamedTuple):
    """For each of some patterns: its least cost and, for each node, states that reach it."""

    patterns: slice
    scores: Floats
    chosen: Bytes  # in one cheapest history
    possible: Array  # as bits, in any


@dataclass(frozen=True)
class Characters:
    alignment: MultipleAlignment
    with_gap: bool = False
    costs: Floats | None = None  # from the parent's state to the child's; by default 1 for any

    @classmethod
    def of(
        cls, alignment: MultipleAlignment, gaps: Gap | None, costs: Table | None = None
    ) -> Characters:
        if costs is None:
            return cls(alignment, gaps == "state")
        pairs = letter_pairs(costs, "cost", f"cost from 0 to {LARGEST_COST:g}, or inf,", _is_cost)
        if alignment.alphabet == "dna":
            as_dna = {(a.replace("U", "T"), b.replace("U", "T")): c for (a, b), c in pairs.items()}
            pairs = as_dna | pairs
        has_gap = any("-" in pair for pair in pairs)
        states = alignment.states(with_gap := has_gap if gaps is None else gaps == "state")
        pairs = {(state, state): 0.0 for state in states} | pairs
        return cls(alignment, with_gap, square_of(pairs, states, f"{costs.label} holds no cost"))

    @property
    def states(self) -> str:
        return self.alignment.states(self.with_gap)

    @functools.cached_property
    def sets(self) -> Array:
        return self.alignment.state_sets(self.with_gap)

    @functools.cached_property
    def patterns(self) -> Patterns:
        return self.alignment.patterns()

    def scores(self, trees: Sequence[Tree]) -> Array:
        """Whole numbers if there are no costs."""
        if self.costs is None:
            return self._fewest_changes(trees)
        if np.isfinite(each := self.costs[0, 1]) and np.all(self.costs == each * self._unit_costs):
            return np.asarray(each * self._fewest_changes(trees))
        by_pattern = ([part.scores for part in self.histories(tree, False)] for tree in trees)
        return np.array([(np.hstack(parts) * self.patterns.weights).sum() for parts in by_pattern])

    def histories(self, tree: Tree, with_states: bool = True) -> Iterator[Histories]:
        taxa, parents, costs = self._taxa(tree), read_only(tree.parents), self._padded_costs()
        columns, step = read_only(self.patterns.letters.T), PIECE_BYTES // (8 * len(tree)) + 1

        def work(start: int) -> Histories:
            some = columns[start : start + step]
            room = np.empty((2, (sankoff.LETTERS + len(tree)) * costs.leaving.shape[1]))
            shape = len(some) * with_states, len(tree)
            results = np.empty(len(some)), np.zeros(shape, np.uint8), np.zeros(shape, np.uint32)
            sankoff.least_costs(parents, taxa, some, costs, room, *results)
            return Histories(slice(start, start + step), *results)

        return parallel_map(work, range(0, len(columns), step))

    def planes(
        self, letters: Bytes, columns: Ints, weights: Ints, rows: int, spacing: int = 1
    ) -> fitch.Planes:
        """Room for some rows of sets, with the taxa's filled in.

        A column is there once for each bit of its weight, in a word whose shift is that bit's.
        """
        shifts = range(int(weights.max(initial=1)).bit_length())
        groups = [_padded(columns[weights >> shift & 1 > 0], fitch.WORD_BITS) for shift in shifts]
        bits = _padded(np.concatenate(groups), BLOCK_COLUMNS)
        word_shifts = np.repeat(shifts, [len(group) // fitch.WORD_BITS for group in groups])
        word_shifts = read_only(_padded(word_shifts, LANES).clip(0))
        size = rows * len(word_shifts) * len(self.states)
        require_memory(8 * size, "this parsimony", "Use fewer taxa or columns.")
        planes = fitch.Planes(aligned(empty(size + LANES, np.int64)), word_shifts, len(self.states))
        room = np.empty(fitch.WORD_BITS, np.uint32)
        fitch.pack(letters, self.sets, read_only(bits), spacing, planes, room)
        return planes

    def _fewest_changes(self, trees: Sequence[Tree]) -> Ints:
        """Packing a column costs less than looking for its like, so all are taken as they are."""
        letters, rows = self.alignment.letters, max(map(len, trees))
        families = [self._families(tree) for tree in trees]
        step = (PIECE_BYTES // (rows * len(self.states) * VECTOR_BYTES) + 1) * BLOCK_COLUMNS

        def work(start: int) -> list[int]:
            columns = np.arange(start, min(start + step, letters.shape[1]))
            planes = self.planes(letters, columns, np.ones_like(columns), rows)
            counters = np.empty(len(self.states) * fitch.COUNTER_BITS * LANES, np.int64)
            return [fitch.count_changes(planes, len(letters), *one, counters) for one in families]

        return np.asarray(np.sum(list(parallel_map(work, range(0, letters.shape[1], step))), 0))

    def _taxa(self, tree: Tree) -> Ints:
        """Each node's row in the alignment, or -1."""
        names, label, leaves = self.alignment.names, self.alignment.label, tree.leaf_names
        taxa = np.full(len(tree), -1)
        taxa[tree.leaves] = places_of(leaves, names, f"{label} has no sequence for the leaf")
        places_of(names, leaves, f"{tree.label} has no leaf for the sequence")
        return read_only(taxa)

    def _families(self, tree: Tree) -> tuple[Ints, Ints]:
        """The rows of each inner node's children, and their offsets."""
        inner_rows = len(tree.leaves) + np.cumsum(~tree.is_leaf) - 1
        rows = np.where(tree.is_leaf, self._taxa(tree), inner_rows)
        children = rows[1 + np.argsort(tree.parents[1:], kind="stable")]
        return read_only(children), read_only(offsets_of(tree.child_counts[~tree.is_leaf]))

    @property
    def _unit_costs(self) -> Floats:
        return 1 - np.eye(len(self.states))

    def _padded_costs(self) -> sankoff.Costs:
        costs = self._unit_costs if self.costs is None else self.costs
        may_be = self.sets[: sankoff.LETTERS, None] >> np.arange(len(costs)) & 1
        tables = costs, costs.T, np.where(may_be, 0, np.inf)
        spare = (0, 0), (0, -len(costs) % LANES)
        return sankoff.Costs(*(read_only(np.pad(t, spare, constant_values=np.inf)) for t in tables))


def _is_cost(cost: float) -> bool:
    return 0 <= cost <= LARGEST_COST or cost == np.inf


def _padded(values: Ints, multiple: int) -> Ints:
    return np.concatenate([values, np.full(-len(values) % multiple, -1)])
