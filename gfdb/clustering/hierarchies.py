"""Hierarchical clustering, and cutting its trees."""

from typing import Annotated

import numpy as np

from gfdb.clustering.dynamic_cut import DeepSplit, dynamic_hybrid
from gfdb.core.clusters import NOISE, clusters_table
from gfdb.core.columns import from_numbers
from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError, TableError, log
from gfdb.core.matrices import By, Columns, Rows
from gfdb.core.names import name_order, places_of
from gfdb.core.pairs import Distances, row_starts, shares_distances
from gfdb.core.parameters import Count, Within
from gfdb.core.table import Table
from gfdb.core.trees import Tree, TreeTable, load_tree, tree_table
from gfdb.distance.points import DistancesOrPoints, Metric, as_distances
from gfdb.kernels.arrays import Flags, Floats, Ints
from gfdb.phylogeny.linkage import Linkage, dendrogram, linkage_matrix

ROUNDING = 1e-12  # heights are sums of branch lengths
SLACK = 0.01  # of a tree's height: a file may have rounded the lengths
USUAL_MIN_SIZE = 20


@operation()
def hierarchical(
    points: DistancesOrPoints,
    *,
    linkage: Linkage = "average",
    metric: Metric = "euclidean",
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
) -> Table:
    """Cluster items into a tree, by merging the two closest clusters again and again.

    A node lies as far above its leaves as its two clusters are apart.

    Args:
        points: A matrix, an embedding, or distances.
        linkage: How far apart two clusters are. `ward`, `centroid` and `median` are meant for
            Euclidean distances, and the last two can give branches of negative length.

    Example:
        hierarchical(points, linkage='ward')
    """
    distances = as_distances(points, metric, by, rows, columns)
    merges = linkage_matrix(distances, linkage, overwrite=not shares_distances(points))
    return tree_table(dendrogram(distances.names, merges))


@operation()
def cut_tree(
    tree: TreeTable,
    points: DistancesOrPoints | None = None,
    *,
    k: Count | None = None,
    height: Annotated[float, Within(0)] | None = None,
    min_size: Count | None = None,
    deep_split: DeepSplit = 2,
    pam: bool = True,
    metric: Metric = "euclidean",
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
) -> Table:
    """Cut a tree into clusters: `k` of them, at a `height`, or by the shapes of its branches.

    Given the points or distances that the tree was made from, the cut is the Dynamic Hybrid
    (Langfelder, Zhang and Horvath 2008), which may leave items unassigned.

    Args:
        tree: A rooted tree with branch lengths. A node's height is its longest path to a leaf.
        points: A matrix, an embedding or distances, for the dynamic cut.
        k: How many clusters.
        height: Clusters are the largest subtrees no higher than this. In the dynamic cut, it is
            the highest that a cluster may reach; by default, 99% of the range of heights.
        min_size: The items of smaller clusters are unassigned. By default 20 in the dynamic cut,
            and else 1.
        pam: Whether the dynamic cut gives leftover items to the nearest cluster, if it is near.

    Example:
        cut_tree(tree, k=3)
    """
    if (k is None) == (height is None and points is None):
        raise OptionError("cut_tree needs k, or height, or the points for a dynamic cut; not both.")
    loaded = load_tree(tree)
    order = name_order(loaded.leaf_names)
    names, heights = loaded.leaf_names.take(from_numbers(order)), heights_of(loaded)
    if points is None:
        is_cut = _highest(loaded, heights, k) if k else _above(heights, height or 0)
        labels = subtrees(loaded, is_cut)[order]
        labels[np.bincount(labels)[labels] < (min_size or 1)] = NOISE
        return clusters_table(names, labels)
    distances = as_distances(points, metric, by, rows, columns)
    items = places_of(loaded.leaf_names, distances.names, f"{points.label} lacks the leaves")
    places_of(distances.names, names, f"{tree.label} has no leaf for")
    _require_same_scale(loaded, heights, items, distances)
    min_size = min_size or USUAL_MIN_SIZE
    labels = dynamic_hybrid(loaded, heights, items, distances, min_size, deep_split, height, pam)
    if (labels == NOISE).all():
        log.warning(
            f"no branch of {min_size:,} leaves or more stands out in {tree.label}, so all are "
            "unassigned. They may be one group; or else try a lower min_size."
        )
    return clusters_table(names, labels)


def _require_same_scale(tree: Tree, heights: Floats, items: Ints, distances: Distances) -> None:
    """The cut compares heights with distances. In every linkage, two leaves join at their own."""
    nodes = np.flatnonzero((tree.sizes == 3) & (tree.child_counts == 2))
    low, high = np.sort(items[np.searchsorted(tree.leaves, [nodes + 1, nodes + 2])], axis=0)
    pairs = row_starts(len(items))[low] + high - low - 1
    for at in np.flatnonzero(abs(distances.condensed[pairs] - heights[nodes]) > SLACK * heights[0]):
        raise TableError(
            f"{tree.label} joins {distances.pair(pairs[at])} at height {heights[nodes[at]]:.3g}, "
            f"but in {distances.label} they are {distances.condensed[pairs[at]]:.3g} apart. The "
            "dynamic cut needs a tree from hierarchical, with the same points and metric."
        )


def heights_of(tree: Tree) -> Floats:
    """Each node's longest path down to a leaf, or a descendant's if that is longer."""
    parents, lengths = tree.parents.tolist(), tree.branch_lengths().tolist()
    paths, heights = [0.0] * len(tree), [0.0] * len(tree)
    for node in range(len(tree) - 1, 0, -1):
        parent = parents[node]
        paths[parent] = max(paths[parent], paths[node] + lengths[node])
        heights[parent] = max(heights[parent], heights[node], paths[parent])
    return np.array(heights)


def subtrees(tree: Tree, is_cut: Flags) -> Ints:
    """For each leaf, a number for the subtree that is left when these nodes are taken out."""
    is_top = ~is_cut & np.r_[True, is_cut[tree.parents[1:]]]
    numbers: Ints = is_top.cumsum()[tree.leaves] - 1
    return numbers


def _above(heights: Floats, height: float) -> Flags:
    return heights > height + ROUNDING * float(heights[0])


def _highest(tree: Tree, heights: Floats, k: int) -> Flags:
    """The highest nodes, without which `k` subtrees are left. Of equal ones, ancestors go first."""
    order = np.argsort(-heights, kind="stable")[: np.count_nonzero(_above(heights, 0))]
    counts = np.r_[1, 1 + (tree.child_counts[order] - 1).cumsum()]
    if k > counts[-1]:
        leaves = f"{counts[-1]:,} distinct {'leaves' if counts[-1] > 1 else 'leaf'}"
        raise TableError(f"{tree.label} has only {leaves}; k must be at most that.")
    taken = int(np.searchsorted(counts, k))
    if counts[taken] != k:
        raise TableError(
            f"{tree.label} falls into {counts[taken - 1]} or {counts[taken]} clusters, not {k}: "
            f"{tree.shown(order[taken - 1])} has more than two children. Root it, or change k."
        )
    return np.isin(np.arange(len(tree)), order[:taken])
