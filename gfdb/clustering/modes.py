"""Mean shift (Comaniciu and Meer 2002): clusters around the peaks of the density."""

from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np

from gfdb.clustering.kmeans import coordinates
from gfdb.clustering.partitions import ITERATIONS, centers_table
from gfdb.core.clusters import clusters_table, size_order
from gfdb.core.columns import read_only
from gfdb.core.declaration import operation
from gfdb.core.errors import log
from gfdb.core.executor import parallel_map
from gfdb.core.libraries import library_threads
from gfdb.core.matrices import By, Columns, MatrixTable, Rows, load_matrix
from gfdb.core.parameters import Seed, Within
from gfdb.core.table import Table
from gfdb.distance.metrics import STRIP_ROWS
from gfdb.kernels.arrays import Array, Floats
from gfdb.kernels.distance.sums import SQUARED, dense_sums
from gfdb.ordination.axes import Iterations, numbers_table

MOST_STARTS = 1000  # and then the points that none of those has in its window
WINDOW_SHARE = 0.3  # of the points, in a window of the default bandwidth
FAR = 10  # times the median radius: no outlier counts for more in the default bandwidth
STILL = 1e-3  # of the bandwidth: a shorter step is the last
BLOCK_COLUMNS = 512


class Modes(NamedTuple):
    clusters: Table
    centers: Table
    fit: Table


@operation()
def mean_shift(
    points: MatrixTable,
    *,
    bandwidth: Annotated[float, Within(0)] | None = None,
    iterations: Iterations = ITERATIONS,
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
    seed: Seed = 0,
) -> Modes:
    """Find the peaks of the items' density, and give each item to the nearest.

    A window moves to the mean of the items in it until it rests. Of peaks within a bandwidth of
    each other, the highest is kept. `centers` has each `cluster`'s peak, as the `value` of each
    `feature`, and `fit` the `bandwidth` and the number of `clusters`.

    Args:
        points: A matrix or an embedding.
        bandwidth: The window's radius. By default, the mean radius around an item that holds 30%
            of them, which suits up to three or four clusters.
        seed: Chooses where windows start, if there are over 1,000 items.

    Example:
        mean_shift(points)
    """
    matrix = load_matrix(points, rows, columns).by(by).at_least(1)
    cloud = read_only(coordinates(matrix))
    starts = cloud[np.random.default_rng(seed).permutation(len(cloud))[:MOST_STARTS]]
    if bandwidth is None:
        rank = max(int(WINDOW_SHARE * len(cloud)) - 1, min(len(cloud) - 1, 1))
        radii = _by_rows(starts, cloud, lambda block: np.partition(block, rank)[:, rank] ** 0.5)
        bandwidth = float(np.minimum(radii, FAR * np.median(radii) or np.inf).mean())
    is_far = _by_rows(cloud, starts, lambda block: block.min(axis=1) > bandwidth**2)
    with library_threads(1):
        peaks = _climbed(np.vstack([starts, cloud[is_far]]), cloud, bandwidth, iterations)
    peaks = _highest(peaks, bandwidth)
    labels = _by_rows(cloud, peaks, lambda block: block.argmin(axis=1))
    order = size_order(labels)
    return Modes(
        clusters_table(matrix.items, labels),
        centers_table(matrix.features, by, order, value=peaks),
        numbers_table(bandwidth=bandwidth, clusters=len(order)),
    )


def _squares(some: Floats, others: Floats) -> Floats:
    return dense_sums(read_only(some), read_only(others), SQUARED)


def _strips(rows: Floats, size: int = STRIP_ROWS) -> list[Floats]:
    return [rows[top : top + size] for top in range(0, len(rows), size)]


def _by_rows(some: Floats, others: Floats, reduce: Callable[[Floats], Array]) -> Array:
    """A number for each of some points, from its squared distances to the others."""
    strips = _strips(some, STRIP_ROWS * STRIP_ROWS**2 // (len(others) + 4 * STRIP_ROWS) + 1)
    return np.concatenate([*parallel_map(lambda strip: reduce(_squares(strip, others)), strips)])


def _climbed(windows: Floats, cloud: Floats, bandwidth: float, iterations: int) -> Floats:
    """Where the windows come to rest, the fullest first."""
    blocks = _strips(np.column_stack([cloud, np.ones(len(cloud))]), BLOCK_COLUMNS)

    def shifted(some: Floats) -> Floats:
        """Each window's mean, and then how many points it holds."""
        sums = np.zeros((len(some), cloud.shape[1] + 1))
        for points, counted in zip(_strips(cloud, BLOCK_COLUMNS), blocks, strict=True):
            if (is_in := _squares(some, points) <= bandwidth**2).any():
                sums += is_in.astype(np.float64) @ counted
        counts = sums[:, -1:]
        return np.hstack([np.divide(sums[:, :-1], counts, some.copy(), where=counts > 0), counts])

    rested = []
    for left in reversed(range(iterations)):
        windows = np.unique(windows, axis=0)  # those that hold the same points have met
        moved = np.vstack([*parallel_map(shifted, _strips(windows))])
        is_moving = np.linalg.norm(moved[:, :-1] - windows, axis=1) > STILL * bandwidth
        rested.append(moved[~is_moving] if left else moved)
        if not len(windows := moved[is_moving, :-1]):
            break
    else:
        log.warning(f"some windows still moved at step {iterations:,}, the last.")
    peaks = np.unique(np.roll(np.vstack(rested), 1, axis=1), axis=0)
    return peaks[::-1, 1:]


def _highest(peaks: Floats, bandwidth: float) -> Floats:
    """The peaks that have no earlier kept one within the bandwidth."""
    is_kept = np.ones(len(peaks), np.bool_)
    for top in range(0, len(peaks), STRIP_ROWS):
        is_apart = _squares(peaks[top : top + STRIP_ROWS], peaks[top:]) > bandwidth**2
        for peak, row in enumerate(is_apart, top):
            if is_kept[peak]:
                is_kept[peak + 1 :] &= row[peak + 1 - top :]
    return peaks[is_kept]
