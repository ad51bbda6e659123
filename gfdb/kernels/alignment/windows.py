"""Which rows each step computes: all, a band, or those that may still be on a best alignment.

`windows[step]` is the first row and the one past the last. To prune, a narrow band first gives a
score that each pair is sure to reach. A cell is dead if it would fall short of that even with
nothing but matches to come. Results stay exact, and pairs 10% apart need a quarter of the cells.
"""

from gfdb.kernels.alignment.lanes import NO_BAND, Group, Rules
from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.jit import inline, subroutine
from gfdb.kernels.simd import bitmask, fill, first_lanes, load

SURE_SCORE, HEIGHT, WIDTH = range(3)  # the rows of `goals`
GOAL_ROWS = 3
LEAST_PRUNED_ROWS = 48
LEAST_SURE_SHARE = 0.3  # of a perfect score; below, too few cells die


@subroutine
def set_band(group: Group, band: int, shift: int, windows: Array) -> None:
    for step in range(group.steps):
        last = min(step - shift + band + 1, group.rows)
        windows[step, 0], windows[step, 1] = min(max(step - shift - band, 0), last), last


@inline
def trial_band(group: Group, rules: Rules) -> int:
    """The band in which to find sure scores; 0 if the group is of no shape to be pruned."""
    is_square = abs(group.rows - group.steps) < group.rows // 4
    is_plain = rules.band == NO_BAND and not (group.chained or rules.end_bonus)
    is_plain &= rules.matrix.itemsize > 1  # scores in bytes may have overflowed
    return (3 + group.rows // 48) * (is_square and is_plain and group.rows >= LEAST_PRUNED_ROWS)


@subroutine
def set_goals(group: Group, rules: Rules, scores: Ints, goals: Array) -> None:
    """Prune by these sure `scores`, if all are high enough to be of use."""
    for lane in range(group.used):
        height, width = group.heights[lane], group.widths[lane]
        if scores[lane] < LEAST_SURE_SHARE * rules.typical * min(height, width):
            clear_goals(goals)
            return
        goals[SURE_SCORE, lane] = scores[lane]
        goals[HEIGHT, lane], goals[WIDTH, lane] = height, width


@inline
def clear_goals(goals: Array) -> None:
    goals[HEIGHT, 0] = 0


@inline
def has_goals(goals: Array) -> bool:
    return bool(goals[HEIGHT, 0])


@inline
def narrow(
    group: Group, rules: Rules, cells: Array, goals: Array, edge: int, step: int, windows: Array
) -> None:
    """Set the next step's window from the live cells of this one; `edge` is the cell above them.

    The last live row moves down by at most one a step (Ukkonen 1985).
    """
    first, last = windows[step, 0], windows[step, 1]
    sure, heights = load(goals[SURE_SCORE], 0), load(goals[HEIGHT], 0)
    columns_left, used = max(load(goals[WIDTH], 0) - (step + 1), 0), first_lanes(group.used)

    def is_live(scores: Array, rows_done: int) -> bool:
        pairs_left = min(max(heights - rows_done, 0), columns_left)
        return bool(bitmask(scores + pairs_left * rules.best >= sure) & used)

    while last > first and not is_live(load(cells, 2 * (last - 1) * group.lanes), last):
        last -= 1
    if first or not is_live(fill(cells, edge), 0):
        while first < last and not is_live(load(cells, 2 * first * group.lanes), first + 1):
            first += 1
    windows[step + 1, 0], windows[step + 1, 1] = first, min(last + 1, group.rows)
