"""Corrects the products of standardised rows for the values that either row lacks."""

import numpy as np

from gfdb.kernels.arrays import Flags, Floats, Ints
from gfdb.kernels.jit import kernel

ROUNDING = 1e-12  # a share of a row's variance below which what is left counts as constant


@kernel
def correct_for_missing(
    products: Floats, rows: Floats, missing: Flags, others: Floats, holes: Ints
) -> None:
    """Make `rows @ others.T` Pearson's r over the places that both have, or NaN.

    All rows have mean 0, length 1, and 0 where they lack a value. `holes` are those places in
    `others`, as flat indices. The cost is the number of missing values for each row.
    """
    count, width = others.shape
    lacking, places = np.divmod(holes, width)
    sums, squares, shared = np.empty((2, count)), np.empty((2, count)), np.empty(count)
    for row in range(len(rows)):
        own = 0
        for other in range(count):
            sums[0, other] = sums[1, other] = shared[other] = 0
            squares[0, other] = squares[1, other] = 1
        for place in range(width):
            own += not missing[row, place]
            for other in range(count * missing[row, place]):
                sums[1, other] -= others[other, place]
                squares[1, other] -= others[other, place] ** 2
        for hole in range(len(holes)):
            other, value = lacking[hole], rows[row, places[hole]]
            sums[0, other] -= value
            squares[0, other] -= value**2
            shared[other] -= not missing[row, places[hole]]
        for other in range(count):
            share, first, second = 1 / max(own + shared[other], 1), sums[0, other], sums[1, other]
            spreads = squares[0, other] - first**2 * share, squares[1, other] - second**2 * share
            value = (products[row, other] - first * second * share) / np.sqrt(
                spreads[0] * spreads[1]
            )
            products[row, other] = value if min(spreads) > ROUNDING else np.nan
