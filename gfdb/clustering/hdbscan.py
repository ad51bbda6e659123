"""HDBSCAN (Campello et al. 2015): of the clusters at all radii, those that last longest."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Literal

import numpy as np

from gfdb.clustering.density import enough_items
from gfdb.clustering.spanning import Forest, Reachability
from gfdb.core.clusters import NOISE, clusters_table
from gfdb.core.columns import read_only, take_rows
from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError, log
from gfdb.core.matrices import By, Columns, Rows
from gfdb.core.parameters import Count, Within
from gfdb.core.table import Table
from gfdb.distance.points import DistancesOrPoints, Metric
from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.kernels.clustering.condensing import Condensed, condense
from gfdb.kernels.phylogeny.linkage import number_clusters
from gfdb.ordination.coordinates import load_items
from gfdb.ordination.spaces import space_of


@operation()
def hdbscan(
    points: DistancesOrPoints,
    *,
    min_size: Annotated[Sequence[int], Within(2)] = (5,),
    min_points: Count | None = None,
    method: Literal["eom", "leaf"] = "eom",
    metric: Metric = "euclidean",
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
) -> Table:
    """Find clusters of any shape and of unlike densities, and leave out the noise.

    An item's `probability` is 1 in the heart of its cluster, falls towards the edge, and is 0 for
    noise. Its `outlier_score` (GLOSH) nears 1 as it lies more thinly than the densest part of the
    nearest cluster. The column `min_size` has the size that was used.

    Args:
        points: A matrix, an embedding, or distances.
        min_size: The fewest items in a cluster. Of several, it takes the one that leaves the fewest
            items unassigned, and of equals the largest.
        min_points: How many items, with the one at the centre, measure the density; by default
            `min_size`. More leave more as noise.
        method: `eom` takes the clusters with the most excess of mass, and `leaf` the smallest.

    Example:
        hdbscan(points, min_size=10)
    """
    if not min_size:
        raise OptionError("hdbscan: min_size must have at least one number.")
    items = load_items(points, by, rows, columns)
    names = enough_items(items, max(min(min_size), min_points or 0))
    sizes = sorted({size for size in min_size if size <= len(names)})
    reach = Reachability(space_of(items, metric), min_points or sizes[-1])
    merges = lru_cache(1)(lambda count: _linkage(reach.forest(count)))

    def clustered(size: int) -> tuple[int, Condensed, Ints]:
        tree = _condensed(merges(min_points or size), size)
        return size, tree, _chosen_above(tree, method)[tree.homes]

    size, tree, labels = min(map(clustered, sizes[::-1]), key=lambda one: (one[2] == NOISE).sum())
    if (labels == NOISE).all():
        log.warning(
            f"the items of {points.label} never part into two clusters of {size:,}, so all are "
            "noise. They may be one group; or else try a lower min_size."
        )
    scores = _scores(tree, labels)
    return clusters_table(names, labels, **scores, min_size=np.full(len(names), size))


def _linkage(tree: Forest) -> Floats:
    order = tree.lengths.argsort(kind="stable")
    merges: Array = np.column_stack([*(column[order] for column in tree), np.empty(len(order))])
    number_clusters(merges, np.arange(2 * len(order) + 1))
    return read_only(merges)


def _condensed(merges: Floats, min_size: int) -> Condensed:
    """Only the items' homes and exits are kept."""
    items = len(merges) + 1
    clusters = np.zeros(items + 1, np.int64), np.full(items + 1, np.inf), np.zeros(items + 1)
    tree = Condensed(*clusters, np.zeros(2 * items - 1, np.int64), np.full(2 * items - 1, -1.0))
    count = condense(merges, min_size, tree)
    return take_rows(tree, slice(count))._replace(
        homes=tree.homes[:items], exits=tree.exits[:items]
    )


def _chosen_above(tree: Condensed, method: str) -> Ints:
    """For each cluster, the chosen one that it lies in, or NOISE."""
    parents = tree.parents.tolist()
    # The root is no finding, unless it is a single place.
    is_chosen = (np.bincount(tree.parents, minlength=len(parents)) == 0).tolist()
    is_chosen[0] = not tree.exits.any() and len(parents) == 1
    if method == "eom":
        masses, below = _masses(tree).tolist(), [0.0] * len(parents)
        for cluster in range(len(parents) - 1, 0, -1):
            is_chosen[cluster] = masses[cluster] >= below[cluster]
            below[parents[cluster]] += max(masses[cluster], below[cluster])
    above = [NOISE] * len(parents)
    for cluster, parent in enumerate(parents):
        is_top = is_chosen[cluster] and above[parent] == NOISE
        above[cluster] = cluster if is_top else above[parent]
    return np.array(above)


def _masses(tree: Condensed) -> Floats:
    """Each cluster's sum over its items of the density that they stay for beyond its birth."""
    with np.errstate(divide="ignore"):
        born, left = 1 / tree.births, 1 / tree.exits
    alone: Array = np.bincount(tree.homes, left - born[tree.homes], len(born))
    return alone + np.bincount(tree.parents, tree.sizes * (born - born[tree.parents]), len(born))


def _scores(tree: Condensed, labels: Ints) -> dict[str, Floats]:
    def share(radii: Floats) -> Floats:
        shares = np.ones(len(radii))
        return np.divide(radii, tree.exits, out=shares, where=tree.exits > radii)

    deaths = np.full(len(tree.parents), np.inf)
    np.minimum.at(deaths, tree.homes, tree.exits)
    np.minimum.at(deaths, tree.parents, tree.births)
    densest = deaths.tolist()
    for cluster, parent in reversed(list(enumerate(tree.parents.tolist()))):
        densest[parent] = min(densest[parent], densest[cluster])
    return {
        "probability": np.where(labels == NOISE, 0, share(deaths[labels])),
        "outlier_score": 1 - share(np.array(densest)[tree.homes]),
    }
