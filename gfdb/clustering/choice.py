"""How many clusters there are: the elbow, the silhouette, the gap (Tibshirani et al. 2001),
stability and the BIC."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple, get_args

import numpy as np
import pyarrow as pa

from gfdb.clustering.agreement import Crossed
from gfdb.clustering.gaussian_mixtures import criteria, fit_gaussians
from gfdb.clustering.kmeans import MeansMetric, coordinates
from gfdb.clustering.kmedoids import Strips
from gfdb.clustering.lloyd import cluster_means, k_means, own_costs
from gfdb.clustering.partitions import (
    ITERATIONS,
    RESTARTS,
    FewPointsError,
    Partition,
    Restarts,
    Tries,
    new_seed,
)
from gfdb.clustering.silhouettes import among, silhouettes
from gfdb.core.columns import from_floats, from_numbers, read_only
from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError, log
from gfdb.core.executor import parallel_map
from gfdb.core.libraries import library_threads
from gfdb.core.matrices import By, Columns, Matrix, Rows
from gfdb.core.parameters import Rounds, Seed, Within
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.distance.metrics import RECIPES, Points
from gfdb.distance.points import DistancesOrPoints, Metric
from gfdb.kernels.arrays import Array, Floats, Ints
from gfdb.ordination.coordinates import load_items
from gfdb.ordination.spaces import Space, space_of

SUBSET = 0.8  # the share of the items that a replicate of stability has
FLAT = 1e-9  # of the longest principal axis: a shorter one is rounding
DIGITS = 9  # of stability: values that agree in so many are equal


class Choice(NamedTuple):
    scores: Table
    choices: Table


class Items(NamedTuple):
    """Items to cluster; with `points` if the metric is that of some Euclidean rows."""

    space: Space
    points: Floats | None = None

    @classmethod
    def of(cls, points: Floats, metric: str) -> Items:
        rows = Points(read_only(points), points.sum(axis=1), RECIPES[metric])
        return cls(Space(len(points), rows.between), rows.rows)

    def draw(self, count: int, random: np.random.Generator) -> tuple[Ints, Items]:
        chosen = np.sort(random.choice(self.space.size, count, replace=False))
        points = None if self.points is None else self.points[chosen]
        return chosen, Items(among(self.space, chosen), points)


@operation()
def choose_clusters(
    points: DistancesOrPoints,
    *,
    max_k: Annotated[int, Within(2)] = 10,
    method: Literal["kmeans", "kmedoids", "gaussian_mixture"] | None = None,
    metric: Metric = "euclidean",
    replicates: Rounds = 10,
    restarts: Restarts = RESTARTS,
    max_items: Annotated[int, Within(3)] = 5000,
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
    seed: Seed = 0,
) -> Choice:
    """Cluster with each k from 1 up, and score each, to show how many clusters there are.

    `scores` has each `k` with its `inertia`; the `elbow`, how far the inertia lies below the line
    from the first k to the last; the mean `silhouette`; the `gap` in log inertia to points spread
    evenly, and its `gap_error`; the `stability`, the mean adjusted Rand index with the clusters of
    80% of the items; and a mixture's `bic`. `choices` has the `k` that each `criterion` picks.

    Args:
        points: A matrix, an embedding or distances. Only a metric that `kmeans` takes has a gap.
        max_k: The most clusters to try.
        method: By default `kmeans` where it can be used, and else `kmedoids`.
        replicates: How many even spreads and subsets to cluster; few, since each is clustered with
            every k.
        max_items: With more items, silhouette, gap and stability are of a sample of this size.
        seed: Seeds the starts and the replicates.

    Example:
        choose_clusters(points, max_k=4, replicates=2, restarts=1)
    """
    loaded = load_items(points, by, rows, columns)
    if isinstance(loaded, Matrix) and metric in get_args(MeansMetric):
        items = Items.of(coordinates(loaded, metric), metric)
    elif method in (None, "kmedoids"):
        items, method = Items(space_of(loaded, metric)), "kmedoids"
    else:
        metrics = ", ".join(get_args(MeansMetric))
        raise OptionError(f"{method} needs points, and a metric among {metrics}. Use kmedoids.")
    sweep = Sweep(method or "kmeans", restarts, seed, loaded.label)
    fits = sweep.fits(items, max_k)
    if len(fits) < max_k:
        log.info(f"{loaded.label} has distinct points for only {len(fits):,} clusters.")
    count, inertia = len(fits), sweep.inertias(items, fits)
    sample, sampled = items, fits
    if items.space.size > max_items:
        sample = items.draw(max_items, np.random.default_rng(seed))[1]
        sampled = sweep.fits(sample, count)

    gap, gap_error = _gaps(sweep, sample, sampled, metric, replicates)
    scores = {
        "inertia": inertia,
        "elbow": _elbows(inertia, max_k),
        "silhouette": silhouettes(sample.space, [fit.labels for fit in sampled])[0].mean(axis=1),
        "gap": gap,
        "gap_error": gap_error,
        "stability": _stabilities(sweep, sample, sampled, replicates),
        "bic": sweep.bics(items, fits),
    }
    scores = {name: _padded(values, count) for name, values in scores.items()}
    numbers = {name: from_floats(values) for name, values in scores.items()}
    return Choice(
        Table.of({"k": from_numbers(np.arange(1, count + 1))} | numbers), _choices(scores)
    )


@dataclass(frozen=True)
class Sweep:
    """One method, with each k in turn."""

    method: str
    restarts: int
    seed: int
    label: str

    def fits(self, items: Items, most: int) -> list[Partition]:
        """For k from 1, as long as there are distinct points enough."""
        fit, fits = self._fitter(items), []
        with contextlib.suppress(FewPointsError):
            for k in range(1, most + 1):
                fits.append(fit(k).best)
        return fits

    def _fitter(self, items: Items) -> Callable[[int], Tries]:
        points, restarts, seed = items.points, self.restarts, self.seed
        if self.method == "kmedoids" or points is None:
            strips = Strips.of(items.space, self.label)
            return lambda k: strips.k_medoids(k, restarts, seed)
        if self.method == "gaussian_mixture":
            return lambda k: fit_gaussians(
                points, k, "full", restarts, seed, ITERATIONS, self.label
            )
        return lambda k: k_means(points, k, restarts, seed)

    def inertias(self, items: Items, fits: list[Partition]) -> Floats:
        if self.method != "gaussian_mixture" or (points := items.points) is None:
            return np.array([fit.cost for fit in fits])
        return np.array([_squares(points, fit.labels) for fit in fits])

    def bics(self, items: Items, fits: list[Partition]) -> Floats:
        if self.method != "gaussian_mixture" or items.points is None:
            return np.empty(0)
        costs, ks = np.array([fit.cost for fit in fits]), np.arange(1, len(fits) + 1)
        return criteria(costs, items.points.shape, ks, "full")["bic"]


def _squares(points: Floats, labels: Array) -> float:
    return float(own_costs(points, cluster_means(points, labels, labels.max() + 1), labels).sum())


def _elbows(inertia: Floats, max_k: int) -> Floats:
    """Where the distinct points run out before `max_k`, the inertia would stay as it is."""
    if max_k < 3:
        return np.empty(0)
    line = np.interp(np.arange(len(inertia)), [0, max_k - 1], inertia[[0, -1]])
    elbows: Floats = (line - inertia) / (np.ptp(inertia) or 1)
    return elbows


def _padded(values: Floats, count: int) -> Floats:
    return np.pad(values, (0, count - len(values)), constant_values=np.nan)


def _gaps(
    sweep: Sweep, items: Items, fits: list[Partition], metric: str, replicates: int
) -> tuple[Floats, Floats]:
    """Against points spread evenly in the box that holds the items, along their principal axes."""
    if items.points is None or len(fits) < 2:
        return np.empty(0), np.empty(0)
    with library_threads(1):
        left, sizes, _ = np.linalg.svd(items.points - items.points.mean(0), full_matrices=False)
    sides = (np.ptp(left, axis=0) * sizes)[sizes > FLAT * sizes[0]]

    def by_chance(replicate: int) -> Floats:
        random = np.random.default_rng([sweep.seed, replicate, 1])
        spread = Items.of(random.random((len(left), len(sides))) * sides, metric)
        return sweep.inertias(spread, sweep.fits(spread, len(fits)))

    with np.errstate(all="ignore"):
        logarithms = np.log(_replicated(by_chance, replicates))
        gaps = logarithms.mean(axis=0) - np.log(sweep.inertias(items, fits))
        return gaps, logarithms.std(axis=0) * np.sqrt(1 + 1 / replicates)


def _stabilities(sweep: Sweep, items: Items, fits: list[Partition], replicates: int) -> Floats:
    def agreements(replicate: int) -> Floats:
        random = np.random.default_rng([sweep.seed, replicate, 2])
        chosen, subset = items.draw(math.ceil(SUBSET * items.space.size), random)
        again = replace(sweep, seed=new_seed(random)).fits(subset, len(fits))
        pairs = zip(fits, again, strict=False)
        indices = [Crossed.of(a.labels[chosen], b.labels).adjusted_rand() for a, b in pairs]
        return _padded(np.array([np.nan, *indices[1:]]), len(fits))

    means: Floats = _replicated(agreements, replicates).mean(axis=0)
    return means


def _replicated(work: Callable[[int], Floats], replicates: int) -> Floats:
    with library_threads(1):
        return np.array(list(parallel_map(work, range(replicates))))


def _choices(scores: dict[str, Floats]) -> Table:
    """The gap picks the first k that the next does not beat by its error; stability the last of
    its best, since merged clusters can be stable too."""
    gap, stability = scores["gap"], scores["stability"].round(DIGITS)
    is_beaten = np.append(gap[:-1] < (gap - scores["gap_error"])[1:], False)
    merits = {
        "elbow": scores["elbow"],
        "silhouette": scores["silhouette"],
        "gap": np.where(np.isnan(gap), np.nan, ~is_beaten),
        "stability": stability + np.linspace(0, 0.1 ** (DIGITS + 1), len(stability)),
        "bic": -scores["bic"],
    }
    picks = {name: np.nanargmax(one) + 1 for name, one in merits.items() if not np.isnan(one).all()}
    ks = from_numbers(np.array(list(picks.values()), np.int64))
    return Table.of({"criterion": pa.array(list(picks), TEXT), "k": ks})
