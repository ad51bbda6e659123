"""Shortest paths from many sources: their lengths, and Brandes's betweenness.

A graph is `SparseRows` whose values are lengths; unless it `is_weighted`, each counts as 1.
"""

import math
from typing import NamedTuple

import numpy as np

from gfdb.kernels.arrays import Array, Floats, Ints, as_int
from gfdb.kernels.bits import count_ones
from gfdb.kernels.jit import inline, kernel, subroutine
from gfdb.kernels.sparse import SparseRows

TIE = 1 + 1e-10  # so that 0.1 + 0.2 is as short as 0.3
SOURCES_PER_WORD = 64


class Search(NamedTuple):
    """One thread's room. Between searches, all distances are infinite."""

    distances: Floats
    order: Array  # uint32: the nodes reached, nearest first; one place to spare
    links: Array  # uint32 pairs: the edges that lie on shortest paths, in the `order` of the first
    link_lengths: Floats  # from the source to the end of each
    heap_keys: Floats
    heap_nodes: Array  # uint32
    is_passed: Array


class Totals(NamedTuple):
    """For each node, over all sources but itself."""

    reached: Floats  # from how many
    lengths: Floats  # the sum of its distances from those
    farthest: Floats
    betweenness: Floats


@inline
def _edges_of(graph: SparseRows, node: int) -> range:
    return range(np.uint64(graph.starts[node]), np.uint64(graph.starts[np.uint32(node + 1)]))


@subroutine
def _breadth_first(graph: SparseRows, source: int, search: Search) -> tuple[int, int]:
    """Gives the counts of nodes and links. Each is always written, and kept by moving on."""
    distances, order, links = search.distances, search.order, search.links
    distances[source], order[0] = 0, source
    done, size, linked = 0, 1, 0
    while done < size:
        node = order[np.uint64(done)]
        done, further = done + 1, distances[node] + 1
        for at in _edges_of(graph, node):
            other = np.uint32(graph.columns[at])
            known = distances[other]
            distances[other] = min(known, further)
            order[np.uint64(size)] = other
            links[np.uint64(linked), 0], links[np.uint64(linked), 1] = node, other
            size += known > further
            linked += known >= further
    return size, linked


@inline
def _sift_up(search: Search, hole: int, key: float, node: int) -> None:
    keys, nodes = search.heap_keys, search.heap_nodes
    while hole > 1 and keys[np.uint64(hole >> 1)] > key:
        at, parent, hole = np.uint64(hole), np.uint64(hole >> 1), hole >> 1
        keys[at], nodes[at] = keys[parent], nodes[parent]
    keys[np.uint64(hole)], nodes[np.uint64(hole)] = key, node


@inline
def _drop_least(search: Search, count: int) -> None:
    """The heap is at 1 to `count`. Its top sinks to a leaf as a hole, which the last fills."""
    keys, nodes, at = search.heap_keys, search.heap_nodes, as_int(1)
    while 2 * at < count:
        child = 2 * at + (keys[np.uint64(2 * at + 1)] < keys[np.uint64(2 * at)])
        keys[np.uint64(at)], nodes[np.uint64(at)] = keys[np.uint64(child)], nodes[np.uint64(child)]
        at = child
    _sift_up(search, at, keys[count], nodes[count])


@subroutine
def _dijkstra(graph: SparseRows, source: int, search: Search) -> tuple[int, int]:
    distances, order, links = search.distances, search.order, search.links
    distances[source], search.heap_keys[1], search.heap_nodes[1] = 0, 0, source
    waiting, size, linked = as_int(1), 0, 0
    while waiting:
        distance, node = search.heap_keys[1], search.heap_nodes[1]
        _drop_least(search, waiting)
        waiting -= 1
        if distance > distances[node]:
            continue
        order[size], size, search.is_passed[node] = node, size + 1, True
        for at in _edges_of(graph, node):
            other, further = np.uint32(graph.columns[at]), distance + graph.values[at]
            if further <= distances[other] * TIE and not search.is_passed[other]:
                links[linked, 0], links[linked, 1] = node, other
                search.link_lengths[linked], linked = further, linked + 1
                if further < distances[other]:
                    distances[other], waiting = further, waiting + 1
                    _sift_up(search, waiting, further, other)  # type: ignore[arg-type]
    kept = 0
    for link in range(linked):  # some have been beaten since
        links[kept, 0], links[kept, 1] = links[link, 0], links[link, 1]
        kept += search.link_lengths[link] <= distances[links[link, 1]] * TIE
    for at in range(size):
        search.is_passed[order[at]] = False
    return size, kept


