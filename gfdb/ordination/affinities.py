"""Weights that fall with a neighbour's distance, at a rate that is fitted to each item."""

from collections.abc import Callable

import numpy as np

from gfdb.core.executor import for_each
from gfdb.kernels.arrays import Array, Floats

CELLS_PER_TASK = 1 << 16
# Times the mean distance, the rate is sought this many powers of two to either side of 2**4.
OCTAVES, HALVINGS = 16, 18
STEEPEST = 40  # of exponents, so that every weight is positive, and so is its square


def memberships(distances: Floats) -> Array:
    """UMAP's: 1 up to the nearest item that is not a repeat, and in sum log2 of their number."""

    def excess(some: Floats) -> Floats:
        gaps: Floats = some - some.min(axis=0, where=some > 0, initial=np.inf)
        return gaps.clip(0)

    total = np.log2(distances.shape[1] + 1)  # the item itself counts as a neighbour
    return _decaying(distances, excess, lambda weights, _: weights.sum(axis=0) > total)


def probabilities(distances: Floats, perplexity: float) -> Array:
    """t-SNE's: Gaussian, in sum 1, and with the entropy of `perplexity` equal chances."""

    def excess(some: Floats) -> Floats:
        squares: Floats = np.square(some / np.where(some[-1] > 0, some[-1], 1))
        return squares - squares[:1]

    def is_too_even(weights: Array, exponents: Array) -> Array:
        totals = weights.sum(axis=0)
        entropies: Array = np.log(totals) - (weights * exponents).sum(axis=0) / totals
        return entropies > float(np.log(perplexity))

    weights = _decaying(distances, excess, is_too_even)
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def _decaying(
    distances: Floats,
    excess: Callable[[Floats], Floats],
    is_too_even: Callable[[Array, Array], Array],
) -> Array:
    """`exp(-rate * excess)` in float32, by bisection. The functions get an item in each column."""
    result = np.empty(distances.shape, np.float32)
    step = CELLS_PER_TASK // distances.shape[1] + 1

    def fit(top: int) -> None:
        gaps = excess(np.ascontiguousarray(distances[top : top + step].T))
        means = gaps.mean(axis=0)
        slopes = (gaps / np.where(means > 0, -means, -1)).astype(np.float32)
        powers, exponents = np.full(len(means), 4, np.float32), np.empty_like(slopes)
        for halving in range(1, HALVINGS + 1):
            np.maximum(slopes * np.exp2(powers), -STEEPEST, out=exponents)
            weights, change = np.exp(exponents), np.float32(OCTAVES / 2**halving)
            powers += np.where(is_too_even(weights, exponents), change, -change)
        result[top : top + step] = weights.T

    for_each(fit, range(0, len(distances), step))
    return result
