"""Samples as mixtures of cell types, whose profiles are known or not."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from gfdb.core.columns import from_numbers
from gfdb.core.declaration import operation
from gfdb.core.errors import TableError
from gfdb.core.libraries import library_threads
from gfdb.core.matrices import (
    Columns,
    Matrix,
    MatrixTable,
    Rows,
    embedding_table,
    is_long,
    load_matrix,
    matrix_table,
)
from gfdb.core.names import numbered, shown_names
from gfdb.core.parameters import Count
from gfdb.core.table import Table
from gfdb.kernels.arrays import Floats
from gfdb.ordination.axes import numbers_table, of_amounts
from gfdb.ordination.centering import centered
from gfdb.ordination.principal import principal_axes

ALIKE = 1e-9  # a profile this near to a mixture of others cannot be told from it
# How far, in shares, samples may at first lie outside the simplex; and then, step by step.
SLACKS = (0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4)


class Deconvolution(NamedTuple):
    scores: Table
    proportions: Table
    profiles: Table
    fit: Table


@operation()
def deconvolve(
    matrix: MatrixTable,
    profiles: MatrixTable | None = None,
    *,
    components: Count = 2,
    rows: Rows = None,
    columns: Columns = None,
) -> Deconvolution:
    """Find the proportions of cell types in mixed samples.

    A sample is its depth, times proportions that sum to 1, times the types' profiles. `scores` has
    the proportions as an embedding, and `proportions` has them by `sample`, `type` and `axis`.
    `profiles` is a matrix of the types. `fit` has each sample's `depth`, and the share of it that
    is `explained`.

    Args:
        matrix: The mixed samples, as counts or other amounts: not logarithms.
        profiles: A matrix with a sample for each type; the features that both have are used.
            Without it, the profiles are the corners of the smallest simplex around the samples.
        components: How many types to look for, if there are no profiles.

    Example:
        deconvolve(counts, components=3)
    """
    mixed = of_amounts(load_matrix(matrix, rows, columns).at_least(1), "deconvolve")
    with library_threads(1):
        if profiles is None:
            types = _unknown_profiles(mixed, components)
        else:
            is_named = profiles.columns[:1] in (["item"], ["sample"], ["feature"])
            says_how_it_lies = is_named and not is_long(profiles)
            types = load_matrix(profiles, None if says_how_it_lies else rows).at_least(1)
            mixed, types = _in_common(mixed, of_amounts(types, "deconvolve"))
        amounts, explained = _amounts(mixed, types)
    depths = _totals(replace(mixed, values=amounts), "of any profile")
    shares = amounts / depths[:, None]
    if profiles is None:
        order = np.argsort(-shares.sum(axis=0), kind="stable")
        shares, types = shares[:, order], replace(types, values=types.values[order])
    sample, axis = (places.ravel() for places in np.indices(shares.shape))
    names = {"sample": mixed.items.take(from_numbers(sample))}
    names["type"] = types.items.take(from_numbers(axis))
    numbers = {"axis": from_numbers(axis + 1), "proportion": from_numbers(shares.ravel())}
    fit = numbers_table(depth=depths, explained=explained).collect()
    return Deconvolution(
        embedding_table(mixed.items, shares),
        Table.of(names | numbers),
        matrix_table(types),
        Table.of(fit.add_column(0, "sample", mixed.items)),
    )


def _in_common(mixed: Matrix, types: Matrix) -> tuple[Matrix, Matrix]:
    is_shared = np.asarray(pc.is_in(mixed.features, types.features))
    if not is_shared.any():
        raise TableError(
            f"{mixed.label} and {types.label} share no feature: one has "
            f"{shown_names(mixed.features, 3)}, and the other {shown_names(types.features, 3)}."
        )
    types = types.take(features=np.asarray(pc.is_in(types.features, mixed.features)))
    return mixed if is_shared.all() else mixed.take(features=is_shared), types


def _totals(matrix: Matrix, of: str = "at all") -> Floats:
    totals: Floats = matrix.values.sum(axis=1)
    if not totals.all():
        empty = shown_names(matrix.items.filter(totals == 0))
        raise TableError(f"{matrix.label} has nothing {of} in {empty}. Filter them out.")
    return totals


def _weights(typical: Floats) -> Floats:
    """Noise grows as the root of a feature's level, and rare features' levels are least sure."""
    weights: Floats = 1 / np.sqrt(typical + np.median(typical[typical > 0]))
    return weights


def _amounts(mixed: Matrix, types: Matrix) -> tuple[Floats, Floats]:
    """By weighted non-negative least squares; and the share of each sample's squares explained."""
    from scipy.optimize import nnls

    totals = _totals(types)
    shares = types.dense() / totals[:, None]
    weights = _weights(shares.mean(axis=0))
    basis, triangle = np.linalg.qr((shares * weights).T)
    novelty = np.zeros(len(totals))
    novelty[: len(triangle)] = np.abs(triangle.diagonal())
    if (is_alike := novelty <= ALIKE * novelty.max()).any():
        raise TableError(
            f"{types.label}: in the {types.shape[1]:,} features used, the other profiles add up "
            f"to {shown_names(types.items.filter(is_alike))}. Merge or leave out such types."
        )
    reduced = mixed.values @ (basis * weights[:, None])
    amounts = np.array([nnls(triangle, sample)[0] for sample in reduced])
    squares = mixed.values**2 @ weights**2
    explained = ((amounts @ triangle.T) ** 2).sum(axis=1) / np.where(squares, squares, 1)
    return amounts / totals, np.minimum(explained, 1)


