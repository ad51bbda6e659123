"""Counts scaled to a common depth, and transforms of a matrix."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
import pyarrow as pa

from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError, TableError, listing
from gfdb.core.labels import Label, Labels
from gfdb.core.matrices import Columns, Matrix, MatrixTable, Rows, load_matrix, matrix_table
from gfdb.core.names import places_of, shown_names
from gfdb.core.parameters import Within
from gfdb.core.schemas import TEXT
from gfdb.core.sparse import sparse_rows
from gfdb.core.table import Table
from gfdb.expression.checks import finite, non_negative
from gfdb.expression.factors import Lengths, Total, find_factors
from gfdb.expression.moments import tally_features, transformed, with_stored
from gfdb.kernels.arrays import Floats
from gfdb.kernels.expression.cells import LOG1P, SAME

Method = Literal[
    "library_size", "cpm", "tpm", "tmm", "deseq", "pooling", "log1p", "zscore", "alr", "clr", "ilr"
]
_SCALING_OPTIONS = ("log", "total", "lengths", "labels", "label")
_TRANSFORM_OPTIONS = {
    "log1p": (),
    "zscore": (),
    "alr": ("pseudocount", "against"),
    "clr": ("pseudocount",),
    "ilr": ("pseudocount",),
}


@operation()
def normalize(
    matrix: MatrixTable,
    *,
    method: Method = "library_size",
    log: bool = False,
    total: Total = None,
    lengths: Lengths | None = None,
    labels: Labels | None = None,
    label: Label = None,
    pseudocount: Annotated[float, Within(0)] | None = None,
    against: str | None = None,
    rows: Rows = None,
    columns: Columns = None,
) -> Table:
    """Scale each sample's counts by its size factor, or transform a matrix.

    Scaling and `log1p` keep a sparse matrix sparse. `zscore` gives each feature a mean of 0 and a
    standard deviation of 1; a constant one becomes 0. The log ratios are to one feature (`alr`), to
    the sample's geometric mean (`clr`), or of the first k features to the next (`ilr_k`).

    Args:
        matrix: Counts; or any values for `zscore`, and any that are not negative for `log1p`,
            `library_size` and the log ratios.
        method: One of `size_factors`, or a transform.
        log: Take the natural logarithm of 1 plus each scaled value.
        pseudocount: What the log ratios add to every value. By default it is the smallest value
            over zero if there are zeros, and otherwise nothing.
        against: The feature that `alr` divides by; by default the last by name.

    Example:
        normalize(counts, method='cpm', log=True)
    """
    options = dict(zip(_SCALING_OPTIONS, (log or None, total, lengths, labels, label), strict=True))
    options |= {"pseudocount": pseudocount, "against": against}
    allowed = _TRANSFORM_OPTIONS.get(method, _SCALING_OPTIONS)
    if unused := [name for name in options if options[name] is not None and name not in allowed]:
        raise OptionError(f"normalize: method='{method}' takes no {listing(unused)}.")
    values = load_matrix(matrix, rows, columns)
    if method == "log1p":
        return matrix_table(transformed(non_negative(values, method), LOG1P))
    if method == "zscore":
        return matrix_table(z_scores(values))
    if method in _TRANSFORM_OPTIONS:
        return matrix_table(_log_ratios(values, method, pseudocount, against))
    _, factors, divisors = find_factors(values, method, total, lengths, labels, label)
    if divisors is not None:
        own = divisors[sparse_rows(values.values).columns]
        values = with_stored(values, values.stored / own)
    return matrix_table(transformed(values, LOG1P if log else SAME, np.where(factors, factors, 1)))


def z_scores(matrix: Matrix) -> Matrix:
    """Missing values stay so."""
    moments = tally_features(finite(matrix).values).moments
    scores = writable(matrix)
    scores -= moments.means
    scores /= np.sqrt(np.where(moments.squares > 0, moments.variances, np.inf))
    return replace(matrix, values=scores)


def writable(matrix: Matrix) -> Floats:
    """The values as a dense array of the caller's own."""
    values: Floats = matrix.dense() if matrix.is_sparse else matrix.dense().copy()
    return values


def _log_ratios(
    matrix: Matrix, method: str, pseudocount: float | None, against: str | None
) -> Matrix:
    logs = writable(non_negative(matrix.at_least(1, 2).complete(), method))
    if len(empty := matrix.items.filter(pa.array(~logs.any(axis=1)))):
        raise TableError(
            f"{matrix.label} has only zeros for {shown_names(empty)}. filter_matrix removes them."
        )
    if pseudocount is None:
        pseudocount = 0 if logs.all() else logs.min(where=logs > 0, initial=np.inf)
    if not pseudocount and not logs.all():
        raise OptionError(f"{matrix.label} has zeros, so the pseudocount must be over 0.")
    logs += pseudocount
    np.log(logs, out=logs)
    if method == "alr":
        wanted = pa.array([against], TEXT) if against else matrix.features[-1:]
        [base] = places_of(wanted, matrix.features, f"against: {matrix.label} has no feature")
        logs -= logs[:, [base]]
        return replace(matrix, values=logs).take(features=np.arange(matrix.shape[1]) != base)
    logs -= logs.mean(axis=1, keepdims=True)
    if method == "clr":
        return replace(matrix, values=logs)
    # The basis of Egozcue and others (2003), applied by running sums.
    before = np.arange(1, matrix.shape[1])
    balances = (logs[:, :-1].cumsum(axis=1) / before - logs[:, 1:]) * np.sqrt(before / (before + 1))
    names = pa.array([f"ilr_{number}" for number in before], TEXT)
    return replace(matrix, features=names, values=balances)
