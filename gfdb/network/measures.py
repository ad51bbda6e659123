"""Triangles, path lengths and betweenness of one graph, on all threads."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gfdb.core.columns import read_only
from gfdb.core.executor import parallel_map
from gfdb.core.graphs import Graph
from gfdb.core.memory import empty
from gfdb.core.progress import tracked
from gfdb.core.sparse import shares
from gfdb.kernels.arrays import Floats, Ints
from gfdb.kernels.network.paths import SOURCES_PER_WORD, Search, Totals, count_steps, measure_paths
from gfdb.kernels.network.triangles import count_triangles
from gfdb.kernels.sparse import SparseRows

MOST_BLOCKS = 512  # each costs a pass over the nodes


class PathLengths(NamedTuple):
    """Over the pairs that a path joins; NaN if there is none."""

    mean: float
    longest: float


def rows_of(graph: Graph) -> SparseRows:
    return SparseRows(graph.starts, graph.targets, graph.weights)


def total_degrees(graph: Graph) -> Ints:
    return graph.degrees + in_degrees(graph) if graph.directed else graph.degrees


def in_degrees(graph: Graph) -> Ints:
    return np.bincount(graph.targets, minlength=len(graph)) if graph.directed else graph.degrees


def component_labels(graph: Graph, strong: bool = False) -> Ints:
    from scipy.sparse.csgraph import connected_components

    # Where every edge leads both ways the two kinds agree, and strong ones need no transpose.
    kind = "weak" if graph.directed and not strong else "strong"
    labels: Ints = connected_components(graph.sparse(), connection=kind)[1].astype(np.int64)
    return labels


def triangles_at(graph: Graph) -> Ints:
    """Of an undirected graph."""
    ranks = np.empty(len(graph), np.int32)
    ranks[np.argsort(graph.degrees, kind="stable")] = np.arange(len(graph))
    rising = np.flatnonzero(ranks.repeat(graph.degrees) < ranks.take(graph.targets))
    starts, targets = np.searchsorted(rising, graph.starts), graph.targets.take(rising)

    def count(piece: slice) -> Ints:
        is_near, counts = np.zeros(len(graph), np.uint8), np.zeros(len(graph), np.int64)
        count_triangles(starts, targets, piece.start, piece.stop, is_near, counts)
        return counts

    return sum(parallel_map(count, shares(np.diff(starts) ** 2)), np.zeros(len(graph), np.int64))


def neighbor_pairs(graph: Graph) -> Ints:
    """How many triangles each node of an undirected graph could be in."""
    return graph.degrees * (graph.degrees - 1) // 2


def ratios(tops: Floats | Ints, bottoms: Floats | Ints, otherwise: float = np.nan) -> Floats:
    found = np.full(len(tops), otherwise, np.float64)
    np.divide(tops, bottoms, out=found, where=bottoms > 0)
    return found


def new_search(graph: Graph, is_weighted: bool) -> Search:
    nodes, edges = len(graph), len(graph.targets) + 2
    return Search(
        distances=np.full(nodes, np.inf),
        order=np.empty(nodes + 1, np.uint32),
        links=empty(2 * edges, np.uint32).reshape(-1, 2),
        link_lengths=np.empty(edges * is_weighted),
        heap_keys=np.empty(edges * is_weighted),
        heap_nodes=np.empty(edges * is_weighted, np.uint32),
        is_passed=np.zeros(nodes, np.bool_),
    )


def _by_blocks[Result](
    work: Callable[[Ints], Result], sources: Ints, least: int
) -> Iterator[Result]:
    """The blocks do not depend on the threads, so neither does the rounding of their sum."""
    step = least * (len(sources) // (least * MOST_BLOCKS) + 1)
    blocks = [read_only(sources[start : start + step]) for start in range(0, len(sources), step)]
    return tracked(parallel_map(work, blocks), "following paths", len(blocks))


def path_totals(graph: Graph, is_weighted: bool, sources: Ints) -> Totals:
    def measure(block: Ints) -> Totals:
        own = Totals(*np.zeros((4, len(graph))))
        measure_paths(rows_of(graph), is_weighted, block, new_search(graph, is_weighted), own)
        return own

    totals = Totals(*np.zeros((4, len(graph))))
    for own in _by_blocks(measure, sources, 32):
        for total, part in zip(totals, own, strict=True):
            (np.maximum if total is totals.farthest else np.add)(total, part, out=total)
    return totals


def path_lengths(graph: Graph, is_weighted: bool, sources: Ints) -> PathLengths:
    def count(block: Ints) -> Ints:
        words, lists = np.zeros((3, len(graph)), np.int64), np.empty((3, len(graph) + 1), np.uint32)
        pairs = np.zeros(len(graph), np.int64)
        count_steps(rows_of(graph), block, words, lists, pairs)
        return pairs

    if is_weighted:
        totals = path_totals(graph, True, sources)
        figures: Any = totals.reached.sum(), totals.lengths.sum(), totals.farthest.max()
    else:
        pairs = sum(_by_blocks(count, sources, 2 * SOURCES_PER_WORD), np.zeros(len(graph)))
        steps = np.flatnonzero(pairs)
        figures = pairs[1:].sum(), steps @ pairs[steps], steps.max(initial=0)
    joined, total, longest = map(float, figures)
    return PathLengths(total / joined, longest) if joined else PathLengths(np.nan, np.nan)
