"""Each metric is a transform of the rows, a sum over pairs of rows, and a last step."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gfdb.core.columns import read_only
from gfdb.core.errors import TableError
from gfdb.core.executor import for_each, parallel_map, thread_count
from gfdb.core.matrices import Matrix
from gfdb.core.names import shown_names
from gfdb.core.pairs import empty_pairs, row_starts
from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.kernels.distance.presence import differing_bits, packed
from gfdb.kernels.distance.sums import (
    ABSOLUTE,
    ENTROPY,
    SQUARED,
    dense_sums,
    filled_in,
    sparse_sums,
)

STRIP_ROWS = 128
BLOCK_CELLS = 1 << 22
# Where this share of the items has a feature, vectors over all pairs beat visiting theirs; the
# second is for values that are all 1.
COMMON_SHARE, COMMON_BITS, FEW_ITEMS = 0.15, 0.04, 4


@dataclass(frozen=True)
class Recipe:
    """`finish` takes the sums, which it may overwrite, and both rows' totals if `needs_totals`.

    Without `needs_totals`, the distance rises with the sum, so a search may go by the sum alone:
    for the core `SQUARED`, that is a Euclidean search among the transformed rows.
    """

    transform: Callable[[Matrix], Any]
    core: int
    finish: Callable[[Floats, Any], Floats]
    needs_totals: bool = False
    keeps_zeros: bool = True  # the transform takes and gives sparse rows too


@dataclass(frozen=True)
class Points:
    """Dense transformed rows, and their totals."""

    rows: Floats
    totals: Floats
    recipe: Recipe

    @classmethod
    def of(cls, matrix: Matrix, metric: str) -> Points:
        recipe = RECIPES[metric]
        filled = Matrix(matrix.items, matrix.features, matrix.complete().dense(), matrix.label)
        rows = read_only(recipe.transform(filled))
        return cls(rows, rows.sum(axis=1), recipe)

    def between(self, first: Any, second: Any) -> Floats:
        """The distances of some rows (a slice or numbers; at best `STRIP_ROWS`) to some others."""
        sides = read_only(self.rows[first]), read_only(self.rows[second])
        totals = self.recipe.needs_totals and self.totals[first, None] + self.totals[second]
        return self.recipe.finish(dense_sums(*sides, self.recipe.core), totals)


def all_pairs(count: int, between: Callable[[slice, slice], Floats], step: int = 0) -> Floats:
    """A condensed array, from the values of each strip of items with the items from there on."""
    condensed, starts = empty_pairs(count), row_starts(count)
    step = step or min(STRIP_ROWS, 16 * (count // (64 * thread_count()) + 1))

    def fill(top: int) -> None:
        strip = between(slice(top, min(top + step, count - 1)), slice(top, count))
        for row, values in enumerate(strip, top):
            condensed[starts[row] : starts[row + 1]] = values[row - top + 1 :]

    for_each(fill, range(0, count - 1, step))
    return condensed


class Columns(NamedTuple):
    """A sparse matrix of `height` rows: between two `bounds` are a column's rising `rows`."""

    bounds: Ints
    rows: Array
    values: Floats
    height: int


