"""A tree's rows for leaves, descendants and ancestors: the macros of `sql/trees.sql`, checked."""

from collections.abc import Sequence

import pyarrow as pa

from gfdb.core.declaration import operation
from gfdb.core.engine import query, quote_text
from gfdb.core.errors import OptionError, TableError
from gfdb.core.names import places_of
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.core.trees import TreeTable, load_tree
from gfdb.store.spill import rereadable


@operation()
def leaves(tree: TreeTable) -> Table:
    """Give a tree's rows for the nodes that have no children.

    Args:
        tree: A tree.

    Example:
        leaves(tree)
    """
    load_tree(tree := rereadable(tree))
    return query("FROM leaves(tree)", tree=tree)


@operation()
def descendants(tree: TreeTable, *, node: int) -> Table:
    """Give a tree's rows for all nodes under one.

    Args:
        tree: A tree.
        node: The number of that node, which is itself left out.

    Example:
        descendants(tree, node=1)
    """
    if node not in load_tree(tree := rereadable(tree)).numbers:
        raise TableError(f"{tree.label} has no node {node}.")
    return query(f"FROM descendants(tree, {node})", tree=tree)


@operation()
def common_ancestor(tree: TreeTable, *, names: Sequence[str]) -> Table:
    """Give a tree's row for the most recent common ancestor of some leaves.

    Args:
        tree: A tree.
        names: The leaves, or named inner nodes. A node counts as its own ancestor.

    Example:
        common_ancestor(tree, names=['t1', 't2'])
    """
    if not names:
        raise OptionError("common_ancestor needs at least one name.")
    loaded = load_tree(tree := rereadable(tree))
    places_of(pa.array(names, TEXT), loaded.names, f"{tree.label} has no node named")
    return query(f"FROM common_ancestor(tree, [{', '.join(map(quote_text, names))}])", tree=tree)
