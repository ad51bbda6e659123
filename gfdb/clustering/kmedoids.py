"""Clusters around some of the items themselves, by FasterPAM (Schubert and Rousseeuw 2021)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gfdb.clustering.partitions import (
    ITERATIONS,
    RESTARTS,
    FewPointsError,
    K,
    Partition,
    Restarts,
    Tries,
    best_of,
    require_items,
)
from gfdb.core.clusters import clusters_table, size_order
from gfdb.core.columns import from_numbers, read_only
from gfdb.core.declaration import operation
from gfdb.core.executor import for_each
from gfdb.core.matrices import By, Columns, Rows
from gfdb.core.memory import require_memory
from gfdb.core.parameters import Seed
from gfdb.core.table import Table
from gfdb.distance.points import DistancesOrPoints, Metric
from gfdb.kernels.arrays import Array
from gfdb.kernels.clustering.medoids import STRIP, Medoids, store_block, swap_medoids
from gfdb.ordination.axes import Iterations
from gfdb.ordination.coordinates import load_items, names_of
from gfdb.ordination.spaces import Space, space_of

BLOCK_COLUMNS = 16 * STRIP  # measured at a time, so that a block stays in the cache


class AroundMedoids(NamedTuple):
    clusters: Table
    medoids: Table
    fit: Table


@operation()
def kmedoids(
    points: DistancesOrPoints,
    *,
    k: K,
    restarts: Restarts = RESTARTS,
    iterations: Iterations = ITERATIONS,
    metric: Metric = "euclidean",
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
    seed: Seed = 0,
) -> AroundMedoids:
    """Split items into k clusters, each around one of its items, from any distances.

    `medoids` has each `cluster`'s central `item`, and its `size`. `fit` is as for `kmeans`; the
    `inertia` is the sum of the distances to the medoids, and an iteration tries every swap once.

    Args:
        points: Distances, or a matrix whose items to measure.
        seed: Seeds the starts.

    Example:
        kmedoids(counts, k=3, metric='bray_curtis')
    """
    items = load_items(points, by, rows, columns)
    names = names_of(items)
    require_items(items.label, k, len(names))
    tries = Strips.of(space_of(items, metric), items.label).k_medoids(k, restarts, seed, iterations)
    labels, order = tries.best.labels, size_order(tries.best.labels)
    medoids = {
        "cluster": from_numbers(np.arange(1, k + 1)),
        "item": names.take(from_numbers(tries.best.centers[order])),
        "size": from_numbers(np.bincount(labels)[order]),
    }
    return AroundMedoids(clusters_table(names, labels), Table.of(medoids), tries.fit_table())


@dataclass(frozen=True)
class Strips:
    """All the distances of a space, both ways round, as the kernel reads them."""

    space: Space
    distances: Array
    label: str

    @classmethod
    def of(cls, space: Space, label: str) -> Strips:
        count, everyone = space.size, np.arange(space.size)
        require_memory(4 * count**2, f"kmedoids of {count:,} items", "Use fewer items, or kmeans.")
        distances = np.zeros((-(-count // STRIP), count, STRIP), np.float32)
        usual = np.unique(space.between(everyone[:1], everyone))
        scale = 1 / (usual[len(usual) // 2] or 1)

        def fill(top: int) -> None:
            for left in range(top, count, BLOCK_COLUMNS):
                block = space.between(everyone[top : top + STRIP], everyone[left:][:BLOCK_COLUMNS])
                store_block(read_only(block), top, left, scale, distances)

        for_each(fill, range(0, count, STRIP))
        return cls(space, read_only(distances), label)

    def k_medoids(self, k: int, restarts: int, seed: int, iterations: int = ITERATIONS) -> Tries:
        """The `centers` are the numbers of the medoids."""
        require_items(self.label, k, self.space.size)
        return best_of(lambda random: self._fit(k, iterations, random), restarts, seed)

    def _fit(self, k: int, iterations: int, random: np.random.Generator) -> Partition:
        strips, count, _ = self.distances.shape
        chosen = random.choice(count, k, replace=False)
        apart = np.ascontiguousarray(self.distances[chosen // STRIP, :, chosen % STRIP].T)
        nearest, second = np.empty((2, count), np.float32)
        medoids = Medoids(chosen, apart, np.empty(count, np.int64), nearest, second)
        changes, rounds = np.empty((k + 1, STRIP), np.float32), min(iterations, 1 << 32)
        steps = swap_medoids(self.distances, random.permutation(strips), rounds, medoids, changes)

        chosen.sort()  # an item that is as near to two medoids goes to the first by name
        exact = self.space.between(chosen, np.arange(count))
        labels, cost = exact.argmin(axis=0), float(exact.min(axis=0).sum())
        if not cost and (distinct := len(np.unique(labels))) < k:
            raise FewPointsError(self.label, k, distinct)
        labels[chosen] = np.arange(k)
        taken = -(-steps // strips) if steps > 0 else iterations
        return Partition(labels, chosen, cost, taken, steps > 0)
