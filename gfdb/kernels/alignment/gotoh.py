"""Gotoh's recurrence for affine gaps, in every lane at once. See `lanes` for the layout.

For each cell, H is the best score, E the best that ends in a deletion and F in an insertion.
"""

from typing import Any, NamedTuple

import numpy as np

from gfdb.kernels.alignment.lanes import GLOBAL, LOCAL, NO_BAND, OVERLAP, Group, Rules, score_column
from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.bits import trailing_zeros
from gfdb.kernels.jit import inline, subroutine
from gfdb.kernels.simd import bitmask, fill, lanes_of, load, store, where

# A cell's trace is four masks with a bit per lane.
FROM_DIAGONAL, FROM_DELETION, DELETION_GOES_ON, INSERTION_GOES_ON = range(4)
# The rows of `edges`. Each has one place more than there are lanes, to shift by one lane.
CORNER, TOP, TOP_INSERTION, PEAK, PEAK_ROW, BEST = range(6)
EDGE_ROWS = 6
RUSHED = 4
SCORE, ROW, COLUMN = range(3)  # the rows of `ends`: the best cell of each lane so far, from 1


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


@inline
def window(group: Group, rules: Rules, step: int) -> tuple[int, int]:
    """The rows of a step that lie within the band."""
    last = min(step + rules.band + 1, group.rows)
    return min(max(step - rules.band, 0), last), last


@inline
def _left_edge(rules: Rules, row: int) -> int:
    """H before the first column, after `row` query letters."""
    if row > rules.band:
        return rules.lowest
    return -rules.gap_open - row * rules.gap_extend if rules.mode < OVERLAP and row else 0


@inline
def _top_edge(rules: Rules, column: int) -> int:
    if column > rules.band:
        return rules.lowest
    return -rules.gap_open - column * rules.gap_extend if rules.mode == GLOBAL and column else 0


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

    Each step's trace starts `stride` masks after the last one's. With no `trace`, a local
    alignment's best row is not found.
    """
    edges = sweep.edges
    first_end = group.steps if rules.mode == GLOBAL else 0
    for lane in range(group.used):
        first_end = min(first_end, group.widths[lane] - 1)
    start = steps.start
    if not len(trace) and not group.chained and rules.band == NO_BAND:
        start = _rush(group, rules, sweep, steps.stop if rules.mode == LOCAL else first_end)
    for step in range(start, steps.stop):
        first, last = window(group, rules, step)
        _start_step(group, rules, sweep, step, first, last)
        if rules.uses_matrix:
            score_column(group, rules, step, first, last, sweep.scores, sweep.spare)
        masks = trace[(step - steps.start) * stride :]
        # Constant flags, so that each loop is compiled without the others' branches.
        if len(trace) and rules.uses_matrix:
            _column(group, rules, sweep, step, first, last, masks, True, True)
        elif len(trace):
            _column(group, rules, sweep, step, first, last, masks, True, False)
        elif rules.uses_matrix:
            _column(group, rules, sweep, step, first, last, masks, False, True)
        else:
            _column(group, rules, sweep, step, first, last, masks, False, False)
        if rules.mode == LOCAL:
            better = bitmask(load(edges[PEAK], 0) > load(edges[BEST], 0)) & ((1 << group.used) - 1)
            store(edges[BEST], 0, max(load(edges[PEAK], 0), load(edges[BEST], 0)))
            while better:
                lane = trailing_zeros(better)
                better &= better - 1
                column = step + 1 - lane * group.chained
                _offer(
                    sweep.ends, lane, edges[PEAK, lane], edges[PEAK_ROW, lane] + first + 1, column
                )
        elif step >= first_end:
            _offer_borders(group, rules, sweep, step, first, last)


@subroutine
def _rush(group: Group, rules: Rules, sweep: Sweep, stop: int) -> int:
    """Compute the first steps before `stop` four at a time, and return how many that was.

    The columns between then stay in registers; one at a time, the cache would set the pace.
    """
    stop, room = max(stop, 0) // RUSHED * RUSHED, len(sweep.scores) // RUSHED
    top = window(group, rules, stop)[0]  # 0, but as a constant it would compile callees again
    _start_step(group, rules, sweep, top, top, group.rows)
    for step in range(0, stop, RUSHED):
        if rules.uses_matrix:
            for column in range(RUSHED):
                scores = sweep.scores[column * room :]
                score_column(group, rules, step + column, top, group.rows, scores, sweep.spare)
            _four_columns(group, rules, sweep, step, room, True)
        else:
            _four_columns(group, rules, sweep, step, room, False)
    for lane in range(group.used * (rules.mode == LOCAL)):
        sweep.ends[SCORE, lane] = sweep.edges[BEST, lane]
    return stop


@inline
def _four_columns(
    group: Group, rules: Rules, sweep: Sweep, step: int, room: int, uses_matrix: bool
) -> None:
    cells, costs, lanes = sweep.cells, _costs(sweep.cells, rules), lanes_of(sweep.cells)
    # Each column's H and F from the row above; `corner` is the H to the left of the first.
    corner = fill(cells, _top_edge(rules, step))
    h0, h1 = fill(cells, _top_edge(rules, step + 1)), fill(cells, _top_edge(rules, step + 2))
    h2, h3 = fill(cells, _top_edge(rules, step + 3)), fill(cells, _top_edge(rules, step + 4))
    f0, f1, f2, f3 = h0 - costs.gap, h1 - costs.gap, h2 - costs.gap, h3 - costs.gap
    t0, t1 = load(group.target, step * lanes), load(group.target, (step + 1) * lanes)
    t2, t3 = load(group.target, (step + 2) * lanes), load(group.target, (step + 3) * lanes)
    peak = load(sweep.edges[BEST], 0)
    for at in range(0, group.rows * lanes, lanes):
        p0 = corner + _letter_scores(group, costs, sweep.scores, 0, at, t0, uses_matrix)
        p1 = h0 + _letter_scores(group, costs, sweep.scores, room, at, t1, uses_matrix)
        p2 = h1 + _letter_scores(group, costs, sweep.scores, 2 * room, at, t2, uses_matrix)
        p3 = h2 + _letter_scores(group, costs, sweep.scores, 3 * room, at, t3, uses_matrix)
        corner = load(cells, 2 * at)
        h0, deletion, f0 = _cell(costs, p0, load(cells, 2 * at + lanes), f0)
        h1, deletion, f1 = _cell(costs, p1, deletion, f1)
        h2, deletion, f2 = _cell(costs, p2, deletion, f2)
        h3, deletion, f3 = _cell(costs, p3, deletion, f3)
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
def _cell(costs: Costs, paired: Any, deletion: Any, insertion: Any) -> tuple[Any, Any, Any]:
    """A cell's H, with the E to its right and the F below it."""
    best = max(max(max(paired, costs.floor), insertion), deletion)
    opened = best - costs.gap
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
        for row in range(
            first if is_last_column and rules.mode == OVERLAP else max(top, first),
            min(height, last),
        ):
            _offer(sweep.ends, lane, sweep.cells[2 * row * group.lanes + lane], row + 1, column)


