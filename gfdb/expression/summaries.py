"""What a matrix's samples and features amount to, and filters by that."""

from dataclasses import replace
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.columns import from_floats, from_numbers
from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError, TableError, log
from gfdb.core.matrices import By, Columns, Matrix, MatrixTable, Rows, load_matrix, matrix_table
from gfdb.core.parameters import About, Fraction, Natural
from gfdb.core.sparse import rearranged
from gfdb.core.table import Table
from gfdb.expression.checks import finite
from gfdb.expression.moments import tally_features, tally_items
from gfdb.kernels.arrays import Flags, Floats, Ints

MinValue = (
    Annotated[float, About("The least value that counts as detected; by default, any but zero.")]
    | None
)
Pattern = (
    Annotated[str, About("A regular expression for some features' names, such as `^MT-`.")] | None
)


@operation()
def matrix_stats(
    matrix: MatrixTable,
    *,
    by: By = "sample",
    min_value: MinValue = None,
    pattern: Pattern = None,
    rows: Rows = None,
    columns: Columns = None,
) -> Table:
    """Describe each sample or each feature of a matrix.

    It gives the `total`, how many values are `detected` and `missing`, and the `mean` and
    `variance`, which count the zeros. With a pattern, `fraction` is the part of the total that
    comes from the features that match.

    Args:
        matrix: A matrix.

    Example:
        matrix_stats(counts, pattern='^gene1')
    """
    values = finite(load_matrix(matrix, rows, columns))
    if by == "sample":
        names, tally = values.items, tally_items(values.values, min_value)
    else:
        names, tally = values.features, tally_features(values.values, least=min_value)
    stats = {
        by: names,
        "total": from_numbers(tally.totals),
        "detected": from_numbers(tally.detected),
        "missing": from_numbers(tally.missing),
        "mean": from_floats(np.where(tally.moments.sizes > 0, tally.moments.means, np.nan)),
        "variance": from_floats(tally.moments.variances),
    }
    if pattern is not None:
        if by != "sample":
            raise OptionError("pattern describes samples, and does not go with by='feature'.")
        stats["fraction"] = from_floats(_shares(values, pattern, tally.totals))
    return Table.of(stats)


def _shares(matrix: Matrix, pattern: str, totals: Floats) -> Floats:
    try:
        matches = np.flatnonzero(pc.match_substring_regex(matrix.features, pattern))
    except pa.ArrowInvalid as error:
        raise OptionError(f"pattern: {error}.") from None
    if not len(matches) and len(matrix.features):
        raise TableError(
            f"no feature of {matrix.label} matches {pattern!r}; they are named like "
            f"{matrix.features[0].as_py()!r}. For 10x files, see read_matrix's option names."
        )
    matched = submatrix(matrix, np.arange(len(totals)), matches)
    return tally_items(matched.values).totals / np.where(totals, totals, np.nan)


def submatrix(matrix: Matrix, items: Ints, features: Ints) -> Matrix:
    """As `Matrix.take`, on all threads."""
    if (len(items), len(features)) == matrix.shape:
        return matrix
    if not matrix.is_sparse:
        return matrix.take(items, features)
    names = matrix.items.take(from_numbers(items)), matrix.features.take(from_numbers(features))
    return Matrix(*names, rearranged(matrix.values, items, features), matrix.label)


@operation()
def filter_matrix(
    matrix: MatrixTable,
    *,
    min_features: Natural = 1,
    max_features: Natural | None = None,
    min_total: float | None = None,
    max_total: float | None = None,
    pattern: Pattern = None,
    max_fraction: Fraction | None = None,
    min_samples: Natural = 1,
    min_feature_total: float | None = None,
    max_missing: Fraction = 1,
    min_value: MinValue = None,
    rows: Rows = None,
    columns: Columns = None,
) -> Table:
    """Drop poor samples, and then the features that are rare in those that are left.

    By default it drops only the samples and features in which nothing is detected.

    Args:
        matrix: A matrix.
        min_features: Keep samples with at least so many features detected.
        max_features: Keep samples with at most so many features detected.
        min_total: Keep samples whose values add up to at least this.
        max_total: Keep samples whose values add up to at most this.
        max_fraction: Keep samples with at most this part of their total in the pattern's features.
        min_samples: Keep features that are detected in at least so many samples.
        min_feature_total: Keep features whose values add up to at least this.
        max_missing: Keep features that are missing in at most this part of the samples.

    Example:
        filter_matrix(counts, min_features=36, min_samples=3)
    """
    if (pattern is None) != (max_fraction is None):
        raise OptionError("filter_matrix: pattern and max_fraction go together.")
    values = finite(load_matrix(matrix, rows, columns))
    tally = tally_items(values.values, min_value)
    is_kept = _within(tally.detected, min_features, max_features)
    is_kept &= _within(tally.totals, min_total, max_total)
    if pattern is not None:
        is_kept &= _within(
            np.nan_to_num(_shares(values, pattern, tally.totals)), None, max_fraction
        )
    items = np.flatnonzero(is_kept)
    tally = tally_features(values.values, items, min_value)
    is_kept = _within(tally.detected, min_samples) & _within(tally.totals, min_feature_total)
    features = np.flatnonzero(is_kept & (tally.missing / max(len(items), 1) <= max_missing))
    kept = submatrix(values, items, features) if len(items) and len(features) else _emptied(values)
    log.info(
        f"kept {kept.shape[0]:,} of {values.shape[0]:,} samples, "
        f"and {kept.shape[1]:,} of {values.shape[1]:,} features."
    )
    return matrix_table(kept)


def _within(values: Floats | Ints, low: float | None, high: float | None = None) -> Flags:
    return (values >= (-np.inf if low is None else low)) & (
        values <= (np.inf if high is None else high)
    )


def _emptied(matrix: Matrix) -> Matrix:
    """A long table cannot hold samples without features."""
    return replace(matrix, items=matrix.items[:0], features=matrix.items[:0], values=np.eye(0))
