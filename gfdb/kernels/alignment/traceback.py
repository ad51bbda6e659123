"""From the best cell back to the start, in memory that is linear in the sequences' length.

A trace that is too large is made block by block, last block first. Each block is computed again
from a saved column; the columns are saved at ever finer spacing on the way.
"""

import numpy as np

from gfdb.kernels.alignment.gotoh import (
    COLUMN,
    DELETION_GOES_ON,
    FROM_DELETION,
    FROM_DIAGONAL,
    INSERTION_GOES_ON,
    NO,
    ROW,
    SCORE,
    YES,
    Sweep,
    advance,
)
from gfdb.kernels.alignment.lanes import GLOBAL, LOCAL, OVERLAP, Group, Rules
from gfdb.kernels.arrays import Array, Bytes, Ints, as_int
from gfdb.kernels.bits import move
from gfdb.kernels.formats.numbers import write_byte, write_integer
from gfdb.kernels.jit import inline, subroutine
from gfdb.kernels.simd import lanes_of

MATCHED, MISMATCHED, INSERTED, DELETED = range(4)
# The columns of `walks`. The first three are as in `ends`; the score is what is left to explain.
PATH_LENGTH, LAST_MOVE = 3, 4
WALK_COLUMNS = 5
SAVED_PER_LEVEL = 16
LONGEST_RUN = 11  # of a CIGAR, in bytes


@subroutine
def choose_ends(group: Group, ends: Ints, walks: Ints) -> None:
    """Start each pair's walk at its best cell: among equals, in the first column, then row."""
    for lane in range(group.used):
        walk = walks[0 if group.chained else lane]
        score, column = ends[SCORE, lane], ends[COLUMN, lane]
        if lane and group.chained and (score, -column) <= (walk[SCORE], -walk[COLUMN]):
            continue
        walk[SCORE], walk[COLUMN] = score, column
        walk[ROW] = ends[ROW, lane] + lane * group.rows * group.chained
        walk[PATH_LENGTH], walk[LAST_MOVE] = 0, MATCHED


