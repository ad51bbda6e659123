"""Removes what batches, or chosen principal components, add to a matrix."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError, TableError, listing
from gfdb.core.executor import for_each
from gfdb.core.labels import Label, Labels, load_design, load_label
from gfdb.core.libraries import library_threads
from gfdb.core.matrices import Columns, Matrix, MatrixTable, Rows, load_matrix, matrix_table
from gfdb.core.table import Table
from gfdb.expression.checks import finite
from gfdb.expression.normalization import writable
from gfdb.kernels.arrays import Floats
from gfdb.ordination.principal import Scale, principal_axes

CELLS_PER_BLOCK = 1 << 17
CONFOUNDED = 1e-7  # what is left of a batch's contrast, whose entries are 0 and ±1


@operation()
def remove_batch_effect(
    matrix: MatrixTable,
    labels: Labels | None = None,
    *,
    label: Label = None,
    keep: Sequence[str] | None = None,
    axes: Sequence[int] | None = None,
    scale: Scale = False,
    rows: Rows = None,
    columns: Columns = None,
) -> Table:
    """Subtract the effect of known batches, or of some principal components.

    With `labels`, each feature's batches are shifted to a common mean, as limma does; `label` is
    by default the column `batch`. The result is dense. It is for maps and clusters: tests on it
    take no account of what was fitted.

    Args:
        matrix: Values on a log scale, as a rule.
        keep: Columns of the labels whose effects must stay, such as the treatment.
        axes: Instead of labels, the numbers of the principal components to remove.

    Example:
        remove_batch_effect(counts, labels=sheet, keep=['type'])
    """
    if bool(labels) == bool(axes) or ((label or keep) and axes) or (scale and labels):
        raise OptionError(
            "remove_batch_effect needs either labels (with label and keep) or axes (with scale)."
        )
    values = finite(load_matrix(matrix, rows, columns)).at_least(2)
    if labels:
        usual = next((name for name in labels.columns if name.lower() == "batch"), None)
        corrected = _without_batches(values, labels, label or usual, keep or ())
    else:
        corrected = _without_axes(values, sorted(set(axes or ())), scale)
    return matrix_table(replace(values, values=corrected))


def _without_axes(matrix: Matrix, axes: list[int], scale: bool) -> Floats:
    most = min(matrix.shape[0] - 1, matrix.shape[1])
    if not 1 <= axes[0] <= axes[-1] <= most:
        raise OptionError(f"remove_batch_effect: axes must be from 1 to {most}.")
    values, found = writable(matrix), principal_axes(matrix, axes[-1], scale)
    chosen = np.array(axes) - 1
    return _minus_product(values, found.scores[:, chosen], found.loadings.T[chosen] * found.scales)


def _without_batches(
    matrix: Matrix, labels: Table, label: str | None, keep: Sequence[str]
) -> Floats:
    column = load_label(labels, matrix.items, label).complete()
    indicators = column.classes().indicators()
    contrasts = indicators[:, :-1] - indicators[:, -1:]  # so that the batches' shifts add up to 0
    kept = load_design(labels, matrix.items, keep).values if keep else indicators[:, :0]
    kept = np.c_[np.ones(len(kept)), kept - kept.mean(axis=0)]
    if indicators.shape[1] == len(indicators):
        raise TableError(f"{labels.label}: each sample has a {column.name} of its own.")
    values = writable(matrix)
    with library_threads(1):
        estimator, rank = _estimator(contrasts, kept)
        if rank < contrasts.shape[1]:
            raise TableError(
                f"{labels.label}: {column.name} is confounded with {listing(keep)}, so the one "
                "cannot be removed and the other kept."
            )
        shifts = estimator @ matrix.values
        for feature in np.flatnonzero(np.isnan(shifts).any(axis=0)):
            known = ~np.isnan(values[:, feature])
            shifts[:, feature] = (
                _estimator(contrasts[known], kept[known])[0] @ values[known, feature]
            )
    return _minus_product(values, contrasts, shifts)


def _estimator(contrasts: Floats, kept: Floats) -> tuple[Floats, int]:
    """What turns a feature's values into its batches' shifts, and how many it can tell apart."""
    own = contrasts - kept @ np.linalg.lstsq(kept, contrasts)[0]
    left, sizes, right = np.linalg.svd(own, full_matrices=False)
    rank = int(np.count_nonzero(sizes > CONFOUNDED))
    return (right[:rank].T / sizes[:rank]) @ left[:, :rank].T, rank


def _minus_product(values: Floats, left: Floats, right: Floats) -> Floats:
    """In place and in blocks, so that the product is never held whole."""
    step = CELLS_PER_BLOCK // values.shape[1] + 1

    def subtract(start: int) -> None:
        values[start : start + step] -= left[start : start + step] @ right

    with library_threads(1):
        for_each(subtract, range(0, len(values), step))
    return values
