"""Trees as arrays in preorder, from a table and back."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pyarrow as pa

from gfdb.core.clusters import members_of
from gfdb.core.columns import from_floats, from_numbers, read_only, repeated
from gfdb.core.errors import TableError, excerpt, listing
from gfdb.core.names import coded, refuse_repeats
from gfdb.core.parameters import Takes
from gfdb.core.schemas import TEXT, kinds
from gfdb.core.table import Table
from gfdb.kernels.arrays import Array, Flags, Floats, Ints

TreeTable = Annotated[Table, Takes(("tree",))]


@dataclass(frozen=True)
class Tree:
    """Nodes in preorder: 0 is the root, and node `i`'s subtree is `i:i + sizes[i]`.

    So a loop from the last node to the first meets children before their parents. A node may have
    any number of children. The arrays are never written to.
    """

    parents: Ints  # places in these arrays; -1 for the root
    names: pa.Array  # NULL for none
    lengths: Floats  # of the branch to the parent; NaN for none
    supports: Floats  # likewise
    numbers: Ints  # the table's column `node`
    label: str = "the tree"

    @classmethod
    def of(
        cls,
        parents: Array,
        names: pa.Array,
        lengths: Floats | None = None,
        supports: Floats | None = None,
    ) -> Tree:
        """From a sound tree's nodes in any order, which siblings keep; they are numbered afresh.

        `names` are those of the first nodes, so the leaves' will do if they come first.
        """
        count, none = len(parents), np.full(len(parents), np.nan)
        names = pa.concat_arrays([names, pa.nulls(count - len(names), TEXT)])
        lengths, supports = (none if given is None else given for given in (lengths, supports))
        numbers = np.arange(1, count + 1)
        unordered = cls(parents.astype(np.int64), names, lengths, supports, numbers)
        return replace(_in_preorder(unordered), numbers=numbers)

    def __len__(self) -> int:
        return len(self.parents)

    @functools.cached_property
    def child_counts(self) -> Ints:
        return np.bincount(self.parents[1:], minlength=len(self))

    @functools.cached_property
    def is_leaf(self) -> Flags:
        return np.equal(self.child_counts, 0)

    @functools.cached_property
    def leaves(self) -> Ints:
        return np.flatnonzero(self.is_leaf)

    @functools.cached_property
    def sizes(self) -> Ints:
        """How many nodes each subtree has, its top included."""
        return self.sums_below(np.ones(len(self), np.int64))

    @functools.cached_property
    def leaf_names(self) -> pa.Array:
        """The names of `leaves`, which must all have one, and no two the same."""
        names = self.names.take(from_numbers(self.leaves))
        if names.null_count:
            unnamed = self.numbers[self.leaves[np.asarray(names.is_null())]]
            raise TableError(f"{self.label} has leaves without a name: node {listing(unnamed)}.")
        refuse_repeats(names, self.label, "leaf name")
        return names

    def sums_below(self, values: Array) -> Ints:
        """The sum of whole numbers over each subtree, its top included."""
        from gfdb.kernels.phylogeny.traversal import add_upwards

        add_upwards(read_only(self.parents), sums := values.astype(np.int64))
        return sums

    def sums_above(self, values: Array) -> Floats:
        """The sum over the path from the root to each node, both included."""
        from gfdb.kernels.phylogeny.traversal import add_downwards

        add_downwards(read_only(self.parents), sums := values.astype(np.float64))
        return sums

    def path_to(self, node: int) -> Ints:
        """The nodes from the root down to this one."""
        return np.flatnonzero(np.arange(node + 1) + self.sizes[: node + 1] > node)

    def branch_lengths(self) -> Floats:
        """`lengths` with 0 for the root. Every other node must have one."""
        lengths: Floats = np.r_[0.0, self.lengths[1:]]
        if len(unfit := np.flatnonzero(~np.isfinite(lengths))):
            raise TableError(
                f"{self.label} has no finite length for {self.shown(unfit[0])}. "
                "To count branches, set the column length to 1."
            )
        return lengths

    def shown(self, node: int) -> str:
        """A node, for a message."""
        name = self.names[node].as_py()
        return f"node {self.numbers[node]}" + (f" ({excerpt(name)})" if name else "")


def _in_preorder(tree: Tree) -> Tree:
    """Its root may be anywhere. There must not be several."""
    from gfdb.kernels.phylogeny.traversal import preorder

    count = len(tree)
    waiting = np.bincount(tree.parents + 1, minlength=count + 1)[1:]
    order, places = np.empty(count, np.int64), np.full(count + 1, -1)
    if not preorder(read_only(tree.parents), waiting, np.ones_like(order), order, places):
        raise TableError(
            f"{tree.label} has a cycle: {tree.shown(int(waiting.argmax()))} is its own ancestor. "
            "The root's parent must be NULL."
        )
    order[places[:-1]] = np.arange(count)
    return Tree(
        places[tree.parents[order]],
        tree.names.take(from_numbers(order)),
        tree.lengths[order],
        tree.supports[order],
        tree.numbers[order],
        tree.label,
    )


def load_tree(table: Table) -> Tree:
    """A table's one tree. Only `node` and `parent` are needed; siblings go by their numbers."""
    trees = load_trees(table)
    if len(trees) > 1:
        raise TableError(
            f"{table.label} holds {len(trees):,} trees; choose one by its column tree."
        )
    return replace(*trees.values(), label=table.label)


