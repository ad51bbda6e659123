"""Uniform manifold approximation and projection (McInnes, Healy and Melville 2018)."""

import functools
from typing import Annotated, Any

import numpy as np
import pyarrow as pa

from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError
from gfdb.core.labels import NO_CLASS, Label, LabelColumn, Labels, load_label
from gfdb.core.matrices import By, Columns, Rows, embedding_table
from gfdb.core.memory import require_memory
from gfdb.core.parameters import Count, Fraction, Rounds, Seed, Within
from gfdb.core.progress import tracked
from gfdb.core.table import Table
from gfdb.distance.points import DistancesOrPoints, Metric
from gfdb.kernels.arrays import Array, Floats
from gfdb.kernels.ordination.conversions import LANES
from gfdb.kernels.ordination.forces import Curve, Strangers, add_umap_forces
from gfdb.kernels.ordination.steps import step_by_adam
from gfdb.ordination.affinities import memberships
from gfdb.ordination.axes import Components
from gfdb.ordination.coordinates import load_items, names_of
from gfdb.ordination.layouts import Layout, rough_map
from gfdb.ordination.neighbors import links_to, neighbors_in
from gfdb.ordination.spaces import space_of

FIRST_SPREAD = 10
STRANGERS = 28  # that push each point in each step
EARLY = 0.3  # repulsion starts at this share, and is whole after this share of the steps
FIRST_RATE, LAST_RATE = 0.5, 0.005
BYTES_PER_NEIGHBOR = 72
FITTING_STEPS = 20


@operation()
def umap(
    points: DistancesOrPoints,
    *,
    components: Components = 2,
    neighbors: Count = 15,
    min_distance: Fraction = 0.1,
    repulsion: Annotated[float, Within(0.01, 1000)] = 10,
    iterations: Rounds = 300,
    metric: Metric = "euclidean",
    labels: Labels | None = None,
    label: Label = None,
    label_weight: Annotated[float, Within(0, 0.9)] = 0.5,
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
    seed: Seed = 0,
) -> Table:
    """Map items by UMAP, so that neighbours stay together.

    With `labels`, neighbours whose labels differ attract each other less. A label may be NULL.

    Args:
        points: A matrix, an embedding, or distances.
        neighbors: How many others attract each item. More show more of the whole, and less detail.
        min_distance: How near neighbours may come in the map.
        repulsion: Its weight against attraction. Less gives tighter clusters, and less detail.
        iterations: How many steps to take; fewer than elsewhere, since all of them are taken.
        label_weight: How much the labels count against the distances.
        seed: Seeds the search for neighbours, the start, and the samples of repulsion.

    Example:
        umap(counts, iterations=60)
    """
    if label and labels is None:
        raise OptionError("umap: label names a column of labels, which were not given.")
    items = load_items(points, by, rows, columns)
    names, random = names_of(items), np.random.default_rng(seed)
    known = None if labels is None else load_label(labels, names, label)
    size = len(names) * (BYTES_PER_NEIGHBOR * min(neighbors, len(names)) + 64 * components)
    require_memory(size, f"UMAP of {len(names):,} items", "Ask for fewer neighbors or components.")
    space = space_of(items, metric)
    nearest = neighbors_in(space, neighbors, seed=seed)
    graph = _union(links_to(nearest.indices, memberships(nearest.distances)))
    if known is not None and label_weight:
        graph = _supervised(graph, known, label_weight)
    layout = Layout.of(graph, FIRST_SPREAD * rough_map(space, components, random))
    pushes = repulsion * graph.sum(axis=1)
    positions = _descend(layout, pushes, _curve(min_distance), iterations, random)
    return embedding_table(names, layout.coordinates(positions))


def _union(graph: Any) -> Any:
    """The chance that either of two items has the other as a neighbour."""
    turned = graph.T.tocsr()
    return graph + turned - graph * turned


def _supervised(graph: Any, known: LabelColumn, weight: float) -> Any:
    """Weaken links across labels, and then restore each item's strongest to 1."""
    own = np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))
    apart = _label_distances(known, own, graph.indices)
    weights = graph.data * np.exp(-2.5 / (1 - weight) * np.nan_to_num(apart, nan=0.2))
    weights /= np.maximum.reduceat(weights, graph.indptr[:-1])[own]
    graph.data = weights.astype(np.float32)
    return _union(graph)


def _label_distances(known: LabelColumn, first: Array, second: Array) -> Floats:
    """1 between classes, or quantities two standard deviations apart; NaN if either is NULL."""
    if known.is_numeric and not pa.types.is_integer(known.values.type):
        values = known.numbers()
        present = values[~np.isnan(values)]
        spread = present.std() if len(present) else 0
        distances: Floats = np.abs(values[first] - values[second]) / (2 * spread or 1)
    else:
        codes = known.classes().codes
        values = np.where(codes == NO_CLASS, np.nan, codes)
        distances = np.abs(values[first] - values[second])
    return np.minimum(distances, 1)


@functools.cache
def _curve(min_distance: float) -> Curve:
    """The similarity that best fits one which is 1 up to `min_distance`, and then decays."""
    distances = np.linspace(0, 3, 300)[1:]
    wanted = np.exp(np.minimum(min_distance - distances, 0))
    # The curve 1 / (1 + a d^2b) is logistic in log d. Importing scipy's fit takes 0.2 s.
    terms = np.column_stack([np.ones_like(distances), 2 * np.log(distances)])
    weights = np.array([0.0, 1.0])
    for _ in range(FITTING_STEPS):  # Gauss-Newton
        curve = 1 / (1 + np.exp(terms @ weights))
        slopes = terms * (curve * (curve - 1))[:, None]
        weights += np.linalg.lstsq(slopes, wanted - curve)[0]
    return Curve(np.float32(np.exp(weights[0])), np.float32(weights[1]))


def _descend(
    layout: Layout, pushes: Array, curve: Curve, iterations: int, random: np.random.Generator
) -> Array:
    """Each step reads one set of positions and writes another, so threads do not matter."""
    count, (planes, padded, _) = len(layout.order), layout.positions.shape
    here, there = layout.positions, np.empty_like(layout.positions)
    forces, means = np.zeros_like(here), np.zeros_like(here)
    squares = np.ones_like(here)
    shuffled = np.resize(random.permutation(count).astype(np.int32), count + STRANGERS * LANES)
    full = np.zeros(padded, np.float32)
    full[:count] = pushes[layout.order] / STRANGERS
    strangers = Strangers(shuffled, STRANGERS, full.copy())

    def advance(first: int, stop: int) -> None:
        room = layout.room()
        add_umap_forces(layout.links, strangers, shift, curve, here, first, stop, room, forces)
        for plane in range(planes):
            old, force, mean, square, new = (
                array[plane, first * LANES : stop * LANES].reshape(-1)
                for array in (here, forces, means, squares, there)
            )
            step_by_adam(old, force, rate, mean, square, new)

    for iteration in tracked(range(iterations), "UMAP", iterations):
        done, shift = iteration / iterations, int(random.integers(count))
        rate = np.float32(LAST_RATE + FIRST_RATE * (1 - done) ** 1.5)
        np.multiply(full, EARLY ** max(1 - done / EARLY, 0), out=strangers.weights)
        layout.share(advance)
        here, there = there, here
    return here
