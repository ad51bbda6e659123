"""The Wilcoxon rank-sum test of every feature at once, with R's choice of p-value."""

import functools
import itertools

import numpy as np

from gfdb.core.columns import offsets_of, read_only
from gfdb.core.executor import for_each
from gfdb.core.sparse import shares
from gfdb.kernels.arrays import Floats, Ints
from gfdb.kernels.expression.ranks import gather_columns, sum_ranks
from gfdb.kernels.sparse import SparseRows

LEAST_FOR_NORMAL = 50  # items in a group; below it, p-values without ties are exact
PIECES_PER_THREAD = 12  # each piece searches every row, and larger ones would miss the cache


def rank_sums(
    rows: SparseRows, classes: Ints, sizes: Ints, detected: Ints
) -> tuple[Floats, Floats]:
    """Each class's sum of ranks for each feature, and each feature's correction for ties.

    `sizes` and `detected`, classes by features, count the known values and those that are not 0.
    """
    counts, zeros = detected.sum(axis=0), read_only((sizes - detected).T)
    sums, ties = np.zeros(zeros.shape), np.zeros(len(counts))

    def rank(piece: slice) -> None:
        starts = offsets_of(counts[piece])
        values, owners = np.empty(starts[-1]), np.empty(starts[-1], np.int32)
        gather_columns(rows, read_only(classes), piece.start, starts, values, owners)
        order = _order_within(values, starts)
        sum_ranks(starts, values, owners, order, zeros[piece], sums[piece], ties[piece])

    for_each(rank, shares(counts, PIECES_PER_THREAD))
    return sums.T, ties


def _order_within(values: Floats, starts: Ints) -> Ints:
    """numpy sorts with vector instructions. Short columns of one length go together."""
    order, sizes = np.zeros(len(values), np.int64), np.diff(starts)
    is_short = sizes < LEAST_FOR_NORMAL * 4
    for size in np.unique(sizes[is_short & (sizes > 1)]):
        cells = starts[:-1][sizes == size, None] + np.arange(size)
        order[cells] = values[cells].argsort(axis=1)
    for start, stop in itertools.compress(itertools.pairwise(starts.tolist()), ~is_short):
        order[start:stop] = values[start:stop].argsort()
    return order


def wilcoxon(
    sums: Floats, ties: Floats, own: Floats, other: Floats
) -> tuple[Floats, Floats, Floats]:
    """z, the area under the ROC curve, and the two-sided p-value, for groups of these sizes."""
    from scipy.special import ndtr

    wins, pairs, count = sums - own * (own + 1) / 2, own * other, own + other
    variances = pairs / 12 * (count**3 - count - ties) / (count * (count - 1))
    spreads = np.sqrt(np.where(ties < (count**3 - count) * (1 - 1e-12), variances, np.nan))
    excess = wins - pairs / 2
    p_values = 2 * ndtr(-np.maximum(np.abs(excess) - 0.5, 0) / np.where(pairs, spreads, np.nan))
    is_exact = (ties == 0) & (np.maximum(own, other) < LEAST_FOR_NORMAL) & (pairs > 0)
    for sizes in np.unique(np.c_[own, other][is_exact].astype(np.int64), axis=0).tolist():
        these = is_exact & (own == sizes[0]) & (other == sizes[1])
        fewer = np.minimum(wins, pairs - wins)[these].astype(np.int64)
        p_values[these] = np.minimum(2 * _chances_up_to(*sizes)[fewer], 1)
    return excess / spreads, wins / pairs, p_values


@functools.lru_cache
def _chances_up_to(own: int, other: int) -> Floats:
    """Of each number of wins. Their counts are the coefficients of a Gaussian binomial."""
    ways = np.zeros(own * other + 1, object)  # exact integers, since the terms cancel
    ways[0] = 1
    for step in range(1, own + 1):
        ways[other + step :] = ways[other + step :] - ways[: -(other + step)]
        for first in range(step):
            ways[first::step] = ways[first::step].cumsum()
    chances: Floats = (ways.cumsum() / ways.sum()).astype(np.float64)
    return chances
