"""Items between which distances can be measured a block at a time, without holding all pairs."""

from collections.abc import Callable
from typing import NamedTuple

from gfdb.core.columns import read_only
from gfdb.core.matrices import Matrix
from gfdb.core.pairs import Distances
from gfdb.distance.metrics import RECIPES, Points
from gfdb.distance.points import SPARSE_SHARE, pairwise
from gfdb.kernels.arrays import Floats, Ints
from gfdb.kernels.ordination.nearest import block_of_pairs
from gfdb.ordination.axes import squarable


class Space(NamedTuple):
    size: int
    between: Callable[[Ints, Ints], Floats]
    points: Points | None = None  # unless the distances are looked up


def space_of(items: Matrix | Distances, metric: str) -> Space:
    if isinstance(items, Distances):
        count, condensed = len(items.names), read_only(items.condensed)
        return Space(count, lambda a, b: block_of_pairs(condensed, count, *map(read_only, (a, b))))
    count, width = items.shape
    is_thin = RECIPES[metric].keeps_zeros and len(items.stored) < SPARSE_SHARE * count * width
    if is_thin and count <= width:  # then all pairs take less room than the zeros
        return space_of(pairwise(items, metric), metric)
    points = Points.of(squarable(items), metric)
    return Space(count, points.between, points)
