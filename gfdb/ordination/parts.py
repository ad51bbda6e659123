"""A matrix as a sum of parts: independent ones, or non-negative ones."""

from typing import Any, Literal, NamedTuple

import numpy as np

from gfdb.core.declaration import operation
from gfdb.core.errors import TableError, log
from gfdb.core.libraries import library_threads, without_warnings
from gfdb.core.matrices import By, Columns, Matrix, MatrixTable, Rows, embedding_table, load_matrix
from gfdb.core.memory import require_memory
from gfdb.core.parameters import Seed
from gfdb.core.table import Table
from gfdb.kernels.arrays import Floats
from gfdb.ordination.axes import (
    Components,
    Iterations,
    axes_within,
    axis_signs,
    loadings_table,
    numbers_table,
    of_amounts,
    variance_table,
)
from gfdb.ordination.principal import Scale, principal_axes

# By the name that a loadings table has in its column method.
LOSSES = {
    "least_squares_nmf": {"solver": "cd", "beta_loss": "frobenius"},
    "poisson_nmf": {"solver": "mu", "beta_loss": "kullback-leibler"},
}
PROJECTION_STEPS, PROJECTION_TOLERANCE = 1000, 1e-8


def library_seed(seed: int) -> np.random.RandomState:
    """scikit-learn takes only seeds of 32 bits."""
    return np.random.RandomState(seed if seed < 2**32 else [seed >> 32, seed % 2**32])


class Ica(NamedTuple):
    scores: Table
    loadings: Table
    variance: Table


@operation()
def ica(
    matrix: MatrixTable,
    *,
    components: Components = 2,
    scale: Scale = False,
    iterations: Iterations = 500,
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
    seed: Seed = 0,
) -> Ica:
    """Unmix the leading principal components into independent ones, by FastICA.

    Each axis of `scores` has the variance 1; they are ordered by the `variance` that they explain.
    `loadings` has how much of each axis is in each feature, for `project` and `reconstruct`.

    Args:
        matrix: A matrix, normalised as you see fit.
        seed: Seeds the start.

    Example:
        ica(counts)
    """
    from sklearn.decomposition import FastICA

    loaded = load_matrix(matrix, rows, columns).by(by)
    axes = principal_axes(loaded, components, scale)
    if not axes.variances.any():
        raise TableError(f"{loaded.label}: all items are the same, so there is nothing to unmix.")
    count = axes_within(components, int(np.count_nonzero(axes.variances)), loaded.label)
    spreads = np.sqrt(axes.variances[:count])
    white = axes.scores[:, :count] / spreads
    model = FastICA(whiten=False, max_iter=iterations, random_state=library_seed(seed))
    with library_threads(1), without_warnings():
        turn = model.fit(white).components_.T
        variances = axes.variances[:count] @ turn**2
        order = np.argsort(-variances, kind="stable")
        turn = turn[:, order] * axis_signs(white @ turn)[order]
        scores, mixing = white @ turn, (axes.loadings[:, :count] * spreads) @ turn
    if model.n_iter_ == iterations:
        log.warning("ica did not settle. Ask for fewer components, or more iterations.")
    more = {"center": axes.centers, "scale": axes.scales}
    return Ica(
        embedding_table(loaded.items, scores),
        loadings_table(loaded.features, mixing, by, **more, method="ica"),
        variance_table(variances[order], axes.total_variance),
    )


class Nmf(NamedTuple):
    scores: Table
    loadings: Table
    fit: Table


@operation()
def nmf(
    matrix: MatrixTable,
    *,
    components: Components = 2,
    method: Literal["least_squares", "poisson"] = "least_squares",
    iterations: Iterations = 500,
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
    seed: Seed = 0,
) -> Nmf:
    """Factor a matrix into non-negative scores and loadings.

    Each axis of `loadings` sums to 1, so a score is the amount of a sample that the axis accounts
    for; the largest axis is first. `fit` has the share of the sum of squares that is `explained`,
    the `iterations` taken, and whether the search `converged`.

    Args:
        matrix: A matrix with no negative value.
        method: What to fit by; `poisson` minimises the Kullback-Leibler divergence, for counts.
        seed: Seeds the start.

    Example:
        nmf(counts, components=3, iterations=20)
    """
    from sklearn.decomposition import non_negative_factorization

    loaded = of_amounts(load_matrix(matrix, rows, columns).by(by).at_least(1), "nmf")
    count, name = axes_within(components, min(loaded.shape), loaded.label), f"{method}_nmf"
    size = 8 * (
        len(loaded.stored) * (6 if method == "poisson" else 3) + 8 * count * sum(loaded.shape)
    )
    require_memory(size, f"nmf of {loaded.label}", "Choose fewer features or components.")
    values, unit = _near_one(loaded)
    with library_threads(), without_warnings(), np.errstate(all="ignore"):
        scores, parts, steps = non_negative_factorization(
            values,
            n_components=count,
            init="nndsvda",
            max_iter=iterations,
            random_state=library_seed(seed),
            **LOSSES[name],
        )
        fitted = np.vdot(scores.T @ scores, parts @ parts.T)
        explained = (2 * np.vdot(scores, values @ parts.T) - fitted) * unit**2
        explained /= loaded.stored @ loaded.stored
    if not np.isfinite(fitted):
        raise TableError(f"{loaded.label} has fewer than {count} parts. Ask for fewer components.")
    totals = parts.sum(axis=1)
    scores, loadings = scores * (totals * unit), parts.T / np.where(totals, totals, 1)
    order, ones = np.argsort(-scores.sum(axis=0), kind="stable"), np.ones(len(loadings))
    more = {"center": 0 * ones, "scale": ones}
    return Nmf(
        embedding_table(loaded.items, scores[:, order]),
        loadings_table(loaded.features, loadings[:, order], by, **more, method=name),
        numbers_table(explained=explained, iterations=steps, converged=steps < iterations),
    )


def _near_one(matrix: Matrix) -> tuple[Any, float]:
    """The values in a unit that suits the library's fixed thresholds, and that unit."""
    unit = float(matrix.stored.sum() / np.count_nonzero(matrix.stored))
    values = matrix.values / unit
    if matrix.is_sparse:
        values.eliminate_zeros()  # its Poisson loss fails on stored zeros
    return values, unit


def nonnegative_scores(matrix: Matrix, loadings: Floats, method: str) -> Floats:
    """The scores that fit best, given the loadings of `nmf`."""
    from sklearn.decomposition import non_negative_factorization

    if not matrix.stored.any():
        return np.zeros((matrix.shape[0], loadings.shape[1]))
    values, unit = _near_one(of_amounts(matrix, "nmf"))
    with without_warnings():
        scores: Floats = non_negative_factorization(
            values,
            H=np.ascontiguousarray(loadings.T),
            n_components=loadings.shape[1],
            update_H=False,
            max_iter=PROJECTION_STEPS,
            tol=PROJECTION_TOLERANCE,
            **LOSSES[method],
        )[0]
    return scores * unit