def load_trees(table: Table) -> dict[str, Tree]:
    """One or more trees, by the column `tree`. Without that, there is one, named ''."""
    optional = [name for name in ("name", "length", "support") if name in table.columns]
    columns = ["node", "parent", *optional]
    required = table.require("tree", *columns).with_text("tree")
    rows = required.select(*columns, *{"tree"} & {*table.columns}).collect()
    if not len(rows):
        raise TableError(f"{table.label} holds no tree.")
    if "tree" not in table.columns:
        return {"": _checked(rows, table.label)}
    if rows["tree"].null_count:
        raise TableError(f"{table.label}: column tree must name a tree in every row.")
    names, codes = coded(rows["tree"].combine_chunks())
    parts = members_of(codes)
    rows = rows.combine_chunks()
    return {
        name: _checked(rows.take(from_numbers(part)), f"tree {excerpt(name)} of {table.label}")
        for name, part in zip(names.to_pylist(), parts, strict=True)
    }


def _checked(rows: pa.Table, label: str) -> Tree:
    rows = rows.sort_by("node")

    def column(name: str, type: pa.DataType) -> pa.Array:
        is_given = name in rows.column_names
        return rows[name].combine_chunks() if is_given else pa.nulls(len(rows), type)

    numbers, above = rows["node"].to_numpy(), rows["parent"].fill_null(0).to_numpy()
    if len(twice := numbers[1:][numbers[1:] == numbers[:-1]]):
        raise TableError(
            f"{label} has several rows for node {twice[0]}. "
            "Tell several trees apart by a column named tree."
        )
    is_root = rows["parent"].is_null().to_numpy()
    parents = np.where(is_root, -1, np.searchsorted(numbers, above).clip(max=len(rows) - 1))
    lengths, supports = (
        column(name, pa.float64()).to_numpy(zero_copy_only=False) for name in ("length", "support")
    )
    tree = Tree(parents, column("name", TEXT), lengths, supports, numbers, label)
    if len(orphans := np.flatnonzero(~is_root & (numbers[parents] != above))):
        raise TableError(
            f"{label} has no node {above[orphans[0]]}, the parent of {tree.shown(orphans[0])}. "
            "The root's parent must be NULL; to leave out leaves, use prune_tree."
        )
    if is_root.sum() > 1:
        raise TableError(
            f"{label} has several roots: node {listing(numbers[is_root])}. "
            "Tell several trees apart by a column named tree."
        )
    return _in_preorder(tree)


def _rows(tree: Tree, shift: int = 0) -> pa.Table:
    numbers = tree.numbers + shift
    parents = from_numbers(numbers[tree.parents], tree.parents >= 0)
    columns = [from_numbers(numbers), parents, tree.names]
    columns += map(from_floats, (tree.lengths, tree.supports))
    return pa.table(columns, schema=kinds()["tree"].schema)


def tree_table(tree: Tree) -> Table:
    return Table.of(_rows(tree), label=tree.label)


def trees_table(trees: Mapping[str, Tree]) -> Table:
    """Several trees from `Tree.of`, by name. Their numbers run on, so that none is repeated."""
    shifts = np.cumsum([0, *map(len, trees.values())])
    parts = (
        _rows(tree, shift).append_column("tree", repeated(name, len(tree)))
        for (name, tree), shift in zip(trees.items(), shifts, strict=False)
    )
    return Table.of(pa.concat_tables(parts).combine_chunks())
