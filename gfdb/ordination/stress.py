"""Maps that minimise stress: metric, non-metric (Kruskal 1964) and Sammon's (1969)."""

from dataclasses import replace
from typing import Annotated, Literal, NamedTuple

import numpy as np

from gfdb.core.columns import read_only
from gfdb.core.declaration import operation
from gfdb.core.executor import parallel_map, thread_count
from gfdb.core.libraries import library_threads
from gfdb.core.matrices import By, Columns, Matrix, Rows, embedding_table
from gfdb.core.memory import empty
from gfdb.core.pairs import Distances, row_starts
from gfdb.core.parameters import About, Rounds, Seed
from gfdb.core.table import Table
from gfdb.distance.points import DistancesOrPoints, Metric, measured
from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.ordination.axes import Components, Iterations, axes_within, numbers_table
from gfdb.ordination.coordinates import (
    classical_scaling,
    load_items,
    names_of,
    require_squares,
)
from gfdb.ordination.principal import about_principal_axes

Restarts = Annotated[
    Rounds, About("How many starts to try: principal coordinates, then jolted copies.")
]

PAIRS_PER_BLOCK = 1 << 20
SAME = 1e-9  # of the largest distance: items this near are one point
NUDGE, JOLT = 1e-9, 0.3  # of the mean distance: to part items that start together, and to restart
TOLERANCE = 1e-8  # a step that lowers the stress by a smaller share is the last
SQUARES = {"metric": 2, "sammon": 3.5, "nonmetric": 3}  # the memory that each needs


class Scaling(NamedTuple):
    scores: Table
    fit: Table


class Found(NamedTuple):
    stress: float
    iterations: int
    points: Floats


@operation()
def mds(
    distances: DistancesOrPoints,
    *,
    components: Components = 2,
    method: Literal["metric", "nonmetric"] = "metric",
    metric: Metric = "euclidean",
    iterations: Iterations = 500,
    restarts: Restarts = 4,
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
    seed: Seed = 0,
) -> Scaling:
    """Place items so that their distances are kept, by multidimensional scaling.

    `fit` has the `stress`, from 0 for a perfect map to 1; the `iterations` taken; and whether the
    search `converged`.

    Args:
        distances: A distances table, or a matrix whose items to measure.
        method: `metric` keeps the distances themselves, and `nonmetric` only their order.
        seed: Seeds the restarts.

    Example:
        mds(points, method='nonmetric', restarts=1)
    """
    items = load_items(distances, by, rows, columns)
    return _scaling(items, metric, method, components, iterations, restarts, seed)


@operation()
def sammon(
    distances: DistancesOrPoints,
    *,
    components: Components = 2,
    metric: Metric = "euclidean",
    iterations: Iterations = 500,
    restarts: Restarts = 4,
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
    seed: Seed = 0,
) -> Scaling:
    """Place items so that their distances are kept, the short ones above all: Sammon's mapping.

    `fit` is as for `mds`, with Sammon's stress.

    Args:
        distances: A distances table, or a matrix whose items to measure.
        seed: Seeds the restarts.

    Example:
        sammon(counts, restarts=1)
    """
    items = load_items(distances, by, rows, columns)
    return _scaling(items, metric, "sammon", components, iterations, restarts, seed)


def _scaling(
    items: Matrix | Distances,
    metric: str,
    method: str,
    components: int,
    iterations: int,
    restarts: int,
    seed: int,
) -> Scaling:
    names = names_of(items)
    count = axes_within(components, len(names) - 1, items.label)
    extra = 3 * min(restarts, thread_count()) * (method == "nonmetric")
    require_squares(len(names), count, SQUARES[method] + extra, f"{method} scaling")
    distances = measured(items, metric)
    best = Found(0.0, 0, np.zeros((len(names), count)))
    if unit := distances.condensed.max():
        with library_threads(1):
            search = _Search(distances, unit, method, count, iterations)
            starts = (np.random.default_rng([seed, turn]) for turn in range(restarts))
            jolts = zip([NUDGE] + [JOLT] * (restarts - 1), starts, strict=True)
            tries = (parallel_map if restarts > 1 else map)(lambda one: search.run(*one), jolts)
            best = min(tries, key=lambda found: found.stress)
            best = best._replace(points=about_principal_axes(best.points) * unit)
    stress = best.stress if method == "sammon" else np.sqrt(best.stress)
    converged = best.iterations < iterations
    fit = numbers_table(stress=stress, iterations=best.iterations, converged=converged)
    return Scaling(embedding_table(names, best.points), fit)


