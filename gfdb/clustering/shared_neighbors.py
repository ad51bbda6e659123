"""The graph of shared nearest neighbours, and its quasi-cliques (SNN-Cliq; Xu and Su 2015)."""

from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np

from gfdb.clustering.links import EdgesOrPoints, holds_edges
from gfdb.core.clusters import NOISE, clusters_table
from gfdb.core.columns import read_only, take_rows
from gfdb.core.declaration import operation
from gfdb.core.executor import for_each, parallel_map
from gfdb.core.graphs import Graph, edges_table, load_graph
from gfdb.core.matrices import By, Columns, Matrix, Rows
from gfdb.core.memory import empty, require_memory
from gfdb.core.pairs import Distances
from gfdb.core.parameters import About, Fraction, Seed, Within
from gfdb.core.sparse import csr, shares, sparse_rows
from gfdb.core.table import Table
from gfdb.distance.points import DistancesOrPoints, Metric
from gfdb.kernels.arrays import Array, Floats
from gfdb.kernels.clustering.shared_neighbors import Shared, absorb, find_cliques, find_shared
from gfdb.kernels.sparse import SparseRows
from gfdb.ordination.coordinates import load_items, names_of
from gfdb.ordination.neighbors import find_neighbors, links_to

Listed = Annotated[int, Within(1), About("How many nearest others each item has to share.")]

BYTES_PER_PAIR = 72  # as it is found, and in the graph from both its ends
PAIRS_PER_TASK = 1 << 21


@operation()
def snn_graph(
    points: DistancesOrPoints,
    *,
    neighbors: Listed = 15,
    method: Literal["rank", "jaccard", "number"] = "rank",
    metric: Metric = "euclidean",
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
    seed: Seed = 0,
) -> Table:
    """Link the items that share nearest neighbours.

    An item counts as its own neighbour, of rank 0.

    Args:
        points: A matrix, an embedding, or distances.
        method: `rank` weighs an edge as `neighbors` less the mean rank of the best shared
            neighbour, as in SNN-Cliq and scran. `number` counts those that are shared, and
            `jaccard` gives their share of all that either has, as in Seurat.
        seed: Seeds the search for neighbours, which is approximate on large input.

    Example:
        snn_graph(points, neighbors=5)
    """
    items = load_items(points, by, rows, columns)
    return edges_table(_shared_graph(items, neighbors, method, metric, seed))


@operation()
def snn_cliq(
    edges: EdgesOrPoints,
    *,
    neighbors: Listed = 15,
    density: Fraction = 0.7,
    overlap: Fraction = 0.5,
    metric: Metric = "euclidean",
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
    seed: Seed = 0,
) -> Table:
    """Find clusters as merged quasi-cliques of a graph, or of items' shared neighbours.

    A node of several clusters goes to the one that its edges to have the highest mean weight. A
    node in no quasi-clique of three or more is noise.

    Args:
        density: The share of a quasi-clique that each of its nodes must have edges to.
        overlap: Two are merged if more than this share of the smaller is in both.
        seed: Seeds the search for neighbours, which is approximate on large input.

    Example:
        snn_cliq(points, neighbors=8)
    """
    if holds_edges(edges, rows, columns):
        graph = load_graph(edges)
    else:
        graph = _shared_graph(load_items(edges, by, rows, columns), neighbors, "rank", metric, seed)
    labels, sets = np.full(len(graph), NOISE), _quasi_cliques(graph, density)
    if sets.nnz:
        sets = _merged(sets, overlap)
        owners, nodes = sets.nonzero()
        others = np.diff(sets.indptr)[owners] - 1
        means = (sets @ graph.sparse())[owners, nodes] / others
        order = np.lexsort((owners, -means, nodes))
        best = order[np.unique(nodes[order], return_index=True)[1]]
        labels[nodes[best]] = owners[best]
    return clusters_table(graph.names, labels)


def _shared_graph(
    items: Matrix | Distances, neighbors: int, method: str, metric: str, seed: int
) -> Graph:
    nearest = find_neighbors(items, neighbors, metric, seed=seed).indices
    count, each = nearest.shape
    lists = read_only(np.column_stack([np.arange(count, dtype=np.int32), nearest]))
    ranks = np.broadcast_to(np.arange(each + 1.0), lists.shape)
    hosts = sparse_rows(links_to(lists, ranks).T.tocsr())
    room = np.minimum(np.diff(hosts.starts)[lists].sum(axis=1), np.arange(count)[::-1])
    job = f"linking the items of {items.label} that share neighbours"
    most = min(room.sum(), np.square(np.diff(hosts.starts)).sum() // 2)
    require_memory(BYTES_PER_PAIR * most, job, "Ask for fewer neighbors, or drop repeated items.")

    def edges(piece: slice) -> tuple[Array, Array, Floats]:
        pairs = Shared(*empty(4 * room[piece].sum(), np.int32).reshape(4, -1))
        pairs = take_rows(pairs, slice(find_shared(lists, hosts, piece.start, piece.stop, pairs)))
        weights = each - pairs.ranks / 2 if method == "rank" else pairs.counts.astype(np.float64)
        if method == "jaccard":
            weights /= 2 * (each + 1) - weights
        return pairs.first[weights > 0], pairs.second[weights > 0], weights[weights > 0]

    found = parallel_map(edges, shares(room, room.sum() // PAIRS_PER_TASK + 1))
    first, second, weights = map(np.concatenate, zip(*found, strict=True))
    return replace(Graph.of(names_of(items), first, second, weights), label=items.label)


def _quasi_cliques(graph: Graph, density: float) -> Any:
    """A `csr_array` with a row of ones for each node that has a quasi-clique."""
    from scipy.sparse import eye_array

    rows = SparseRows(graph.starts, graph.targets, graph.weights)
    is_kept = np.zeros(len(graph.targets), np.bool_)
    for_each(
        lambda piece: find_cliques(rows, density, piece.start, piece.stop, is_kept),
        shares(graph.degrees**2),
    )
    starts = np.append(0, is_kept.cumsum())[graph.starts]
    others = csr(starts, graph.targets[is_kept], np.ones(starts[-1]), len(graph))
    return (others + eye_array(len(graph), format="csr"))[np.flatnonzero(np.diff(starts))]


def _merged(sets: Any, overlap: float) -> Any:
    """Sets of which no two overlap by more than a share of the smaller; the largest first."""
    while True:
        count = sets.shape[0]
        sets, owners = sets[(-np.diff(sets.indptr)).argsort(kind="stable")], np.full(count, -1)
        absorb(sparse_rows(sets), sparse_rows(sets.T.tocsr()), overlap, owners)
        kept, owners = np.unique(owners, return_inverse=True)
        if len(kept) == count:
            return sets
        sets = csr(np.arange(count + 1), owners, np.ones(count), len(kept)).T.tocsr() @ sets
        sets.data.fill(1)
