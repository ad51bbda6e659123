"""k-means and k-medians of arrays: greedy k-means++, then Lloyd's steps with Yinyang's bounds.

Points are compared as float32 if that is fine enough. Centres and costs are always float64, and
are summed in the order of the points, so the threads change nothing.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gfdb.clustering.partitions import (
    ITERATIONS,
    RESTARTS,
    FewPointsError,
    Partition,
    Tries,
    best_of,
    require_items,
)
from gfdb.core.columns import read_only, take_rows
from gfdb.core.executor import for_each
from gfdb.distance.metrics import STRIP_ROWS
from gfdb.kernels.arrays import Array, Flags, Floats, Ints
from gfdb.kernels.clustering import centers as kernels
from gfdb.kernels.clustering.centers import GROUPS, RUN, Bounds, Moves
from gfdb.kernels.distance.sums import SQUARED, dense_sums
from gfdb.kernels.simd import VECTOR_BYTES

TRIALS = 8  # candidates for each seed: one vector costs no more than fewer would
MOST_SPARE = 8  # seeds beyond k
SETTLED = 1e-4  # a step that moves no larger share of the points is the last
CELLS_PER_BLOCK = 1 << 20
# float32 will do if the points' sum of squares lies within these bounds, and is at most so many
# times that within the clusters.
LEAST_SQUARES, MOST_SQUARES, MOST_CONTRAST = 1e-15, 1e30, 1e8


def k_means(
    points: Floats,
    k: int,
    restarts: int = RESTARTS,
    seed: int = 0,
    iterations: int = ITERATIONS,
    label: str = "the matrix",
    core: int = SQUARED,
) -> Tries:
    """The clusters are `.best.labels`. The points must be `squarable`. ABSOLUTE gives medians."""
    require_items(label, k, len(points))
    points = read_only(points)
    exact = Cloud(points, points, np.zeros(points.shape[1]), core, label)
    narrow, squares = exact.narrowed()
    if LEAST_SQUARES < squares < MOST_SQUARES:
        try:
            tries = best_of(lambda random: narrow.fit(k, iterations, random), restarts, seed)
        except FewPointsError:
            pass  # rounding may have merged some
        else:
            within = tries.best.cost if core == SQUARED else tries.best.cost**2 / points.size
            if squares < MOST_CONTRAST * within:
                return tries
    return best_of(lambda random: exact.fit(k, iterations, random), restarts, seed)


def cluster_means(points: Floats, labels: Array, k: int) -> Floats:
    """Zeros for a cluster without points."""
    sums, labels = np.zeros((k, points.shape[1])), labels.astype(np.int32)
    kernels.add_points(read_only(points), np.arange(len(points)), labels, 1.0, sums)
    sums /= np.bincount(labels, minlength=k).clip(1)[:, None]
    return sums


def own_costs(points: Floats, centers: Floats, labels: Array, core: int = SQUARED) -> Floats:
    """Each point's cost to the centre of its cluster."""
    points, centers, labels = read_only(points), read_only(centers), labels.astype(np.int32)
    costs = np.empty(len(points))
    _by_blocks(points, lambda b: kernels.own_costs(points[b], centers, core, labels[b], costs[b]))
    return costs


