"""Spectral clustering (Ng, Jordan and Weiss 2001): k-means on a graph's smoothest functions."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csgraph

from gfdb.clustering.links import EdgesOrPoints, Linked, load_links
from gfdb.clustering.lloyd import k_means
from gfdb.clustering.partitions import RESTARTS, FewPointsError, K, Restarts
from gfdb.core.clusters import NOISE, members_of, size_order
from gfdb.core.declaration import operation
from gfdb.core.errors import TableError, log
from gfdb.core.graphs import Graph
from gfdb.core.libraries import library_threads
from gfdb.core.matrices import By, Columns, Rows
from gfdb.core.parameters import Seed
from gfdb.core.table import Table
from gfdb.distance.points import Metric
from gfdb.kernels.arrays import Array, Floats
from gfdb.ordination.manifolds import lowest_eigenpairs


@operation()
def spectral(
    edges: EdgesOrPoints,
    *,
    k: K,
    restarts: Restarts = RESTARTS,
    neighbors: Linked = 15,
    metric: Metric = "euclidean",
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
    seed: Seed = 0,
) -> Table:
    """Cut a graph, or that of items' nearest neighbours, into k clusters with few edges between.

    Separate pieces never share a cluster. If there are more than `k`, the largest are the clusters
    and the others are noise.

    Args:
        seed: Seeds k-means, and an approximate search for neighbours.

    Example:
        spectral(points, k=3)
    """
    links = load_links(edges, neighbors, metric, by, rows, columns, seed)
    graph = links.graph.at_least(1)
    if k > len(graph):
        raise FewPointsError(edges.label, k, len(graph), "distinct item")
    count, pieces = csgraph.connected_components(graph.sparse(), connection="strong")
    if count > k:
        if not graph.edge_count and len(graph) == len(links.items):
            raise TableError(f"{edges.label} holds no edges, so nothing tells its nodes apart.")
        log.warning(
            f"the graph of {edges.label} has {count:,} separate pieces; all but the largest {k:,} "
            "are noise. Raise k, or link more neighbors."
        )
        pieces[~np.isin(pieces, size_order(pieces[links.nodes])[:k])] = NOISE
    if count >= k:
        return links.clusters(pieces)
    labels, used = np.empty(len(graph), np.int64), 0
    for own, axes in _embedded(graph, pieces, k - count):
        if (parts := axes.shape[1]) > 1:
            axes /= np.linalg.norm(axes, axis=1, keepdims=True)
        labels[own] = used + (parts > 1 and k_means(axes, parts, restarts, seed).best.labels)
        used += parts
    return links.clusters(labels)


def _embedded(graph: Graph, pieces: Array, cuts: int) -> list[tuple[Array, Floats]]:
    """Each piece's nodes, and its share of the lowest eigenvectors of the normalised Laplacian."""
    links = replace(graph, weights=graph.weights / graph.weights.max()).sparse()
    members = members_of(pieces)
    spectra, bases = [], []
    for own in members:
        values, basis = np.empty(0), np.ones((1, 1))
        if len(own) > 1:
            block = links[own][:, own] if members[1:] else links
            laplacian, roots = csgraph.laplacian(block, normed=True, return_diag=True)
            with library_threads(1):
                count = min(cuts, len(own) - 1)
                values, vectors = lowest_eigenpairs(laplacian.tocsr(), roots, count, True)
            basis = np.column_stack([roots / np.linalg.norm(roots), vectors])
        spectra.append(values)
        bases.append(basis)
    owners = np.arange(len(members)).repeat([len(values) for values in spectra])
    lowest = owners[np.concatenate(spectra).argsort(kind="stable")[:cuts]]
    widths = 1 + np.bincount(lowest, minlength=len(members))
    return [(own, axes[:, :some]) for own, axes, some in zip(members, bases, widths, strict=True)]
