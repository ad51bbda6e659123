"""Clusters as dense regions: DBSCAN (Ester et al. 1996) and OPTICS (Ankerst et al. 1999)."""

from typing import Annotated

import numpy as np
import pyarrow as pa

from gfdb.clustering.spanning import Reachability, core_distances
from gfdb.core.clusters import NOISE, clusters_table
from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError, TableError, log
from gfdb.core.matrices import By, Columns, Matrix, Rows
from gfdb.core.pairs import Distances
from gfdb.core.parameters import About, Fraction, Within
from gfdb.core.table import Table
from gfdb.distance.points import DistancesOrPoints, Metric
from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.ordination.coordinates import load_items, names_of
from gfdb.ordination.neighbors import neighbors_in
from gfdb.ordination.spaces import Space, space_of

Radius = Annotated[float, Within(0)]
MinPoints = Annotated[
    int, Within(1), About("How many items, with the one at the centre, make a place dense.")
]

GUESSES = 15  # the likeliest next items of a walk, whose distances are measured with this one's


@operation()
def dbscan(
    points: DistancesOrPoints,
    *,
    radius: Radius | None = None,
    min_points: MinPoints = 5,
    metric: Metric = "euclidean",
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
) -> Table:
    """Find clusters of any shape that are dense at one radius, and leave out the noise.

    An item is a core if its `core_distance`, the radius that holds `min_points`, is at most
    `radius`. Cores within the radius of each other are one cluster, and any other item joins the
    nearest core within it. The column `radius` has the one that was used.

    Args:
        points: A matrix, an embedding, or distances.
        radius: Also called epsilon. By default, the knee of the sorted core distances.

    Example:
        dbscan(points, radius=40)
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    items = load_items(points, by, rows, columns)
    names = enough_items(items, min_points)
    reach = Reachability(space_of(items, metric), min_points)
    distances = reach.distances()
    cores = core_distances(distances, min_points)
    if radius is None:
        radius = _knee(core_distances(distances, max(min_points, 2)))
    first, second, _ = reach.forest(min_points, radius)
    links = coo_array((np.ones(len(first)), (first, second)), (len(names), len(names)))
    labels = np.where(cores <= radius, connected_components(links, directed=False)[1], NOISE)
    # Whatever is within the radius of an item that is no core is among its listed neighbours.
    rest = np.flatnonzero(cores > radius)
    offers = np.where(distances[rest] <= radius, labels[reach.neighbors[rest]], NOISE)
    labels[rest] = offers[np.arange(len(rest)), (offers != NOISE).argmax(axis=1)]
    if len(rest) == len(names):
        log.warning(
            f"all items of {points.label} are noise: a cluster needs a radius of {cores.min():.3g}."
        )
    return clusters_table(names, labels, core_distance=cores, radius=np.full(len(names), radius))


@operation()
def optics(
    points: DistancesOrPoints,
    *,
    min_points: MinPoints = 5,
    min_size: Annotated[int, Within(2)] | None = None,
    xi: Fraction | None = None,
    radius: Radius | None = None,
    metric: Metric = "euclidean",
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
) -> Table:
    """Order items so that dense clusters are valleys, and find the valleys.

    Plot `reachability` against `rank` to see them; the first item has none. `core_distance` is the
    radius that holds `min_points`.

    Args:
        points: A matrix, an embedding, or distances.
        min_size: The fewest items in a cluster; with `xi`, by default `min_points`.
        xi: Finds valleys at any height, by the share that the reachability must fall into one
            and rise out of it; 0.05 is usual. It needs a `min_size` near that of the clusters.
        radius: Otherwise the plot is cut at this height, which gives the cores of `dbscan`. By
            default, at the knee of the sorted core distances.

    Example:
        optics(points, min_size=15)
    """
    if xi == 1 or None not in (xi, radius):
        raise OptionError("optics: xi must be below 1, and cannot go with radius.")
    items = load_items(points, by, rows, columns)
    names, space = enough_items(items, max(min_points, min_size or 0)), space_of(items, metric)
    distances = neighbors_in(space, min_points, "exact").distances
    cores = core_distances(distances, min_points)
    order, heights, sources = _walk(space, cores)
    if xi is None or not heights[1:].any():
        if radius is None:
            radius = _knee(core_distances(distances, max(min_points, 2)))
        # An item that is not reached within the radius starts a cluster, if it is a core.
        is_far, labels = heights > radius, np.empty(len(order), np.int64)
        labels[order] = np.cumsum((is_far & (cores <= radius))[order]) - 1
        labels[is_far & (cores > radius)] = NOISE
        labels[np.bincount(labels - NOISE)[labels - NOISE] < (min_size or 0)] = NOISE
    else:
        from sklearn.cluster import cluster_optics_xi

        plot = {"reachability": heights, "ordering": order}
        sizes = {"min_samples": max(min_points, 2), "min_cluster_size": min_size}
        with np.errstate(divide="ignore"):
            labels = cluster_optics_xi(**plot, **sizes, predecessor=sources, xi=xi)[0]
    heights[0] = np.nan
    ranks: Array = order.argsort() + 1
    return clusters_table(names, labels, rank=ranks, reachability=heights, core_distance=cores)


def enough_items(items: Matrix | Distances, needed: int) -> pa.Array:
    """The names of the items, if they could make a cluster."""
    if len(names := names_of(items)) < needed:
        raise TableError(
            f"{items.label} holds {len(names):,} items, fewer than the {needed:,} that a cluster "
            "needs. Lower min_points or min_size."
        )
    return names


def _knee(cores: Floats) -> float:
    """Where the sorted values lie furthest below the line from the first to the last."""
    rising = np.sort(cores)
    return float(rising[(np.linspace(rising[0], rising[-1], len(rising)) - rising).argmax()])


def _walk(space: Space, cores: Floats) -> tuple[Ints, Floats, Ints]:
    """From the first item always on to the one most easily reached from any before it.

    Gives the order, and each item's reachability and the item that it is reached from.
    """
    everyone = np.arange(space.size)
    order, heights, sources = np.empty_like(everyone), np.empty(space.size), np.full(space.size, -1)
    waiting, offered = np.full(space.size, np.inf), np.empty(space.size)
    ceilings, item = waiting.copy(), 0  # as `waiting`, but nothing is below a visited item's
    measured: dict[int, Floats] = {}
    for rank in range(space.size):
        order[rank], heights[item] = item, waiting[item]
        waiting[item], ceilings[item] = np.inf, -1
        if item not in measured:
            likely = np.append(waiting.argpartition(min(GUESSES, space.size - 1))[:GUESSES], item)
            measured = dict(zip(likely.tolist(), space.between(likely, everyone), strict=True))
        np.maximum(measured[item], cores[item], out=offered)
        nearer = np.flatnonzero(offered < ceilings)
        waiting[nearer] = ceilings[nearer] = offered[nearer]
        sources[nearer], item = item, int(waiting.argmin())
    return order, heights, sources
