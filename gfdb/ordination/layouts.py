"""What t-SNE and UMAP share: a graph as the kernels take it, and positions to start from."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csgraph

from gfdb.core.columns import offsets_of
from gfdb.core.executor import for_each, parallel_map, thread_count
from gfdb.core.libraries import library_threads
from gfdb.core.names import numbered
from gfdb.core.pairs import Distances
from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.kernels.ordination.conversions import LANES, aligned_zeros
from gfdb.kernels.ordination.forces import STRETCH, Links, fill_links
from gfdb.ordination.coordinates import classical_scaling
from gfdb.ordination.principal import about_principal_axes
from gfdb.ordination.spaces import Space

PIVOTS, STRIP = 160, 512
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
    def of(cls, graph: Any, start: Floats) -> Layout:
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

    @property
    def blocks(self) -> int:
        return len(self.links.starts) - 1

    def share(self, work: Callable[[int, int], None]) -> None:
        """Do some work from a first block to before a last, once on each thread."""
        threads = min(thread_count(), len(self.order) // LEAST_POINTS_TO_SHARE)
        if threads < 2:
            work(0, self.blocks)
        else:
            bounds = [self.blocks * part // threads for part in range(threads + 1)]
            for_each(lambda part: work(bounds[part], bounds[part + 1]), range(threads))

    def room(self) -> Array:
        """For one call of a kernel of forces."""
        return aligned_zeros(2 + 2 * len(self.positions), STRETCH)

    def coordinates(self, positions: Array) -> Floats:
        """Items by axes, centred and turned so that the first axis is the longest."""
        coordinates = np.empty((len(self.order), self.components))
        coordinates[self.order] = np.hstack(list(positions))[: len(self.order), : self.components]
        with library_threads(1):
            return about_principal_axes(coordinates)


def rough_map(space: Space, components: int, random: np.random.Generator) -> Floats:
    """About the principal coordinates: those of a few pivots, among which the rest are placed.

    Nine in ten lie within 1 of the middle on each axis.
    """
    everyone = np.arange(space.size)
    pivots = random.choice(everyone, min(PIVOTS + components, space.size), replace=False)
    among = space.between(pivots, pivots)[np.triu_indices(len(pivots), 1)]
    unit = among.max() or 1
    axes = classical_scaling(Distances(numbered(len(pivots)), among / unit), components)
    weights = axes.scores / np.where(axes.eigenvalues > 0, -axes.eigenvalues, np.inf)

    def place(some: Ints) -> Floats:
        return np.square(space.between(some, pivots) / unit) @ weights

    with library_threads(1):
        strips = np.array_split(everyone, space.size // STRIP + 1)
        scores = np.vstack(list(parallel_map(place, strips)))
    scores -= np.median(scores, axis=0)
    scores /= np.quantile(np.abs(scores), 0.9, axis=0).max() or np.abs(scores).max() or 1
    start = JITTER * random.standard_normal((space.size, components))
    start[:, : scores.shape[1]] += scores.clip(-FARTHEST_START, FARTHEST_START)
    return start
