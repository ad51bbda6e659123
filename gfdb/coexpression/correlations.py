"""Pearson's correlation, over the values that both sides have."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from gfdb.core.columns import read_only
from gfdb.core.declaration import operation
from gfdb.core.errors import TableError
from gfdb.core.libraries import library_threads
from gfdb.core.matrices import By, Columns, Matrix, MatrixTable, Rows, load_matrix
from gfdb.core.pairs import Distances, pairs_table
from gfdb.core.parameters import About
from gfdb.core.table import Table
from gfdb.distance.metrics import all_pairs
from gfdb.expression.checks import finite
from gfdb.kernels.arrays import Flags, Floats, Ints
from gfdb.kernels.coexpression.missing import correct_for_missing

Expression = Annotated[MatrixTable, About("Normalised values, best on a log scale.")]

LEAST_VALUES = 3  # any two lie on a line
STRIP_ROWS = 64  # so that a strip of correlations stays in the cache


@dataclass(frozen=True)
class Profiles:
    """Rows with mean 0 and length 1, and 0 where `missing`. A constant row is all 0."""

    rows: Floats
    missing: Flags
    varies: Flags

    @classmethod
    def of(cls, values: Floats) -> Profiles:
        missing = np.isnan(values)
        # From one of its own values, so that a constant row gives zeros without rounding.
        rows = np.where(missing, 0, values - np.fmax.reduce(values, axis=1, keepdims=True))
        means = rows.sum(axis=1) / np.maximum((~missing).sum(axis=1), 1)
        rows = np.where(missing, 0, rows - means[:, None])
        lengths = np.linalg.norm(rows, axis=1, keepdims=True)
        return cls(rows / np.where(lengths > 0, lengths, 1), missing, lengths[:, 0] > 0)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Any) -> Profiles:
        return Profiles(self.rows[chosen], self.missing[chosen], self.varies[chosen])

    def shared_counts(self, other: Profiles) -> Ints:
        """For each two rows, how many values both have."""
        return (~self.missing).astype(np.int64) @ (~other.missing).T.astype(np.int64)

    def correlations(self, other: Profiles) -> Floats:
        """Of each row with each of the other's; NaN if one is constant where both have values."""
        products: Floats = self.rows @ other.rows.T
        if self.missing.any() or other.missing.any():
            own = read_only(self.rows), read_only(self.missing)
            correct_for_missing(
                products, *own, read_only(other.rows), np.flatnonzero(other.missing)
            )
        products[~self.varies], products[:, ~other.varies] = np.nan, np.nan
        return np.clip(products, -1, 1, out=products)


def load_profiles(table: Table, by: str, rows: Rows, columns: Columns) -> tuple[Matrix, Profiles]:
    """The matrix with the chosen side as its items, and their profiles."""
    matrix = finite(load_matrix(table, rows, columns)).by(by)
    if (width := matrix.at_least(1).shape[1]) < LEAST_VALUES:
        side = "samples" if by == "feature" else "features"
        raise TableError(
            f"a correlation needs {LEAST_VALUES} {side} or more, and {matrix.label} has {width}."
        )
    return matrix, Profiles.of(matrix.dense())


@operation()
def correlation(
    matrix: Expression, *, by: By = "feature", rows: Rows = None, columns: Columns = None
) -> Table:
    """Give Pearson's correlation of each two features, over the samples that have both.

    It is NULL where one of the two is constant.

    Args:
        by: Whether samples or features are the items; features, since genes are co-expressed.

    Example:
        correlation(counts)
    """
    return pairs_table(all_correlations(matrix, by, rows, columns), "correlation")


def all_correlations(table: Table, by: str, rows: Rows, columns: Columns) -> Distances:
    matrix, profiles = load_profiles(table, by, rows, columns)

    def between(first: slice, second: slice) -> Floats:
        return profiles[first].correlations(profiles[second])

    with library_threads(1):
        return Distances(matrix.items, all_pairs(len(profiles), between, STRIP_ROWS), matrix.label)
