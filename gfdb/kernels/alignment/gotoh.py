"""Gotoh's recurrence for affine gaps, in every lane at once. See `lanes` for the layout.

For each cell, H is the best score, E the best that ends in a deletion and F in an insertion.
"""

from typing import Any, NamedTuple

import numpy as np

from gfdb.kernels.alignment.lanes import GLOBAL, LOCAL, NO_BAND, OVERLAP, Group, Rules, score_column
from gfdb.kernels.alignment.windows import has_goals, narrow
from gfdb.kernels.arrays import Array, Ints, as_int
from gfdb.kernels.bits import trailing_zeros
from gfdb.kernels.jit import inline, subroutine
from gfdb.kernels.simd import (
    bitmask,
    excess,
    fill,
    first_lanes,
    lanes_of,
    load,
    store,
    store_bits,
    where,
)

# A cell's trace is four masks with a bit per lane, packed one after the other.
FROM_DIAGONAL, FROM_DELETION, DELETION_GOES_ON, INSERTION_GOES_ON = range(4)
# The rows of `edges`. Each has one place more than there are lanes, to shift by one lane.
CORNER, TOP, TOP_INSERTION, PEAK, PEAK_ROW, BEST = range(6)
EDGE_ROWS = 6
RUSHED = 4  # columns a pass, where only scores are wanted
SCORE, ROW, COLUMN = range(3)  # the rows of `ends`: the best cell of each lane so far, from 1
# As `as_int` does for numbers: True and False would each compile a callee once more.
YES: Any = np.True_
NO: Any = np.False_


class Costs(NamedTuple):
    """The rules as vectors. `gap` is the cost of a gap of one; no cell falls below `floor`."""

    match: Any
    mismatch: Any
    gap: Any
    extend: Any
    floor: Any


class Sweep(NamedTuple):
    """Working memory. `cells` and `edges` are all that one step hands to the next."""

    cells: Array  # for each row, a vector of H and one of the next column's E
    edges: Array
    scores: Array
    spare: Array
    ends: Ints
    windows: Array
    goals: Array


@inline
def _left_edge(rules: Rules, row: int) -> int:
    """H before the first column, after `row` query letters."""
    if row > rules.band - rules.shift:
        return rules.lowest
    if row == 0:
        return rules.start_bonus
    return -rules.gap_open - row * rules.gap_extend if rules.mode < OVERLAP else 0


@inline
def _top_edge(rules: Rules, column: int) -> int:
    if column > rules.band + rules.shift:
        return rules.lowest
    is_gap = rules.mode == GLOBAL and column > 0
    return -rules.gap_open - column * rules.gap_extend if is_gap else rules.start_bonus


@inline
def _above(rules: Rules, step: int, first: int) -> int:
    """H above a step's window."""
    return rules.lowest if first else _top_edge(rules, step + 1)


@subroutine
def start_ends(group: Group, rules: Rules, ends: Ints) -> None:
    """The best cells before any step: those of an empty alignment, where that is one."""
    for lane in range(group.used):
        height, width = group.heights[lane], group.widths[lane]
        end = rules.lowest, 0, 0
        if rules.mode == GLOBAL and height == 0:
            end = _top_edge(rules, width), 0, width
        elif rules.mode < OVERLAP and width == 0:
            end = _left_edge(rules, height), height, 0
        elif rules.mode == LOCAL or height * width == 0:
            end = 0, 0, 0
        ends[SCORE, lane], ends[ROW, lane], ends[COLUMN, lane] = end


