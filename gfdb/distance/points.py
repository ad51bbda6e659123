"""Distances between the items of a matrix. Where distances are wanted, points do as well.

`metrics.Points` gives a search the transformed rows, and the distances between some of them.
"""

from typing import Annotated, Literal

import numpy as np

from gfdb.core.declaration import operation
from gfdb.core.errors import TableError
from gfdb.core.matrices import By, Columns, Matrix, MatrixTable, Rows, load_matrix
from gfdb.core.memory import require_memory
from gfdb.core.pairs import Distances, distances_table, is_distances, load_distances
from gfdb.core.parameters import About, Takes
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.formats.square import as_square

DistancesOrPoints = Annotated[Table, Takes(("distances", "matrix", "embedding"))]
Metric = Annotated[
    Literal[
        "euclidean",
        "manhattan",
        "cosine",
        "correlation",
        "spearman",
        "bray_curtis",
        "jaccard",
        "aitchison",
        "js",
        "sqrt_js",
    ],
    About("How to measure the distance between the items of a matrix."),
]

SPARSE_SHARE = 0.1  # a matrix with fewer values than this is not worth filling in


@operation()
def distances(
    matrix: MatrixTable,
    *,
    metric: Metric = "euclidean",
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
) -> Table:
    """Give the distance between each two items of a matrix.

    `cosine`, `correlation` and `spearman` are one minus the similarity. `jaccard` looks only at
    which values are not zero. `aitchison` is the Euclidean distance of centred log ratios; if there
    are zeros, the smallest other value is added to all. `js` is the Jensen-Shannon divergence of
    the items' shares, in bits, and `sqrt_js` its root.

    Args:
        matrix: A long or wide matrix, or an embedding.

    Example:
        distances(counts, metric='bray_curtis')
    """
    return distances_table(pairwise(load_matrix(matrix, rows, columns).by(by), metric))


def as_distances(
    table: Table,
    metric: str = "euclidean",
    by: str = "sample",
    rows: Rows = None,
    columns: Columns = None,
) -> Distances:
    """A long or square table of distances as it is, or else those between a matrix's items."""
    return measured(as_items(table, by, rows, columns), metric)


def measured(items: Matrix | Distances, metric: str) -> Distances:
    return pairwise(items, metric) if isinstance(items, Matrix) else items


def as_items(table: Table, by: str, rows: Rows, columns: Columns) -> Matrix | Distances:
    """Distances or points, whichever the table has."""
    if is_distances(table):
        return load_distances(table)
    if rows or columns:
        return load_matrix(table, rows, columns).by(by)
    if square := as_square(table):
        return square
    if table.columns[2:] == ["distance"] and table.schema.types[:2] == [TEXT, TEXT]:
        return load_distances(table.rename(dict(zip(table.columns[:2], "ab", strict=True))))
    if {"a", "b"} <= set(table.columns[:2]):
        table.require("distances", "distance")
    if "sequence" in table.columns and table.schema.field("sequence").type == TEXT:
        raise TableError(f"{table.label} holds sequences. Give their sequence_distances instead.")
    matrix = load_matrix(table, rows, columns)
    if _looks_like_distances(matrix):
        raise TableError(
            f"{matrix.label} seems to hold distances, but not with the same names across as down. "
            "If so, use read_distances on it; to compare its items as points, use distances."
        )
    return matrix.by(by)


def _looks_like_distances(matrix: Matrix) -> bool:
    """Whether it may be symmetric with a zero diagonal, in some order of its rows and columns."""
    count, width = matrix.shape
    if not 2 < count == width or 2 * np.count_nonzero(matrix.stored) <= count**2:
        return False
    values = matrix.dense()
    down, across = np.sort(values.sum(axis=0)), np.sort(values.sum(axis=1))
    return not values.min(axis=1).any() and np.allclose(down, across, atol=0)


def pairwise(matrix: Matrix, metric: str) -> Distances:
    from gfdb.distance.metrics import RECIPES, Points, all_pairs, sparse_distances

    recipe, (count, width) = RECIPES[metric], matrix.shape
    if count < 2:
        return Distances(matrix.items, np.empty(0), matrix.label)
    matrix.at_least(2)
    if recipe.keeps_zeros and len(matrix.stored) < SPARSE_SHARE * count * width:
        require_memory(8 * count**2, f"comparing {count:,} items", "Use fewer items.")
        condensed = sparse_distances(matrix, recipe)
    else:
        condensed = all_pairs(count, Points.of(matrix, metric).between)
    if not np.isfinite(condensed.max()):
        raise TableError(f"{matrix.label} has values too large to compare. Scale them down.")
    return Distances(matrix.items, condensed, matrix.label)