def column_sums(columns: Columns, core: int) -> Floats:
    """A core's condensed sums. Common columns are filled in, a block at a time."""
    bounds, rows, values = (read_only(array) for array in columns[:3])
    count = columns.height
    is_binary = core != ENTROPY and bool((values == 1).all())
    share, cells = (COMMON_BITS, 64 * BLOCK_CELLS) if is_binary else (COMMON_SHARE, BLOCK_CELLS)
    is_common = np.diff(bounds) > max(share * count, FEW_ITEMS)
    sums = sparse_sums(bounds, rows, values, np.flatnonzero(~is_common), core, count)
    common, step = np.flatnonzero(is_common), max(cells // count, 2048)
    for start in range(0, len(common), step):
        chosen = common[start : start + step]
        if is_binary:
            sums += _all_rows(packed(bounds, rows, chosen, count), differing_bits)
        else:
            block = read_only(filled_in(bounds, rows, values, chosen, count))
            sums += _all_rows(block, lambda first, second: dense_sums(first, second, core))
    return sums


def _all_rows(rows: Array, measure: Callable[[Array, Array], Floats]) -> Floats:
    return all_pairs(len(rows), lambda first, second: measure(rows[first], rows[second]))


def map_rows(change: Callable[[int, Floats], Floats], condensed: Floats, count: int) -> Floats:
    """Change in place each item's values with the later ones."""
    for row, (start, stop) in enumerate(itertools.pairwise(row_starts(count))):
        condensed[start:stop] = change(row, condensed[start:stop])
    return condensed


def sparse_distances(matrix: Matrix, recipe: Recipe) -> Floats:
    """For a recipe that `keeps_zeros`."""
    values = recipe.transform(matrix.complete()).tocsc()
    totals, count = values.sum(axis=1), values.shape[0]
    places = values.indptr.astype(np.int64), values.indices.astype(np.int32, copy=False)

    def finish(row: int, sums: Floats) -> Floats:
        return recipe.finish(np.maximum(sums, 0), totals[row] + totals[row + 1 :])

    return map_rows(finish, column_sums(Columns(*places, values.data, count), recipe.core), count)


def _unchanged(matrix: Matrix) -> Any:
    return matrix.values


def _present(matrix: Matrix) -> Any:
    return (matrix.values != 0).astype(np.float64)


def _amounts(matrix: Matrix) -> Any:
    if matrix.stored.min(initial=0) < 0:
        raise TableError(
            f"{matrix.label} has a negative value at {matrix.cell(int(matrix.stored.argmin()))}, "
            "and this metric is for counts or shares. Use another, such as euclidean."
        )
    return matrix.values


def _divided(matrix: Matrix, values: Any, sizes: Floats, fault: str) -> Any:
    if not sizes.all():
        raise TableError(
            f"{matrix.label}: this metric is undefined for {fault}: "
            f"{shown_names(matrix.take(sizes == 0).items)}. Filter them out."
        )
    if not matrix.is_sparse:
        return values / sizes[:, None]
    divided = values.copy()
    divided.data /= np.repeat(sizes, np.diff(values.indptr))
    return divided


def _shares(matrix: Matrix) -> Any:
    return _divided(matrix, _amounts(matrix), matrix.values.sum(axis=1), "items of only zeros")


def _unit(matrix: Matrix) -> Any:
    lengths = np.sqrt((matrix.values**2).sum(axis=1))
    return _divided(matrix, matrix.values, lengths, "items of only zeros")


def _standardized(matrix: Matrix, values: Floats | None = None) -> Any:
    values = matrix.values if values is None else values
    # Through the first value, so that a constant row gives zeros without rounding.
    centered = values - values[:, :1]
    centered -= centered.mean(axis=1, keepdims=True)
    lengths = np.sqrt(np.einsum("ij,ij->i", centered, centered))
    return _divided(matrix, centered, lengths, "items whose values are all equal")


def _standardized_ranks(matrix: Matrix) -> Any:
    from scipy.stats import rankdata

    parts = np.array_split(matrix.values, matrix.values.size * 16 // BLOCK_CELLS + 1)
    return _standardized(matrix, np.vstack([*parallel_map(lambda p: rankdata(p, axis=1), parts)]))


def _log_ratios(matrix: Matrix) -> Any:
    values = _amounts(matrix)
    if not values.all():
        values = values + (values[values > 0].min() if values.any() else 1)
    logarithms = np.log(values)
    return logarithms - logarithms.mean(axis=1, keepdims=True)


def _root(sums: Floats, totals: Any) -> Floats:
    return np.sqrt(sums, out=sums)


def _half(sums: Floats, totals: Any) -> Floats:
    return np.minimum(sums / 2, 2, out=sums)


def _divergence(sums: Floats, totals: Any) -> Floats:
    return np.clip(sums / 2, 0, 1, out=sums)


def _share(sums: Floats, totals: Any) -> Floats:
    return np.minimum(sums / np.where(totals > 0, totals, 1), 1, out=sums)


RECIPES = {
    "euclidean": Recipe(_unchanged, SQUARED, _root),
    "manhattan": Recipe(_unchanged, ABSOLUTE, lambda sums, _: sums),
    "cosine": Recipe(_unit, SQUARED, _half),
    "correlation": Recipe(_standardized, SQUARED, _half, keeps_zeros=False),
    "spearman": Recipe(_standardized_ranks, SQUARED, _half, keeps_zeros=False),
    "bray_curtis": Recipe(_amounts, ABSOLUTE, _share, needs_totals=True),
    "jaccard": Recipe(
        _present, SQUARED, lambda sums, totals: _share(sums, (totals + sums) / 2), needs_totals=True
    ),
    "aitchison": Recipe(_log_ratios, SQUARED, _root, keeps_zeros=False),
    "js": Recipe(_shares, ENTROPY, _divergence),
    "sqrt_js": Recipe(_shares, ENTROPY, lambda sums, _: np.sqrt(_divergence(sums, _))),
}
