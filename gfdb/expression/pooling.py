"""Size factors of cells from those of pools of cells (Lun, Bach and Marioni 2016), as in scran.

Cells stand in a ring by library size, and each run of them is a pool, whose sum has few zeros. A
pool's factor is the sum of its cells' factors; least squares over all pools gives those.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.errors import TableError, log
from gfdb.core.executor import parallel_map
from gfdb.core.labels import Classes
from gfdb.core.matrices import Matrix
from gfdb.core.names import shown_names
from gfdb.kernels.arrays import Floats, Ints

# scran's defaults:
POOL_SIZES = np.arange(21, 102, 5)
MOST_CELLS_PER_RING = 3000
LIBRARY_SIZE_WEIGHT = 1e-6  # of the equations that make the system solvable
LEAST_UMI_MEAN, LEAST_READ_MEAN, LEAST_READ_LIBRARY = 0.1, 1, 100_000

POOLS_PER_BLOCK = 64


class _Ring(NamedTuple):
    factors: Floats
    profile: Floats  # the average cell, in counts


def pooled_factors(counts: Matrix, sizes: Floats, clusters: Classes | None) -> Floats:
    """Their mean is 1. Cells without a cluster are pooled with each other."""
    least_mean = LEAST_READ_MEAN if np.median(sizes) >= LEAST_READ_LIBRARY else LEAST_UMI_MEAN
    groups = _groups(clusters.codes if clusters else np.zeros(len(sizes), np.int64))
    for cells in groups:
        if len(cells) < POOL_SIZES[0]:
            where = " in each cluster" if clusters else ""
            raise TableError(
                f"pooling needs {POOL_SIZES[0]} samples or more{where}, and there are only "
                f"{shown_names(counts.items.take(cells))}. Use tmm, deseq or library_size."
            )
    rings = [_solve(counts.take(cells), sizes[cells], least_mean) for cells in groups]
    reference = max((ring.profile for ring in rings), key=np.count_nonzero)
    factors = np.empty(len(sizes))
    for cells, ring in zip(groups, rings, strict=True):
        factors[cells] = ring.factors * _depth(ring.profile, reference, least_mean)
    centered: Floats = factors / factors.mean()
    return centered


def _groups(codes: Ints) -> list[Ints]:
    """The cells of each ring. A large cluster is dealt out to several."""
    groups = []
    for code in np.unique(codes):
        cells = np.flatnonzero(codes == code)
        rings = -(-len(cells) // MOST_CELLS_PER_RING)
        groups += [cells[first::rings] for first in range(rings)]
    return groups


def _solve(counts: Matrix, sizes: Floats, least_mean: float) -> _Ring:
    shares = counts.sparse().copy()
    shares.data /= np.repeat(sizes, np.diff(shares.indptr))
    profile = shares.sum(axis=0) / len(sizes) * sizes.mean()
    if not (is_used := profile >= least_mean).any():
        raise TableError(f"{counts.label}: no feature has a mean count of {least_mean} to pool.")
    by_size = np.argsort(sizes, kind="stable")
    ring = np.concatenate([by_size[::2], by_size[1::2][::-1]])
    pools = POOL_SIZES[len(ring) >= POOL_SIZES]
    medians = _pool_medians(shares[:, is_used], profile[is_used], ring, pools)
    # Every equation is a rotation of another, so the Fourier transform solves the system.
    windows = np.fft.rfft(np.arange(len(ring)) < pools[:, None])
    sums = (windows * np.fft.rfft(medians)).sum(axis=0)
    sums[0] += LIBRARY_SIZE_WEIGHT * len(ring) / profile.sum()
    gains = (np.abs(windows) ** 2).sum(axis=0) + LIBRARY_SIZE_WEIGHT
    ratios = np.empty(len(ring))
    ratios[ring] = np.fft.irfft(sums / gains, len(ring))
    return _Ring(_positive(ratios, counts) * sizes, profile)


def _pool_medians(shares: Floats, profile: Floats, ring: Ints, pools: Ints) -> Floats:
    """Pool sizes by first cells: the median ratio of each pool's sum to the average cell."""
    middle, is_odd = divmod(len(profile), 2)

    def of_block(start: int) -> Floats:
        count = min(POOLS_PER_BLOCK, len(ring) - start)
        cells = ring.take(np.arange(start - 1, start + count + pools[-1]), mode="wrap")
        sums = np.cumsum(shares[cells].toarray() / profile, axis=0)  # type: ignore[attr-defined]
        medians = np.empty((len(pools), count))
        for own, size in zip(medians, pools, strict=True):
            ratios = sums[size : size + count] - sums[:count]
            ratios.partition(middle, axis=1)
            upper = ratios[:, middle]
            own[:] = upper if is_odd else (upper + ratios[:, :middle].max(axis=1)) / 2
        return medians

    return np.hstack(list(parallel_map(of_block, range(0, len(ring), POOLS_PER_BLOCK))))


def _positive(ratios: Floats, counts: Matrix) -> Floats:
    """Cells with very few counts can come out at zero or below."""
    if (is_unfit := ratios <= 0).any():
        names = shown_names(counts.items.filter(pa.array(is_unfit)))
        log.warning(f"pooling gave no positive factor for {names}, so their totals are used.")
    return np.where(is_unfit, np.median(ratios[~is_unfit]), ratios)


def _depth(profile: Floats, reference: Floats, least_mean: float) -> float:
    """How much deeper one ring's average cell is than another's."""
    total, other_total = profile.sum(), reference.sum()
    is_used = (profile / total + reference / other_total) * (total + other_total) / 4 >= least_mean
    with np.errstate(divide="ignore"):
        median = np.median(profile[is_used] / reference[is_used]) if is_used.any() else 0
    return float(median if 0 < median < np.inf else total / other_total)
