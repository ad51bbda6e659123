"""How pairs of sequences are laid out in the lanes of a vector.

Rows are query letters and columns target letters; one step computes one column in every lane.
Either each lane has a pair of its own, or one long pair is chained: its rows are dealt out to the
lanes in strips, and each lane runs one step behind the lane above, whose last row it takes over.
"""

from typing import NamedTuple

import numpy as np

from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.bits import prefetch, trailing_zeros
from gfdb.kernels.jit import inline, subroutine
from gfdb.kernels.simd import (
    TABLE_LANES,
    VECTOR_BYTES,
    interleave,
    lanes_of,
    load,
    load_as,
    look_up,
    store,
    where,
)

GLOBAL, SEMIGLOBAL, OVERLAP, LOCAL = range(4)
NO_BAND = 1 << 40
QUERY_PAD = -1  # targets are padded with the matrix's last letter
FETCHED_LINES = 3  # of the cache; the CPU follows a longer sequence by itself


class Letters(NamedTuple):
    """Sequences: row `i` is `codes[data[offsets[i]:offsets[i + 1]]]`.

    With no `codes`, the data are their own, and go into the lanes a vector at a time.
    """

    data: Array
    offsets: Ints
    codes: Array


class Rules(NamedTuple):
    """`matrix[target letter, query letter]` has the lanes' type, and a vector's room after a row.

    Its last row is for padding, and negative and no better than any pair of letters. Without
    `uses_matrix`, letters match or mismatch.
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
    profile: Array  # against every target letter: the scores of each lane or shared letter


@inline
def _code(letters: Letters, at: int) -> int:
    letter = letters.data[np.uint64(at)]
    return int(letters.codes[letter] if len(letters.codes) else letter)


@inline
def _spread(letters: Letters, start: int, stop: int, lanes: Array, place: int) -> None:
    """Write some letters down one lane."""
    for at in range(stop - start):
        lanes[np.uint64(place + at * lanes_of(lanes))] = _code(letters, start + at)


@subroutine
def _spread_squares(letters: Letters, rows: Ints, vectors: Array, spare: Array) -> int:
    """Write the first letters of a sequence per lane by transposing, and return how many."""
    lanes = lanes_of(vectors)
    shortest = len(letters.data) * (len(rows) == lanes and not len(letters.codes))
    for row in rows:
        shortest = min(shortest, letters.offsets[row + 1] - letters.offsets[row])
    for top in range(0, shortest - lanes + 1, lanes):
        for lane in range(lanes):
            start = letters.offsets[np.uint64(rows[lane])] + top
            store(spare, lane * lanes, load_as(vectors, letters.data, start))
        _transpose(spare, lanes, vectors[top * lanes :])
    return int(shortest - shortest % lanes)


@subroutine
def fill_lanes(
    group: Group, rules: Rules, queries: Letters, targets: Letters, pairs: Ints, spare: Array
) -> None:
    """Write the letters and sizes of `pairs`, a row of query and target each, into `group`."""
    lanes, rows = lanes_of(group.query), group.rows
    rows_done = _spread_squares(queries, pairs[:, 0], group.query, spare)
    steps_done = _spread_squares(targets, pairs[:, 1], group.target, spare)
    if group.shares_query:
        for row in range(rows_done, rows):
            store(group.query, row * lanes, _code(queries, queries.offsets[pairs[0, 0]] + row))
        rows_done = rows
    for row in range(rows_done, rows + lanes):
        store(group.query, row * lanes, QUERY_PAD)
    for step in range(steps_done, group.steps):
        store(group.target, step * lanes, len(rules.matrix) - 1)
    for lane in range(group.used):
        query, target = pairs[0 if group.chained else lane]
        above, delay = (lane * rows, lane) if group.chained else (0, 0)
        start = queries.offsets[query] + above
        height = group.heights[lane] = min(queries.offsets[query + 1] - start, rows)
        _spread(queries, start + rows_done, start + height, group.query, rows_done * lanes + lane)
        start, stop = targets.offsets[target], targets.offsets[target + 1]
        group.widths[lane] = stop - start
        place = (steps_done + delay) * lanes + lane
        _spread(targets, start + steps_done, stop, group.target, place)
    if rules.uses_matrix:
        _fill_profile(group, rules)


@inline
def fetch_ahead(letters: Letters, rows: Ints) -> None:
    """Ask for the first letters of the next group, whose sequences lie far apart."""
    for row in rows:
        for line in range(FETCHED_LINES):
            prefetch(letters.data, letters.offsets[np.uint64(row)] + 64 * line)


@inline
def _fill_profile(group: Group, rules: Rules) -> None:
    lanes, letters = lanes_of(group.query), len(rules.matrix)
    if _looks_up(group, rules):
        for own in range(rules.matrix.shape[1] - lanes):
            for letter in range(letters):
                group.profile[own * lanes + letter] = rules.matrix[letter, own]
    for lane in range(0 if group.shares_query else group.used):
        for letter in range(letters):
            scores = group.profile[(lane * letters + letter) * group.rows :]
            for row in range(group.heights[lane]):
                scores[row] = rules.matrix[letter, np.uint64(group.query[row * lanes + lane])]


@inline
def _looks_up(group: Group, rules: Rules) -> bool:
    """Whether a query letter's scores against all target letters fit in one vector of bytes."""
    in_bytes = lanes_of(group.query) == VECTOR_BYTES
    return in_bytes and group.shares_query and len(rules.matrix) <= TABLE_LANES


@inline
def score_column(
    group: Group, rules: Rules, step: int, first: int, last: int, scores: Array, spare: Array
) -> None:
    """A vector of matrix scores for each query letter if that is shared, else for each row."""
    if _looks_up(group, rules):
        lanes = lanes_of(scores)
        target = load(group.target, step * lanes)
        for own in range(rules.matrix.shape[1] - lanes):
            store(scores, own * lanes, look_up(load(group.profile, own * lanes), target))
    else:
        _transpose_scores(group, rules, step, first, last, scores, spare)


@subroutine
def _transpose_scores(
    group: Group, rules: Rules, step: int, first: int, last: int, scores: Array, spare: Array
) -> None:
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
