"""Neighbour joining (Saitou and Nei 1987)."""

from typing import Literal

import numpy as np

from gfdb.core.declaration import operation
from gfdb.core.matrices import By, Columns, Rows
from gfdb.core.pairs import Distances, shares_distances, too_large, writable
from gfdb.core.table import Table
from gfdb.core.trees import Tree, tree_table
from gfdb.distance.points import DistancesOrPoints, Metric, as_distances
from gfdb.kernels.phylogeny.neighbor_joining import STATE_ROWS, join_neighbors


@operation()
def neighbor_joining(
    distances: DistancesOrPoints,
    *,
    negative_branches: Literal["zero", "keep"] = "zero",
    metric: Metric = "euclidean",
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
) -> Table:
    """Build an unrooted tree from distances by neighbour joining.

    The result is exact, whether or not the distances are a metric. The top node has three children
    and no meaning; `root_tree` gives the tree a root.

    Args:
        distances: The distance of every pair; or a matrix, whose items' distances are taken.
        negative_branches: Distances that fit no tree can give a branch a negative length. `zero`
            reports it as 0, and changes neither the shape nor any other length.

    Example:
        neighbor_joining(pairs)
    """
    loaded = as_distances(distances, metric, by, rows, columns)
    overwrite = not shares_distances(distances)
    return tree_table(joined_tree(loaded, overwrite, keep_negative=negative_branches == "keep"))


def joined_tree(distances: Distances, overwrite: bool = False, keep_negative: bool = False) -> Tree:
    """With `overwrite`, the distances are used up, which saves a copy."""
    count = len(distances.at_least(2).names)
    if count == 2:
        half = distances.condensed[0] / 2
        return Tree.of(np.array([2, 2, -1]), distances.names, np.array([half, half, np.nan]))
    cells = distances.condensed if overwrite else writable(distances)
    parents, lengths = np.full(2 * count - 2, -1), np.full(2 * count - 2, np.nan)
    state, kept = np.zeros((STATE_ROWS, count)), np.empty(count, np.int64)
    if not join_neighbors(cells, state, kept, parents, lengths):
        raise too_large(distances)
    return Tree.of(parents, distances.names, lengths if keep_negative else np.maximum(lengths, 0))