@inline
def _start_step(group: Group, rules: Rules, sweep: Sweep, step: int, first: int, last: int) -> None:
    """Set the cells above and to the left of a step's window."""
    lanes, cells, edges = group.lanes, sweep.cells, sweep.edges
    gap = rules.gap_open + rules.gap_extend
    if step == 0:
        store(edges[BEST], 0, 0)
    if not group.chained:
        for row in range(0 if step == 0 else min(step + rules.band, last), last):
            left = _left_edge(rules, row + 1) if step == 0 else rules.lowest
            store(cells, 2 * row * lanes, left)
            store(cells, (2 * row + 1) * lanes, left - gap)
        corner = (
            load(cells, 2 * (first - 1) * lanes) if first else fill(cells, _top_edge(rules, step))
        )
        store(edges[CORNER], 0, corner)
        store(edges[TOP_INSERTION], 0, _top_edge(rules, step + 1) - gap)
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
    cells, edges, costs, lanes = (
        sweep.cells,
        sweep.edges,
        _costs(sweep.cells, rules),
        lanes_of(sweep.cells),
    )
    target = load(group.target, step * lanes)
    diagonal, insertion = load(edges[CORNER], 0), load(edges[TOP_INSERTION], 0)
    peak = best = costs.floor
    peak_row = fill(cells, 0)
    for row in range(first, last):
        at = row * lanes
        paired = diagonal + _letter_scores(group, costs, sweep.scores, 0, at, target, uses_matrix)
        diagonal, deletion = load(cells, 2 * at), load(cells, 2 * at + lanes)
        best, right, below = _cell(costs, paired, deletion, insertion)
        store(cells, 2 * at, best)
        store(cells, 2 * at + lanes, right)
        if traced:
            place = np.uint64(4 * (row - first))
            masks[place + np.uint64(FROM_DIAGONAL)] = bitmask(best == paired)
            masks[place + np.uint64(FROM_DELETION)] = bitmask(best == deletion)
            masks[place + np.uint64(DELETION_GOES_ON)] = bitmask(right == deletion - costs.extend)
            masks[place + np.uint64(INSERTION_GOES_ON)] = bitmask(below == insertion - costs.extend)
            peak_row = where(best > peak, row - first, peak_row)
        peak, insertion = max(peak, best), below
    store(edges[PEAK], 0, peak)
    store(edges[PEAK_ROW], 0, peak_row)
    if group.chained:
        store(edges[CORNER], 0, load(edges[TOP], 0))
        store(edges[TOP], 1, best)
        store(edges[TOP_INSERTION], 1, insertion)
