"""Communities of high modularity: Louvain (Blondel et al. 2008) and Leiden (Traag et al. 2019)."""

from typing import Annotated

import numpy as np

from gfdb.clustering.links import EdgesOrPoints, Linked, load_links
from gfdb.core.columns import offsets_of, read_only
from gfdb.core.declaration import operation
from gfdb.core.executor import for_each
from gfdb.core.graphs import Graph
from gfdb.core.matrices import By, Columns, Rows
from gfdb.core.memory import empty
from gfdb.core.parameters import About, Rounds, Seed, Within
from gfdb.core.sparse import csr, shares
from gfdb.core.table import Table
from gfdb.distance.points import Metric
from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.kernels.clustering import communities as kernels
from gfdb.kernels.clustering.communities import Level, Tally

Resolution = Annotated[float, Within(0), About("Higher gives more and smaller communities.")]

EXTREME = 1e100  # weights beyond this, or its inverse, are scaled so that sums and rates are finite


@operation()
def leiden(
    edges: EdgesOrPoints,
    *,
    resolution: Resolution = 1.0,
    iterations: Rounds = 2,
    neighbors: Linked = 15,
    metric: Metric = "euclidean",
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
    seed: Seed = 0,
) -> Table:
    """Find the communities of a graph, or of items' nearest neighbours, by the Leiden method.

    It seeks the highest modularity. Every community is connected, and a node without edges is one
    by itself.

    Args:
        iterations: How often to run the method, each time from the last result; few, since
            each is a whole search, and later ones gain little.
        seed: Seeds the order of the nodes, and an approximate search for neighbours.

    Example:
        leiden(points, resolution=0.5)
    """
    links = load_links(edges, neighbors, metric, by, rows, columns, seed)
    return links.clusters(leiden_labels(links.graph, resolution, iterations, seed, links.loops))


@operation()
def louvain(
    edges: EdgesOrPoints,
    *,
    resolution: Resolution = 1.0,
    neighbors: Linked = 15,
    metric: Metric = "euclidean",
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
    seed: Seed = 0,
) -> Table:
    """Find the communities of a graph, or of items' nearest neighbours, by the Louvain method.

    It is quicker than `leiden`, and ends at a lower modularity. A community that has come apart is
    split, so every one is connected.

    Args:
        seed: Seeds the order of the nodes, and an approximate search for neighbours.

    Example:
        louvain(points, resolution=0.5)
    """
    links = load_links(edges, neighbors, metric, by, rows, columns, seed)
    return links.clusters(louvain_labels(links.graph, resolution, seed, links.loops))


def leiden_labels(
    graph: Graph, resolution: float, iterations: int, seed: int, loops: Floats | None = None
) -> Array:
    labels, random = _alone(len(graph)), np.random.default_rng(seed)
    if graph.edge_count:
        level, rate = _first_level(graph, resolution, loops)
        for _ in range(iterations):
            labels = _climb(level, rate, labels, random, refines=True)
    return labels


def louvain_labels(
    graph: Graph, resolution: float, seed: int, loops: Floats | None = None
) -> Array:
    from scipy.sparse.csgraph import connected_components

    labels, random = _alone(len(graph)), np.random.default_rng(seed)
    if graph.edge_count:
        labels = _climb(*_first_level(graph, resolution, loops), labels, random, refines=False)
        is_within = labels.repeat(graph.degrees) == labels[graph.targets]
        within = csr(graph.starts, graph.targets, is_within, len(graph)) > 0
        labels = connected_components(within, connection="strong")[1]  # spares a transposition
    return labels


def _alone(count: int) -> Array:
    return np.arange(count, dtype=np.int32)


