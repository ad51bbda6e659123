"""Trees with another root, or with fewer leaves."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.columns import from_numbers, read_only
from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError, TableError
from gfdb.core.names import places_of, shown_names
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.core.trees import Tree, TreeTable, load_trees, tree_table, trees_table
from gfdb.formats.newick import SUPPORT_LABEL
from gfdb.kernels.arrays import Flags, Ints
from gfdb.kernels.phylogeny.traversal import bypass


@operation()
def root_tree(tree: TreeTable, *, outgroup: Sequence[str] | None = None) -> Table:
    """Root a tree on an outgroup, or at the middle of its longest path.

    Paths between leaves keep their lengths, and each support stays with its split of the leaves.

    Args:
        tree: A tree, or several.
        outgroup: The leaves on one side of the new root, which halves the branch to them.

    Example:
        root_tree(tree, outgroup=['t1'])
    """

    def rooted(one: Tree) -> Tree:
        if len(one := unrooted(one)) == 1:
            return one
        return _at_midpoint(one) if outgroup is None else _on_outgroup(one, outgroup)

    return _each_tree(tree, rooted)


@operation()
def prune_tree(
    tree: TreeTable, *, keep: Sequence[str] | None = None, drop: Sequence[str] | None = None
) -> Table:
    """Cut a tree down to some of its leaves.

    A node that is left with one child goes too. Its two branches become one, with the sum of their
    lengths and the greater of their supports.

    Args:
        tree: A tree, or several.
        keep: The leaves to keep.
        drop: Or else the leaves to remove.

    Example:
        prune_tree(tree, drop=['t1', 't2'])
    """
    if (keep is None) == (drop is None):
        raise OptionError("prune_tree needs either keep or drop, a list of leaves.")

    def pruned(one: Tree) -> Tree:
        is_named = _named_leaves(one, keep or drop or ())
        is_kept = is_named if drop is None else one.is_leaf & ~is_named
        if not is_kept.any():
            raise TableError(f"{one.label} would have no leaf left.")
        return _with_only(one, is_kept)

    return _each_tree(tree, pruned)


def _each_tree(table: Table, change: Callable[[Tree], Tree]) -> Table:
    trees = {name: change(tree) for name, tree in load_trees(table).items()}
    return trees_table(trees) if "tree" in table.columns else tree_table(*trees.values())


def _named_leaves(tree: Tree, names: Sequence[str]) -> Flags:
    places = places_of(pa.array(names, TEXT), tree.leaf_names, f"{tree.label} has no leaf")
    is_named = np.zeros(len(tree), np.bool_)
    is_named[tree.leaves[places]] = True
    return is_named


def _with_only(tree: Tree, is_kept_leaf: Flags) -> Tree:
    is_alive = tree.sums_below(is_kept_leaf) > 0
    forks = np.bincount(tree.parents[1:][is_alive[1:]], minlength=len(tree)) > 1
    return _with_nodes(tree, is_kept_leaf | forks)


def _with_nodes(tree: Tree, is_kept: Flags) -> Tree:
    """One of the kept nodes must be above all the others."""
    parents, lengths, supports = tree.parents.copy(), tree.lengths.copy(), tree.supports.copy()
    bypass(read_only(is_kept), parents, lengths, supports)
    supports[tree.is_leaf] = tree.supports[tree.is_leaf]
    kept = np.flatnonzero(is_kept)
    lengths[kept[0]] = supports[kept[0]] = np.nan
    parents = np.r_[-1, (np.cumsum(is_kept) - 1)[parents[kept[1:]]]]
    names, numbers = tree.names.take(from_numbers(kept)), np.arange(1, len(kept) + 1)
    return Tree(parents, names, lengths[kept], supports[kept], numbers, tree.label)


def nearest_above(tree: Tree, is_wanted: Flags) -> Ints:
    """Each node's nearest wanted ancestor, or -1."""
    parents = tree.parents.copy()
    bypass(read_only(is_wanted), parents, np.zeros(len(tree)), np.zeros(len(tree)))
    return parents


def without_single_children(tree: Tree) -> Tree:
    return _with_nodes(tree, tree.child_counts != 1)


