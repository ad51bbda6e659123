"""Figures for each node, and for a whole network."""

from collections.abc import Iterator
from typing import Annotated, Any, SupportsFloat

import numpy as np

from gfdb.core.declaration import operation
from gfdb.core.errors import TableError, excerpt
from gfdb.core.graphs import Directed, Edges, Graph, load_graph
from gfdb.core.parameters import About, Natural, Seed
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.kernels.arrays import Floats, Ints
from gfdb.network.measures import (
    component_labels,
    in_degrees,
    neighbor_pairs,
    path_lengths,
    path_totals,
    ratios,
    total_degrees,
    triangles_at,
)
from gfdb.network.samples import REAL, WHOLE, Length, Network, Networks
from gfdb.simulate.networks import random_edges

Sources = (
    Annotated[
        Natural,
        About(
            "Estimate the figures of paths from this many random nodes, or with 0 leave them out. "
            "By default they are exact, in time that grows with nodes times edges."
        ),
    ]
    | None
)

RANDOM_GRAPHS = 8
SOURCES_PER_RANDOM_GRAPH = 256
NODE_COLUMNS = {
    "item": TEXT,
    **dict.fromkeys(["degree", "in_degree", "out_degree"], WHOLE),
    "strength": REAL,
    "triangles": WHOLE,
    **dict.fromkeys(["clustering", "betweenness", "closeness"], REAL),
}
NETWORK_COLUMNS = {
    **dict.fromkeys(["nodes", "edges"], WHOLE),
    **dict.fromkeys(["density", "mean_degree"], REAL),
    **dict.fromkeys(["max_degree", "components", "largest_component", "triangles"], WHOLE),
    **dict.fromkeys(["transitivity", "mean_clustering", "path_length", "diameter"], REAL),
    "small_world": REAL,
}


@operation()
def node_stats(
    edges: Edges,
    *,
    directed: Directed = False,
    length: Length = None,
    sources: Sources = None,
    seed: Seed = 0,
) -> Table:
    """Give each node's degree, clustering, betweenness and closeness, which show the hubs.

    `strength` is the sum of its edges' weights. `clustering` is the share of its neighbours' pairs
    that are linked, whatever the direction; NULL with fewer than two. `betweenness` counts the
    pairs of other nodes whose shortest paths pass through it. `closeness` is the share of other
    nodes that it reaches, over its mean distance to them.

    Args:
        seed: Seeds the choice of `sources`.

    Example:
        node_stats(edges)
    """

    def rows(network: Network) -> Iterator[list[Any]]:
        graph, plain = network.graph, network.graph.undirected()
        triangles = triangles_at(plain)
        yield [
            graph.names,
            total_degrees(graph),
            in_degrees(graph),
            graph.degrees,
            _strengths(load_graph(network.rows, directed, signed=True) if length else graph),
            triangles,
            ratios(triangles, neighbor_pairs(plain)),
            *_centralities(network, _chosen(graph, sources, seed)),
        ]

    return Networks(edges, directed, length).table(NODE_COLUMNS, rows)


@operation()
def network_stats(
    edges: Edges,
    *,
    directed: Directed = False,
    length: Length = None,
    sources: Sources = None,
    seed: Seed = 0,
) -> Table:
    """Sum up a network: its order, size, density, clustering, path length and small-world index.

    `path_length` and `diameter` are the mean and the largest distance of the pairs that a path
    joins. `small_world` is `mean_clustering` over the path length in steps, each as a multiple of
    what random graphs with as many nodes and edges have: far above 1 in a small world. It ignores
    direction, as do components, triangles and clustering.

    Args:
        seed: Seeds the random graphs, and the choice of `sources`.

    Example:
        network_stats(edges)
    """

    def row(network: Network) -> list[Any]:
        graph, plain = network.graph, network.graph.undirected()
        degrees, sizes = total_degrees(graph), np.bincount(component_labels(plain))
        triangles, possible = triangles_at(plain), neighbor_pairs(plain)
        shares = ratios(triangles, possible)[possible > 0]
        clustering, chosen = _ratio(shares.sum(), len(shares)), _chosen(graph, sources, seed)
        paths = path_lengths(graph, network.is_weighted, chosen)
        steps = path_lengths(plain, False, chosen) if directed or length else paths
        return [
            *(len(graph), graph.edge_count, _density(graph), degrees.mean(), degrees.max()),
            *(len(sizes), sizes.max(), triangles.sum() // 3),
            *(_ratio(triangles.sum(), possible.sum()), clustering, *paths),
            _small_world(plain, clustering / steps.mean, seed),
        ]

    return Networks(edges, directed, length).summary(NETWORK_COLUMNS, row)


def _ratio(top: SupportsFloat, bottom: SupportsFloat) -> float:
    return float(top) / float(bottom) if bottom else np.nan


def _density(graph: Graph) -> float:
    return _ratio(len(graph.targets), len(graph) * (len(graph) - 1))


def _chosen(graph: Graph, sources: int | None, seed: int) -> Ints:
    if sources is None or sources >= len(graph):
        return np.arange(len(graph))
    return np.sort(np.random.default_rng(seed).choice(len(graph), sources, replace=False))


def _strengths(graph: Graph) -> Floats:
    weights = graph.sparse()
    return np.asarray(weights.sum(1) + (weights.sum(0) if graph.directed else 0))


def _centralities(network: Network, sources: Ints) -> tuple[Floats, Floats]:
    """Betweenness and closeness. Paths are followed backwards, so that any source tells of all."""
    graph, count = network.graph, len(network.graph)
    if not len(sources):
        return np.full(count, np.nan), np.full(count, np.nan)
    if network.is_weighted and not graph.weights.all():
        at = graph.weights.argmin()
        a, b = (excerpt(graph.names[ends[at]].as_py()) for ends in (graph.sources, graph.targets))
        raise TableError(
            f"{graph.label}: the edge of {a} and {b} has length 0, and betweenness needs lengths "
            "above 0. Merge such nodes, or add a little to every length."
        )
    totals = path_totals(graph.reversed(), network.is_weighted, sources)
    others = np.full(count, len(sources))
    others[sources] -= 1
    scale = count / len(sources) / (1 if graph.directed else 2)
    closeness = ratios(totals.reached, others, 0) * ratios(totals.reached, totals.lengths, 0)
    return totals.betweenness * scale, closeness


def _small_world(graph: Graph, clustering_per_step: float, seed: int) -> float:
    """A random graph's expected clustering is its density; its path length is simulated."""
    if not clustering_per_step > 0:
        return clustering_per_step
    random, sources = np.random.default_rng(seed), min(len(graph), SOURCES_PER_RANDOM_GRAPH)
    lengths = []
    for _ in range(RANDOM_GRAPHS):
        twin = Graph.of(graph.names, *random_edges(random, len(graph), graph.edge_count))
        lengths.append(path_lengths(twin, False, np.flatnonzero(twin.degrees)[:sources]).mean)
    return clustering_per_step * float(np.mean(lengths)) / _density(graph)
