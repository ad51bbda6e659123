"""Agglomerative clustering, of which UPGMA is the average linkage."""

from typing import Literal

import numpy as np
import pyarrow as pa

from gfdb.core.declaration import operation
from gfdb.core.matrices import By, Columns, Rows
from gfdb.core.pairs import Distances, shares_distances, too_large, writable
from gfdb.core.table import Table
from gfdb.core.trees import Tree, tree_table
from gfdb.distance.points import DistancesOrPoints, Metric, as_distances
from gfdb.kernels.arrays import Floats
from gfdb.kernels.phylogeny import linkage as kernels

Linkage = Literal["single", "complete", "average", "weighted", "ward", "centroid", "median"]


@operation()
def upgma(
    distances: DistancesOrPoints,
    *,
    metric: Metric = "euclidean",
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
) -> Table:
    """Build a rooted tree from distances by UPGMA, which assumes a molecular clock.

    All leaves are equally far from the root, and the path between two is as long as the mean
    distance between the two clusters that their common ancestor joins.

    Args:
        distances: The distance of every pair; or a matrix, whose items' distances are taken.

    Example:
        upgma(pairs)
    """
    loaded = as_distances(distances, metric, by, rows, columns)
    return tree_table(upgma_tree(loaded, overwrite=not shares_distances(distances)))


def upgma_tree(distances: Distances, overwrite: bool = False) -> Tree:
    merges = linkage_matrix(distances, "average", overwrite)
    return dendrogram(distances.names, merges, scale=0.5)


def linkage_matrix(distances: Distances, linkage: Linkage, overwrite: bool = False) -> Floats:
    """As scipy's: a row for each merger, with two clusters, their distance and their items' count.

    Row `i` makes cluster `n + i`. With `overwrite`, the distances are used up, which saves a copy.
    """
    count, method = len(distances.at_least(2).names), kernels.METHODS.index(linkage)
    cells = distances.condensed if overwrite else writable(distances)
    state = np.zeros((kernels.ROWS + kernels.HELD_ROWS, count))
    state[kernels.SIZES], state[kernels.ITEMS] = 1, np.arange(count)
    merges, is_monotone = np.empty((count - 1, 4)), method <= kernels.WARD
    merge = kernels.merge_by_chain if is_monotone else kernels.merge_closest
    if not merge(cells, method, state, np.empty(count, np.int64), merges):
        raise too_large(distances)
    if is_monotone:
        merges = merges[np.argsort(merges[:, 2], kind="stable")]
    kernels.number_clusters(merges, np.arange(2 * count - 1))
    return merges


def dendrogram(names: pa.Array, merges: Floats, scale: float = 1) -> Tree:
    """The tree of a linkage matrix. A merger lies `scale` times its distance above the leaves."""
    count = len(names)
    parents = np.full(2 * count - 1, -1)
    parents[merges[:, :2].astype(np.int64)] = np.arange(count, 2 * count - 1)[:, None]
    heights = np.r_[np.zeros(count), scale * merges[:, 2]]
    return Tree.of(parents, names, np.r_[heights[parents[:-1]] - heights[:-1], np.nan])
