"""Mixtures of Gaussians, by scikit-learn's expectation maximisation from k-means."""

from typing import Literal, NamedTuple

import numpy as np

from gfdb.clustering.kmeans import coordinates
from gfdb.clustering.lloyd import k_means
from gfdb.clustering.partitions import (
    ITERATIONS,
    RESTARTS,
    K,
    Partition,
    Restarts,
    Tries,
    best_of,
    centers_table,
    new_seed,
    require_items,
)
from gfdb.core.clusters import clusters_table, size_order
from gfdb.core.columns import from_numbers
from gfdb.core.declaration import operation
from gfdb.core.errors import log
from gfdb.core.executor import thread_count
from gfdb.core.libraries import library_threads, without_warnings
from gfdb.core.matrices import By, Columns, MatrixTable, Rows, load_matrix
from gfdb.core.memory import require_memory
from gfdb.core.parameters import Seed
from gfdb.core.table import Table
from gfdb.kernels.arrays import Floats, Ints
from gfdb.ordination.axes import Iterations
from gfdb.ordination.centering import column_moments

TOLERANCE = 1e-4  # a step that adds less to an item's mean log-likelihood is the last
FLOOR = 1e-6  # of a feature's variance: added to each cluster's, so that none is 0
SHARP = 1e6  # times the precision of k-means' clusters, to make the first step repeat them

Covariance = Literal["full", "tied", "diagonal", "spherical"]


class Mixture(NamedTuple):
    clusters: Table
    probabilities: Table
    centers: Table
    fit: Table


class Gaussians(NamedTuple):
    """A fitted mixture, in the units of the points."""

    probabilities: Floats  # items by clusters
    weights: Floats
    means: Floats
    variances: Floats


@operation()
def gaussian_mixture(
    points: MatrixTable,
    *,
    k: K,
    covariance: Covariance = "full",
    restarts: Restarts = RESTARTS,
    iterations: Iterations = ITERATIONS,
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
    seed: Seed = 0,
) -> Mixture:
    """Fit k Gaussian clusters, and give each item's probability of being in each.

    `clusters` has each item's likeliest cluster and its `probability`, and `probabilities` has all
    of them. `centers` has each `cluster`'s mean `value` and `variance` of each `feature`, and its
    `weight`. `fit` has each restart's `log_likelihood`, `bic` and `aic`; for those two, lower is
    better.

    Args:
        points: A matrix or an embedding, with far fewer features than items.
        covariance: The clusters' shapes: any ellipsoids if `full`, all the same one if `tied`,
            ellipsoids along the axes if `diagonal`, and balls if `spherical`.
        seed: Seeds the starts, which are from `kmeans`.

    Example:
        gaussian_mixture(points, k=3, restarts=1)
    """
    matrix = load_matrix(points, rows, columns).by(by).at_least(2)
    count, width = matrix.shape
    tries = fit_gaussians(
        coordinates(matrix), k, covariance, restarts, seed, iterations, matrix.label
    )
    labels, found = tries.best.labels, tries.best.centers
    order = size_order(labels)
    if covariance == "full" and (least := np.bincount(labels)[order[-1]]) <= width:
        log.warning(
            f"a cluster of {least:,} cannot show its shape in {width:,} features, so the "
            "probabilities and the BIC mislead. Use fewer features, or another covariance."
        )
    order = np.concatenate([order, np.setdiff1d(np.arange(k), order)])
    items, numbers = np.indices((count, k)).reshape(2, -1)
    probabilities = {
        "item": matrix.items.take(from_numbers(items)),
        "cluster": from_numbers(numbers + 1),
        "probability": from_numbers(found.probabilities[:, order].ravel()),
    }
    weights = np.broadcast_to(found.weights[:, None], (k, width))
    costs = np.array([one.cost for one in tries.restarts])
    return Mixture(
        clusters_table(matrix.items, labels, probability=found.probabilities.max(axis=1)),
        Table.of(probabilities),
        centers_table(
            matrix.features, by, order, value=found.means, variance=found.variances, weight=weights
        ),
        tries.fit_table(**criteria(costs, matrix.shape, k, covariance)),
    )


def criteria(
    costs: Floats, shape: tuple[int, ...], k: int | Ints, covariance: str
) -> dict[str, Floats]:
    """The log-likelihoods, BIC and AIC of fits with these costs."""
    count, width = shape
    pairs = width * (width + 1) // 2
    shapes = {"full": k * pairs, "tied": pairs, "diagonal": k * width, "spherical": k}
    parameters = shapes[covariance] + k * width + k - 1
    bic, aic = 2 * costs + parameters * np.log(count), 2 * costs + 2 * parameters
    return {"log_likelihood": -costs, "bic": bic, "aic": aic}


def fit_gaussians(
    points: Floats, k: int, covariance: str, restarts: int, seed: int, iterations: int, label: str
) -> Tries:
    """The `centers` are `Gaussians`, and a cost is minus the log-likelihood."""
    from sklearn.mixture import GaussianMixture

    count, width = points.shape
    require_items(label, k, count)
    squares = width**2 * {"full": k, "tied": 1}.get(covariance, 0)
    size = 40 * (squares + count * (k + width)) * min(restarts, thread_count())
    require_memory(size, f"a mixture in {width:,} features", "Use fewer, as from pca.")
    # The fit is in standard units, where one floor suits all the features.
    origin, spreads = column_moments(points)
    usual = np.sqrt(np.mean(spreads**2)) or 1
    units = np.where((spreads > 0) & (covariance != "spherical"), spreads, usual)
    standard = (points - origin) / units

    def attempt(random: np.random.Generator) -> Partition:
        start = k_means(points, k, 1, new_seed(random), label=label).best
        sharp = SHARP * units**2 / max(start.cost / count, FLOOR * usual**2)
        model = GaussianMixture(
            k,
            covariance_type="diag" if covariance == "diagonal" else covariance,
            tol=TOLERANCE,
            reg_covar=FLOOR,
            max_iter=iterations,
            weights_init=np.full(k, 1 / k),
            means_init=(start.centers - origin) / units,
            precisions_init=_alike(sharp, k, covariance),
        ).fit(standard)
        probabilities = model.predict_proba(standard)
        variances = _diagonals(model.covariances_, k, covariance) * units**2
        found = Gaussians(probabilities, model.weights_, model.means_ * units + origin, variances)
        cost = count * float(np.log(units).sum() - model.score(standard))
        return Partition(probabilities.argmax(1), found, cost, model.n_iter_, model.converged_)

    with library_threads(1), without_warnings():
        return best_of(attempt, restarts, seed)


def _alike(diagonal: Floats, k: int, covariance: str) -> Floats:
    """One diagonal matrix for all clusters, as scikit-learn lays out each kind."""
    if covariance == "tied":
        return np.diag(diagonal)
    if covariance == "spherical":
        return np.full(k, diagonal[0])
    return np.stack([np.diag(diagonal) if covariance == "full" else diagonal] * k)


def _diagonals(covariances: Floats, k: int, covariance: str) -> Floats:
    if covariance == "tied":
        return np.tile(covariances.diagonal(), (k, 1))
    return covariances.diagonal(0, 1, 2) if covariance == "full" else covariances.reshape(k, -1)
