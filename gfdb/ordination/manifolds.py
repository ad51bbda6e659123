"""Maps that keep each item among its neighbours, from the lowest eigenvectors of a sparse matrix.

They are locally linear embedding (Roweis and Saul 2000) and Laplacian eigenmaps (Belkin and Niyogi
2003).
"""

from dataclasses import replace
from typing import Annotated, Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from gfdb.core.clusters import members_of
from gfdb.core.columns import from_numbers
from gfdb.core.declaration import operation
from gfdb.core.errors import TableError, log
from gfdb.core.executor import parallel_map
from gfdb.core.libraries import library_threads
from gfdb.core.matrices import By, Columns, Matrix, MatrixTable, Rows, embedding_table, load_matrix
from gfdb.core.memory import require_memory
from gfdb.core.pairs import Distances, row_starts
from gfdb.core.parameters import Count, Seed, Within
from gfdb.core.table import Table
from gfdb.distance.points import DistancesOrPoints, Metric
from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.ordination.axes import Components, axes_within, numbers_table, oriented
from gfdb.ordination.centering import CELLS_PER_BLOCK
from gfdb.ordination.coordinates import load_items, names_of, require_squares
from gfdb.ordination.neighbors import find_neighbors, links_to
from gfdb.ordination.spectra import lanczos, leading_eigenpairs, suits_lanczos

SAME = 1e-9  # of the farthest neighbour's distance: items this near are one point
SPACING = 3  # between the centres of separate pieces, in half-widths of the widest
SHIFT = 1e-13  # makes a singular matrix one that can be factored
# A graph whose band is this narrow for its size is long and thin: Lanczos would be slow to
# converge, and the factors are sparse.
THIN = 16
MOST_LINKED = 0.5  # as a share of the items: links to all of them would say nothing


class Manifold(NamedTuple):
    scores: Table
    spectrum: Table


class Graph(NamedTuple):
    """The distinct items, with their neighbours; and which of them each of all the items is."""

    items: Matrix | Distances
    neighbors: Array
    groups: Ints


@operation()
def lle(
    matrix: MatrixTable,
    *,
    components: Components = 2,
    neighbors: Count = 15,
    regularization: Annotated[float, Within(1e-12, 1)] = 1e-3,
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
    seed: Seed = 0,
) -> Manifold:
    """Unroll a curved sheet of items, by locally linear embedding.

    Each axis has the variance 1. `spectrum` has its `eigenvalue`, which is 0 if every item is just
    the mixture of its neighbours that it was.

    Args:
        matrix: A matrix or an embedding.
        neighbors: How many nearest others each item is a mixture of.
        regularization: Evens out the mixtures' weights.
        seed: Seeds the search for neighbours, which is approximate on large input.

    Example:
        lle(counts, neighbors=25)
    """
    loaded = load_matrix(matrix, rows, columns).by(by).at_least(2).complete()
    graph = _graph(loaded, neighbors, "euclidean", seed)
    assert isinstance(graph.items, Matrix)
    size = len(graph.neighbors)
    with library_threads(1):
        weights = _mixture_weights(graph.items, graph.neighbors, regularization)
    errors = sparse.eye_array(size) - links_to(graph.neighbors, weights)
    return _map(loaded, graph, errors.T @ errors, np.ones(size), components, may_iterate=False)


@operation()
def laplacian_eigenmaps(
    points: DistancesOrPoints,
    *,
    components: Components = 2,
    neighbors: Count = 15,
    metric: Metric = "euclidean",
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
    seed: Seed = 0,
) -> Manifold:
    """Place items by the smoothest functions on the graph of their nearest neighbours.

    `spectrum` has each axis's `eigenvalue` in the normalised Laplacian; one near 0 marks groups
    with few links between them.

    Args:
        points: A matrix, an embedding, or distances.
        neighbors: How many nearest others each item is linked to; at most half of the items.
        seed: Seeds the search for neighbours, which is approximate on large input.

    Example:
        laplacian_eigenmaps(counts, neighbors=25)
    """
    items = load_items(points, by, rows, columns)
    graph = _graph(items, neighbors, metric, seed, MOST_LINKED)
    links = links_to(graph.neighbors)
    laplacian, roots = csgraph.laplacian(links + links.T, normed=True, return_diag=True)
    return _map(items, graph, laplacian, roots, components, may_iterate=True)


def _map(
    items: Matrix | Distances,
    graph: Graph,
    cost: Any,
    roots: Floats,
    components: int,
    may_iterate: bool,
) -> Manifold:
    """Each connected piece by its lowest eigenvectors after `roots`, which they are divided by."""
    count, cost = axes_within(components, len(roots) - 1, items.label), cost.tocsr()
    pieces = csgraph.connected_components(links_to(graph.neighbors), directed=False)[1]
    members = members_of(pieces)
    members.sort(key=len, reverse=True)
    axes, values = np.zeros((len(roots), count)), np.zeros((len(members), count))
    with library_threads(1):
        for own, spectrum in zip(members, values, strict=True):
            some, block = min(count, len(own) - 1), cost[own][:, own] if members[1:] else cost
            spectrum[:some], vectors = lowest_eigenpairs(block, roots[own], some, may_iterate)
            size = np.linalg.norm(roots[own]) * np.sqrt(len(own) / len(members[0]))
            axes[own, :some] = oriented(vectors * (size / roots[own, None]))
    if len(members) > 1:
        log.warning(
            f"the neighbours in {items.label} form {len(members):,} separate pieces, which are "
            "laid side by side, the largest first. More neighbors would join them."
        )
        _lay_out(axes, members)
    piece, axis = 1 + np.indices(values.shape).reshape(2, -1)
    return Manifold(
        embedding_table(names_of(items), oriented(axes[graph.groups])),
        numbers_table(piece=piece, axis=axis, eigenvalue=values.ravel()),
    )