def _by_blocks(points: Array, work: Callable[[slice], None]) -> None:
    step = RUN * (CELLS_PER_BLOCK // (RUN * (points.shape[1] + TRIALS)) + 1)
    if len(points) <= step:
        work(slice(0, step))
    else:
        for_each(lambda top: work(slice(top, top + step)), range(0, len(points), step))


@dataclass(frozen=True)
class Cloud:
    """The points, and the `rows` that stand for them in comparisons: counted from `origin`."""

    points: Floats
    rows: Array
    origin: Floats
    core: int
    label: str

    def narrowed(self) -> tuple[Cloud, float]:
        """With rows of float32; and their sum of squares, which may have overflowed."""
        origin = self.points[:: len(self.points) // 1000 + 1].mean(axis=0)
        rows, squares = np.empty(self.points.shape, np.float32), np.empty(len(self.points))

        def narrow(some: slice) -> None:
            with np.errstate(all="ignore"):
                np.subtract(self.points[some], origin, out=rows[some])
                squares[some] = np.einsum("ij,ij->i", rows[some], rows[some])

        _by_blocks(rows, narrow)
        return replace(self, rows=read_only(rows), origin=origin), float(squares.sum())

    @property
    def _lanes(self) -> int:
        return VECTOR_BYTES // self.rows.itemsize

    def fit(self, k: int, iterations: int, random: np.random.Generator) -> Partition:
        """Seeding tends to give one cluster two seeds and another none; spare ones mend that."""
        seeds = self.seeds(k + min(math.isqrt(k - 1) * 2, MOST_SPARE), random)
        if len(seeds) < k:
            raise FewPointsError(self.label, k, len(seeds))
        if len(seeds) > k:
            start = self.descend(self._chained(seeds), 1)
            seeds = self._merged(start.centers, np.bincount(start.labels, minlength=len(seeds)), k)
        return self.descend(self._chained(seeds), iterations)

    def seeds(self, most: int, random: np.random.Generator) -> Floats:
        """Distinct points, each the best of some that are drawn in proportion to their costs."""
        count = len(self.rows)
        runs, kept = -(-count // RUN), 0
        trials = np.zeros((runs * RUN, max(TRIALS, self._lanes)), self.rows.dtype)
        trials[:count, kept] = np.inf
        totals = np.empty_like(trials[:runs])

        def try_block(some: slice) -> None:
            own = totals[some.start // RUN :]
            kernels.try_centers(self.rows[some], panels, self.core, kept, trials[some], own)

        seeds, candidates = [], np.full(TRIALS, random.integers(count))
        while True:
            panels = self._panels(self.points[candidates])
            _by_blocks(self.rows, try_block)
            kept = int(totals[:, :TRIALS].sum(axis=0, dtype=np.float64).argmin())
            seeds.append(candidates[kept])
            if len(seeds) == most or not totals[:, kept].any():
                return self.points[seeds]
            drawn = _draw(totals[None, :, kept], random)
            candidates = RUN * drawn + _draw(trials[:, kept].reshape(runs, RUN)[drawn], random)

    def descend(self, centers: Floats, iterations: int) -> Partition:
        """Lloyd's steps from these centres. A cluster that empties gets the farthest point."""
        count, k = len(self.rows), len(centers)
        bounds, moves = self._no_bounds(k), self._moves(0 * centers)
        labels = bounds.labels
        before, sizes = np.full(count, k, np.int32), np.zeros(k + 1, np.int64)  # k is for none
        sums = np.zeros((k + 1, self.rows.shape[1]))

        def reassign(some: slice) -> None:
            kernels.reassign(self.rows[some], panels, self.core, moves, take_rows(bounds, some))

        step, is_settled = 0, False
        while step < iterations and not is_settled:
            panels = self._panels(centers)
            _by_blocks(self.rows, reassign)
            moved = np.flatnonzero(labels != before)
            came, left = (np.bincount(side[moved], minlength=k + 1) for side in (labels, before))
            sizes += came - left
            step, is_settled = step + 1, len(moved) <= SETTLED * count and bool(sizes[:k].all())
            if self.core == SQUARED:
                kernels.add_points(self.points, moved, before, -1.0, sums)
                kernels.add_points(self.points, moved, labels, 1.0, sums)
                placed = sums[:k] / sizes[:k, None].clip(1)
            else:
                placed = self._medians(labels, centers, ((came + left) * sizes)[:k] > 0)
            if not sizes[:k].all():
                self._revive(placed, labels, sizes[:k] == 0)
            before[moved] = labels[moved]
            centers, moves = placed, self._moves(placed - centers)
        if self.core == SQUARED:  # afresh, without the rounding that the moves have left
            centers = cluster_means(self.points, labels, k)
        cost = float(own_costs(self.points, centers, labels, self.core).sum())
        return Partition(labels, centers, cost, step, is_settled)

    def _panels(self, centers: Floats) -> Array:
        lanes, width = self._lanes, centers.shape[1]
        padded = np.full((-(-len(centers) // lanes) * lanes, width), np.inf, self.rows.dtype)
        padded[: len(centers)] = centers - self.origin
        return read_only(padded.reshape(-1, lanes, width).mT)

    def _merged(self, centers: Floats, sizes: Ints, k: int) -> Floats:
        """Join the two clusters that it costs least to, as Ward would, until there are k."""
        shares = 1 / sizes.clip(1)
        while len(centers) > k:
            pairs = []
            for top in range(0, len(centers), STRIP_ROWS):
                some, fixed = slice(top, top + STRIP_ROWS), read_only(centers)
                costs = dense_sums(fixed[some], fixed, self.core) / (shares[some, None] + shares)
                np.fill_diagonal(costs[:, top:], np.inf)
                row, column = divmod(int(costs.argmin()), len(centers))
                pairs.append((costs[row, column], top + row, column))
            _, one, other = min(pairs)
            pull = shares[one] / (shares[one] + shares[other])
            centers[one] += pull * (centers[other] - centers[one])
            shares[one] = pull * shares[other]
            centers, shares = np.delete(centers, other, 0), np.delete(shares, other)
        return centers

    def _chained(self, centers: Floats) -> Floats:
        """Each followed by the nearest of the rest, so that few groups are near to a point."""
        for at in range(1, len(centers) - 1 if len(centers) > self._lanes else 0):
            nearest = at + np.abs(centers[at:] - centers[at - 1]).sum(axis=1).argmin()
            centers[[at, nearest]] = centers[[nearest, at]]
        return centers

    def _groups(self, k: int) -> Ints:
        return np.arange(k) // (self._lanes * -(-k // (self._lanes * GROUPS)))

    def _no_bounds(self, k: int) -> Bounds:
        count, dtype = len(self.rows), self.rows.dtype
        lowers = np.full((count, GROUPS), np.inf, dtype)
        lowers[:, : self._groups(k)[-1] + 1] = 0
        return Bounds(np.zeros(count, np.int32), np.full(count, np.inf, dtype), lowers)

    def _moves(self, shifts: Floats) -> Moves:
        lengths = np.linalg.norm(shifts, 2 if self.core == SQUARED else 1, axis=1)
        groups, dtype = self._groups(len(shifts)), self.rows.dtype
        moves = Moves(groups, lengths.astype(dtype), np.zeros(GROUPS, dtype))
        np.maximum.at(moves.longest, groups, moves.own)
        return moves

    def _medians(self, labels: Array, centers: Floats, is_changed: Flags) -> Floats:
        medians = centers.copy()

        def place(cluster: int) -> None:
            axes = self.points[labels == cluster].T.copy()
            axes.sort()  # in vectors, and so faster than numpy's median
            medians[cluster] = (axes[:, (axes.shape[1] - 1) // 2] + axes[:, axes.shape[1] // 2]) / 2

        for_each(place, np.flatnonzero(is_changed).tolist())
        return medians

    def _revive(self, centers: Floats, labels: Array, is_empty: Flags) -> None:
        costs = own_costs(self.points, centers, labels, self.core)
        for cluster in np.flatnonzero(is_empty):
            centers[cluster] = self.points[costs.argmax()]
            everyone = np.full(len(labels), cluster)
            costs = np.minimum(costs, own_costs(self.points, centers, everyone, self.core))


def _draw(weights: Array, random: np.random.Generator) -> Array:
    """`TRIALS` places in proportion to their weights: from the one row, or one from each."""
    ends = weights.cumsum(axis=1, dtype=np.float64)
    places: Array = (ends < (1 - random.random((TRIALS, 1))) * ends[:, -1:]).sum(axis=1)
    return places
