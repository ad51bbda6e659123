"""Decides which pairs share a vector, and which are long or odd enough to be chained alone."""

import numpy as np

from gfdb.kernels.alignment.lanes import NO_BAND
from gfdb.kernels.arrays import Ints
from gfdb.kernels.jit import inline, kernel

STEP_COST = 24  # what a step costs beside its cells, in cells
TRANSPOSING_COST = 4  # for a row's scores from a matrix, unless all lanes have one query
MOST_UNCHAINED_ROWS = 6000  # beyond, a column of vectors would leave the second-level cache


@kernel
def plan_groups(
    queries: Ints, heights: Ints, widths: Ints, lanes: int, band: int, uses_matrix: bool
) -> tuple[Ints, Ints]:
    """Group neighbouring pairs, which are sorted by height and then widest first.

    Returns the groups and their costs. A group is its first pair, their number, whether it is
    chained, whether all have one query, its rows and its steps.
    """
    groups, costs = np.empty((len(queries), 6), np.int64), np.empty(len(queries), np.int64)
    count = first = 0
    transposing = TRANSPOSING_COST * uses_matrix
    while first < len(queries):
        strip = (heights[first] + lanes - 1) // lanes
        transposed = (strip + lanes - 1) // lanes * lanes  # in whole squares
        chained_cost = (strip + STEP_COST + transposing * transposed) * (widths[first] + lanes)
        # Take as many pairs as give the most cells of use for each one computed.
        best = taken = taken_steps = steps = useful = cost = 0
        for last in range(first, min(first + lanes, len(queries))):
            if uses_matrix and queries[last] != queries[first] and _fills(queries, last, lanes):
                break
            steps = max(steps, widths[last])
            useful += (min(heights[last], 2 * band + 1) + 1) * (widths[last] + 1)
            trial = (min(heights[last], 2 * band + 1) + STEP_COST) * (steps + 1)
            trial += trial * transposing * (queries[last] != queries[first])
            if useful * float(cost) >= best * float(trial):
                best, cost, taken, taken_steps = useful, trial, last + 1 - first, steps
        rows = heights[first + taken - 1]
        own = (heights[first] + 1) * (widths[first] + 1)
        is_cheaper = own * float(cost) > best * float(chained_cost)
        if (
            band == NO_BAND
            and strip
            and widths[first]
            and (is_cheaper or rows > MOST_UNCHAINED_ROWS)
        ):
            plan = first, 1, 1, 0, strip, widths[first] + lanes - 1
            cost, taken = chained_cost, 1
        else:
            shares = 1
            for other in range(first, first + taken):
                shares &= queries[other] == queries[first]
            plan = first, taken, 0, shares, rows, taken_steps
        for column in range(len(plan)):  # assigning the row would compile numba's error messages
            groups[count, column] = plan[column]
        costs[count], count, first = cost, count + 1, first + taken
    return groups[:count], costs[:count]


@inline
def _fills(queries: Ints, first: int, lanes: int) -> bool:
    """Whether the pairs from `first` on have a vector's worth of one query."""
    return first + lanes <= len(queries) and queries[first + lanes - 1] == queries[first]
