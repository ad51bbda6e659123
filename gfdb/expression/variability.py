"""The features that vary most among the samples."""

from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_floats, from_numbers
from gfdb.core.declaration import operation
from gfdb.core.errors import TableError
from gfdb.core.matrices import Columns, MatrixTable, Rows, load_matrix, matrix_table
from gfdb.core.parameters import Count
from gfdb.core.table import Table
from gfdb.expression.checks import finite, has_negatives, looks_logged, non_negative
from gfdb.expression.moments import Moments, tally_features
from gfdb.expression.summaries import submatrix
from gfdb.kernels.arrays import Floats
from gfdb.kernels.expression.cells import EXPM1, SAME

MEAN_BINS = 20  # Seurat's


class VariableFeatures(NamedTuple):
    matrix: Table
    features: Table


@operation()
def variable_features(
    matrix: MatrixTable,
    *,
    top: Count = 2000,
    method: Literal["dispersion", "variance"] | None = None,
    rows: Rows = None,
    columns: Columns = None,
) -> VariableFeatures:
    """Keep the features of a matrix that vary most.

    `matrix` has only those. `features` ranks them all, with their `mean`, `variance`, `score`, and
    whether they are `selected`. A constant feature has no score, and is never selected.

    Args:
        matrix: Normalised values, as a rule after `log1p`.
        top: How many features to keep.
        method: `dispersion` is the log of variance over mean, as a z-score among features of like
            mean, as in Seurat and scanpy; small fractions are taken for `log1p` values and turned
            back first. It is the default, unless there are negative values.

    Example:
        variable_features(counts, top=10)
    """
    values = finite(load_matrix(matrix, rows, columns)).at_least(2)
    if method == "variance" or (method is None and has_negatives(values)):
        moments = tally_features(values.values).moments
        scores = np.where(moments.squares > 0, moments.variances, np.nan)
    else:
        is_logged = looks_logged(non_negative(values, "dispersion") if method else values)
        moments = tally_features(values.values, function=EXPM1 if is_logged else SAME).moments
        scores = _dispersion_scores(moments)
    order = np.argsort(-scores, kind="stable")
    count = min(top, int((~np.isnan(scores)).sum()))
    if not count:
        raise TableError(f"every feature of {values.label} is constant.")
    ranking = {
        "feature": values.features.take(from_numbers(order)),
        "mean": from_numbers(moments.means[order]),
        "variance": from_floats(moments.variances[order]),
        "score": from_floats(scores[order]),
        "selected": pa.array(np.arange(len(order)) < count),
    }
    kept = submatrix(values, np.arange(values.shape[0]), np.sort(order[:count]))
    return VariableFeatures(matrix_table(kept), Table.of(ranking))


def _dispersion_scores(moments: Moments) -> Floats:
    """A feature that is alone in its bin scores 1, as in scanpy."""
    levels, varies = np.log1p(moments.means), moments.squares > 0
    edges = np.linspace(levels.min(), levels.max(), MEAN_BINS + 1)[1:-1]
    bins = np.searchsorted(edges, levels[varies])
    logs = np.log(moments.variances[varies] / moments.means[varies])
    sizes = np.bincount(bins)[bins]
    gaps = logs - np.bincount(bins, logs)[bins] / sizes
    spreads = np.sqrt(np.bincount(bins, gaps**2)[bins] / np.maximum(sizes - 1, 1))
    scores = np.full(len(levels), np.nan)
    scores[varies] = np.where(sizes > 1, gaps / np.where(spreads > 1e-12, spreads, np.inf), 1)
    return scores
