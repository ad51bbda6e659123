"""How much more of a graph's weight lies within clusters than chance would put there."""

import numpy as np

from gfdb.core.clusters import NOISE
from gfdb.core.graphs import Graph
from gfdb.kernels.arrays import Array


def modularity(graph: Graph, labels: Array, resolution: float = 1.0) -> float:
    """Newman's, of an undirected graph; NaN without edges. Each NOISE node is a cluster alone."""
    if not graph.edge_count:
        return np.nan
    labels = np.where(labels == NOISE, labels.max() + 1 + np.arange(len(labels)), labels)
    own, weights = labels[graph.sources], graph.weights / graph.weights.max()
    totals = np.bincount(own, weights)
    within = weights[own == labels[graph.targets]].sum()
    return float(within / totals.sum() - resolution * np.square(totals / totals.sum()).sum())