def _unknown_profiles(mixed: Matrix, count: int) -> Matrix:
    """Each has the mean sample's total."""
    totals = _totals(mixed.at_least(max(count, 2), count))
    typical = (1 / totals) @ mixed.values / len(totals)
    weights = _weights(typical)
    shares = centered(mixed.values, 0 * typical).weighted(weights, 1 / totals).values
    axes = principal_axes(replace(mixed, values=shares), max(count - 1, 1))
    spreads = np.sqrt(axes.variances[: count - 1])
    if (is_real := spreads > ALIKE * np.linalg.norm(axes.centers)).sum() < count - 1:
        raise TableError(
            f"{mixed.label} is a mixture of just {is_real.sum() + 1} types. "
            "Ask for fewer components."
        )
    profiles = axes.centers[None]
    if count > 1:
        unexplained = max(axes.total_variance - axes.variances.sum(), 0)
        noise = np.sqrt(unexplained / max(min(mixed.shape) - count, 1))
        corners = _smallest_simplex(axes.scores / spreads, noise / spreads)
        profiles = np.maximum(corners * spreads @ axes.loadings.T + axes.centers, 0)
    profiles = profiles / weights
    profiles *= totals.mean() / profiles.sum(axis=1, keepdims=True)
    return Matrix(numbered(count), mixed.features, profiles, "the profiles that were found")


def _smallest_simplex(points: Floats, noise: Floats) -> Floats:
    """The corners of the likeliest simplex to hold points with this much noise on each axis.

    The search is for the matrix that turns a point into its shares of all corners but the last.
    """
    from scipy.linalg import qr
    from scipy.optimize import minimize
    from scipy.special import log_ndtr

    lifted = np.column_stack([points, np.ones(len(points))])
    count = lifted.shape[1]

    def completed(free: Floats) -> Floats:
        some = free.reshape(count, -1)
        return np.column_stack([some, np.eye(count)[-1] - some.sum(axis=1)])

    def cost(free: Floats, slack: Floats) -> tuple[float, Floats]:
        unmixing = completed(free)
        margins = lifted @ unmixing / slack
        inside = log_ndtr(margins)
        slopes = np.exp(-(margins**2) / 2 - inside) / (np.sqrt(2 * np.pi) * slack)
        gradient = -np.linalg.inv(unmixing).T - lifted.T @ slopes / len(lifted)
        value = -np.linalg.slogdet(unmixing)[1] - inside.sum() / len(lifted)
        return value, (gradient[:, :-1] - gradient[:, -1:]).ravel()

    purest = qr(lifted.T, mode="r", pivoting=True)[1][:count]
    unmixing = np.linalg.inv(lifted[purest])
    for least in SLACKS:
        slack = np.linalg.norm(noise[:, None] * unmixing[:-1], axis=0).clip(least, SLACKS[0])
        found = minimize(cost, unmixing[:, :-1].ravel(), (slack,), "L-BFGS-B", jac=True)
        unmixing = completed(found.x)
        if (slack > least).all():
            break
    corners: Floats = np.linalg.inv(unmixing)[:, :-1]
    return corners