@inline
def _blocks(group: Group, rules: Rules, trace: Array) -> tuple[int, int, int]:
    """A step's rows and bytes in the trace, and how many steps fit."""
    height = min(group.rows, 2 * rules.band + 1)
    stride = max(height * group.lanes // 2, 1)
    return height, stride, len(trace) // stride


@inline
def saved_shape(group: Group, rules: Rules, sweep: Sweep, trace: Array) -> tuple[int, int]:
    """How many columns `trace_group` may save at once, and the room for each."""
    height, _, block = _blocks(group, rules, trace)
    if group.steps <= block:
        return 1, 0
    levels = 1 + int(np.log(group.steps / block) / np.log(SAVED_PER_LEVEL))
    return (levels + 1) * SAVED_PER_LEVEL + 1, 2 * (height + 1) * group.lanes + sweep.edges.size


@subroutine
def trace_group(
    group: Group,
    rules: Rules,
    sweep: Sweep,
    trace: Array,
    saved: Array,
    starts: Ints,
    ends: Ints,
    walks: Ints,
    paths: Bytes,
) -> None:
    """Find each pair's `ends`; put its moves, last first, in `paths`, and its start in `walks`.

    `starts` is for the step of each `saved` column.
    """
    _, stride, block = _blocks(group, rules, trace)
    starts[0] = 0
    top, stop = 0, group.steps
    while top >= 0:
        is_needed = stop == group.steps or _has_walk_from(group, rules, walks, starts[top])
        _exchange(group, sweep, starts[top], saved[top], NO)
        spacing = max(block, -((starts[top] - stop) // SAVED_PER_LEVEL))
        if is_needed and stop - starts[top] > block:
            for start in range(starts[top] + spacing, stop, spacing):
                advance(group, rules, sweep, range(start - spacing, start), trace, np.int64(0))
                top += 1
                starts[top] = start
                _exchange(group, sweep, start, saved[top], YES)
            continue
        if is_needed:
            advance(group, rules, sweep, range(starts[top], stop), trace, stride)
        if stop == group.steps:
            choose_ends(group, sweep.ends, walks)
            move(ends.reshape(-1), 0, walks.reshape(-1), 0, walks.size)
            _take_off_bonus(group, rules, walks)
        for pair in range(1 if group.chained else group.used):
            walk, path = walks[pair], paths[pair]
            _walk(group, rules, sweep.windows, trace, starts[top], stride, pair, walk, path)
        top, stop = top - 1, starts[top]


@inline
def _has_walk_from(group: Group, rules: Rules, walks: Ints, start: int) -> bool:
    """Whether any walk has yet to pass the steps from `start` on. Few do, along a long target."""
    for pair in range(1 if group.chained else group.used):
        row, column = walks[pair, ROW], walks[pair, COLUMN]
        is_over = rules.mode == LOCAL and not (walks[pair, SCORE] or walks[pair, LAST_MOVE])
        if row and column and not is_over and column + group.lanes * group.chained > start:
            return True
    return False


@inline
def _take_off_bonus(group: Group, rules: Rules, walks: Ints) -> None:
    for lane in range((group.used - 1) * group.chained, group.used):
        walk, above = walks[0 if group.chained else lane], lane * group.rows * group.chained
        walk[SCORE] -= rules.end_bonus * (walk[ROW] == above + group.heights[lane])


@inline
def _exchange(group: Group, sweep: Sweep, step: int, saved: Array, saving: bool) -> None:
    """Save, or restore, what a step takes over from the one before."""
    if step == 0:
        return
    first, last = sweep.windows[step - 1, 0], sweep.windows[step - 1, 1]
    edges = sweep.edges.reshape(-1)
    start, size = 2 * first * group.lanes, 2 * (last - first) * group.lanes
    if saving:
        move(saved, 0, edges, 0, len(edges))
        move(saved, len(edges), sweep.cells, start, size)
    else:
        move(edges, 0, saved, 0, len(edges))
        move(sweep.cells, start, saved, len(edges), size)


@inline
def _is_set(bits: Bytes, bit: int) -> bool:
    return bool(bits[np.uint64(bit >> 3)] >> (bit & 7) & 1)


@subroutine
def _walk(
    group: Group,
    rules: Rules,
    windows: Array,
    trace: Array,
    start: int,
    stride: int,
    pair: int,
    walk: Ints,
    path: Bytes,
) -> None:
    """Follow one pair's trace back until it starts, or leaves the steps from `start` on."""
    score, row, column = walk[SCORE], walk[ROW], walk[COLUMN]
    length, last_move, lanes = walk[PATH_LENGTH], walk[LAST_MOVE], lanes_of(group.query)
    while row > 0 and column > 0:
        lane, own_row = divmod(row - 1, group.rows) if group.chained else (pair, row - 1)
        step = column - 1 + lane * group.chained
        if step < start:
            break
        bit = 8 * (step - start) * stride + 4 * (own_row - windows[step, 0]) * lanes + lane
        flag = DELETION_GOES_ON if last_move == DELETED else INSERTION_GOES_ON
        if last_move < INSERTED or not _is_set(trace, bit + flag * lanes):
            score += rules.gap_open * (last_move >= INSERTED)
            if rules.mode == LOCAL and score == 0:
                last_move = MATCHED
                break
            # A branch, which the CPU guesses right, so that it reads ahead along the diagonal.
            if _is_set(trace, bit + FROM_DIAGONAL * lanes):
                query = group.query[np.uint64(own_row * lanes + lane)]
                target = group.target[np.uint64(step * lanes + lane)]
                plain = rules.match if query == target else -rules.mismatch
                score -= rules.matrix[target, query] if rules.uses_matrix else plain
                path[np.uint64(length)] = MATCHED if query == target else MISMATCHED
                row, column, length, last_move = row - 1, column - 1, length + 1, MATCHED
                continue
            last_move = DELETED if _is_set(trace, bit + FROM_DELETION * lanes) else INSERTED
        score += rules.gap_extend
        path[length], length = last_move, length + 1
        row, column = row - (last_move == INSERTED), column - (last_move == DELETED)
    if start == 0:  # what is left of either sequence is a gap, unless this mode skips it
        while row > 0 and rules.mode < OVERLAP:
            path[length], row, length = INSERTED, row - 1, length + 1
        while column > 0 and rules.mode == GLOBAL:
            path[length], column, length = DELETED, column - 1, length + 1
    walk[SCORE], walk[ROW], walk[COLUMN] = score, row, column
    walk[PATH_LENGTH], walk[LAST_MOVE] = length, last_move


@subroutine
def write_cigar(path: Bytes, cigar: Bytes) -> tuple[int, int]:
    """Write a path, which runs backwards, as text. Returns the text's length, and the matches."""
    size = matches = as_int(0)
    at = len(path)
    while at > 0:
        kind, run = max(path[at - 1], MISMATCHED), as_int(0)
        while at > 0 and max(path[at - 1], MISMATCHED) == kind:
            matches += path[at - 1] == MATCHED
            at, run = at - 1, run + 1
        letter = ord("M") if kind == MISMATCHED else ord("I") if kind == INSERTED else ord("D")
        size = write_run(cigar, size, run, letter)
    return size, matches


@inline
def write_run(cigar: Bytes, at: int, length: int, letter: int) -> int:
    """Write one run of a CIGAR, unless it is empty, and return where the next goes."""
    return write_byte(cigar, write_integer(cigar, at, length), letter) if length else at
