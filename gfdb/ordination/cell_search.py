"""Euclidean neighbours: k-means cuts the points into cells, and each looks only in near ones."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gfdb.clustering.lloyd import cluster_means
from gfdb.core.columns import offsets_of, read_only
from gfdb.core.executor import for_each, parallel_map, thread_count
from gfdb.core.progress import tracked
from gfdb.kernels.arrays import Array, Floats
from gfdb.kernels.distance.sums import SQUARED, dense_sums
from gfdb.kernels.ordination import cells as kernels
from gfdb.kernels.ordination.cell_search import (
    CANDIDATE,
    Search,
    search_all_cells,
    search_from_cell,
)
from gfdb.kernels.ordination.cells import BATCH, CAPACITY, TILE, Batch, Cells
from gfdb.kernels.ordination.conversions import LANES, aligned_zeros
from gfdb.kernels.ordination.nearest import offer_back
from gfdb.ordination.block_search import TRIAL_ITEMS, TRIAL_RECALL

MOST_COLUMNS = 100_000  # with more, the bounds would be too loose
LEAST_CELL = 192
POINTS_PER_CENTER, ROUNDS = 32, 3  # of k-means; more hardly shortens the search
CELLS_PER_TASK = 32
TRIAL_PAIRS, HARD_PART = 4000, 9  # the hardest ninth, fewer than a cell holds, is tried backwards
LEAST_REACH = 0.1
MOST_OCTAVES = 16  # by which the values may be off 1, for their fourth powers to suit float32


def search_cells(
    points: Floats, indices: Array, squares: Floats, is_exact: bool, random: np.random.Generator
) -> None:
    """Fill in the neighbours and their squared distances, which start infinite."""
    octaves = math.frexp(max(points.max(), -points.min()))[1]
    if abs(octaves) > MOST_OCTAVES:
        search_cells(read_only(np.ldexp(points, -octaves)), indices, squares, is_exact, random)
        np.ldexp(squares, 2 * octaves, out=squares)
        return
    centers = _centers(points, random)
    homes = _nearest_centers(points, centers)
    cells = _cells(points, centers, homes)
    margins, reach = np.empty((len(cells.sizes), len(cells.sizes) * is_exact), np.float32), 0.0
    if is_exact:
        _by_cells(cells, lambda a, b: kernels.least_leads(cells, a, b, _batch(points), margins))
    else:
        reach = _reach(Trial(points, cells, centers, homes, indices, squares), random)

    def search_from(first: int, stop: int) -> None:
        search, ahead = _search(points, indices, squares), _batch(points)
        apart = dense_sums(read_only(cells.centers[first:stop]), cells.centers, SQUARED)
        np.fill_diagonal(apart[:, first:], -1)
        for home, route in enumerate(apart.argsort(axis=1), first):
            search_from_cell(cells, search, home, route[1:], margins[home], reach, ahead)

    _by_cells(cells, search_from)
    if not is_exact:
        offer_back(indices, squares)


class Trial(NamedTuple):
    """Exact searches for a few points, which borrow their rows of the result."""

    points: Floats
    cells: Cells
    centers: Floats
    homes: Array
    indices: Array
    squares: Floats

    def run(self, queries: Array) -> tuple[Array, Floats]:
        """The queries' neighbours, and the reach at which each would have been found."""
        points, cells, centers, homes, indices, squares = self
        distinct = np.unique(queries).astype(np.int32)
        for_each(
            lambda some: search_all_cells(cells, _search(points, indices, squares), some),
            np.array_split(distinct, min(thread_count(), 8)),
        )
        found, last = indices[queries], squares[queries, -1:]
        squares[distinct] = np.inf
        apart = dense_sums(read_only(points[queries]), read_only(centers), SQUARED)
        own, theirs = (np.take_along_axis(apart, homes[to], 1) for to in (queries[:, None], found))
        return found, (theirs - own) / np.where(last > 0, last, np.inf)