class _Search:
    """L-BFGS on the stress, with one point for each group of items that have no distance."""

    def __init__(
        self, distances: Distances, unit: float, method: str, components: int, iterations: int
    ) -> None:
        from gfdb.kernels.ordination.stress import PADDING

        self.count, self.method, self.iterations = len(distances.names), method, iterations
        self.padded = np.pad(distances.condensed / unit, (0, PADDING))
        self.targets = self.padded[:-PADDING]
        self.targets[self.targets <= SAME] = 0
        firsts, self.groups = np.unique(_first_alike(self.targets, self.count), return_inverse=True)
        scaled = replace(distances, condensed=self.targets)
        self.start = classical_scaling(scaled, components).scores[firsts]
        self.is_relative = method == "sammon"
        self.total = float(self.targets.sum() if self.is_relative else self.targets @ self.targets)
        self.order = _Order(self.targets) if method == "nonmetric" else None
        self.root = self._curvature_root(scaled, firsts) if self.is_relative else None

    def _curvature_root(self, distances: Distances, firsts: Ints) -> Floats:
        """Near pairs make Sammon's stress stiff; in the basis of this Cholesky factor it is not."""
        from scipy.linalg import cholesky

        weights = distances.square()
        if len(firsts) < self.count:
            weights = weights[np.ix_(firsts, firsts)]
        np.divide(-1, weights, out=weights, where=weights > 0)
        np.fill_diagonal(weights, -weights.sum(axis=1))
        weights += 1  # the whole map may shift freely
        root: Floats = cholesky(weights.T, overwrite_a=True, check_finite=False)
        return root

    def run(self, jolt: float, random: np.random.Generator) -> Found:
        from scipy.linalg import solve_triangular
        from scipy.optimize import minimize

        def through_root(values: Floats, way: str) -> Floats:
            values = values.reshape(self.start.shape)
            if self.root is not None:
                values = solve_triangular(self.root, values, way, check_finite=False)
            return values

        def cost(free: Floats) -> tuple[float, Floats]:
            stress, gradient = self.stress(through_root(free, "N")[self.groups])
            grouped: Array = np.column_stack(
                [np.bincount(self.groups, axis) for axis in gradient.T]
            )
            # The logarithm makes the tolerance relative, however small the stress is.
            stress += SAME**2
            return np.log(stress), through_root(grouped, "T").ravel() / stress

        start = self.start + random.normal(0, jolt * self.targets.mean(), self.start.shape)
        start = start if self.root is None else self.root @ start
        limits = {"maxiter": self.iterations, "ftol": TOLERANCE, "gtol": 0}
        found = minimize(cost, start.ravel(), method="L-BFGS-B", jac=True, options=limits)
        points = through_root(found.x, "N")[self.groups]
        stress = self.stress(points)[0]
        if self.order:  # whose stress leaves the size free
            points *= np.sqrt(self.total / (self.count * self.count * points.var(axis=0).sum()))
        return Found(stress, found.nit, points)

    def stress(self, points: Floats) -> tuple[float, Floats]:
        if self.order is None:
            raw, gradient = _raw_stress(points, self.padded, self.is_relative)
            return raw / self.total, gradient / self.total
        raw, gradient = _raw_stress(points, self.order.disparities(points), False)
        offsets = points - points.mean(axis=0)
        total = self.count * float(np.vdot(offsets, offsets))  # the sum of the squared distances
        if not total:  # a step that has gathered all points in one is as bad as any can be
            return 1.0, np.zeros_like(points)
        return raw / total, (gradient - raw / total * 2 * self.count * offsets) / total


def _first_alike(targets: Floats, count: int) -> Ints:
    firsts, starts = np.arange(count), row_starts(count)
    for item in range(0 if targets.all() else count - 1):
        later = firsts[item + 1 :]
        later[targets[starts[item] : starts[item + 1]] == 0] = firsts[item]
    return firsts


def _raw_stress(points: Floats, padded: Floats, is_relative: bool) -> tuple[float, Floats]:
    from gfdb.kernels.ordination.stress import PADDING, add_stress

    count, step = len(points), max(PAIRS_PER_BLOCK // len(points), 1)
    axes = np.zeros((points.shape[1], count + PADDING))
    axes[:, :count] = points.T
    axes, targets = read_only(axes), read_only(padded)

    def of_block(first: int) -> tuple[float, Floats]:
        gradient, last = np.zeros(axes.shape), min(first + step, count)
        return add_stress(axes, targets, is_relative, first, last, gradient), gradient

    stress, gradient = 0.0, np.zeros(axes.shape)
    for part, slopes in (parallel_map if step < count else map)(of_block, range(0, count, step)):
        stress, gradient = stress + part, gradient + slopes
    return stress, 2 * gradient[:, :count].T


class _Order:
    """The order of the pairs' distances. Pairs that tie may come in any order."""

    def __init__(self, targets: Floats) -> None:
        self.pairs = np.argsort(targets)
        is_new = np.diff(targets[self.pairs], prepend=-1, append=2) > SAME**1.5
        self.bounds = np.flatnonzero(is_new)
        sizes = np.diff(self.bounds)
        starts, sizes = self.bounds[:-1][sizes > 1], sizes[sizes > 1]
        self.ties = [starts[sizes == size, None] + np.arange(size) for size in np.unique(sizes)]

    def disparities(self, points: Floats) -> Floats:
        """The nearest numbers to a map's distances that keep the order; padded.

        Pooling changes only the lowest and the highest values of a tie, so that sorting them is
        enough: which pair has which need not be followed.
        """
        from scipy.spatial.distance import pdist

        from gfdb.kernels.ordination.stress import PADDING, clip_to_ranks, make_rising

        count = len(self.pairs)
        padded = empty(count + PADDING, np.float64)
        mapped, padded[count:] = pdist(points, out=padded[:count]), 0
        fitted, *room = empty(3 * count, np.float64).reshape(3, count)
        mapped.take(self.pairs, out=fitted, mode="clip")
        for places in self.ties:
            fitted[places] = np.sort(fitted[places])
        make_rising(fitted, *room)
        clip_to_ranks(mapped, self.pairs, self.bounds, fitted)
        return padded
