"""Matrices in other shapes: with their zeros, as wide tables, and side by side."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.columns import from_floats
from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError, TableError
from gfdb.core.matrices import By, Columns, Matrix, MatrixTable, Rows, load_matrix, matrix_table
from gfdb.core.names import shown_names
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.expression.checks import finite
from gfdb.expression.moments import tally_features, with_stored
from gfdb.expression.normalization import z_scores
from gfdb.formats.matrix import named_matrix


@operation()
def densify(matrix: MatrixTable, *, rows: Rows = None, columns: Columns = None) -> Table:
    """Give a matrix a row for each zero too, so that `avg(value)` and the like count them.

    Args:
        matrix: A matrix.

    Example:
        densify(counts)
    """
    return matrix_table(load_matrix(matrix, rows, columns), with_zeros=True)


@operation()
def wide_matrix(
    matrix: MatrixTable, *, by: By = "sample", rows: Rows = None, columns: Columns = None
) -> Table:
    """Turn a matrix into a wide table, with a row for each sample or each feature.

    The first column is named `sample` or `feature`, so every operation takes the table back as a
    matrix. edgeR and DESeq2 want it by feature.

    Args:
        matrix: A matrix.

    Example:
        wide_matrix(counts, by='feature')
    """
    loaded = load_matrix(matrix, rows, columns).at_least(1)
    turned = loaded.by("feature" if by == "sample" else "sample")
    headings = turned.items.to_pylist()
    key = "item" if by == "sample" and by in headings else by
    if key in headings:
        raise TableError(f"{turned.label} would have two columns named {key}; rename one.")
    arrays = [turned.features, *map(from_floats, turned.dense())]
    return Table.of(pa.table(arrays, [key, *headings]))


@operation()
def join_matrices(
    first: MatrixTable,
    second: MatrixTable,
    third: MatrixTable | None = None,
    fourth: MatrixTable | None = None,
    fifth: MatrixTable | None = None,
    sixth: MatrixTable | None = None,
    *,
    layers: Sequence[str] | None = None,
    method: Literal["block", "zscore", "none"] = "block",
    intersect: bool = False,
) -> Table:
    """Put several layers of measurements of the same samples side by side.

    Features are named `layer:feature`. Each layer is scaled to a total variance of 1, so that none
    weighs more for its units or its number of features.

    Args:
        first: A matrix.
        second: A matrix of the same samples.
        third: Another.
        fourth: Another.
        fifth: Another.
        sixth: Another.
        layers: A name for each matrix; by default `layer1`, `layer2` and so on.
        method: `block` divides each layer by one number, which keeps it sparse. `zscore`
            standardises each feature first. `none` leaves the values as they are.
        intersect: Keep the samples that all layers have, instead of refusing the others.

    Example:
        join_matrices(counts, points, layers=['rna', 'map'])
    """
    from scipy.sparse import hstack

    tables = filter(None, (first, second, third, fourth, fifth, sixth))
    matrices = [finite(load_matrix(table)).at_least(1) for table in tables]
    layers = layers or [f"layer{number}" for number in range(1, len(matrices) + 1)]
    if not len(layers) == len(set(layers)) == len(matrices):
        raise OptionError(
            f"join_matrices: layers must be {len(matrices)} different names, not {list(layers)}."
        )
    blocks = [_scaled(matrix, method) for matrix in _of_shared_samples(matrices, layers, intersect)]
    features = [
        f"{layer}:{feature}"
        for layer, block in zip(layers, blocks, strict=True)
        for feature in block.features.to_pylist()
    ]
    if any(block.is_sparse for block in blocks):
        values = hstack([block.sparse() for block in blocks], "csr")
    else:
        values = np.hstack([block.values for block in blocks])
    return matrix_table(named_matrix(blocks[0].items, pa.array(features, TEXT), values, "layers"))


def _of_shared_samples(
    matrices: list[Matrix], layers: Sequence[str], intersect: bool
) -> list[Matrix]:
    shared = matrices[0].items
    for matrix in matrices[1:]:
        shared = shared.filter(pc.is_in(shared, matrix.items))
    are_shared = [np.array(pc.is_in(matrix.items, shared), np.bool_) for matrix in matrices]
    others = [
        f"{layer} has {shown_names(matrix.items.filter(pa.array(~is_shared)))}"
        for layer, matrix, is_shared in zip(layers, matrices, are_shared, strict=True)
        if not is_shared.all()
    ]
    if others and not (intersect and len(shared)):
        remedy = "Rename them" + ", or set intersect to drop them" * bool(len(shared))
        raise TableError(f"some samples are not in every layer: {'; '.join(others)}. {remedy}.")
    return list(map(Matrix.take, matrices, are_shared, strict=True)) if others else matrices


def _scaled(matrix: Matrix, method: str) -> Matrix:
    if method == "none":
        return matrix
    matrix = z_scores(matrix) if method == "zscore" else matrix
    spread = np.sqrt(np.nansum(tally_features(matrix.values).moments.variances))
    return with_stored(matrix, matrix.stored / (spread or 1))
