"""Silhouettes (Rousseeuw 1987), from blocks of distances that are never all held."""

from collections.abc import Sequence

import numpy as np

from gfdb.clustering.partitions import indicators
from gfdb.core.columns import offsets_of
from gfdb.core.executor import for_each
from gfdb.distance.metrics import STRIP_ROWS
from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.ordination.spaces import Space

BLOCK_COLUMNS = 1024


def among(space: Space, chosen: Ints) -> Space:
    """The space of some of the items."""
    return Space(len(chosen), lambda first, second: space.between(chosen[first], chosen[second]))


def silhouettes(space: Space, labelings: Sequence[Array]) -> tuple[Floats, Ints]:
    """For each labelling, a row of the items' widths, and one of their nearest other clusters.

    An item that is alone in its cluster has the width 0. A labelling with one cluster gives NaN.
    """
    everyone, sizes = np.arange(space.size), [np.bincount(labels) for labels in labelings]
    starts = offsets_of(np.array([len(own) for own in sizes]))
    members = np.column_stack(labelings) + starts[:-1]
    blocks = [everyone[left:][:BLOCK_COLUMNS] for left in range(0, space.size, BLOCK_COLUMNS)]
    adders = [indicators(members[block], starts[-1]).T.tocsr() for block in blocks]
    widths, neighbors = np.empty(members.T.shape), np.empty(members.T.shape, np.int64)

    def measure(top: int) -> None:
        some = everyone[top : top + STRIP_ROWS]
        sums = np.zeros((starts[-1], len(some)))
        for block, adder in zip(blocks, adders, strict=True):
            sums += adder @ space.between(some, block).T
        for at, labels in enumerate(labelings):
            own_sums = sums[starts[at] : starts[at + 1]]
            widths[at, some], neighbors[at, some] = _widths(own_sums, labels[some], sizes[at])

    for_each(measure, range(0, space.size, STRIP_ROWS))
    return widths, neighbors


def _widths(sums: Floats, labels: Array, sizes: Ints) -> tuple[Floats, Ints]:
    """From some items' summed distances to each cluster, in columns."""
    own = labels, np.arange(len(labels))
    with np.errstate(all="ignore"):
        within, means = sums[own] / (sizes[labels] - 1), sums / sizes[:, None]
        means[own] = means[sizes == 0] = np.inf
        outside = means.min(axis=0)
        widths = (outside - within) / np.maximum(outside, within)
    return np.where((sizes[labels] == 1) | (outside == within), 0, widths), means.argmin(axis=0)
