"""Decides which pairs share a vector, and which are long or odd enough to be chained alone."""

import numpy as np

from gfdb.kernels.alignment.lanes import NO_BAND
from gfdb.kernels.arrays import Ints
from gfdb.kernels.jit import inline, kernel

STEP_COST = 24  # what a step costs beside its cells, in cells
TRANSPOSING_COST = 4  # of each row of scores from a matrix
ALPHABET_ROWS = 32  # are transposed in place of the query's, where all lanes have one query
MOST_UNCHAINED_ROWS = 6000  # beyond, a column of vectors would leave the second-level cache


@kernel
def plan_groups(
    queries: Ints, heights: Ints, widths: Ints, lanes: int, band: int, uses_matrix: bool
) -> tuple[Ints, Ints]:
    """Group neighbouring pairs, sorted by height, with a matrix by query, and then widest first.

    Returns the groups and their costs. A group is its first pair, their number, whether it is
    chained, whether all have one query, its rows and its steps.
    """
    groups, costs = np.empty((len(queries), 6), np.int64), np.empty(len(queries), np.int64)
    count = first = 0
    while first < len(queries):
        strip = (heights[first] + lanes - 1) // lanes
        chained_cost = _step_cost(strip, strip, lanes, uses_matrix) * (widths[first] + lanes)
        # Take as many pairs as give the most cells of use for each one computed.
        best = taken = taken_steps = steps = useful = cost = 0
        for last in range(first, min(first + lanes, len(queries))):
            is_mixed = queries[last] != queries[first]
            is_too_tall = band == NO_BAND and heights[last] > MOST_UNCHAINED_ROWS and last > first
            if is_too_tall or (uses_matrix and is_mixed and _fills(queries, last, lanes)):
                break
            steps, rows = max(steps, widths[last]), min(heights[last], 2 * band + 1)
            useful += (rows + 1) * (widths[last] + 1)
            transposed = rows if is_mixed else ALPHABET_ROWS
            trial = _step_cost(rows, transposed, lanes, uses_matrix) * (steps + 1)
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
def _step_cost(rows: int, transposed: int, lanes: int, uses_matrix: bool) -> int:
    in_whole_squares = (transposed + lanes - 1) // lanes * lanes
    return rows + STEP_COST + uses_matrix * TRANSPOSING_COST * in_whole_squares


@inline
def _fills(queries: Ints, first: int, lanes: int) -> bool:
    """Whether the pairs from `first` on have a vector's worth of one query."""
    return first + lanes <= len(queries) and queries[first + lanes - 1] == queries[first]
