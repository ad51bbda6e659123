"""k-means and k-medians of arrays: Lloyd's steps, with Yinyang's bounds.

Centres and costs are always float64, and are summed in the order of the points, so the threads
change nothing.
"""

import math
from functools import partial

import numpy as np

from gfdb.clustering.clouds import Cloud, by_blocks
from gfdb.clustering.partitions import (
    ITERATIONS,
    RESTARTS,
    FewPointsError,
    Partition,
    Tries,
    best_of,
    require_items,
)
from gfdb.clustering.seeding import choose_seeds
from gfdb.core.columns import read_only
from gfdb.core.executor import for_each
from gfdb.distance.metrics import STRIP_ROWS
from gfdb.kernels.arrays import Array, Flags, Floats, Ints
from gfdb.kernels.clustering import centers as kernels
from gfdb.kernels.distance.sums import SQUARED, dense_sums

MOST_SPARE = 8  # seeds beyond k
SETTLED = 1e-4  # a step that moves no larger share of the points is the last
# float32 will do if the points' sum of squares lies within these bounds, and is at most so many
# times that within the clusters.
LEAST_SQUARES, MOST_SQUARES, MOST_CONTRAST = 1e-15, 1e30, 1e8


def k_means(
    points: Floats,
    k: int,
    restarts: int = RESTARTS,
    seed: int = 0,
    iterations: int = ITERATIONS,
    label: str = "the matrix",
    core: int = SQUARED,
) -> Tries:
    """The clusters are `.best.labels`. The points must be `squarable`. ABSOLUTE gives medians."""
    require_items(label, k, len(points))

    def fit(cloud: Cloud, random: np.random.Generator) -> Partition:
        """Seeding tends to give one cluster two seeds and another none; spare ones mend that."""
        seeds = choose_seeds(cloud, k + min(math.isqrt(k - 1) * 2, MOST_SPARE), random)
        if len(seeds) < k:
            raise FewPointsError(label, k, len(seeds))
        if len(seeds) > k:
            start = descend(cloud, _chained(seeds, cloud.lanes), 1)
            sizes = np.bincount(start.labels, minlength=len(seeds))
            seeds = _merged(start.centers, sizes, k, core)
        return descend(cloud, _chained(seeds, cloud.lanes), iterations)

    exact = Cloud.exact(points, core)
    narrow, squares = exact.narrowed()
    if LEAST_SQUARES < squares < MOST_SQUARES:
        try:
            tries = best_of(partial(fit, narrow), restarts, seed)
        except FewPointsError:
            pass  # rounding may have merged some
        else:
            within = tries.best.cost if core == SQUARED else tries.best.cost**2 / points.size
            if squares < MOST_CONTRAST * within:
                return tries
    return best_of(partial(fit, exact), restarts, seed)


def cluster_means(points: Floats, labels: Array, k: int) -> Floats:
    """Zeros for a cluster without points."""
    sums, labels = np.zeros((k, points.shape[1])), labels.astype(np.int32)
    kernels.add_points(read_only(points), np.arange(len(points)), labels, 1.0, sums)
    sums /= np.bincount(labels, minlength=k).clip(1)[:, None]
    return sums


def own_costs(points: Floats, centers: Floats, labels: Array, core: int = SQUARED) -> Floats:
    """Each point's cost to the centre of its cluster."""
    points, centers, labels = read_only(points), read_only(centers), labels.astype(np.int32)
    costs = np.empty(len(points))
    by_blocks(points, lambda b: kernels.own_costs(points[b], centers, core, labels[b], costs[b]))
    return costs


def descend(cloud: Cloud, centers: Floats, iterations: int) -> Partition:
    """Lloyd's steps from these centres. A cluster that empties gets the farthest point."""
    points, core, k = cloud.points, cloud.core, len(centers)
    bounds = cloud.assign(centers)
    labels = bounds.labels
    before, sizes = np.full(len(points), k, np.int32), np.zeros(k + 1, np.int64)  # k is for none
    sums = np.zeros((k + 1, points.shape[1]))
    for step in range(1, iterations + 1):
        moved = np.flatnonzero(labels != before)
        came, left = (np.bincount(side[moved], minlength=k + 1) for side in (labels, before))
        sizes += came - left
        is_settled = len(moved) <= SETTLED * len(points) and bool(sizes[:k].all())
        if core == SQUARED:
            if step > 1:
                kernels.add_points(points, moved, before, -1.0, sums)
            kernels.add_points(points, moved, labels, 1.0, sums)
            placed = sums[:k] / sizes[:k, None].clip(1)
        else:
            placed = _medians(points, labels, centers, ((came + left) * sizes)[:k] > 0)
        if not sizes[:k].all():
            _revive(cloud, placed, labels, sizes[:k] == 0)
        if is_settled or step == iterations:
            break
        before[moved] = labels[moved]
        cloud.reassign(bounds, centers, placed)
        centers = placed
    if core == SQUARED and step > 1:  # afresh, without the rounding that the moves have left
        placed = cluster_means(points, labels, k)
    cost = float(own_costs(points, placed, labels, core).sum())
    return Partition(labels, placed, cost, step, is_settled)


def _merged(centers: Floats, sizes: Ints, k: int, core: int) -> Floats:
    """Join the two clusters that it costs least to, as Ward would, until there are k."""
    shares = 1 / sizes.clip(1)
    while len(centers) > k:
        pairs = []
        for top in range(0, len(centers), STRIP_ROWS):
            some, fixed = slice(top, top + STRIP_ROWS), read_only(centers)
            costs = dense_sums(fixed[some], fixed, core) / (shares[some, None] + shares)
            np.fill_diagonal(costs[:, top:], np.inf)
            row, column = divmod(int(costs.argmin()), len(centers))
            pairs.append((costs[row, column], top + row, column))
        _, one, other = min(pairs)
        pull = shares[one] / (shares[one] + shares[other])
        centers[one] += pull * (centers[other] - centers[one])
        shares[one] = pull * shares[other]
        centers, shares = np.delete(centers, other, 0), np.delete(shares, other)
    return centers


def _chained(centers: Floats, lanes: int) -> Floats:
    """Each followed by the nearest of the rest, so that few groups are near to a point."""
    for at in range(1, len(centers) - 1 if len(centers) > lanes else 0):
        nearest = at + np.abs(centers[at:] - centers[at - 1]).sum(axis=1).argmin()
        centers[[at, nearest]] = centers[[nearest, at]]
    return centers


def _medians(points: Floats, labels: Array, centers: Floats, is_changed: Flags) -> Floats:
    medians = centers.copy()

    def place(cluster: int) -> None:
        axes = points[labels == cluster].T.copy()
        axes.sort()  # in vectors, and so faster than numpy's median
        medians[cluster] = (axes[:, (axes.shape[1] - 1) // 2] + axes[:, axes.shape[1] // 2]) / 2

    for_each(place, np.flatnonzero(is_changed).tolist())
    return medians


def _revive(cloud: Cloud, centers: Floats, labels: Array, is_empty: Flags) -> None:
    costs = own_costs(cloud.points, centers, labels, cloud.core)
    for cluster in np.flatnonzero(is_empty):
        centers[cluster] = cloud.points[costs.argmax()]
        everyone = np.full(len(labels), cluster)
        costs = np.minimum(costs, own_costs(cloud.points, centers, everyone, cloud.core))
