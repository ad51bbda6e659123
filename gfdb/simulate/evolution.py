"""Random trees, and sequences that evolve along any."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import pyarrow as pa

from gfdb.alignment.alphabets import Alphabet, guess_alphabet
from gfdb.alignment.columns import STATES
from gfdb.core.columns import as_text, from_numbers, from_text, offsets_of
from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError, TableError
from gfdb.core.memory import require_memory
from gfdb.core.names import name_order, numbered, refuse_repeats
from gfdb.core.parameters import Count, Fraction, Seed, Within
from gfdb.core.schemas import TEXT, kinds
from gfdb.core.table import Sequences, Table
from gfdb.core.trees import Tree, TreeTable, load_tree, tree_table
from gfdb.index.alphabets import UPPER_CASE, letter_table
from gfdb.kernels.arrays import Array, Bytes, Floats
from gfdb.simulate.genomes import LONGEST_GENOME
from gfdb.simulate.randomness import draw_edits, generator, random_places, spans, splice

RATE_CLASSES = 64
DEFAULT_LENGTH = 1000
SMALLER = "Use fewer leaves, shorter sequences or lower rates."


@operation()
def simulate_tree(
    *,
    leaves: Annotated[int, Within(2, 10_000_000)] = 20,
    method: Literal["yule", "coalescent"] = "yule",
    height: Annotated[float, Within(0, 1e9)] = 0.1,
    clock_deviation: Annotated[float, Within(0, 5)] = 0.0,
    seed: Seed = 0,
) -> Table:
    """Make a random rooted binary tree, whose leaves are t1, t2 and so on.

    Args:
        leaves: How many leaves it has.
        method: `yule` for species that split at one rate; `coalescent` for individuals of one
            population, whose last branches are far shorter.
        height: The length of the path from the root to any leaf, under a strict clock.
        clock_deviation: Each length is multiplied by a log-normal number of mean 1, whose
            logarithm has this standard deviation.
        seed: The random seed.

    Example:
        simulate_tree(leaves=8, height=0.2)
    """
    from gfdb.kernels.simulate.lineages import join_lineages

    random = generator(seed, "tree")
    counts = np.arange(leaves, 1, -1)
    waits = random.exponential(1 / (counts if method == "yule" else counts * (counts - 1)))
    ages = np.r_[np.zeros(leaves), waits.cumsum() * height / waits.sum()]
    parents = np.full(len(ages), -1)
    firsts, seconds = random.integers([counts, counts - 1])
    join_lineages(firsts, seconds, np.arange(leaves), parents)
    speeds = random.lognormal(-(clock_deviation**2) / 2, clock_deviation, len(ages))
    lengths = np.where(parents < 0, np.nan, (ages[parents] - ages) * speeds)
    return tree_table(Tree.of(parents, numbered(leaves, "t"), lengths))


@operation()
def evolve_sequences(
    tree: TreeTable,
    root: Sequences | None = None,
    *,
    length: Annotated[int, Within(1, LONGEST_GENOME)] | None = None,
    alphabet: Alphabet | None = None,
    kappa: Annotated[float, Within(0, 1e6)] = 1.0,
    gamma_shape: Annotated[float, Within(0.01, 1e6)] | None = None,
    indel_rate: Fraction = 0.0,
    max_indel: Annotated[int, Within(1, 1_000_000)] = 10,
    duplication_rate: Fraction = 0.0,
    translocation_rate: Fraction = 0.0,
    segment_length: Count = 100,
    seed: Seed = 0,
) -> Table:
    """Evolve sequences from a tree's root to its leaves, each of which becomes a sample.

    A branch's length is the expected number of substitutions at a site, and each rate counts
    events per substitution. With no rate given, the sequences are an alignment. They are named
    after their leaves or, where the root has several, after those.

    Args:
        tree: A tree with lengths.
        root: The root's sequences, each of which evolves by itself. By default, a random one.
        length: The length of a random root; by default 1,000.
        alphabet: By default that of `root`, or DNA. Any amino acid replaces any other alike.
        kappa: In DNA, a transition's rate over that of each transversion, as in K80.
        gamma_shape: The shape of the gamma distribution of sites' rates; the lower, the more they
            differ. By default they are equal.
        indel_rate: The rate of insertions and deletions together.
        max_indel: The longest indel; each further letter halves the chance.
        duplication_rate: The rate at which a segment is copied to a random place.
        translocation_rate: The rate at which a segment is moved to a random place.
        segment_length: The length of such segments, less any overlap with the branch's next one.
        seed: The random seed.

    Example:
        evolve_sequences(tree, length=60, indel_rate=0.1)
    """
    loaded = load_tree(tree)
    taxa = loaded.leaf_names
    if (shortest := loaded.branch_lengths().argmin()) > 0:
        raise TableError(f"{tree.label} has a negative length for {loaded.shown(int(shortest))}.")
    if root is None:
        alphabet, length = alphabet or "dna", length or DEFAULT_LENGTH
        require_memory(length * (2 * len(taxa) + 8), "this evolution", SMALLER)
        states = np.frombuffer(STATES[alphabet].encode(), np.uint8)
        roots = {"": states[generator(seed, "root").integers(0, len(states), length, np.uint8)]}
    elif length is None:
        roots, alphabet = _roots(root, alphabet)
    else:
        raise OptionError("evolve_sequences takes either a root or a length.")
    model = _Model(
        STATES[alphabet].encode(),
        kappa if alphabet == "dna" else None,
        _gamma_rates(gamma_shape),
        indel_rate,
        max_indel,
        duplication_rate,
        translocation_rate,
        segment_length,
    )
    evolved = [
        list(model.leaves(generator(seed, "evolve", name), loaded, letters))
        for name, letters in roots.items()
    ]
    order = name_order(taxa)
    rows = [leaves[leaf] for leaf in order for leaves in evolved]
    samples = taxa.take(from_numbers(order.repeat(len(roots))))
    columns = [
        samples,
        samples if len(roots) == 1 else pa.array(list(roots) * len(taxa), TEXT),
        pa.nulls(len(rows), TEXT),
        from_text(np.concatenate(rows), offsets_of(np.array([len(row) for row in rows]))),
    ]
    return Table.of(columns, kinds()["sequences"].schema)


def _roots(root: Table, alphabet: Alphabet | None) -> tuple[dict[str, Bytes], Alphabet]:
    rows = root.require("sequences", "name", "sequence").collect()
    if not len(rows):
        raise TableError(f"{root.label} holds no sequences.")
    rows = rows.take(from_numbers(name_order(rows["name"].combine_chunks())))
    names, sequences = rows["name"].combine_chunks(), rows["sequence"].combine_chunks()
    refuse_repeats(names, root.label, "name")
    data, offsets = as_text(sequences)
    if data.max(initial=0) > 127:
        raise TableError(f"{root.label}: column sequence has letters that are not ASCII.")
    letters, alphabet = UPPER_CASE[data], alphabet or guess_alphabet(sequences) or "dna"
    if alphabet == "dna":
        letters[letters == ord("U")] = ord("T")
    return dict(zip(names.to_pylist(), np.split(letters, offsets[1:-1]), strict=True)), alphabet


def _gamma_rates(shape: float | None) -> Floats:
    """The mean rate of each of some equally likely classes of site."""
    if shape is None:
        return np.ones(1)
    from scipy.special import gammainc, gammaincinv

    bounds = gammaincinv(shape, np.linspace(0, 1, RATE_CLASSES + 1))
    return np.asarray(np.diff(gammainc(shape + 1, bounds)) * RATE_CLASSES)


@dataclass(frozen=True)
class _Model:
    """A site is a uint16: its class of rate in the high byte, so that it moves with the letter."""

    states: bytes
    kappa: float | None
    rates: Floats
    indel_rate: float
    max_indel: int
    duplication_rate: float
    translocation_rate: float
    segment_length: int

    def leaves(self, random: np.random.Generator, tree: Tree, root: Bytes) -> Iterator[Bytes]:
        waiting = {-1: self._sites(random, root)}
        children_left = [*tree.child_counts, 1]
        for node, time in enumerate(tree.branch_lengths()):
            parent = int(tree.parents[node])
            children_left[parent] -= 1
            sites = waiting[parent].copy() if children_left[parent] else waiting.pop(parent)
            require_memory(2 * len(sites) * len(tree.leaves), "this evolution", SMALLER)
            self._substitute(random, sites, time)
            if self.indel_rate:
                sites = self._with_indels(random, sites, time)
            if self.duplication_rate or self.translocation_rate:
                sites = self._rearranged(random, sites, time)
            if tree.is_leaf[node]:
                yield sites.astype(np.uint8)
            else:
                waiting[node] = sites

    def _sites(self, random: np.random.Generator, letters: Bytes) -> Array:
        classes = random.integers(0, len(self.rates), len(letters), np.uint16)
        return np.asarray(classes << 8 | letters)

    def _substitute(self, random: np.random.Generator, sites: Array, time: float) -> None:
        """Letters that are no state, such as N, stay."""
        chances = self._chances(time * self.rates).cumsum(axis=1)
        # Only the places at which the fastest class would change are looked at.
        places = random_places(random, len(sites), most := chances.max())
        size, classes = len(self.states), sites[places] >> 8
        steps = ((random.random((len(places), 1)) * most >= chances[classes]).sum(1) + 1) % size
        old = self._codes[sites[places] & 255]
        new = np.frombuffer(self.states, np.uint8)[(old + steps) % size]
        sites[places] = np.where((old == size) | (steps == 0), sites[places], classes << 8 | new)

    @functools.cached_property
    def _codes(self) -> Bytes:
        size = len(self.states)
        return letter_table(self.states, bytes(range(size)), otherwise=size)

    def _chances(self, times: Floats) -> Floats:
        """For each time, the chance of ending 1, 2, 3 and so on states further round."""
        if self.kappa is None:
            size = len(self.states)
            return np.outer(-np.expm1(-times * size / (size - 1)) / size, np.ones(size - 1))
        across = -np.expm1(-4 * times / (self.kappa + 2)) / 4
        transition = -np.expm1(-2 * times * (self.kappa + 1) / (self.kappa + 2)) / 2 - across
        return np.column_stack([across, transition.clip(0), across])

    def _with_indels(self, random: np.random.Generator, sites: Array, time: float) -> Array:
        chance = -np.expm1(-time * self.indel_rate)
        edits = draw_edits(random, len(sites), 0, chance, self.max_indel)
        added = random.choice(np.frombuffer(self.states, np.uint8), edits.inserted)
        return splice(sites, edits, self._sites(random, added))

    def _rearranged(self, random: np.random.Generator, sites: Array, time: float) -> Array:
        size, rate = len(sites), self.duplication_rate + self.translocation_rate
        starts = random_places(random, size, -np.expm1(-time * rate))
        if not len(starts):
            return sites
        stops = np.minimum(starts + self.segment_length, np.r_[starts[1:], size])
        moves = random.random(len(starts)) * rate < self.translocation_rate
        lengths = stops - starts
        segments = spans(starts, lengths)
        kept = np.delete(sites, segments[moves.repeat(lengths)])
        homes = random.integers(0, len(kept) + 1, len(starts))
        return np.insert(kept, homes.repeat(lengths), sites[segments])
