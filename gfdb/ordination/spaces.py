"""Items between which distances can be measured a block at a time, without holding all pairs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gfdb.core.columns import read_only
from gfdb.core.matrices import Matrix
from gfdb.core.pairs import Distances
from gfdb.distance.metrics import RECIPES, Points, Recipe
from gfdb.distance.points import SPARSE_SHARE, pairwise
from gfdb.kernels.arrays import Floats, Ints
from gfdb.kernels.distance.sums import SQUARED
from gfdb.kernels.ordination.nearest import block_of_pairs
from gfdb.ordination.axes import squarable

MOST_FILLED_CELLS = 1 << 27  # a gigabyte
ROUNDING = 1e-13  # of two rows' squares, in the difference from their product


class Space(NamedTuple):
    size: int
    between: Callable[[Ints, Ints], Floats]
    points: Points | None = None  # unless the distances are looked up, or the rows are sparse


def space_of(items: Matrix | Distances, metric: str) -> Space:
    if isinstance(items, Distances):
        count, condensed = len(items.names), read_only(items.condensed)
        return Space(count, lambda a, b: block_of_pairs(condensed, count, *map(read_only, (a, b))))
    count, width = items.shape
    is_thin = RECIPES[metric].keeps_zeros and len(items.stored) < SPARSE_SHARE * count * width
    if is_thin and count <= width:  # then all pairs take less room than the zeros
        return space_of(pairwise(items, metric), metric)
    if is_thin and RECIPES[metric].core == SQUARED and count * width > MOST_FILLED_CELLS:
        return _sparse_space(squarable(items), RECIPES[metric])
    points = Points.of(squarable(items), metric)
    return Space(count, points.between, points)


def _sparse_space(matrix: Matrix, recipe: Recipe) -> Space:
    rows = recipe.transform(matrix)
    totals, squares = rows.sum(axis=1), (rows**2).sum(axis=1)

    def between(first: Ints, second: Ints) -> Floats:
        both = squares[first, None] + squares[second]
        sums = both - 2 * np.ascontiguousarray((rows[second] @ rows[first].T).toarray().T)
        sums[sums <= ROUNDING * both] = 0
        return recipe.finish(sums, totals[first, None] + totals[second])

    return Space(matrix.shape[0], between)