def unrooted(tree: Tree) -> Tree:
    """The tree with one node for each split: none has one child, and the top has over two."""
    tree = without_single_children(tree)
    if tree.child_counts[0] != 2 or len(tree) == 3:
        return tree
    return hung_from(tree, 2 if tree.is_leaf[1] else 1)


def hung_from(tree: Tree, top: int) -> Tree:
    """The tree with another of its inner nodes at the top. The old one needs two children."""
    path = tree.path_to(top)
    parents, branches = tree.parents.copy(), np.arange(len(tree))
    parents[path], branches[path] = np.r_[path[1:], -1], np.roll(path, -1)
    moves = has_support_label(tree)
    owners = np.where(moves[branches], branches, np.arange(len(tree)))
    names = tree.names.take(from_numbers(owners, moves[branches] | ~moves))
    turned = Tree.of(parents, names, tree.lengths[branches], tree.supports[branches])
    return without_single_children(replace(turned, label=tree.label))


def has_support_label(tree: Tree) -> Flags:
    """A name such as 87.5/93 is about a node's branch, and not about the node."""
    is_match = pc.match_substring_regex(tree.names, SUPPORT_LABEL).fill_null(False)
    return np.asarray(np.asarray(is_match) & ~tree.is_leaf & ~np.isnan(tree.supports))


def _rooted_above(tree: Tree, node: int, share: float) -> Tree:
    """With a root on the branch above `node`, at this share of its length from it."""
    length, parents = tree.lengths[node], np.r_[tree.parents, tree.parents[node]]
    lengths = np.r_[tree.lengths, length - share * length]
    parents[node], lengths[node] = len(tree), share * length
    cut = Tree.of(parents, tree.names, lengths, np.r_[tree.supports, tree.supports[node]])
    return hung_from(cut, int(np.flatnonzero(cut.child_counts == 1)[0]))


def _at_midpoint(tree: Tree) -> Tree:
    lengths = np.maximum(tree.branch_lengths(), 0)
    depths = tree.sums_above(lengths)
    deepest = int(tree.leaves[depths[tree.leaves].argmax()])
    # The deepest leaf is one end of a longest path, whose middle lies on its way to the top.
    path, shared = tree.path_to(deepest), np.zeros(len(tree))
    shared[path] = lengths[path]
    longest = (depths[deepest] + depths - 2 * tree.sums_above(shared))[tree.leaves].max()
    middle = depths[deepest] - longest / 2
    node = int(path[1:][np.argmax(depths[path[1:]] >= middle)])
    share = (depths[node] - middle) / lengths[node] if lengths[node] else 0
    return _rooted_above(tree, node, min(share, 1))


def _on_outgroup(tree: Tree, outgroup: Sequence[str]) -> Tree:
    is_out = _named_leaves(tree, outgroup)
    if not 0 < (count := is_out.sum()) < len(tree.leaves):
        raise OptionError("root_tree: the outgroup must have some of the leaves, but not all.")
    inner_leaf = int(np.argmax(tree.is_leaf & ~is_out))
    if count == len(tree.leaves) - 1:
        return _rooted_above(tree, inner_leaf, 0.5)
    tree = hung_from(tree, tree.parents[inner_leaf])  # seen from here, an outgroup is a clade
    is_out = _named_leaves(tree, outgroup)
    out_below, leaves_below = tree.sums_below(is_out), tree.sums_below(tree.is_leaf)
    top = int(np.flatnonzero(out_below == count)[-1])
    if leaves_below[top] == count:
        return _rooted_above(tree, top, 0.5)
    is_member = (tree.parents == top) & (out_below > 0)
    if leaves_below[is_member].sum() > count:
        is_among = tree.is_leaf & ~is_out & (tree.sums_above(is_member) > 0)
        raise TableError(
            f"no branch of {tree.label} parts the outgroup from the rest: among it lie "
            f"{shown_names(tree.names.filter(is_among))}. Choose one leaf of it."
        )
    # Some of a node's many children: they get a branch of their own, of no length.
    parents = np.r_[np.where(is_member, len(tree), tree.parents), top]
    lengths = np.r_[tree.lengths, 0 * tree.lengths[is_member.argmax()]]
    grouped = Tree.of(parents, tree.names, lengths, np.r_[tree.supports, np.nan])
    return _on_outgroup(grouped, outgroup)
