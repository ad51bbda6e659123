"""Comparing trees by their splits: the two sets of leaves that each branch parts.

A set is known by the sum of its leaves' random 128-bit numbers, so a tree's splits take linear time
at any depth. Two sets share a sum with a chance of 2**-128.
"""

import itertools
from collections.abc import Iterable
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.columns import from_numbers, from_rows
from gfdb.core.declaration import operation
from gfdb.core.errors import TableError
from gfdb.core.names import name_order, places_of, shown_names
from gfdb.core.parameters import About, Within
from gfdb.core.schemas import BLOB, TEXT
from gfdb.core.table import Table
from gfdb.core.trees import Tree, TreeTable, load_trees, tree_table
from gfdb.kernels.arrays import Flags, Ints
from gfdb.phylogeny.editing import hung_from, nearest_above, unrooted, without_single_children

Rooted = Annotated[bool, About("Compare clades, for which the place of the root counts.")]


class Splits:
    """Numbers the splits, or the clades, of trees that have the same leaves."""

    def __init__(self, first: Tree, rooted: bool) -> None:
        self.names = first.leaf_names.take(from_numbers(name_order(first.leaf_names)))
        self._label, self._rooted = first.label, rooted
        self._marks = np.random.default_rng(0).integers(-(2**63), 2**63, (2, len(self.names)))

    def taxa(self, tree: Tree) -> Ints:
        """Where each of a tree's leaves is among `names`."""
        remedy = "The trees need the same leaves; prune_tree removes others."
        complaint = f"{remedy} {self._label} lacks leaves of {tree.label}:"
        places = places_of(tree.leaf_names, self.names, complaint)
        if len(places) < len(self.names):
            lacking = self.names.filter(pc.invert(pc.is_in(self.names, tree.leaf_names)))
            raise TableError(
                f"{remedy} {tree.label} lacks leaves of {self._label}: {shown_names(lacking)}."
            )
        return places

    def keys(self, tree: Tree) -> pa.Array:
        """For each node, 16 bytes that stand for its branch's split."""
        taxa, marks = self.taxa(tree), np.zeros((2, len(tree)), np.int64)
        marks[:, tree.leaves] = self._marks[:, taxa]
        sums = np.stack([tree.sums_below(half) for half in marks], 1)
        if not self._rooted:  # of the two sides, the one without the first taxon
            above = tree.path_to(tree.leaves[taxa.argmin()])
            sums[above] = sums[0] - sums[above]
        return from_rows(sums.view(np.uint8), BLOB)

    def is_telling(self, tree: Tree) -> Flags:
        """The nodes whose split not every tree has."""
        below = tree.sums_below(tree.is_leaf)
        return (below > 1) & (below < len(self.names) - (not self._rooted))

    def distinct(self, tree: Tree) -> pa.Array:
        return self.keys(tree).filter(self.is_telling(tree)).unique()


@operation()
def robinson_foulds(tree: TreeTable, other: TreeTable, *, rooted: Rooted = False) -> Table:
    """Count the splits that only one of two trees has.

    `distance` is that count, `shared` the number of splits in both, and `normalized` the distance
    over both trees' splits together, from 0 to 1. A single leaf's split does not count. If a table
    holds several trees, each is compared with each of the other's, and column `a` or `b` names it.

    Args:
        tree: A tree, or several.
        other: A tree with the same leaves, or several.

    Example:
        robinson_foulds(tree, tree)
    """
    left, right = load_trees(tree), load_trees(other)
    splits = Splits(next(iter(left.values())), rooted)
    sets = [splits.distinct(one) for one in (*left.values(), *right.values())]
    sizes = np.array(list(map(len, sets)))
    shared = _in_common(sets, len(left)).reshape(-1)
    totals = np.add.outer(sizes[: len(left)], sizes[len(left) :]).reshape(-1)
    columns = {
        "distance": from_numbers(totals - 2 * shared),
        "shared": from_numbers(shared),
        "normalized": from_numbers((totals - 2 * shared) / np.maximum(totals, 1)),
    }
    a, b = zip(*itertools.product(left, right), strict=True)
    sides = ("a", a, tree), ("b", b, other)
    keys = {key: pa.array(names, TEXT) for key, names, table in sides if "tree" in table.columns}
    return Table.of(keys | columns)