@subroutine
def advance(
    group: Group, rules: Rules, sweep: Sweep, steps: range, trace: Array, stride: Any
) -> None:
    """Compute some steps, and improve `sweep.ends`.

    Each step's trace starts `stride` bytes after the last one's. With no `trace`, a local
    alignment's best row is not found.
    """
    edges, first_end, shortest = sweep.edges, _first_end(group, rules), group.rows
    for lane in range(group.used):
        shortest = min(shortest, group.heights[lane])
    for step in steps:
        first, last = as_int(sweep.windows[step, 0]), as_int(sweep.windows[step, 1])
        _start_step(group, rules, sweep, step, first, last)
        if rules.uses_matrix:
            score_column(group, rules, step, first, last, sweep.scores, sweep.spare)
        masks = trace[(step - steps.start) * stride :]
        # Constant flags, so that each loop is compiled without the others' branches.
        if len(trace) and rules.uses_matrix:
            _column(group, rules, sweep, step, first, last, masks, YES, YES)
        elif len(trace):
            _column(group, rules, sweep, step, first, last, masks, YES, NO)
        elif rules.uses_matrix:
            _column(group, rules, sweep, step, first, last, masks, NO, YES)
        else:
            _column(group, rules, sweep, step, first, last, masks, NO, NO)
        if rules.mode == LOCAL:
            better = bitmask(load(edges[PEAK], 0) > load(edges[BEST], 0)) & first_lanes(group.used)
            store(edges[BEST], 0, max(load(edges[PEAK], 0), load(edges[BEST], 0)))
            while better:
                lane = trailing_zeros(better)
                better &= better - 1
                row, column = edges[PEAK_ROW, lane] + first + 1, step + 1 - lane * group.chained
                _offer(sweep.ends, lane, as_int(edges[PEAK, lane]), row, column)
        if (rules.end_bonus and last >= shortest) if rules.mode == LOCAL else step >= first_end:
            _offer_borders(group, rules, sweep, step, first, last)
        _narrow(group, rules, sweep, step)


@inline
def _first_end(group: Group, rules: Rules) -> int:
    """The first step in which an alignment that is not local may end."""
    step = group.steps if rules.mode == GLOBAL else 0
    for lane in range(group.used):
        step = min(step, group.widths[lane] - 1)
    return step


@inline
def _narrow(group: Group, rules: Rules, sweep: Sweep, step: int) -> None:
    if has_goals(sweep.goals):
        edge = _top_edge(rules, step + 1)
        narrow(group, rules, sweep.cells, sweep.goals, edge, step, sweep.windows)


@subroutine
def rush(group: Group, rules: Rules, sweep: Sweep) -> int:
    """For scores only: compute what first steps can be four at a time, and return how many.

    The columns between then stay in registers; one at a time, the cache would set the pace.
    """
    if group.chained or rules.band != NO_BAND or rules.end_bonus:
        return 0
    stop = group.steps if rules.mode == LOCAL else _first_end(group, rules)
    stop, room = max(stop, 0) // RUSHED * RUSHED, len(sweep.scores) // RUSHED
    for step in range(0, stop, RUSHED):
        first = as_int(sweep.windows[step, 0])
        last = min(sweep.windows[step, 1] + RUSHED - 1, group.rows)
        _start_step(group, rules, sweep, step, first, last)
        for column in range(RUSHED * rules.uses_matrix):
            scores = sweep.scores[column * room :]
            score_column(group, rules, step + column, first, last, scores, sweep.spare)
        if rules.uses_matrix and rules.mode == LOCAL:
            _four_columns(group, rules, sweep, step, first, last, YES, YES)
        elif rules.mode == LOCAL:
            _four_columns(group, rules, sweep, step, first, last, NO, YES)
        else:
            _four_columns(group, rules, sweep, step, first, last, rules.uses_matrix, NO)
        sweep.windows[step + RUSHED - 1, 0], sweep.windows[step + RUSHED - 1, 1] = first, last
        _narrow(group, rules, sweep, step + RUSHED - 1)
    for lane in range(group.used * (rules.mode == LOCAL and stop > 0)):
        sweep.ends[SCORE, lane] = sweep.edges[BEST, lane]
    return stop


