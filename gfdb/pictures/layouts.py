"""Places for the nodes of a graph, as far apart as the paths between them are long."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.sparse import csgraph

from gfdb.core.graphs import Graph
from gfdb.core.matrices import load_matrix
from gfdb.core.names import numbered
from gfdb.core.pairs import Distances, distances_table
from gfdb.kernels.arrays import Floats, Ints
from gfdb.network.measures import component_labels
from gfdb.ordination.stress import sammon
from gfdb.ordination.tsne import tsne

MOST_NODES = 3000  # all pairs of a component are compared
LEAST_CROWD = 300  # in a network this large, paths are all about as long
ITERATIONS, PERPLEXITY = 100, 60


def laid_out(graph: Graph, by_neighbors: bool = False) -> Floats:
    """The graph's weights are lengths. Components stand in rows, the largest first.

    `by_neighbors` lets a large component keep only neighbours together, which parts its groups.
    """
    lengths, components = graph.sparse(), component_labels(graph)
    stops = np.cumsum(np.bincount(components))
    groups = np.split(np.argsort(components, kind="stable"), stops[:-1])
    groups.sort(key=len, reverse=True)
    shapes = [_shape(lengths, own, by_neighbors) for own in groups]
    gap = 0.6 * (np.median(graph.weights) if len(graph.weights) else 1)
    boxes = np.array([np.ptp(shape, axis=0) + gap for shape in shapes])
    width = max(boxes[:, 0].max(), 1.2 * np.sqrt(boxes.prod(axis=1).sum()))
    places, (x, y, bottom) = np.empty((len(graph), 2)), (0.0, 0.0, 0.0)
    for own, shape, (wide, tall) in zip(groups, shapes, boxes, strict=True):
        if x + wide > width:
            x, y = 0, bottom
        places[own] = (shape - shape.min(axis=0) + (x, y)) * (1, -1)
        x, bottom = x + wide, max(bottom, y + tall)
    return places


def _shape(lengths: Any, nodes: Ints, by_neighbors: bool) -> Floats:
    if (count := len(nodes)) <= 2:
        return np.array([[0, 0], [lengths[nodes[0], nodes[-1]], 0]])[:count]
    paths = csgraph.dijkstra(lengths[nodes][:, nodes])[np.triu_indices(count, 1)]
    # Nodes with the same neighbours would otherwise start, and stay, in one place.
    paths *= np.random.default_rng(0).uniform(0.98, 1.02, len(paths))
    pairs = distances_table(Distances(numbered(count), paths))
    if by_neighbors and count >= LEAST_CROWD:
        places = load_matrix(tsne(pairs, perplexity=PERPLEXITY)).dense()
        return places * float(np.sqrt(count) / np.ptp(places))
    return load_matrix(sammon(pairs, iterations=ITERATIONS, restarts=1).scores).dense()


def without_axes(axes: Axes) -> None:
    """A layout's coordinates mean nothing."""
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    axes.set_aspect("equal", "datalim")