def _numbered(keys: Iterable[pa.Array]) -> Ints:
    """Equal keys get one number, from 0 in the order of first appearance."""
    return np.asarray(pa.concat_arrays(keys).dictionary_encode().indices).astype(np.int64)


def _in_common(sets: list[pa.Array], first: int) -> Ints:
    """How many keys each of the `first` sets shares with each of the others."""
    codes, owners = _numbered(sets), np.repeat(np.arange(len(sets)), list(map(len, sets)))
    is_later, shared = owners >= first, np.zeros((first, len(sets) - first), np.int64)
    later, later_owners = codes[is_later], owners[is_later] - first
    for row, own in zip(shared, np.split(codes, np.cumsum(list(map(len, sets)))), strict=False):
        row += np.bincount(later_owners[np.isin(later, own, kind="table")], minlength=len(row))
    return shared


@operation()
def consensus_tree(
    trees: TreeTable, *, min_support: Annotated[float, Within(50, 100)] = 50, rooted: Rooted = False
) -> Table:
    """Make the tree of the splits that most of some trees have.

    `support` is the percentage of the trees with a split, and `length` the mean among those.

    Args:
        trees: Trees with the same leaves, told apart by the column `tree`.
        min_support: The least percentage of trees with a split; it needs more than half in any
            case. 100 gives the strict consensus.

    Example:
        consensus_tree(replicates)
    """
    return tree_table(_consensus(list(load_trees(trees).values()), min_support, rooted))


def _consensus(trees: list[Tree], min_support: float, rooted: bool) -> Tree:
    splits = Splits(trees[0], rooted)
    trees = [_one_node_per_split(tree, splits, rooted) for tree in trees]
    # Hung alike, the trees' splits are clades, and a clade's parent is the least one around it.
    codes = _numbered(map(Splits(trees[0], rooted=True).keys, trees))
    counts, starts = np.bincount(codes), np.cumsum([0, *map(len, trees)])
    supports = 100 * counts / len(trees)
    is_kept = (supports > 50) & (supports >= min_support)
    sizes = np.empty(len(counts), np.int64)
    sizes[codes] = np.concatenate([tree.sums_below(tree.is_leaf) for tree in trees])
    above = np.concatenate(
        [
            codes[start + nearest_above(tree, is_kept[codes[start:][: len(tree)]]).clip(0)]
            for tree, start in zip(trees, starts, strict=False)
        ]
    )
    best = np.full(len(counts), len(counts) * (len(splits.names) + 1))
    np.minimum.at(best, codes, sizes[above] * len(counts) + above)
    lengths = np.concatenate([tree.lengths for tree in trees])
    is_known = ~np.isnan(lengths)
    with np.errstate(invalid="ignore"):
        means = np.bincount(codes, np.where(is_known, lengths, 0)) / np.bincount(codes, is_known)
    kept = np.flatnonzero(is_kept)  # the first tree's root is clade 0, and it has every leaf
    parents = np.r_[-1, (np.cumsum(is_kept) - 1)[best[kept[1:]] % len(counts)]]
    is_leaf = sizes[kept] == 1
    names = trees[0].names.take(from_numbers(kept * is_leaf, is_leaf))
    supports[(sizes == 1) | (sizes == len(splits.names))] = np.nan
    return Tree.of(parents, names, means[kept], supports[kept])


def _one_node_per_split(tree: Tree, splits: Splits, rooted: bool) -> Tree:
    """An unrooted tree is hung from the first taxon's neighbour."""
    if rooted or len(tree.leaves) < 3:
        return without_single_children(tree)
    tree = unrooted(tree)
    return hung_from(tree, tree.parents[tree.leaves[splits.taxa(tree).argmin()]])
