"""A k-d tree, in which components of points look for their nearest outsiders."""

import math

import numpy as np

from gfdb.core.columns import read_only
from gfdb.core.executor import for_each
from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.kernels.clustering.boxes import Boxes, Marks, search_outside

LEAF_SIZE = 24  # at most
SPREAD_SAMPLE = 16  # of a box's points, which choose the axis to split it on
POINTS_PER_TASK = 2048  # fixed, since tasks share no bounds, and so decide among ties


class BoxTree:
    """A few points are in it twice, so that all leaves have one size."""

    def __init__(self, points: Floats) -> None:
        count, width = points.shape
        depth = math.ceil(math.log2(max(count / LEAF_SIZE, 1)))
        self._leaves = 1 << depth
        order = np.arange(-(-count // self._leaves) * self._leaves) % count
        for level in range(depth):
            order = order.reshape(1 << level, -1)
            sample = points[order.T[:: order.shape[1] // SPREAD_SAMPLE or 1]]
            values = points.take(order * width + np.ptp(sample, axis=0).argmax(axis=1)[:, None])
            order = np.take_along_axis(order, values.argpartition(order.shape[1] // 2), axis=1)
        self._order, self._places = order.ravel(), np.empty(count, np.int64)
        self._places[self._order] = np.arange(order.size)
        ordered = points[self._order]
        corners = self._by_node(np.minimum, ordered), self._by_node(np.maximum, ordered)
        self._boxes = Boxes(*corners, read_only(ordered))

    def _by_node(self, extreme: np.ufunc, values: Array) -> Array:
        nodes = np.empty((2 * self._leaves, *values.shape[1:]), values.dtype)
        level = self._leaves
        nodes[level:] = extreme.reduceat(values, np.arange(0, len(values), len(values) // level))
        while level := level // 2:
            below = nodes[2 * level : 4 * level]
            extreme(below[::2], below[1::2], out=nodes[level : 2 * level])
        return read_only(nodes)

    def search(
        self, asking: Ints, bounds: Floats, components: Array, cores: Floats
    ) -> tuple[Ints, Ints, Floats]:
        """The points in another order, with their partners and lengths from `search_outside`."""
        each = Marks(read_only(cores[self._order]), read_only(components[self._order]))
        low, high = (self._by_node(one, each.components) for one in (np.minimum, np.maximum))
        nodes = Marks(
            self._by_node(np.minimum, each.cores), read_only(np.where(low < high, -1, low))
        )
        keys = components[asking].astype(np.int64) << 32 | self._places[asking]
        own, places = np.divmod(np.sort(keys), 1 << 32)
        lengths, partners, places = bounds[own], np.full(len(own), -1), read_only(places)

        def search(top: int) -> None:
            some = slice(top, top + POINTS_PER_TASK)
            search_outside(self._boxes, nodes, each, places[some], lengths[some], partners[some])

        for_each(search, range(0, len(places), POINTS_PER_TASK))
        return self._order[places], np.where(partners < 0, -1, self._order[partners]), lengths
