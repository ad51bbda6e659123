"""Places for the nodes of a graph, as far apart as the paths between them are long."""

import numpy as np
from matplotlib.axes import Axes
from scipy.sparse import csgraph

from gfdb.core.graphs import Graph
from gfdb.core.names import numbered
from gfdb.core.pairs import Distances, distances_table
from gfdb.kernels.arrays import Floats
from gfdb.ordination.stress import sammon
from gfdb.pictures.rows import Rows

MOST_NODES = 3000  # all pairs of a component are compared
ITERATIONS = 100


def laid_out(graph: Graph) -> Floats:
    """The graph's weights are lengths. Components stand in rows, the largest first."""
    lengths = graph.sparse()
    components = csgraph.connected_components(lengths)[1]
    groups = np.split(
        np.argsort(components, kind="stable"), np.cumsum(np.bincount(components))[:-1]
    )
    groups.sort(key=len, reverse=True)
    shapes = [
        _shape(csgraph.dijkstra(lengths[own][:, own].copy())) if own[1:].size else np.zeros((1, 2))
        for own in groups
    ]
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


def _shape(paths: Floats) -> Floats:
    count = len(paths)
    if count == 2:
        return np.array([[0, 0], [paths[0, 1], 0]])
    condensed = paths[np.triu_indices(count, 1)]
    # Nodes with the same neighbours would otherwise start, and stay, in one place.
    condensed *= np.random.default_rng(0).uniform(0.98, 1.02, len(condensed))
    pairs = distances_table(Distances(numbered(count), condensed))
    rows = Rows(sammon(pairs, iterations=ITERATIONS, restarts=1).scores, "axis_1", "axis_2")
    return np.c_[rows["axis_1"], rows["axis_2"]]


def without_axes(axes: Axes) -> None:
    """A layout's coordinates mean nothing."""
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    axes.set_aspect("equal", "datalim")
