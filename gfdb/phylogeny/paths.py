"""Distances along a tree."""

import numpy as np

from gfdb.core.columns import from_numbers, read_only
from gfdb.core.declaration import operation
from gfdb.core.executor import for_each
from gfdb.core.names import name_order
from gfdb.core.pairs import Distances, distances_table, empty_pairs, row_starts
from gfdb.core.table import Table
from gfdb.core.trees import TreeTable, load_tree
from gfdb.kernels.phylogeny.traversal import path_lengths

ROWS_PER_PIECE = 128


@operation()
def tree_distances(tree: TreeTable) -> Table:
    """Give the length of the path between each two leaves of a tree.

    Args:
        tree: A tree with branch lengths.

    Example:
        tree_distances(tree)
    """
    loaded = load_tree(tree)
    order = name_order(loaded.leaf_names)
    parents, lengths = read_only(loaded.parents), read_only(loaded.branch_lengths())
    leaves, starts, found = loaded.leaves[order], row_starts(len(order)), empty_pairs(len(order))

    def measure(start: int) -> None:
        rows = min(ROWS_PER_PIECE, len(leaves) - start)
        path_lengths(parents, lengths, leaves[start:], rows, found[starts[start] :])

    for_each(measure, range(0, len(leaves), ROWS_PER_PIECE))
    table = distances_table(Distances(loaded.leaf_names.take(from_numbers(order)), found))
    # Only plain rows are checked by the next operation, and these may be negative.
    return Table.stream(table.schema, table.batches) if np.min(lengths) < 0 else table
