"""Fisher's linear discriminants, with Ledoit and Wolf's (2004) shrinkage."""

from typing import NamedTuple

import numpy as np

from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError, TableError
from gfdb.core.labels import NO_CLASS, Classes, Label, Labels, load_label
from gfdb.core.libraries import library_threads
from gfdb.core.matrices import By, Columns, MatrixTable, Rows, embedding_table, load_matrix
from gfdb.core.memory import require_memory
from gfdb.core.parameters import Fraction
from gfdb.core.table import Table
from gfdb.kernels.arrays import Floats
from gfdb.ordination.axes import Components, axes_within, axis_signs, loadings_table, variance_table
from gfdb.ordination.centering import Shifted, centered
from gfdb.ordination.principal import standardized
from gfdb.ordination.spectra import leading_eigenpairs

LEAST_SPREAD = 0.01  # within classes, as a share of the whole: for features that alone tell all
LEAST_SHRINKAGE = 1e-10  # so that features may repeat each other
NEGLIGIBLE = 1e-12


class Lda(NamedTuple):
    scores: Table
    loadings: Table
    variance: Table


@operation()
def lda(
    matrix: MatrixTable,
    labels: Labels,
    *,
    label: Label = None,
    components: Components = 2,
    shrinkage: Fraction | None = None,
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
) -> Lda:
    """Find the axes that best separate known classes, by Fisher's linear discriminants.

    There is one axis fewer than classes. Items whose label is NULL are placed but not fitted. In
    `loadings`, which `project` takes, a feature's `score` is its share of the squared weights.
    `variance` has each axis's `ratio` of variance between classes to that within, and the
    `shrinkage` used.

    Args:
        matrix: A matrix, normalised as you see fit.
        shrinkage: How far to shrink the correlations of features within classes: 0 not at all,
            and 1 to nothing. By default it is estimated.

    Example:
        lda(counts, sheet, label='type')
    """
    loaded = load_matrix(matrix, rows, columns).by(by).at_least(3).complete()
    column = load_label(labels, loaded.items, label)
    classes = column.classes(least=2)
    is_known = classes.codes != NO_CLASS
    known = loaded if is_known.all() else loaded.take(is_known)
    freedom = known.shape[0] - len(classes.names)
    if freedom < 1:
        raise TableError(f"{labels.label}: no two items have the same {column.name}.")
    side = min(known.shape)
    size = 8 * (2.5 * side**2 + 2 * len(known.stored) + 4 * sum(known.shape) * len(classes.names))
    require_memory(size, f"lda of {known.label}", "Choose fewer features, or run pca first.")
    shifted, centers, scales, _ = standardized(known, scale=True)
    with library_threads(1):
        within, between, spreads = _split(shifted, classes._replace(codes=classes.codes[is_known]))
        if shrinkage == 0 and (varying := np.count_nonzero(between.any(axis=1))) > freedom:
            raise OptionError(f"lda needs shrinkage above 0: {varying:,} features are too many.")
        solved, shrinkage = _solve(within, between, shrinkage)
        ratios, turns = leading_eigenpairs(between.T @ solved, min(between.shape[1] - 1, side))
        ratios[ratios <= NEGLIGIBLE * max(ratios[0], 1)] = 0
        weights = solved @ turns / np.sqrt(np.where(ratios, ratios, np.inf))
        count = axes_within(components, len(ratios), f"{column.name} in {labels.label}")
        scales = scales * spreads
        scores = centered(loaded.values, centers).times(weights[:, :count] / scales[:, None])
    signs, squares = axis_signs(scores), weights**2 @ ratios
    more = {"center": centers, "scale": scales, "score": squares / (squares.sum() or 1)}
    return Lda(
        embedding_table(loaded.items, scores * signs),
        loadings_table(loaded.features, weights[:, :count] * signs, by, **more, method="lda"),
        variance_table(ratios[:count], ratios.sum(), "ratio", shrinkage=np.full(count, shrinkage)),
    )


def _split(shifted: Shifted, classes: Classes) -> tuple[Shifted, Floats, Floats]:
    """Roots of the covariances within and between classes, in units of the spreads within."""
    height, count = shifted.shape[0], len(classes.names)
    between, within = shifted.regressed(classes.indicators() / np.sqrt(classes.sizes))
    spreads = np.maximum(np.sqrt(within.squares()[1] / (height - count)), LEAST_SPREAD)
    spreads[~between.any(axis=1) & (spreads == LEAST_SPREAD)] = 1  # constant throughout
    between /= spreads[:, None] * np.sqrt(count - 1)
    return within.weighted(1 / (spreads * np.sqrt(height - count))), between, spreads


def _solve(within: Shifted, between: Floats, shrinkage: float | None) -> tuple[Floats, float]:
    """The inverse of the shrunk correlations times `between`, through the shorter side."""
    from scipy.linalg import cho_factor, cho_solve

    is_wide = within.shape[1] > within.shape[0]
    tall = within.transposed() if is_wide else within
    products = np.triu(tall.cross_products())
    if shrinkage is None:
        shrinkage = _ledoit_wolf(within, products)
    ridge = max(shrinkage, LEAST_SHRINKAGE)
    products *= 1 - ridge
    products[np.diag_indices_from(products)] += ridge
    factor = cho_factor(products.T, lower=True, overwrite_a=True, check_finite=False)
    if not is_wide:
        return cho_solve(factor, between), shrinkage
    inner = cho_solve(factor, within.times(between))
    return (between - (1 - ridge) * tall.times(inner)) / ridge, shrinkage


def _ledoit_wolf(within: Shifted, upper: Floats) -> float:
    """The correlations' sampling error, as a share of their distance from none."""
    lengths, spreads = within.squares()
    squares = 2 * np.vdot(upper, upper) - upper.diagonal() @ upper.diagonal()
    distance = squares - lengths.sum() ** 2 / max(int(np.count_nonzero(spreads)), 1)
    error = lengths @ lengths - squares / len(lengths)
    return float(error / distance) if NEGLIGIBLE * squares < error < distance else 1.0
