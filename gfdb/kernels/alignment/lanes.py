"""How pairs of sequences are laid out in the lanes of a vector.

Rows are query letters and columns target letters; one step computes one column in every lane.
Either each lane has a pair of its own, or one long pair is chained: its rows are dealt out to the
lanes in strips, and each lane runs one step behind the lane above, whose last row it takes over.
"""

from typing import NamedTuple

import numpy as np

from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.bits import trailing_zeros
from gfdb.kernels.jit import inline, subroutine
from gfdb.kernels.simd import interleave, lanes_of, load, store, where

GLOBAL, SEMIGLOBAL, OVERLAP, LOCAL = range(4)
NO_BAND = 1 << 40
QUERY_PAD = -1  # targets are padded with the matrix's last letter


class Letters(NamedTuple):
    """Sequences: row `i` is `codes[data[offsets[i]:offsets[i + 1]]]`."""

    data: Array
    offsets: Ints
    codes: Array


class Rules(NamedTuple):
    """`matrix[target letter, query letter]` has the lanes' type, and a vector's room after a row.

    Its last row is for padding, and negative. Without `uses_matrix`, letters match or mismatch.
    """

    matrix: Array
    uses_matrix: bool
    match: int
    mismatch: int
    best: int  # the highest score of two letters
    typical: int  # and that of a letter with itself
    gap_open: int
    gap_extend: int
    mode: int
    band: int
    shift: int  # the diagonal in the middle of the band
    start_bonus: int  # for a local alignment that has the query's first letter
    end_bonus: int  # and its last
    lowest: int  # stands for minus infinity


class Group(NamedTuple):
    """The pairs in the lanes. Arrays are flat: lane `l` of vector `v` is at `v * lanes + l`."""

    lanes: int
    used: int
    chained: bool
    shares_query: bool
    rows: int
    steps: int
    heights: Ints  # each lane's own rows
    widths: Ints  # and columns
    query: Array  # a vector of letters per row
    target: Array  # and per step
    profile: Array  # if the lanes' queries differ: each one's scores against every target letter


@inline
def _spread(
    letters: Letters, start: int, count: int, lanes: Array, place: int, stride: int
) -> None:
    data = letters.data[start : start + count]
    for at in range(len(data)):
        lanes[np.uint64(place + at * stride)] = letters.codes[data[at]]


@subroutine
def fill_lanes(group: Group, rules: Rules, queries: Letters, targets: Letters, pairs: Ints) -> None:
    """Write the letters and sizes of `pairs`, a row of query and target each, into `group`."""
    lanes, rows = lanes_of(group.query), group.rows
    for row in range(rows + lanes):
        store(group.query, row * lanes, QUERY_PAD)
    for step in range(group.steps):
        store(group.target, step * lanes, len(rules.matrix) - 1)
    for lane in range(group.used):
        query, target = pairs[0 if group.chained else lane]
        above, delay = (lane * rows, lane) if group.chained else (0, 0)
        start = queries.offsets[query] + above
        height = group.heights[lane] = min(queries.offsets[query + 1] - start, rows)
        width = group.widths[lane] = targets.offsets[target + 1] - targets.offsets[target]
        _spread(queries, start, height, group.query, lane, lanes)
        _spread(targets, targets.offsets[target], width, group.target, delay * lanes + lane, lanes)
        if rules.uses_matrix and not group.shares_query:
            for letter in range(len(rules.matrix)):
                scores = group.profile[(lane * len(rules.matrix) + letter) * rows :]
                for row in range(height):
                    scores[row] = rules.matrix[letter, np.uint64(group.query[row * lanes + lane])]


@subroutine
def score_column(
    group: Group, rules: Rules, step: int, first: int, last: int, scores: Array, spare: Array
) -> None:
    """A vector of matrix scores for each query letter if that is shared, else for each row."""
    lanes, letters = lanes_of(scores), len(rules.matrix)
    source, stride, lane_stride = group.profile, group.rows, letters * group.rows
    if group.shares_query:
        source, stride, lane_stride = rules.matrix.reshape(-1), rules.matrix.shape[1], 0
        first, last = 0, stride - lanes
    for top in range(first, last, lanes):
        for lane in range(group.used):
            letter = group.target[np.uint64(step * lanes + lane)]
            store(spare, lane * lanes, load(source, lane * lane_stride + letter * stride + top))
        _transpose(spare, lanes, scores[top * lanes :])
        for at in range(top * lanes, 0 if group.shares_query else (top + lanes) * lanes, lanes):
            store(scores, at, where(load(group.query, at) == QUERY_PAD, -1, load(scores, at)))


@inline
def _transpose(square: Array, lanes: int, result: Array) -> None:
    """Transpose by rounds of perfect shuffles. `square` has as much room again after it."""
    size, rounds = lanes * lanes, trailing_zeros(lanes)
    for done in range(rounds):
        source = square[done % 2 * size :]
        target = result if done == rounds - 1 else square[(done + 1) % 2 * size :]
        for at in range(0, size // 2, lanes):
            low, high = interleave(load(source, at), load(source, at + size // 2))
            store(target, 2 * at, low)
            store(target, 2 * at + lanes, high)
