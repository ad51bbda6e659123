"""Neighbours by any metric, from blocks of distances."""

import math

import numpy as np

from gfdb.core.columns import offsets_of, read_only
from gfdb.core.executor import for_each, parallel_map
from gfdb.distance.metrics import STRIP_ROWS
from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.kernels.ordination.nearest import keep_nearest
from gfdb.ordination.spaces import Space

BLOCK_COLUMNS = 512
ITEMS_PER_TASK = 4096
TRIAL_ITEMS = 256  # whose exact neighbours show how far an approximate search must look
TRIAL_RECALL = 0.965  # leaves room above 95% for the trial's chance


def search_blocks(
    space: Space, indices: Array, distances: Floats, is_exact: bool, random: np.random.Generator
) -> None:
    """An approximate search gives each item to its nearest pivot, and tries a few pivots' items."""
    everyone = np.arange(space.size)

    def offer(rows: Ints, columns: Ints) -> None:
        for some in _runs(rows, STRIP_ROWS):
            for others in _runs(columns, BLOCK_COLUMNS):
                block = read_only(space.between(some, others))
                keep_nearest(block, some, others, indices, distances)

    def search_all(rows: Ints) -> None:
        distances[rows] = np.inf
        for_each(lambda some: offer(some, everyone), _runs(rows, STRIP_ROWS))

    if is_exact:
        return search_all(everyone)
    trial = random.choice(everyone, min(TRIAL_ITEMS, space.size), replace=False)
    search_all(trial)
    pivots = random.choice(everyone, math.isqrt(space.size), replace=False)
    found = _nearest_pivots(space, indices[trial].ravel().astype(np.int64), pivots, 1)
    ranks = _nearest_pivots(space, trial, pivots, len(pivots)).argsort(axis=1)
    needed = np.take_along_axis(ranks, found.reshape(len(trial), -1), axis=1)
    tries = math.ceil(np.quantile(needed, TRIAL_RECALL)) + 1
    if 2 * tries > len(pivots):
        return search_all(everyone)
    distances[trial] = np.inf
    choices = _nearest_pivots(space, everyone, pivots, tries)
    members = _groups(everyone, choices[:, 0], len(pivots))

    def search_near(rows: Ints) -> None:
        visitors = _groups(rows.repeat(tries), choices[rows].ravel(), len(pivots))
        for some, others in zip(visitors, members, strict=True):
            offer(some, others)

    for_each(search_near, _runs(np.concatenate(members), ITEMS_PER_TASK))
    return search_all(np.flatnonzero(np.isinf(distances[:, -1])))


def _nearest_pivots(space: Space, rows: Ints, pivots: Ints, count: int) -> Array:
    def of_strip(some: Ints) -> Array:
        order = space.between(some, pivots).argsort(axis=1)
        return order[:, :count].astype(np.min_scalar_type(len(pivots)))

    return np.concatenate(list(parallel_map(of_strip, _runs(rows, STRIP_ROWS))))


def _runs(items: Ints, size: int) -> list[Ints]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _groups(items: Ints, keys: Array, count: int) -> list[Ints]:
    stops = offsets_of(np.bincount(keys, minlength=count))[1:-1]
    return np.split(items[keys.argsort(kind="stable")], stops)