@kernel
def measure_paths(
    graph: SparseRows, is_weighted: bool, sources: Ints, search: Search, totals: Totals
) -> None:
    """Add each source's paths to the totals, in time that grows with the edges that it reaches."""
    ways, through = np.zeros(len(search.distances)), np.zeros(len(search.distances))
    for source in sources:
        size, linked = _search(graph, is_weighted, source, search)
        links = search.links[:linked]
        if not _count_ways(links, source, ways, through):
            for node in search.order[:size]:
                ways[node], through[node] = -np.inf, 0
            _count_very_many_ways(links, source, ways, through)
        for node in search.order[1:size]:
            totals.reached[node] += 1
            totals.lengths[node] += search.distances[node]
            totals.farthest[node] = max(totals.farthest[node], search.distances[node])
            totals.betweenness[node] += through[node]
            search.distances[node], ways[node], through[node] = np.inf, 0, 0
        search.distances[source], ways[source], through[source] = np.inf, 0, 0


@inline
def _search(graph: SparseRows, is_weighted: bool, source: int, search: Search) -> tuple[int, int]:
    if is_weighted:
        return _dijkstra(graph, source, search)
    return _breadth_first(graph, source, search)


@subroutine
def _count_ways(links: Array, source: int, ways: Floats, through: Floats) -> bool:
    """Count the shortest paths to each node, then share them out backwards. False on overflow."""
    ways[source], most = 1, 1.0
    for link in range(len(links)):
        ways[links[link, 1]] += ways[links[link, 0]]
        most = max(most, ways[links[link, 1]])
    for link in range(len(links)):
        last = np.uint64(len(links) - 1 - link)
        node, other = links[last, 0], links[last, 1]
        through[node] += ways[node] / ways[other] * (1 + through[other])
    return most < np.inf


@subroutine
def _count_very_many_ways(links: Array, source: int, ways: Floats, through: Floats) -> None:
    """The same in logarithms: a chain of 1,024 bubbles has more paths than a float can count."""
    ways[source] = 0
    for link in range(len(links)):
        one, other = ways[links[link, 0]], ways[links[link, 1]]
        ways[links[link, 1]] = max(one, other) + math.log1p(math.exp(-abs(one - other)))
    for link in range(len(links) - 1, -1, -1):
        node, other = links[link, 0], links[link, 1]
        through[node] += math.exp(ways[node] - ways[other]) * (1 + through[other])


@kernel
def list_paths(
    graph: SparseRows,
    is_weighted: bool,
    sources: Ints,
    search: Search,
    starts: Ints,
    places: Ints,
    distances: Floats,
    previous: Ints,
) -> None:
    """Fill cell `starts[i] + places[node]` for each node that source `i` reaches.

    `previous` gets the cell of the node before it on one shortest path.
    """
    for number in range(len(sources)):
        size, linked = _search(graph, is_weighted, sources[number], search)
        start = starts[number]
        for node in search.order[:size]:
            distances[start + places[node]], search.distances[node] = search.distances[node], np.inf
        for link in range(linked - 1, -1, -1):
            previous[start + places[search.links[link, 1]]] = start + places[search.links[link, 0]]


@kernel
def count_steps(graph: SparseRows, sources: Ints, words: Array, lists: Array, pairs: Ints) -> None:
    """Add to `pairs[d]` how many nodes are `d` steps from each source.

    64 searches advance together, a bit each. `words` is three rows of zeros, and is left so;
    `lists` is three rows with a place for each node and one to spare.
    """
    seen, arrived, arriving = words[0], words[1], words[2]
    visited, front, coming = lists[0], lists[1], lists[2]
    for first in range(0, len(sources), SOURCES_PER_WORD):
        size, visits, steps = min(SOURCES_PER_WORD, len(sources) - first), 0, 0
        for bit in range(size):
            coming[bit], arriving[sources[first + bit]] = sources[first + bit], 1 << bit
        while size:
            count, size = size, 0
            for at in range(count):
                node = front[at] = visited[visits] = coming[at]
                visits += seen[node] == 0
                pairs[steps] += count_ones(arriving[node])
                seen[node] |= arriving[node]
                arrived[node], arriving[node] = arriving[node], 0
            for node in front[:count]:
                bits, arrived[node] = arrived[node], 0
                for at in _edges_of(graph, node):
                    other = np.uint32(graph.columns[at])
                    before, new = arriving[other], bits & ~seen[other]
                    arriving[other], coming[np.uint64(size)] = before | new, other
                    size += (before == 0) & (new != 0)
            steps += 1
        for node in visited[:visits]:
            seen[node] = 0
