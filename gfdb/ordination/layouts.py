"""What t-SNE and UMAP share: a graph as the kernels take it, and positions to start from."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csgraph

from gfdb.core.columns import offsets_of
from gfdb.core.executor import for_each, parallel_map, thread_count
from gfdb.core.matrices import Matrix
from gfdb.core.memory import scratch
from gfdb.core.names import numbered
from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.kernels.ordination.conversions import LANES
from gfdb.kernels.ordination.forces import STRETCH, Links, fill_links
from gfdb.kernels.simd import aligned
from gfdb.ordination.principal import about_principal_axes, principal_axes
from gfdb.ordination.spaces import Space

PIVOTS = 48
WINDOW = 2048  # points whose positions stay in the first cache together
FARTHEST_START = 3  # so that an outlier need not come a long way
JITTER = 0.01  # parts repeated items, and fills axes that the items lack
LEAST_POINTS_TO_SHARE = 2048  # fewer take less time than waking a thread


class Layout(NamedTuple):
    """Point `i` is item `order[i]`. The positions are in planes, and padded to whole blocks."""

    order: Ints
    links: Links
    positions: Array
    components: int

    @classmethod
    def of(cls, graph: Any, start: Floats) -> "Layout":
        """From a symmetric `csr_array` of float32."""
        (count, components), degrees = start.shape, np.diff(graph.indptr)
        # Neighbours lie near each other in memory, and a block's points have about as many links.
        order = csgraph.reverse_cuthill_mckee(graph, symmetric_mode=True).astype(np.int64)
        order = order[np.lexsort((degrees[order], np.arange(count) // WINDOW))]
        places = np.empty(count, np.int32)
        places[order] = np.arange(count)
        longest = np.maximum.reduceat(degrees[order], np.arange(0, count, LANES))
        starts = offsets_of(LANES * longest.astype(np.int64))
        links = Links(starts, np.zeros(starts[-1], np.int32), np.zeros(starts[-1], np.float32))
        others = graph.indices.astype(np.int32, copy=False)
        fill_links(Links(graph.indptr.astype(np.int64), others, graph.data), order, places, links)
        padded = np.zeros((LANES * len(longest), components + components % 2), np.float32)
        padded[:count, :components] = start[order]
        positions = padded.reshape(len(padded), -1, 2).transpose(1, 0, 2).copy()
        return cls(order, links, positions, components)

    def share(self, work: Callable[[int, int], None], pieces: int) -> None:
        """Do some work on stretches of so many pieces, a stretch for each thread."""
        threads = min(thread_count(), len(self.order) // LEAST_POINTS_TO_SHARE)
        if threads < 2:
            work(0, pieces)
        else:
            bounds = [pieces * part // threads for part in range(threads + 1)]
            for_each(lambda part: work(bounds[part], bounds[part + 1]), range(threads))

    def room(self) -> Array:
        """This thread's, for the kernels of forces."""
        rows = 2 + 2 * len(self.positions)
        return aligned(scratch("links", (rows + 1) * STRETCH, np.float32))[
            : rows * STRETCH
        ].reshape(rows, -1)

    def coordinates(self, positions: Array) -> Floats:
        """Items by axes, centred and turned so that the first axis is the longest."""
        coordinates = np.empty((len(self.order), self.components))
        coordinates[self.order] = np.hstack(list(positions))[: len(self.order), : self.components]
        return about_principal_axes(coordinates)


def rough_map(space: Space, components: int, random: np.random.Generator) -> Floats:
    """About the principal coordinates, from the distances to a few items. Most are within 1."""
    everyone = np.arange(space.size)
    pivots = random.choice(everyone, min(PIVOTS + components, space.size), replace=False)
    strips = np.array_split(everyone, space.size // WINDOW + 1)
    squares = np.vstack(list(parallel_map(lambda some: space.between(some, pivots), strips)))
    squares /= squares.max() or 1
    squares *= squares
    squares -= squares.mean(axis=1, keepdims=True)
    products = Matrix(numbered(space.size), numbered(len(pivots)), squares)
    scores = principal_axes(products, components, method="truncated").scores
    scores -= np.median(scores, axis=0)
    spreads = np.quantile(np.abs(scores), 0.9, axis=0)
    # The pivots' own spread has stretched each axis a second time.
    scales = np.sqrt(spreads * spreads.max())
    start = JITTER * random.standard_normal((space.size, components))
    scaled = scores / np.where(scales > 0, scales, np.inf)
    start[:, : len(scales)] += scaled.clip(-FARTHEST_START, FARTHEST_START)
    return start
