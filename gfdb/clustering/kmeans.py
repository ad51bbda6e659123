"""Clusters around means (Lloyd 1982; Arthur and Vassilvitskii 2007), or around medians."""

from dataclasses import replace
from typing import Literal, NamedTuple

from gfdb.clustering.lloyd import k_means
from gfdb.clustering.partitions import ITERATIONS, RESTARTS, K, Restarts, Tries, centers_table
from gfdb.core.clusters import clusters_table, size_order
from gfdb.core.declaration import operation
from gfdb.core.matrices import By, Columns, Matrix, MatrixTable, Rows, load_matrix
from gfdb.core.parameters import Seed
from gfdb.core.table import Table
from gfdb.distance.metrics import RECIPES
from gfdb.kernels.arrays import Floats
from gfdb.kernels.distance.sums import ABSOLUTE
from gfdb.ordination.axes import Iterations, squarable

# These rise with the Euclidean distance of transformed rows, so means are right for them.
MeansMetric = Literal["euclidean", "cosine", "correlation", "spearman", "aitchison"]


class Centered(NamedTuple):
    clusters: Table
    centers: Table
    fit: Table


@operation()
def kmeans(
    points: MatrixTable,
    *,
    k: K,
    restarts: Restarts = RESTARTS,
    iterations: Iterations = ITERATIONS,
    metric: MeansMetric = "euclidean",
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
    seed: Seed = 0,
) -> Centered:
    """Split items into k clusters, each around its mean.

    `centers` has each `cluster`'s mean `value` of each `feature`. `fit` has a row for each
    `restart`: its `inertia`, the sum of squared distances to the centres; the `iterations` taken;
    whether it `converged`; and whether it is the `best`, which the other results are from.

    Args:
        points: A matrix or an embedding.
        metric: Any but `euclidean` first transforms each item: `cosine` to the length 1,
            `correlation` to the mean 0 as well. The centres and the inertia are then of those.
        seed: Seeds the starts, which are chosen by k-means++.

    Example:
        kmeans(points, k=3)
    """
    matrix = load_matrix(points, rows, columns).by(by).at_least(1)
    tries = k_means(coordinates(matrix, metric), k, restarts, seed, iterations, matrix.label)
    return _tables(matrix, by, tries)


@operation()
def kmedians(
    points: MatrixTable,
    *,
    k: K,
    restarts: Restarts = RESTARTS,
    iterations: Iterations = ITERATIONS,
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
    seed: Seed = 0,
) -> Centered:
    """Split items into k clusters, each around its median, which outliers hardly move.

    The results are as for `kmeans`. A centre has the median of each feature, and the `inertia` is
    the sum of Manhattan distances.

    Args:
        points: A matrix or an embedding.
        seed: Seeds the starts.

    Example:
        kmedians(points, k=3)
    """
    matrix = load_matrix(points, rows, columns).by(by).at_least(1)
    tries = k_means(coordinates(matrix), k, restarts, seed, iterations, matrix.label, ABSOLUTE)
    return _tables(matrix, by, tries)


def coordinates(matrix: Matrix, metric: str = "euclidean") -> Floats:
    """Dense rows whose Euclidean distances stand for the metric's."""
    rows: Floats = RECIPES[metric].transform(replace(matrix, values=squarable(matrix).dense()))
    return rows


def _tables(matrix: Matrix, by: str, tries: Tries) -> Centered:
    labels = tries.best.labels
    centers = centers_table(matrix.features, by, size_order(labels), value=tries.best.centers)
    return Centered(clusters_table(matrix.items, labels), centers, tries.fit_table())