def _first_level(graph: Graph, resolution: float, loops: Floats | None) -> tuple[Level, float]:
    weights, largest = graph.weights, graph.weights.max()
    if not 1 / EXTREME < largest < EXTREME:
        weights = weights / largest + 1 / EXTREME
    strengths, has_edges = np.zeros(len(graph)), graph.degrees > 0
    strengths[has_edges] = np.add.reduceat(weights, graph.starts[:-1][has_edges])
    if loops is not None:
        strengths += loops
    parts = graph.starts[:-1], graph.starts[1:], graph.targets, weights, strengths
    return Level(*map(read_only, parts)), resolution / strengths.sum()


def _climb(
    level: Level, rate: float, labels: Array, random: np.random.Generator, refines: bool
) -> Array:
    """Move nodes, and make each group a node of the next level, until no two can be merged.

    The last level's nodes are the result: if it `refines`, each was grown along edges.
    """
    steps = []
    while True:
        order = random.permutation(len(labels)).astype(np.int32)
        _move(level, rate, order, labels)
        groups = _refined(level, rate, order, labels) if refines else _renumbered(labels)
        if (count := groups.max() + 1) == len(labels):
            break
        steps.append(groups)
        communities = np.empty(count, np.int32)
        communities[groups] = labels
        level, labels = _contracted(level, groups), _renumbered(communities)
    labels = _alone(len(labels))
    for groups in reversed(steps):
        labels = labels[groups]
    return labels


def _move(level: Level, rate: float, order: Array, labels: Array) -> None:
    totals, tally = _totals(level, labels, len(labels)), _tally(len(labels))
    nodes, is_due = order, np.ones(len(labels), np.bool_)
    while len(nodes):
        kernels.move_nodes(level, rate, read_only(nodes), labels, totals, tally, is_due)
        nodes = order[is_due[order]]


def _refined(level: Level, rate: float, order: Array, labels: Array) -> Array:
    (bounds, nodes), leaders = _sorted(order, labels), np.empty_like(labels)

    def refine(piece: slice) -> None:
        own = bounds[piece.start : piece.stop + 1]
        kernels.refine(level, rate, own, nodes, _tally(len(labels)), leaders)

    for_each(refine, shares(_edges_in(level, labels), 1))
    groups = np.empty_like(labels)
    groups[nodes] = _renumbered(leaders)
    return groups


def _contracted(level: Level, groups: Array) -> Level:
    (bounds, nodes), sizes = _sorted(_alone(len(groups)), groups), _edges_in(level, groups)
    room = offsets_of(np.minimum(sizes, len(sizes)) + 1)
    edges = empty(room[-1], np.int32), empty(room[-1], np.float64)
    coarse = Level(room[:-1], np.empty_like(sizes), *edges, _totals(level, groups, len(sizes)))

    def contract(piece: slice) -> None:
        own = coarse._replace(starts=coarse.starts[piece], stops=coarse.stops[piece])
        some = bounds[piece.start : piece.stop + 1]
        kernels.contract(level, read_only(groups), some, nodes, _tally(len(sizes)), own)

    for_each(contract, (piece for piece in shares(sizes, 1) if piece.start < piece.stop))
    return Level(*map(read_only, coarse))


def _tally(groups: int) -> Tally:
    return Tally(np.zeros(groups + 1), np.empty(groups + 2, np.int32))


def _totals(level: Level, labels: Array, count: int) -> Array:
    return np.bincount(labels, level.strengths, count)


def _edges_in(level: Level, labels: Array) -> Ints:
    return np.bincount(labels, level.stops - level.starts).astype(np.int64)


def _renumbered(labels: Array) -> Array:
    """From 0 without gaps."""
    numbers: Array = np.cumsum(np.bincount(labels) > 0, dtype=np.int32) - 1
    return numbers[labels]


def _sorted(nodes: Array, labels: Array) -> tuple[Ints, Array]:
    """Where each label's nodes start, and the nodes by label."""
    bounds, ordered = offsets_of(np.bincount(labels)), np.empty_like(nodes)
    kernels.sort_by_label(read_only(nodes), read_only(labels), bounds.copy(), ordered)
    return read_only(bounds), read_only(ordered)