def _lay_out(axes: Floats, members: list[Ints]) -> None:
    """Move the pieces to the cells of a grid on the first two axes."""
    plane, step = axes[:, :2], SPACING * np.abs(axes).max()
    across = np.ceil(len(members) ** (1 / plane.shape[1]))
    for place, own in enumerate(members):
        plane[own] += step * np.array([place % across, place // across])[: plane.shape[1]]


def _graph(
    items: Matrix | Distances, neighbors: int, metric: str, seed: int, share: float = 1
) -> Graph:
    """Repeats are merged, since they would be each other's only neighbours.

    No item has more than this share of the items as neighbours.
    """
    groups = np.arange(len(names_of(items)))
    while True:
        most = int(share * len(names_of(items)))
        nearest = find_neighbors(items, min(neighbors, most), metric, seed=seed)
        is_same = nearest.distances <= SAME * nearest.distances.max()
        if not is_same.any():
            return Graph(items, nearest.indices, groups)
        repeats = links_to(nearest.indices, is_same.astype(np.float64)) > 0
        count, merged = csgraph.connected_components(repeats, directed=False)
        if count == 1:
            raise TableError(f"{items.label}: all items are the same, so none has neighbours.")
        items, groups = _among(items, np.unique(merged, return_index=True)[1]), merged[groups]


def _among(items: Matrix | Distances, chosen: Ints) -> Matrix | Distances:
    if isinstance(items, Matrix):
        return items.take(chosen)
    starts = row_starts(len(items.names))
    later = [starts[one] + chosen[at + 1 :] - one - 1 for at, one in enumerate(chosen)]
    condensed = np.concatenate([items.condensed[pairs] for pairs in later])
    return replace(items, names=items.names.take(from_numbers(chosen)), condensed=condensed)


def _mixture_weights(matrix: Matrix, neighbors: Array, regularization: float) -> Floats:
    """The weights, summing to 1, with which each item's neighbours best make it up."""
    each = neighbors.shape[1]
    step = max(CELLS_PER_BLOCK // (each * max(matrix.shape[1], each)), 1)

    def of_block(start: int) -> Floats:
        near = neighbors[start : start + step]
        chosen = np.column_stack([start + np.arange(len(near)), near])
        points = matrix.values[chosen.ravel()]
        points = (points.toarray() if matrix.is_sparse else points).reshape(*chosen.shape, -1)
        offsets = points[:, 1:] - points[:, :1]
        products = offsets @ offsets.mT
        products /= np.trace(products, axis1=1, axis2=2)[:, None, None]
        weights = np.linalg.solve(products + regularization * np.eye(each), np.ones(each))
        shares: Floats = weights / weights.sum(axis=1, keepdims=True)
        return shares

    return np.concatenate(list(parallel_map(of_block, range(0, len(neighbors), step))))


def lowest_eigenpairs(
    cost: Any, trivial: Floats, count: int, may_iterate: bool
) -> tuple[Floats, Floats]:
    """The lowest eigenvalues and their vectors, but for the vector `trivial`, whose value is 0."""
    from scipy.sparse.linalg import splu

    size, trivial = len(trivial), trivial / np.linalg.norm(trivial)
    ceiling = 2.0 if may_iterate else abs(cost).sum(axis=1).max()  # no eigenvalue is larger

    def without_trivial(vector: Floats) -> Floats:
        rest: Floats = vector - trivial * (trivial @ vector)
        return rest

    if not suits_lanczos(size, count):
        require_squares(size, count, 2, "finding so many axes")
        turned = -cost.toarray() - 2 * ceiling * np.outer(trivial, trivial)
        vectors = leading_eigenpairs(turned, count)[1]
    elif (band := _mean_band(cost)) ** 2 > THIN * size and may_iterate:
        vectors = lanczos(lambda v: without_trivial(ceiling * v - cost @ v), size, count)[1]
    else:
        job = f"factoring the graph of {size:,} items"
        require_memory(16 * band * size, job, "Use fewer items, or laplacian_eigenmaps or umap.")
        factors = splu(
            (cost + SHIFT * sparse.eye_array(size)).tocsc(),
            "MMD_AT_PLUS_A",
            diag_pivot_thresh=0,
            options={"SymmetricMode": True},
        )
        _, vectors = lanczos(
            lambda vector: without_trivial(factors.solve(without_trivial(vector))), size, count
        )
    return np.einsum("ij,ij->j", vectors, cost @ vectors).clip(0), vectors


def _mean_band(cost: Any) -> float:
    """How far back a row reaches once the matrix is ordered as a band: a bound on its factors."""
    places = np.argsort(csgraph.reverse_cuthill_mckee(cost, symmetric_mode=True))
    return float((places - np.minimum.reduceat(places[cost.indices], cost.indptr[:-1])).mean())