@inline
def _four_columns(
    group: Group,
    rules: Rules,
    sweep: Sweep,
    step: int,
    first: int,
    last: int,
    uses_matrix: bool,
    is_local: bool,
) -> None:
    cells, costs, lanes = sweep.cells, _costs(sweep.cells, rules), lanes_of(sweep.cells)
    room = len(sweep.scores) // RUSHED
    # Each column's H and F from the row above; `corner` is the H to the left of the first.
    corner = load(sweep.edges[CORNER], 0)
    h0 = fill(cells, _above(rules, step, first))
    h1 = fill(cells, _above(rules, step + 1, first))
    h2 = fill(cells, _above(rules, step + 2, first))
    h3 = fill(cells, _above(rules, step + 3, first))
    f0, f1 = max(h0 - costs.gap, costs.floor), max(h1 - costs.gap, costs.floor)
    f2, f3 = max(h2 - costs.gap, costs.floor), max(h3 - costs.gap, costs.floor)
    t0, t1 = load(group.target, step * lanes), load(group.target, (step + 1) * lanes)
    t2, t3 = load(group.target, (step + 2) * lanes), load(group.target, (step + 3) * lanes)
    peak = load(sweep.edges[BEST], 0)
    for at in range(first * lanes, last * lanes, lanes):
        p0 = corner + _letter_scores(group, costs, sweep.scores, 0 * room, at, t0, uses_matrix)
        p1 = h0 + _letter_scores(group, costs, sweep.scores, room, at, t1, uses_matrix)
        p2 = h1 + _letter_scores(group, costs, sweep.scores, 2 * room, at, t2, uses_matrix)
        p3 = h2 + _letter_scores(group, costs, sweep.scores, 3 * room, at, t3, uses_matrix)
        corner = load(cells, 2 * at)
        h0, deletion, f0 = _cell(costs, p0, load(cells, 2 * at + lanes), f0, is_local)
        h1, deletion, f1 = _cell(costs, p1, deletion, f1, is_local)
        h2, deletion, f2 = _cell(costs, p2, deletion, f2, is_local)
        h3, deletion, f3 = _cell(costs, p3, deletion, f3, is_local)
        store(cells, 2 * at, h3)
        store(cells, 2 * at + lanes, deletion)
        peak = max(peak, max(max(h0, h1), max(h2, h3)))
    store(sweep.edges[BEST], 0, peak)


@inline
def _costs(like: Array, rules: Rules) -> Costs:
    return Costs(
        fill(like, rules.match),
        fill(like, -rules.mismatch),
        fill(like, rules.gap_open + rules.gap_extend),
        fill(like, rules.gap_extend),
        fill(like, 0 if rules.mode == LOCAL else rules.lowest),
    )


@inline
def _letter_scores(
    group: Group, costs: Costs, scores: Array, start: int, at: int, target: Any, uses_matrix: bool
) -> Any:
    """What the letters of the row whose vectors are `at` score against a column's."""
    if not uses_matrix:
        return where(load(group.query, at) == target, costs.match, costs.mismatch)
    letter = group.query[np.uint64(at)]
    return load(scores, start + (letter * lanes_of(scores) if group.shares_query else at))


@inline
def _cell(
    costs: Costs, paired: Any, deletion: Any, insertion: Any, stays_positive: bool
) -> tuple[Any, Any, Any]:
    """A cell's H, with the E to its right and the F below it.

    Where F `stays_positive`, it is the floor of a local alignment too, which saves a step.
    """
    best = max(max(paired if stays_positive else max(paired, costs.floor), insertion), deletion)
    opened = excess(best, costs.gap) if stays_positive else best - costs.gap
    return best, max(deletion - costs.extend, opened), max(insertion - costs.extend, opened)


@inline
def _offer(ends: Ints, lane: int, score: int, row: int, column: int) -> None:
    if score > ends[SCORE, lane]:
        ends[SCORE, lane], ends[ROW, lane], ends[COLUMN, lane] = score, row, column


