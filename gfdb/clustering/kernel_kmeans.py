"""k-means in a kernel's space, from starts on its principal axes (Dhillon et al. 2004)."""

from typing import NamedTuple

import numpy as np

from gfdb.clustering.lloyd import SETTLED, k_means
from gfdb.clustering.partitions import (
    ITERATIONS,
    RESTARTS,
    K,
    Partition,
    Restarts,
    best_of,
    indicators,
    new_seed,
    require_items,
)
from gfdb.core.clusters import clusters_table
from gfdb.core.declaration import operation
from gfdb.core.executor import for_each
from gfdb.core.matrices import By, Columns, MatrixTable, Rows, load_matrix
from gfdb.core.parameters import Seed
from gfdb.core.table import Table
from gfdb.kernels.arrays import Array, Floats
from gfdb.ordination.axes import Iterations
from gfdb.ordination.centering import strips
from gfdb.ordination.coordinates import (
    Degree,
    Gamma,
    Kernel,
    centered_spectrum,
    kernel_products,
    require_squares,
)
from gfdb.ordination.principal import Scale

DIGITS = 6  # of the axes: items that agree in so many are one point
LEAST_GAIN = 1e-12  # of the largest product; a smaller one is rounding, and moves no item


class InKernelSpace(NamedTuple):
    clusters: Table
    fit: Table


@operation()
def kernel_kmeans(
    points: MatrixTable,
    *,
    k: K,
    kernel: Kernel = "rbf",
    gamma: Gamma = None,
    degree: Degree = 3,
    scale: Scale = False,
    restarts: Restarts = RESTARTS,
    iterations: Iterations = ITERATIONS,
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
    seed: Seed = 0,
) -> InKernelSpace:
    """Split items into k clusters whose borders may bend, through a kernel.

    The kernels are those of `kernel_pca`; a larger `gamma` follows finer shapes. `fit` is as for
    `kmeans`, with the inertia in the kernel's space.

    Args:
        points: A matrix or an embedding.
        seed: Seeds the starts.

    Example:
        kernel_kmeans(points, k=3)
    """
    matrix = load_matrix(points, rows, columns).by(by).at_least(2)
    count = matrix.shape[0]
    require_items(matrix.label, k, count)
    require_squares(count, k, 1.2, "kernel_kmeans")
    products = kernel_products(matrix, kernel, gamma, degree, scale)
    axes = centered_spectrum(products, min(k, count - 1), matrix.label).scores
    np.round(axes / (np.abs(axes).max() or 1), DIGITS, out=axes)
    _mirror(products)

    def attempt(random: np.random.Generator) -> Partition:
        start = k_means(axes, k, 1, new_seed(random), label=f"{matrix.label}, to this kernel,")
        return _descend(products, start.best.labels, k, iterations)

    tries = best_of(attempt, restarts, seed)
    return InKernelSpace(clusters_table(matrix.items, tries.best.labels), tries.fit_table())


def _mirror(products: Floats) -> None:
    """Copy the upper triangle to the lower."""

    def copy(some: slice) -> None:
        products[some.stop :, some] = products[some, some.stop :].T
        products[some, some] = np.triu(products[some, some]) + np.triu(products[some, some], 1).T

    for_each(copy, strips(len(products)))


def _descend(products: Floats, labels: Array, k: int, iterations: int) -> Partition:
    """Lloyd's steps. `sums` has each item's products with the members of each cluster."""
    everyone, squares = np.arange(len(labels)), products.diagonal()
    sums, rounding = indicators(labels, k).T @ products, LEAST_GAIN * squares.max()
    step, is_settled = 0, False
    while True:
        sizes = np.bincount(labels, minlength=k).clip(1)
        lengths = np.bincount(labels, sums[labels, everyone], k) / sizes**2
        costs = squares - sums * (2 / sizes[:, None]) + lengths[:, None]
        own = costs[labels, everyone]
        if is_settled or step == iterations:
            return Partition(labels, None, float(own.clip(0).sum()), step, is_settled)
        placed = np.where(costs.min(axis=0) < own - rounding, costs.argmin(axis=0), labels)
        _keep_clusters(placed, labels, own)
        sums += (indicators(placed, k) - indicators(labels, k)).T @ products
        is_settled = bool(np.count_nonzero(placed != labels) <= SETTLED * len(labels))
        labels, step = placed, step + 1


def _keep_clusters(placed: Array, labels: Array, costs: Floats) -> None:
    """A cluster that all its members would leave keeps the nearest."""
    while len(empty := np.setdiff1d(labels, placed)):
        placed[np.where(labels == empty[0], costs, np.inf).argmin()] = empty[0]
