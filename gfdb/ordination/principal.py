"""Principal components."""

from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np

from gfdb.core.declaration import operation
from gfdb.core.matrices import By, Columns, Matrix, MatrixTable, Rows, embedding_table, load_matrix
from gfdb.core.parameters import About
from gfdb.core.sparse import with_entries
from gfdb.core.table import Table
from gfdb.kernels.arrays import Floats
from gfdb.ordination.axes import (
    Components,
    axes_within,
    axis_signs,
    loadings_table,
    oriented,
    squarable,
    variance_table,
)
from gfdb.ordination.centering import Shifted, centered, column_moments
from gfdb.ordination.spectra import Solver, singular_axes

NEAR = 10  # centres within this many spreads of 0 cost two digits at most
FAR = 1e4  # a mean of so many standard deviations would cost sparse products their precision

Scale = Annotated[bool, About("Divide each feature by its standard deviation first.")]


class Standardized(NamedTuple):
    """`shifted` is `(values - centers) / scales`; a constant feature has the scale 1."""

    shifted: Shifted
    centers: Floats
    scales: Floats
    total_variance: float


class PrincipalAxes(NamedTuple):
    """The matrix is about `scores @ loadings.T * scales + centers`."""

    scores: Floats  # items by axes
    loadings: Floats  # features by axes
    variances: Floats
    centers: Floats
    scales: Floats
    total_variance: float


def standardized(matrix: Matrix, scale: bool = False) -> Standardized:
    centers, spreads = column_moments(squarable(matrix.at_least(2)).values)
    scales = np.where(spreads > 0, spreads, 1) if scale else np.ones(len(spreads))
    weights = np.where((spreads == 0) & (centers != 0), 0, 1 / scales)
    total = float(((spreads / scales) ** 2).sum())
    values, early = matrix.values, np.zeros(len(centers))
    if (
        matrix.is_sparse
        and (is_far := np.abs(centers) > FAR * np.where(spreads, spreads, np.inf)).any()
    ):
        early = centers * is_far  # such a feature has no zeros, so centring it fills nothing
        values = with_entries(values, values.data - early[values.indices])
    shifted = centered(values, centers - early).weighted(weights)
    is_mild = not matrix.is_sparse and bool((np.abs(centers) <= NEAR * spreads).all())
    return Standardized(replace(shifted, is_mild=is_mild), centers, scales, total)


def principal_axes(
    matrix: Matrix, components: int, scale: bool = False, method: Solver | None = None
) -> PrincipalAxes:
    """At most so many components, the same to the last bit on any number of threads."""
    shifted, centers, scales, total = standardized(matrix, scale)
    height, width = matrix.shape
    scores, loadings, sizes = singular_axes(shifted, min(components, height - 1, width), method)
    signs = axis_signs(scores)
    scores *= signs
    return PrincipalAxes(scores, loadings * signs, sizes**2 / (height - 1), centers, scales, total)


def about_principal_axes(coordinates: Floats) -> Floats:
    """A map centred and turned so that its first axis is its longest, with signs by the rule."""
    coordinates = coordinates - coordinates.mean(axis=0)
    return oriented(coordinates @ np.linalg.eigh(coordinates.T @ coordinates)[1][:, ::-1])


class Pca(NamedTuple):
    scores: Table
    loadings: Table
    variance: Table


@operation()
def pca(
    matrix: MatrixTable,
    *,
    components: Components = 2,
    scale: Scale = False,
    method: Solver | None = None,
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
) -> Pca:
    """Find the principal components of a matrix.

    `scores` is an embedding. `loadings` has each feature's axes, `center` and `scale`, which is
    all that `project` and `reconstruct` need. `variance` has each `axis` with its `variance`, and
    the share of the total that it has `explained`. A sparse matrix is never filled.

    Args:
        matrix: A matrix, normalised as you see fit.
        method: `exact` decomposes the whole matrix, and `truncated` finds only the leading axes.
            By default, `exact` for small matrices, and where an axis is too faint for the other.

    Example:
        pca(counts, components=3)
    """
    loaded = load_matrix(matrix, rows, columns).by(by)
    axes = principal_axes(loaded, components, scale, method)
    axes_within(components, len(axes.variances), loaded.label)
    return Pca(
        embedding_table(loaded.items, axes.scores),
        loadings_table(loaded.features, axes.loadings, by, center=axes.centers, scale=axes.scales),
        variance_table(axes.variances, axes.total_variance),
    )
