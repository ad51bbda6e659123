"""From samples to axes that were found before, and from axes back to samples."""

from typing import Annotated, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.declaration import operation
from gfdb.core.errors import TableError, listing, log
from gfdb.core.libraries import library_threads
from gfdb.core.matrices import (
    Columns,
    Matrix,
    MatrixTable,
    Rows,
    embedding_table,
    load_matrix,
    matrix_table,
)
from gfdb.core.memory import require_memory
from gfdb.core.names import places_of, shown_names
from gfdb.core.parameters import About, Count, Takes
from gfdb.core.table import Table
from gfdb.core.wide_tables import axis_columns
from gfdb.kernels.arrays import Floats
from gfdb.ordination.axes import of_amounts
from gfdb.ordination.centering import centered
from gfdb.ordination.parts import LOSSES, nonnegative_scores

Loadings = Annotated[Table, Takes(), About("The output `loadings` of pca, ica, nmf or lda.")]
Scores = Annotated[Table, Takes(("embedding",))]

METHODS = ("pca", "ica", "lda", *LOSSES)


class Model(NamedTuple):
    """A loadings table."""

    axes: Matrix  # whose items are the features
    centers: Floats
    scales: Floats
    method: str
    by: str


def load_model(table: Table) -> Model:
    key = next((name for name in ("feature", "sample") if name in table.columns), None)
    if not key or not axis_columns(table) or not {"center", "scale"} <= set(table.columns):
        raise TableError(
            f"{table.label} needs the columns feature, center, scale and axis_1 onwards, and has "
            f"{listing(table.columns, 8)}. Give the output loadings of pca, ica, nmf or lda."
        )

    def numbers(*names: str) -> Matrix:
        return load_matrix(table.select(key, *names), "samples", names).at_least(1).complete()

    centers, scales = numbers("center", "scale").values.T
    if not (scales > 0).all():
        raise TableError(f"{table.label}: column scale must be above 0.")
    methods = ["pca"]
    if "method" in table.columns:
        methods = table.select("method").collect()[0].unique().to_pylist()
    if len(methods) > 1 or methods[0] not in METHODS:
        raise TableError(f"{table.label}: column method must be just one of {listing(METHODS)}.")
    by = "sample" if key == "feature" else "feature"
    return Model(numbers(*axis_columns(table)), centers, scales, methods[0], by)


def with_features(matrix: Matrix, features: pa.Array, source: str) -> Matrix:
    """Just these features. One that a long table has no row for is 0, unless all are."""
    known = matrix.take(features=np.asarray(pc.is_in(matrix.features, features)))
    if not matrix.is_sparse or not known.shape[1]:
        places_of(features, matrix.features, f"{matrix.label} lacks these of {source}:")
    if known.shape[1] == len(features):
        return known
    absent = features.filter(pc.invert(pc.is_in(features, known.features)))
    log.warning(f"{matrix.label} has no row for {shown_names(absent)}, which count as 0.")
    places, values = places_of(known.features, features, ""), known.values
    shape = known.shape[0], len(features)
    spread = type(values)((values.data, places[values.indices], values.indptr), shape)
    return Matrix(matrix.items, features, spread, matrix.label)


@operation()
def project(
    matrix: MatrixTable, loadings: Loadings, *, rows: Rows = None, columns: Columns = None
) -> Table:
    """Place new samples on axes that were found before.

    Features are matched by name, and centred and scaled as they were then; others are ignored.

    Args:
        matrix: The new samples, normalised as the old ones were.

    Example:
        project(counts, components_loadings)
    """
    model = load_model(loadings)
    loaded = load_matrix(matrix, rows, columns).by(model.by).at_least(1)
    loaded = with_features(loaded, model.axes.items, loadings.label).complete()
    with library_threads(1):
        if model.method in LOSSES:
            parts = of_amounts(model.axes, "nmf").values
            scores = nonnegative_scores(loaded, parts, model.method)
        else:
            axes = model.axes.values
            weights = np.linalg.pinv(axes).T if model.method == "ica" else axes
            scores = centered(loaded.values, model.centers).times(weights / model.scales[:, None])
    table = embedding_table(loaded.items, scores).collect()
    return Table.of(table.rename_columns(["item", *model.axes.features.to_pylist()]))


@operation()
def reconstruct(scores: Scores, loadings: Loadings, *, components: Count | None = None) -> Table:
    """Turn scores back into a matrix: the part of it that their axes explain.

    An axis that either table lacks is left out.

    Args:
        scores: An embedding from pca, ica, nmf or project.
        components: How many of the first axes to use; by default, all.

    Example:
        reconstruct(components, components_loadings, components=2)
    """
    model = load_model(loadings)
    if model.method == "lda":
        raise TableError(f"{loadings.label} is from lda, whose axes cannot rebuild a matrix.")
    shared = [name for name in model.axes.features.to_pylist() if name in scores.columns]
    if not shared or "item" not in scores.columns:
        raise TableError(
            f"{scores.label} needs the column item, and some of the axes of {loadings.label}."
        )
    points = load_matrix(scores, columns=shared[:components]).complete()
    axes = model.axes.values[:, places_of(points.features, model.axes.features, "")]
    job = f"a full matrix of {points.shape[0]:,} by {len(axes):,}"
    require_memory(16 * points.shape[0] * len(axes), job, "Filter the scores or the loadings.")
    with library_threads(1):
        values = points.values @ (axes.T * model.scales)
    values += model.centers
    return matrix_table(Matrix(points.items, model.axes.items, values).by(model.by))
