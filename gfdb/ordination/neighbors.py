"""Each item's nearest others: the one neighbour search."""

from typing import Literal, NamedTuple

import numpy as np

from gfdb.core.matrices import Matrix
from gfdb.core.pairs import Distances
from gfdb.kernels.arrays import Array, Floats

Search = Literal["auto", "exact", "approximate"]


class Neighbors(NamedTuple):
    """Row `i` has item `i`'s nearest others, nearest first: never itself."""

    indices: Array  # int32
    distances: Floats


def find_neighbors(
    items: Matrix | Distances,
    neighbors: int,
    metric: str = "euclidean",
    method: Search = "auto",
    seed: int = 0,
) -> Neighbors:
    """So many neighbours of each item, or all the others where there are fewer."""
    from scipy.spatial.distance import cdist

    if isinstance(items, Distances):
        square = items.square()
    else:
        points = items.complete().dense()
        square = cdist(points, points, metric)
    np.fill_diagonal(square, np.inf)
    nearest = np.argsort(square, kind="stable")[:, : min(neighbors, max(len(square) - 1, 0))]
    return Neighbors(nearest.astype(np.int32), np.take_along_axis(square, nearest, 1))
