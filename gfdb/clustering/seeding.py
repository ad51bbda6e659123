"""Greedy k-means++ (Arthur and Vassilvitskii 2007), on a sample where the points are many.

The sample is drawn in proportion to the points' costs, so that a small, far cluster is in it. It
stands for all points until the seeds have taken away most of their cost, and is then drawn anew.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from gfdb.clustering.clouds import Cloud, by_blocks
from gfdb.core.columns import read_only
from gfdb.kernels.arrays import Array, Floats
from gfdb.kernels.clustering.centers import RUN, try_centers
from gfdb.kernels.distance.sums import SQUARED

TRIALS = 8  # candidates for each seed: one vector costs no more than fewer would
LEAST_SAMPLE, SAMPLE_PER_SEED = 4096, 64
SPENT = 0.25  # a sample is drawn anew when this share of its cost is left


def choose_seeds(cloud: Cloud, most: int, random: np.random.Generator) -> Floats:
    """Distinct points, each the best of some that are drawn in proportion to their costs."""
    count, size = len(cloud.rows), max(LEAST_SAMPLE, SAMPLE_PER_SEED * most)
    seeds = newest = [int(random.integers(count))]
    costs = np.full(count, np.inf)
    while len(seeds) < most:
        distances = cloud.assign(cloud.points[newest]).uppers.astype(np.float64)
        np.minimum(costs, distances**2 if cloud.core == SQUARED else distances, out=costs)
        if not costs.any():
            break
        chances = (costs / costs.sum() * size).clip(max=1) if count > size else np.ones(count)
        newest = list(islice(_best_in_sample(cloud, costs, chances, random), most - len(seeds)))
        seeds = seeds + newest
    return cloud.points[seeds]


def _best_in_sample(
    cloud: Cloud, costs: Floats, chances: Floats, random: np.random.Generator
) -> Iterator[int]:
    """Each point is in the sample by its chance, and counts for as many as were passed over."""
    sample = np.flatnonzero(random.random(len(chances)) < chances)
    rows = read_only(cloud.rows[sample])
    weights = read_only((1 / chances[sample]).astype(rows.dtype))
    runs, kept = -(-len(rows) // RUN), 0
    trials = np.zeros((runs * RUN, max(TRIALS, cloud.lanes)), rows.dtype)
    trials[: len(rows), kept] = costs[sample] * weights
    totals = trials.reshape(runs, RUN, -1).sum(axis=1)
    spent = SPENT * totals[:, kept].sum(dtype=np.float64)

    def try_block(some: slice) -> None:
        own = totals[some.start // RUN :]
        try_centers(rows[some], weights[some], panels, cloud.core, kept, trials[some], own)

    while totals[:, kept].sum(dtype=np.float64) > spent:
        drawn = _draw(totals[None, :, kept], random)
        candidates = sample[RUN * drawn + _draw(trials[:, kept].reshape(runs, RUN)[drawn], random)]
        panels = cloud.panels(cloud.points[candidates])
        by_blocks(rows, try_block)
        kept = int(totals[:, :TRIALS].sum(axis=0, dtype=np.float64).argmin())
        yield int(candidates[kept])


def _draw(weights: Array, random: np.random.Generator) -> Array:
    """`TRIALS` places in proportion to their weights: from the one row, or one from each."""
    ends = weights.cumsum(axis=1, dtype=np.float64)
    places: Array = (ends < (1 - random.random((TRIALS, 1))) * ends[:, -1:]).sum(axis=1)
    return places