@inline
def _offer_borders(
    group: Group, rules: Rules, sweep: Sweep, step: int, first: int, last: int
) -> None:
    """Offer the cells of the last row and the last column at which this mode may end."""
    for lane in range(group.used):
        column, height = step + 1 - lane * group.chained, group.heights[lane]
        if not 0 < column <= group.widths[lane]:
            continue
        is_last_column = column == group.widths[lane]
        has_last_row = not group.chained or lane == group.used - 1
        top = height - (has_last_row and (is_last_column or rules.mode != GLOBAL))
        top = 0 if is_last_column and rules.mode == OVERLAP else top
        for row in range(max(top, first), min(height, last)):
            score = sweep.cells[2 * row * group.lanes + lane] + rules.end_bonus
            _offer(sweep.ends, lane, score, row + 1, column)


@inline
def _start_step(group: Group, rules: Rules, sweep: Sweep, step: int, first: int, last: int) -> None:
    """Set the cells above and to the left of a step's window."""
    lanes, cells, edges = group.lanes, sweep.cells, sweep.edges
    gap = rules.gap_open + rules.gap_extend
    if step == 0:
        store(edges[BEST], 0, 0)
    if not group.chained:
        old_first, old_last = sweep.windows[max(step - 1, 0), 0], sweep.windows[max(step - 1, 0), 1]
        for row in range(old_last if step else 0, last):
            left = rules.lowest if step else _left_edge(rules, row + 1)
            store(cells, 2 * row * lanes, left)
            store(cells, (2 * row + 1) * lanes, left - gap)
        store(edges[CORNER], 0, _above(rules, step - 1, first))
        if old_first < first <= old_last:
            store(edges[CORNER], 0, load(cells, 2 * (first - 1) * lanes))
        store(edges[TOP_INSERTION], 0, _above(rules, step, first) - gap)
        return
    if step == 0:
        cells[: 2 * group.rows * lanes] = 0
        edges[:BEST] = 0
    if step < group.used:  # this lane starts now
        for row in range(group.rows):
            left = _left_edge(rules, step * group.rows + row + 1)
            cells[2 * row * lanes + step], cells[(2 * row + 1) * lanes + step] = left, left - gap
        edges[CORNER, step] = _left_edge(rules, step * group.rows)
    edges[TOP, 0] = _top_edge(rules, step + 1)
    edges[TOP_INSERTION, 0] = edges[TOP, 0] - gap


@inline
def _column(
    group: Group,
    rules: Rules,
    sweep: Sweep,
    step: int,
    first: int,
    last: int,
    masks: Array,
    traced: bool,
    uses_matrix: bool,
) -> None:
    cells, edges = sweep.cells, sweep.edges
    costs, lanes = _costs(cells, rules), lanes_of(cells)
    target = load(group.target, step * lanes)
    diagonal, insertion = load(edges[CORNER], 0), load(edges[TOP_INSERTION], 0)
    peak = best = costs.floor
    peak_row = rows_done = fill(cells, 0)
    for row in range(first, last):
        at = row * lanes
        scores = _letter_scores(group, costs, sweep.scores, as_int(0), at, target, uses_matrix)
        paired = diagonal + scores
        diagonal, deletion = load(cells, 2 * at), load(cells, 2 * at + lanes)
        best, right, below = _cell(costs, paired, deletion, insertion, NO)
        store(cells, 2 * at, best)
        store(cells, 2 * at + lanes, right)
        if traced:
            goes_on = right == deletion - costs.extend, below == insertion - costs.extend
            truths = best == paired, best == deletion, goes_on[0], goes_on[1]
            store_bits(masks, (row - first) * (lanes // 2), truths)
            peak_row, rows_done = where(best > peak, rows_done, peak_row), rows_done + 1
        peak, insertion = max(peak, best), below
    store(edges[PEAK], 0, peak)
    store(edges[PEAK_ROW], 0, peak_row)
    if group.chained:
        store(edges[CORNER], 0, load(edges[TOP], 0))
        store(edges[TOP], 1, best)
        store(edges[TOP_INSERTION], 1, insertion)
