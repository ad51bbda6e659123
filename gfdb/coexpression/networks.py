"""From correlations to a network: adjacency, its fit to a power law, and topological overlap."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np
import pyarrow as pa

from gfdb.clustering.links import holds_edges
from gfdb.coexpression.correlations import (
    STRIP_ROWS,
    Expression,
    Profiles,
    all_correlations,
    load_profiles,
)
from gfdb.core.declaration import operation
from gfdb.core.edge_columns import end_columns
from gfdb.core.errors import OptionError, TableError
from gfdb.core.executor import for_each, parallel_map
from gfdb.core.graphs import Edges, Graph, edges_table, load_graph
from gfdb.core.libraries import library_threads
from gfdb.core.matrices import By, Columns, MatrixTable, Rows
from gfdb.core.memory import require_memory
from gfdb.core.names import Triples
from gfdb.core.pairs import Distances, pairs_table
from gfdb.core.parameters import About, Fraction, Within
from gfdb.core.table import Table
from gfdb.distance.metrics import all_pairs
from gfdb.kernels.arrays import Array, Floats
from gfdb.ordination.axes import numbers_table

Power = Annotated[float, Within(1, 50)]
Signed = Annotated[
    bool, About("Whether the similarity is (1 + r) / 2, so that opposites are far apart; else |r|.")
]

USUAL_POWERS = (*range(1, 11), *range(12, 21, 2))
FIT_BINS, EMPTY_BIN = 10, 1e-9  # as in R's WGCNA, whose thresholds users know
NEGLIGIBLE = 1e-18  # the product of two smaller weights would be denormal, and very slow
ROUNDING = 1e-12  # a correlation this near to a threshold is on it
OVERLAP_ROWS = 256
BYTES_PER_EDGE = 80


def similarities(correlations: Floats, signed: bool) -> Floats:
    """From 0 to 1; an unknown correlation gives 0."""
    values: Floats = np.fmax((1 + correlations) / 2 if signed else np.abs(correlations), 0)
    return values


@operation()
def adjacency(
    correlations: MatrixTable,
    *,
    power: Power | None = None,
    threshold: Fraction | None = None,
    signed: Signed = False,
    by: By = "feature",
    rows: Rows = None,
    columns: Columns = None,
) -> Table:
    """Turn correlations into the edges of a network, softly by a power or by a hard threshold.

    Args:
        correlations: The table from `correlation`; or a matrix, to correlate.
        power: An edge's weight is the similarity to this power.
        threshold: Instead, there is an edge of weight 1 where the similarity is this or more.
        by: Whether samples or features are the items; features, since genes are co-expressed.

    Example:
        adjacency(counts, power=6)
    """
    if (power is None) == (threshold is None):
        raise OptionError("adjacency needs either power or threshold; scale_free_fit helps choose.")
    if holds_edges(correlations, rows, columns):
        names, first, second, values = _listed(correlations)
    else:
        pairs = all_correlations(correlations, by, rows, columns)
        names, values = pairs.names, pairs.condensed
        require_memory(BYTES_PER_EDGE * len(values), "listing all edges", "Use fewer features.")
        first, second = np.triu_indices(len(names), 1)
    values = similarities(values, signed)
    least = (threshold or 0) - ROUNDING
    weights = values**power if power else (values >= least).astype(np.float64)
    kept = weights > 0
    return edges_table(Graph.of(names, first[kept], second[kept], weights[kept]))


def _listed(table: Table) -> tuple[pa.Array, Array, Array, Floats]:
    a, b = end_columns(table)
    if "correlation" not in table.columns:
        raise TableError(f"{table.label} has the columns {a} and {b}, but no column correlation.")
    edges = table.select(a, b, "correlation").rename({a: "a", b: "b", "correlation": "weight"})
    rows = Triples(edges, "edges", edges.columns, are_alike=True)
    first, second, values = rows.whole()
    if len(outside := values[np.abs(values) > 1 + 1e-9]):
        raise TableError(f"{table.label}: a correlation must be from -1 to 1, not {outside[0]}.")
    return rows.first_names, first, second, values.clip(-1, 1)


@operation()
def scale_free_fit(
    matrix: Expression,
    *,
    powers: Annotated[Sequence[float], Within(1, 50)] = USUAL_POWERS,
    signed: Signed = False,
    rows: Rows = None,
    columns: Columns = None,
) -> Table:
    """Tell for each power how well the features' network follows a power law.

    `fit` is the R² of log frequency against log connectivity in ten bins, and is negative if the
    `slope` is not. The connectivity of a feature is the sum of its weights.

    Args:
        powers: The powers to try.

    Example:
        scale_free_fit(counts, powers=[2, 4, 6])
    """
    _, profiles = load_profiles(matrix, "feature", rows, columns)
    if np.count_nonzero(profiles.varies) < 3 or not powers:
        raise TableError(f"a fit needs a power, and 3 features of {matrix.label} that vary.")
    return numbers_table(**fits_by_power(profiles[profiles.varies], powers, signed))


def fits_by_power(profiles: Profiles, powers: Sequence[float], signed: bool) -> dict[str, Floats]:
    rising = np.unique(np.array(powers, np.float64))

    def strip_sums(top: int) -> Floats:
        values, sums = _strip(profiles, top, signed), np.zeros((len(rising), len(profiles)))
        for own, weights in zip(sums, _raised(values, rising), strict=True):
            own[top : top + STRIP_ROWS] = weights.sum(axis=1)
            own[top + STRIP_ROWS :] += weights[:, STRIP_ROWS:].sum(axis=0)
        return sums

    with library_threads(1):
        degrees = np.asarray(sum(parallel_map(strip_sums, range(0, len(profiles), STRIP_ROWS))))
    fits, slopes = np.transpose([_power_law(own) for own in degrees])
    return {
        "power": rising,
        "fit": fits,
        "slope": slopes,
        "mean_connectivity": degrees.mean(axis=1),
        "median_connectivity": np.median(degrees, axis=1),
        "max_connectivity": degrees.max(axis=1),
    }


def _raised(values: Floats, powers: Floats) -> Iterator[Floats]:
    """Each from the one before, as a multiplication is far quicker than a power."""
    steps = np.diff(powers, prepend=0).tolist()
    factors, weights = {step: values**step for step in set(steps)}, np.ones_like(values)
    for step in steps:
        weights *= factors[step]
        yield weights


def _power_law(degrees: Floats) -> tuple[float, float]:
    """The signed R² and the slope."""
    if np.ptp(degrees) <= 1e-9 * degrees.max():
        return 0, 0
    counts, edges = np.histogram(degrees, FIT_BINS)
    totals = np.histogram(degrees, edges, weights=degrees)[0]
    centers = np.where(totals > 0, totals / np.maximum(counts, 1), (edges[:-1] + edges[1:]) / 2)
    (across, both), (_, down) = np.cov(np.log10([centers, counts / len(degrees) + EMPTY_BIN]))
    return -both * abs(both) / (across * down or 1), both / across


def _strip(profiles: Profiles, top: int, signed: bool) -> Floats:
    """The similarities of some features to all from there on; 0 to themselves."""
    values = similarities(profiles[top : top + STRIP_ROWS].correlations(profiles[top:]), signed)
    np.fill_diagonal(values, 0)
    return values


def soft_weights(profiles: Profiles, power: float, signed: bool) -> Array:
    """The adjacency, as a float32 square."""
    weights = _square(len(profiles))

    def fill(top: int) -> None:
        values = _strip(profiles, top, signed).astype(np.float32)
        values[values < NEGLIGIBLE ** (1 / power)] = 0
        np.power(values, np.float32(power), out=values)
        some = slice(top, top + STRIP_ROWS)
        weights[some, top:], weights[top:, some] = values, values.T

    with library_threads(1):
        for_each(fill, range(0, len(profiles), STRIP_ROWS))
    return weights


def _square(count: int) -> Array:
    require_memory(8 * count**2, f"the overlaps of {count:,} features", "Use fewer features.")
    return np.zeros((count, count), np.float32)


@operation()
def topological_overlap(edges: Edges) -> Table:
    """Give each two nodes' share of neighbours in common, as a `weight` and as a `distance`.

    With weights `w` from 0 to 1 that sum to `k` for a node, the overlap of `i` and `j` is
    `(sum(w[i] * w[j]) + w[i, j]) / (min(k[i], k[j]) + 1 - w[i, j])`. The distance is 1 minus it.

    Example:
        topological_overlap(edges)
    """
    graph = load_graph(edges)
    if graph.weights.max(initial=0) > 1:
        raise TableError(f"{edges.label} has weights over 1; divide them by the largest.")
    weights = _square(len(graph))
    weights[graph.sources, graph.targets] = graph.weights * (graph.weights > NEGLIGIBLE)
    distances = Distances(graph.names, overlap_distances(weights))
    return pairs_table(distances, "distance", complement="weight")


def overlap_distances(weights: Array) -> Floats:
    """One minus each overlap, condensed, from a float32 square with 0 on its diagonal."""
    degrees = weights.sum(axis=1)

    def between(first: slice, second: slice) -> Floats:
        direct, overlaps = weights[first, second], weights[first] @ weights[second].T
        overlaps += direct
        overlaps /= np.minimum(degrees[first, None], degrees[second]) + (1 - direct)
        distances: Floats = np.subtract(1, np.minimum(overlaps, 1, out=overlaps), dtype=np.float64)
        return distances

    with library_threads(1):
        return all_pairs(len(weights), between, OVERLAP_ROWS)