def _reach(trial: Trial, random: np.random.Generator) -> float:
    """The least at which enough pairs are found, from one end or, if it is mutual, the other."""
    queries = random.choice(len(trial.points), min(TRIAL_ITEMS, len(trial.points)), replace=False)
    found, needed = trial.run(queries)
    pairs = random.permutation(found.size)[:TRIAL_PAIRS]
    near, far = queries[pairs // found.shape[1]], found.ravel()[pairs]
    needed = needed.ravel()[pairs]
    hardest = needed.argsort(kind="stable")[-(len(needed) // HARD_PART + 1) :]
    back, needed_back = trial.run(far[hardest])
    mutual = np.where(back == near[hardest, None], needed_back, np.inf).min(axis=1)
    needed[hardest] = np.minimum(needed[hardest], mutual)
    return max(float(np.quantile(needed, TRIAL_RECALL)), LEAST_REACH)


def _centers(points: Floats, random: np.random.Generator) -> Floats:
    """Fewer cells would be longer to look through, and more would be longer to choose from."""
    count = min(len(points) // LEAST_CELL, 2 * math.isqrt(len(points))) or 1
    size = min(POINTS_PER_CENTER * count, len(points))
    sample = read_only(points[random.choice(len(points), size, replace=False)])
    centers = sample[:count].copy()
    for _ in range(ROUNDS):
        homes = _nearest_centers(sample, centers)
        is_used = np.bincount(homes, minlength=count) > 0
        centers[is_used] = cluster_means(sample, homes, count)[is_used]
    # Near cells follow each other, so that what one looks at is still in the cache for the next.
    return centers[
        _nearest_centers(read_only(centers), centers[: count // 32 + 1]).argsort(kind="stable")
    ]


def _nearest_centers(points: Floats, centers: Floats) -> Array:
    middle = np.median(centers, axis=0, keepdims=True)
    cells = _cells(read_only(centers), middle, np.zeros(len(centers), np.int32))
    homes, step = np.empty(len(points), np.int32), 4096

    def assign(top: int) -> None:
        some = slice(top, top + step)
        kernels.nearest_members(cells, points[some], _batch(points), homes[some])

    for_each(assign, range(0, len(points), step))
    return homes


def _cells(points: Floats, centers: Floats, homes: Array) -> Cells:
    """A centre with more points than a cell holds gets several cells."""
    totals = np.bincount(homes, minlength=len(centers))
    pieces = -(-totals // CAPACITY)
    owners = np.repeat(np.arange(len(centers)), pieces)
    before = CAPACITY * (np.arange(len(owners)) - offsets_of(pieces)[owners])
    sizes = np.minimum(totals[owners] - before, CAPACITY)
    starts = offsets_of(-(-sizes // TILE) * TILE)
    members = np.zeros(starts[-1], np.int32)
    slots = np.arange(len(points)) + np.repeat(starts[:-1] - offsets_of(sizes)[:-1], sizes)
    members[slots] = homes.astype(np.min_scalar_type(len(centers))).argsort(kind="stable")
    tiles = aligned_zeros(len(members) * -(-points.shape[1] // 2)).view(np.int32)
    scales, norms = aligned_zeros(len(members)), aligned_zeros(len(members))
    norms.fill(np.inf)
    slack = kernels.slack_for(points.shape[1])
    cells = Cells(read_only(centers[owners]), starts, sizes, members, tiles, scales, norms, slack)
    _by_cells(cells, lambda a, b: kernels.fill_cells(cells, points, a, b, _batch(points)))
    return cells


def _by_cells(cells: Cells, work: Callable[[int, int], None]) -> None:
    count = len(cells.sizes)
    step = min(CELLS_PER_TASK, count // (8 * thread_count()) + 1)
    firsts = range(0, count, step)
    done = parallel_map(lambda first: work(first, min(first + step, count)), firsts)
    list(tracked(done, "neighbours", len(firsts)))


def _batch(points: Floats) -> Batch:
    depth = -(-points.shape[1] // (2 * LANES)) * LANES
    return Batch(
        chosen=np.empty(BATCH, np.int64),
        offsets=aligned_zeros(BATCH, 2 * depth),
        rows=aligned_zeros(BATCH, depth).view(np.int32),
        scales=aligned_zeros(BATCH),
        norms=aligned_zeros(BATCH),
        bounds=aligned_zeros(BATCH * (CAPACITY + 1)),
    )


def _search(points: Floats, indices: Array, squares: Floats) -> Search:
    neighbors = indices.shape[1]
    uppers = np.empty((CAPACITY, 1 + -(-neighbors // LANES) * LANES), np.float32)
    candidates = np.empty(CAPACITY * min(64 + 6 * neighbors, 512), CANDIDATE)
    waiting, visitors = np.zeros(1, np.int64), np.empty(CAPACITY, np.int64)
    limits = aligned_zeros(CAPACITY)
    return Search(
        points, indices, squares, limits, uppers, candidates, waiting, visitors, _batch(points)
    )
