"""t-distributed stochastic neighbour embedding (van der Maaten and Hinton 2008)."""

import math
from typing import Annotated, Any

import numpy as np

from gfdb.core.declaration import operation
from gfdb.core.errors import log
from gfdb.core.matrices import By, Columns, Matrix, Rows, embedding_table
from gfdb.core.memory import require_memory, scratch
from gfdb.core.names import numbered
from gfdb.core.parameters import Natural, Rounds, Seed, Within
from gfdb.core.progress import tracked
from gfdb.core.table import Table
from gfdb.distance.points import DistancesOrPoints, Metric
from gfdb.kernels.arrays import Array
from gfdb.kernels.ordination.forces import add_student_pulls
from gfdb.kernels.ordination.repulsion import Tree, fit_tree, set_pushes
from gfdb.kernels.ordination.steps import step_with_gains
from gfdb.ordination.affinities import probabilities
from gfdb.ordination.coordinates import load_items, names_of
from gfdb.ordination.layouts import Layout, rough_map
from gfdb.ordination.neighbors import links_to, neighbors_in
from gfdb.ordination.principal import principal_axes
from gfdb.ordination.spaces import Space, space_of

NEIGHBORS_PER_PERPLEXITY = 3
EXAGGERATION = 12  # of the attraction in the first quarter of the steps, while clusters form
FIRST_SPREAD, NUDGE = 1e-4, 1e-2
STEPS_PER_TREE = 10
SHARPNESS = {1: 12, 2: 4, 3: 3}  # by axes, for an error of 1 or 2% in the repulsion
FEW_POINTS = 1000  # for fewer there is time to be sharper
BYTES_PER_NEIGHBOR = 56


@operation()
def tsne(
    points: DistancesOrPoints,
    *,
    components: Annotated[int, Within(1, 3)] = 2,
    perplexity: Annotated[float, Within(1)] | None = None,
    iterations: Rounds | None = None,
    pca_components: Natural = 50,
    metric: Metric = "euclidean",
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
    seed: Seed = 0,
) -> Table:
    """Map items by t-SNE, so that neighbours stay together.

    Args:
        points: A matrix, an embedding, or distances.
        components: How many axes to give.
        perplexity: About how many neighbours each item heeds: at most a third of the others. For
            n items the default is 2 log2(n), which is 20 for 1,000 and 30 for 30,000.
        iterations: How many steps to take; by default 50 log2(n), and at least 600.
        pca_components: With the Euclidean metric, a wider matrix is first reduced to so many
            principal components. 0 keeps it whole.
        seed: Seeds the search for neighbours, and the start.

    Example:
        tsne(counts, iterations=60)
    """
    items = load_items(points, by, rows, columns)
    count = len(names_of(items))
    most = max((count - 1) / NEIGHBORS_PER_PERPLEXITY, 1)
    if perplexity and perplexity > most:
        log.info(f"{items.label} has room for a perplexity of only {most:.3g}.")
    perplexity = min(perplexity or 2 * math.log2(count), most)
    job, size = f"t-SNE of {count:,} items", count * NEIGHBORS_PER_PERPLEXITY * perplexity
    require_memory(BYTES_PER_NEIGHBOR * size, job, "Lower the perplexity, or use umap.")
    if isinstance(items, Matrix) and metric == "euclidean" and 0 < pca_components < items.shape[1]:
        scores = principal_axes(items, pca_components).scores
        items = Matrix(items.items, numbered(scores.shape[1]), scores, items.label)
    space = space_of(items, metric)
    start = FIRST_SPREAD * rough_map(space, components, np.random.default_rng(seed))
    layout = Layout.of(_joint_probabilities(space, perplexity, seed), start)
    positions = _descend(layout, iterations or max(round(50 * math.log2(count)), 600))
    return embedding_table(names_of(items), layout.coordinates(positions))


def _joint_probabilities(space: Space, perplexity: float, seed: int) -> Any:
    """Times the number of items, so that a row's sum is about 1."""
    nearest = neighbors_in(space, round(NEIGHBORS_PER_PERPLEXITY * perplexity), seed=seed)
    chances = links_to(nearest.indices, probabilities(nearest.distances, perplexity) / 2)
    return chances + chances.T


def _descend(layout: Layout, iterations: int) -> Array:
    positions, count = layout.positions, len(layout.order)
    pulls, pushes = np.zeros_like(positions), np.zeros_like(positions)
    flat = positions.ravel()
    steps, gains = np.zeros_like(flat), np.ones_like(flat)
    room = Tree.with_room(count)
    sharpness = np.float32(SHARPNESS[layout.components] * max(FEW_POINTS / count, 1))
    early, nudge = iterations // 4, positions * (NUDGE / FIRST_SPREAD)

    def add_forces(first: int, stop: int) -> None:
        add_student_pulls(layout.links, positions, first, stop, layout.room(), pulls)
        sources = scratch("sources", 4 * (count + 1), np.float32).reshape(-1, 4)
        first, stop = (len(totals) * block // layout.blocks for block in (first, stop))
        set_pushes(tree, first, stop, sharpness, sources, pushes, totals)

    for iteration in tracked(range(iterations), "t-SNE", iterations):
        if iteration == early:  # a cluster may have shrunk to one point of float32
            positions += nudge
        if iteration % STEPS_PER_TREE == 0:
            tree = room.grown(positions)
            totals = np.empty(len(tree.groups))
        fit_tree(tree, positions)
        layout.share(add_forces)
        exaggeration = EXAGGERATION if iteration < early else 1
        share = count / (exaggeration * max(totals.sum(), 1e-6))
        step_with_gains(flat, pulls.ravel(), pushes.ravel(), np.float32(share), steps, gains)
    return positions
