"""The shortest tree that spans items by mutual reachability, which DBSCAN and HDBSCAN both cut.

An item's core distance is the radius that holds so many items, and an edge is as long as the
largest of its distance and its ends' core distances. In each of Boruvka's rounds, every component
takes its shortest edge out. The lists of neighbours have most of them; the others are searched for.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gfdb.clustering.boxes import BoxTree
from gfdb.core.columns import offsets_of, take_rows
from gfdb.core.executor import for_each
from gfdb.core.sparse import csr
from gfdb.distance.metrics import STRIP_ROWS
from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.kernels.distance.sums import SQUARED
from gfdb.ordination.block_search import BLOCK_COLUMNS
from gfdb.ordination.neighbors import neighbors_in
from gfdb.ordination.spaces import Space

LISTED = 8  # neighbours of each item; more would cost more than the searches that they spare
STEPS = np.exp2(np.arange(-4000, 4000) / 4)  # the first that is too long ends each search


class Forest(NamedTuple):
    first: Ints
    second: Ints
    lengths: Floats


class Reachability:
    """Items with their nearest neighbours, enough for any `min_points` up to `most_points`."""

    def __init__(self, space: Space, most_points: int) -> None:
        points, self._boxes = space.points, None
        self._finish: Callable[[Floats], Floats] = lambda lengths: lengths
        if points and points.recipe.core == SQUARED and not points.recipe.needs_totals:
            # Lengths are then squares until they are given out.
            self._finish = lambda squares: points.recipe.finish(squares.copy(), None)
            squared = replace(points, recipe=replace(points.recipe, finish=lambda sums, _: sums))
            space, self._boxes = Space(space.size, squared.between, squared), BoxTree(points.rows)
        self._space = space
        self.neighbors, self._apart = neighbors_in(space, max(most_points - 1, LISTED), "exact")

    def distances(self) -> Floats:
        """To each of `neighbors`."""
        return self._finish(self._apart)

    def forest(self, min_points: int, longest: float = np.inf) -> Forest:
        """The tree's edges up to a length, in no order."""
        size, cores = self._space.size, core_distances(self._apart, min_points)
        limit = STEPS[self._finish(STEPS) > longest].min(initial=np.inf)
        near, apart = self.neighbors[:, :LISTED], self._apart[:, :LISTED]
        reach = np.maximum(np.maximum(apart, cores[near]), cores[:, None])
        floors = np.maximum(apart[:, -1], cores)  # no unlisted edge out of an item is shorter
        items, components = np.arange(size), np.arange(size, dtype=np.int32)
        tree = found = Forest(items[:0], items[:0], cores[:0])
        while size > 1:
            reach[components[near] == components[items, None]] = np.inf
            best = reach.argmin(axis=1) + np.arange(0, reach.size, reach.shape[1])
            is_open = reach.take(best) < limit
            listed = take_rows(Forest(items, near.take(best), reach.take(best)), is_open)
            items, near, reach = listed.first, near[is_open], reach[is_open]
            found = take_rows(found, components[found.first] != components[found.second])
            bounds = _shortest(_joined(listed, found), components, size, limit)
            if len(asking := np.flatnonzero(floors < bounds[components])):
                new = self._search(asking, bounds, components, cores)
                floors[new.first] = np.maximum(floors[new.first], new.lengths)
                found = _joined(found, take_rows(new, (new.second >= 0) & (new.lengths < limit)))
            taken, merged = _merge(_joined(listed, found), components, size)
            if not len(taken.first):
                break
            tree, components, size = _joined(tree, taken), merged[components], merged.max() + 1
        lengths = self._finish(tree.lengths)
        return take_rows(tree._replace(lengths=lengths), lengths <= longest)

    def _search(self, asking: Ints, bounds: Floats, components: Array, cores: Floats) -> Forest:
        """An edge out of each item's component; or the partner -1, and a length that none is below.

        A component's shortest edge is among them, if it is below the component's bound.
        """
        if self._boxes:
            return Forest(*self._boxes.search(asking, bounds, components, cores))
        asking = asking[components[asking].argsort(kind="stable")]
        found = Forest(asking, np.full(len(asking), -1), np.full(len(asking), np.inf))

        def search(top: int) -> None:
            rows, partners, lengths = take_rows(found, slice(top, top + STRIP_ROWS))
            own = components[rows]
            others = np.flatnonzero((components != own[0]) | (components != own[-1]))
            for some in np.array_split(others, len(others) // BLOCK_COLUMNS + 1):
                block = np.maximum(self._space.between(rows, some), cores[some])
                block[own[:, None] == components[some]] = np.inf
                least = np.maximum(block.min(axis=1), cores[rows])
                np.copyto(partners, some[block.argmin(axis=1)], where=least < lengths)
                np.minimum(lengths, least, out=lengths)

        for_each(search, range(0, len(asking), STRIP_ROWS))
        return found


def core_distances(to_neighbors: Floats, min_points: int) -> Floats:
    """The radius that holds so many items, with the one at its centre; infinite if none does."""
    if min_points == 1 or min_points > len(to_neighbors):
        return np.full(len(to_neighbors), 0.0 if min_points == 1 else np.inf)
    return to_neighbors[:, min_points - 2].copy()


def _joined(some: Forest, more: Forest) -> Forest:
    return Forest._make(map(np.append, some, more, strict=True))


def _shortest(edges: Forest, components: Array, size: int, limit: float = np.inf) -> Floats:
    least = np.full(size, limit)
    np.minimum.at(least, components[edges.first], edges.lengths)
    return least


def _merge(edges: Forest, components: Array, size: int) -> tuple[Forest, Array]:
    """Each component's shortest edge, but for those that close a ring; and the new components."""
    from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

    own, chosen = components[edges.first], np.full(size, -1)
    shortest = np.flatnonzero(edges.lengths == _shortest(edges, components, size)[own])
    np.maximum.at(chosen, own[shortest], shortest)
    starts, chosen = offsets_of((chosen >= 0).astype(np.int64)), chosen[chosen >= 0]
    # A ring's edges are all as long, so any may go: the weights only name the edges.
    links = minimum_spanning_tree(csr(starts, components[edges.second[chosen]], chosen + 1.0, size))
    taken = take_rows(edges, links.data.astype(np.int64) - 1)
    return taken, connected_components(links, directed=False)[1]
