"""Aligns many pairs, a vector's worth at a time. See `lanes` for the layout."""

import numpy as np

from gfdb.kernels.alignment.gotoh import (
    COLUMN,
    EDGE_ROWS,
    ROW,
    RUSHED,
    SCORE,
    Sweep,
    advance,
    rush,
    start_ends,
)
from gfdb.kernels.alignment.lanes import Group, Letters, Rules, fetch_ahead, fill_lanes
from gfdb.kernels.alignment.traceback import (
    PATH_LENGTH,
    WALK_COLUMNS,
    choose_ends,
    saved_shape,
    trace_group,
    write_cigar,
)
from gfdb.kernels.alignment.windows import (
    GOAL_ROWS,
    clear_goals,
    has_goals,
    set_band,
    set_goals,
    trial_band,
)
from gfdb.kernels.arrays import Array, Bytes, Ints
from gfdb.kernels.jit import kernel
from gfdb.kernels.simd import aligned, lanes_of

# The columns of `results`. Starts count from 0, and stops are one past the end.
RESULT_COLUMNS = 9
(
    BEST_SCORE,
    QUERY_START,
    QUERY_STOP,
    TARGET_START,
    TARGET_STOP,
    MATCHES,
    LENGTH,
    CIGAR_START,
    CIGAR_LENGTH,
) = range(RESULT_COLUMNS)
# The columns of `groups`.
FIRST_PAIR, PAIRS, CHAINED, SHARES_QUERY, ROWS, STEPS = range(6)
RESTING_GROUPS = 7  # after pairs too unlike to prune, so many groups go without the trial


@kernel
def align_groups(
    queries: Letters,
    targets: Letters,
    pairs: Ints,
    groups: Ints,
    rules: Rules,
    trace: Array,
    results: Ints,
    cigars: Bytes,
) -> int:
    """Fill the `results` of the groups' pairs: with no room for a `trace`, only their scores.

    `trace` must hold at least one step's masks, and `cigars` two bytes per letter of each pair.
    Returns how many were used.
    """
    lanes, dtype = lanes_of(rules.matrix), rules.matrix.dtype
    most_rows = most_steps = longest_path = profiled = 0
    for plan in groups:
        most_rows, most_steps = max(most_rows, plan[ROWS]), max(most_steps, plan[STEPS])
        longest_path = max(longest_path, plan[ROWS] * (lanes if plan[CHAINED] else 1) + plan[STEPS])
        profiled = max(profiled, plan[ROWS] * (rules.uses_matrix and not plan[SHARES_QUERY]))
    heights, widths = np.empty(lanes, np.int64), np.empty(lanes, np.int64)
    query = aligned(np.empty((most_rows + lanes + 1) * lanes, dtype))
    target = aligned(np.empty((most_steps + 1) * lanes, dtype))
    profile = np.empty((len(rules.matrix) * profiled + rules.matrix.shape[1] + 1) * lanes, dtype)
    room = profiled + rules.matrix.shape[1] + lanes
    sweep = Sweep(
        aligned(np.empty((2 * most_rows + 1) * lanes, dtype)),
        np.empty((EDGE_ROWS, lanes + 1), dtype),
        aligned(np.empty((RUSHED * room + 1) * lanes, dtype))[: RUSHED * room * lanes],
        aligned(np.empty((2 * lanes + 1) * lanes, dtype)),
        np.empty((3, lanes), np.int64),
        np.empty((most_steps + 1, 2), np.int32),
        np.empty((GOAL_ROWS, lanes), dtype),
    )
    ends = np.empty((lanes, WALK_COLUMNS), np.int64)
    walks = np.empty((lanes, WALK_COLUMNS), np.int64)
    paths = np.empty((lanes, longest_path if len(trace) else 0), np.uint8)
    written = resting = 0
    for plan in groups:
        first, count, rows = plan[FIRST_PAIR], plan[PAIRS], plan[ROWS]
        height = queries.offsets[pairs[first, 0] + 1] - queries.offsets[pairs[first, 0]]
        used = (height + rows - 1) // rows if plan[CHAINED] else count
        shape = lanes, used, bool(plan[CHAINED]), bool(plan[SHARES_QUERY]), rows, plan[STEPS]
        group = Group(*shape, heights, widths, query, target, profile)
        fill_lanes(group, rules, queries, targets, pairs[first : first + count], sweep.spare)
        fetch_ahead(queries, pairs[first + count : first + count + lanes, 0])
        fetch_ahead(targets, pairs[first + count : first + count + lanes, 1])
        clear_goals(sweep.goals)
        band, resting = trial_band(group, rules), resting - 1
        if band and resting < 0:
            set_band(group, band, rules.shift, sweep.windows)
            start_ends(group, rules, sweep.ends)
            steps = range(rush(group, rules, sweep), group.steps)
            advance(group, rules, sweep, steps, trace[:0], np.int64(0))
            set_goals(group, rules, sweep.ends[SCORE], sweep.goals)
            resting = 0 if has_goals(sweep.goals) else RESTING_GROUPS
        set_band(group, rules.band, rules.shift, sweep.windows)
        start_ends(group, rules, sweep.ends)
        if len(trace):
            saved = np.empty(saved_shape(group, rules, sweep, trace), dtype)
            starts = np.empty(len(saved), np.int64)
            trace_group(group, rules, sweep, trace, saved, starts, ends, walks, paths)
        else:
            steps = range(rush(group, rules, sweep), group.steps)
            advance(group, rules, sweep, steps, trace, np.int64(0))
            choose_ends(group, sweep.ends, ends)
        for pair in range(count):
            result = results[first + pair]
            result[BEST_SCORE] = ends[pair, SCORE]
            if len(trace):
                result[QUERY_START], result[QUERY_STOP] = walks[pair, ROW], ends[pair, ROW]
                result[TARGET_START], result[TARGET_STOP] = walks[pair, COLUMN], ends[pair, COLUMN]
                result[LENGTH], result[CIGAR_START] = walks[pair, PATH_LENGTH], written
                path = paths[pair, : result[LENGTH]]
                result[CIGAR_LENGTH], result[MATCHES] = write_cigar(path, cigars[written:])
                written += result[CIGAR_LENGTH]
    return written
