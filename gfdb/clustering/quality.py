"""How well clusters fit the items' distances, or a graph's edges."""

from typing import Annotated, NamedTuple, get_args

import numpy as np

from gfdb.clustering.kmeans import MeansMetric, coordinates
from gfdb.clustering.links import holds_edges
from gfdb.clustering.lloyd import cluster_means, own_costs
from gfdb.clustering.modularity import modularity
from gfdb.clustering.silhouettes import among, silhouettes
from gfdb.core.columns import from_floats, from_numbers, read_only
from gfdb.core.declaration import operation
from gfdb.core.executor import parallel_map
from gfdb.core.graphs import Graph, load_graph
from gfdb.core.labels import NO_CLASS, Label, Labels, load_label
from gfdb.core.matrices import By, Columns, Matrix, Rows
from gfdb.core.parameters import Takes, Within
from gfdb.core.table import Table
from gfdb.distance.metrics import STRIP_ROWS
from gfdb.distance.points import Metric
from gfdb.kernels.arrays import Floats, Ints
from gfdb.kernels.distance.sums import SQUARED, dense_sums
from gfdb.ordination.coordinates import load_items
from gfdb.ordination.spaces import space_of

MEASURES = ("silhouette", "davies_bouldin", "calinski_harabasz", "modularity")


class Quality(NamedTuple):
    summary: Table
    clusters: Table
    items: Table


@operation()
def cluster_quality(
    points: Annotated[Table, Takes(("distances", "matrix", "embedding", "edges"))],
    labels: Labels,
    *,
    label: Label = None,
    metric: Metric = "euclidean",
    resolution: Annotated[float, Within(0)] = 1.0,
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
) -> Quality:
    """Score clusters by how compact and how far apart they are.

    `summary` counts the `clusters`, their `items` and the `noise`. Points or distances give the
    mean `silhouette`, from -1 to 1. Points with a metric that `kmeans` takes also give
    `davies_bouldin`, for which lower is better, and `calinski_harabasz`. Edges give the
    `modularity`. What is undefined is NULL. `clusters` has each one's `size` and mean
    `silhouette`; `items` has each one's own, and the `neighbor` cluster that is nearest on average.

    Args:
        points: A matrix, an embedding, distances or edges.
        resolution: Of the modularity; a larger one favours smaller clusters.

    Example:
        cluster_quality(points, clusters)
    """
    is_graph = holds_edges(points, rows, columns)
    items = load_graph(points).at_least(1) if is_graph else load_items(points, by, rows, columns)
    names = items.items if isinstance(items, Matrix) else items.names
    column = load_label(labels, names, label)
    classes = column.classes()
    kept, sizes = np.flatnonzero(classes.codes != NO_CLASS), classes.sizes
    codes, k = classes.codes[kept], len(sizes)
    scores = dict.fromkeys(MEASURES, np.nan)
    widths, neighbors = np.full(len(names), np.nan), np.full(len(names), NO_CLASS)
    if isinstance(items, Graph):
        scores["modularity"] = modularity(items, classes.codes, resolution)
    elif k > 1:
        space = among(space_of(items, metric), kept)
        [widths[kept]], [neighbors[kept]] = silhouettes(space, [codes])
        scores["silhouette"] = widths[kept].mean()
        if isinstance(items, Matrix) and metric in get_args(MeansMetric):
            scores |= _around_means(coordinates(items, metric)[kept], codes, sizes)

    counts = {"clusters": k, "items": len(kept), "noise": len(names) - len(kept)}
    summary = {name: from_floats(np.array([value])) for name, value in (counts | scores).items()}
    spelled = column.values.take(from_numbers(kept[np.unique(codes, return_index=True)[1]]))
    by_cluster = {
        "cluster": spelled,
        "size": from_numbers(sizes),
        "silhouette": from_floats(np.bincount(codes, widths[kept], k) / sizes),
    }
    by_item = {
        "item": names,
        "cluster": column.values,
        "silhouette": from_floats(widths),
        "neighbor": spelled.take(from_numbers(neighbors, neighbors != NO_CLASS)),
    }
    return Quality(Table.of(summary), Table.of(by_cluster), Table.of(by_item))


def _around_means(points: Floats, codes: Ints, sizes: Ints) -> dict[str, float]:
    """The indices of Davies and Bouldin (1979), and of Calinski and Harabasz (1974)."""
    count, k = len(points), len(sizes)
    points = points - points[0]  # so that identical points leave no rounding
    means = read_only(cluster_means(points, codes, k))
    squares = own_costs(points, means, codes)
    radii = np.bincount(codes, np.sqrt(squares)) / sizes

    def overlaps(top: int) -> Floats:
        """Some clusters' worst ratios of spread to separation."""
        some = slice(top, top + STRIP_ROWS)
        with np.errstate(all="ignore"):
            ratios = (radii[some, None] + radii) / np.sqrt(dense_sums(means[some], means, SQUARED))
        np.fill_diagonal(ratios[:, top:], 0)
        worst: Floats = ratios.max(axis=1)
        return worst

    between = (sizes * ((means - points.mean(axis=0)) ** 2).sum(axis=1)).sum()
    with np.errstate(all="ignore"):
        ratio = between * (count - k) / (squares.sum() * (k - 1))
    worst = np.concatenate(list(parallel_map(overlaps, range(0, k, STRIP_ROWS))))
    return {"davies_bouldin": worst.mean(), "calinski_harabasz": ratio}
