"""Distances between two texts, a machine word of cells at a time. Letter case is ignored.

The shorter text runs down the rows, in strips as high as a wide integer has bits. `masks` holds,
for each byte, the rows of the current strip that have it; it is all zeros between strips.
"""

import numpy as np

from gfdb.kernels.arrays import Array, Bytes, Ints, Text
from gfdb.kernels.bits import count_ones
from gfdb.kernels.jit import inline, kernel, subroutine
from gfdb.kernels.simd import VECTOR_BYTES, bitmask, load_until, where
from gfdb.kernels.wide import as_key, key_at, low_word, set_key, width

TOO_FAR = -1
FIRST_BOUND = 160
BOUND_GROWTH = 4  # a pass that fails does so early, so few large steps beat many doublings


@kernel
def _row(text: Text, row: int) -> Bytes:
    return text.data[text.offsets[row] : text.offsets[row + 1]]


@inline
def _differences(first: Bytes, second: Bytes, at: int, stop: int) -> int:
    """A bit for each position from `at`, up to a vector's worth, where the letters differ."""
    one, other = load_until(first, at, stop), load_until(second, at, stop)
    is_letter = (one | 0x20) - ord("a") < 26
    return int(bitmask(where(is_letter, (one ^ other) & 0xDF, one ^ other) != 0))


@kernel
def hamming_distances(firsts: Text, seconds: Text, distances: Ints) -> None:
    """The rows must be equally long in pairs."""
    for row in range(len(distances)):
        first, second = _row(firsts, row), _row(seconds, row)
        distances[row] = 0
        for at in range(0, len(first), VECTOR_BYTES):
            distances[row] += count_ones(_differences(first, second, at, len(first)))


@inline
def _fold(letter: int) -> int:
    return letter & 0xDF if ord("a") <= letter <= ord("z") else letter


@kernel
def _cores(first: Bytes, second: Bytes) -> tuple[Bytes, Bytes]:
    """Both texts without their common start and end, the shorter first."""
    if len(first) > len(second):
        first, second = second, first
    start = trimmed = 0
    while start < len(first) and first[start] == second[start]:
        start += 1
    while start + trimmed < len(first) and first[-1 - trimmed] == second[-1 - trimmed]:
        trimmed += 1
    return first[start : len(first) - trimmed], second[start : len(second) - trimmed]


@inline
def _mark_strip(masks: Array, letters: Bytes) -> None:
    for row in range(len(letters)):
        upper = _fold(letters[row])
        masks[upper]["key"][row >> 6] |= np.uint64(1 << (row & 63))
    for letter in range(ord("A"), ord("Z") + 1):
        set_key(masks, letter | 0x20, key_at(masks, letter))


@inline
def _clear_strip(masks: Array, letters: Bytes) -> None:
    for letter in letters:
        set_key(masks, _fold(letter), as_key(masks, 0))


@kernel
def edit_distances(firsts: Text, seconds: Text, most: int, masks: Array, distances: Ints) -> None:
    """Levenshtein distances, or TOO_FAR for those above `most`. Costs length times distance."""
    steps = np.empty(max(len(firsts.data), len(seconds.data)) + 1, np.int8)
    for row in range(len(distances)):
        down, across = _cores(_row(firsts, row), _row(seconds, row))
        bound = min(len(across) - len(down) + FIRST_BOUND, most)
        # Without pruning, a narrow band gives an upper limit, which is often the distance itself.
        best = _banded_distance(down, across, bound, False, masks, steps)
        while best > bound and bound < most:
            bound = min(best - 1, most, BOUND_GROWTH * bound)
            found = _banded_distance(down, across, bound, True, masks, steps)
            if found <= bound or bound == best - 1:
                best = bound = min(best, found)
        distances[row] = best if best <= most else TOO_FAR


@subroutine
def _banded_distance(
    down: Bytes, across: Bytes, bound: int, prune: bool, masks: Array, steps: Array
) -> int:
    """The distance if it is at most `bound`; otherwise some number above the distance or bound.

    `steps[j]` is how much the last row computed grows from column `j` to the next.
    """
    rows, columns, height = len(down), len(across), width(as_key(masks, 0))
    last_diagonal = columns - rows
    if rows == 0 or last_diagonal > bound:
        return last_diagonal
    spare = (bound - last_diagonal) // 2
    start = known = score = 0  # `score` is the cell at column `start`; steps exist up to `known`
    highest = last_diagonal + spare
    for top in range(0, rows, height):
        strip = down[top : top + height]
        bottom = top + len(strip)
        stop = min(bottom + highest, columns)
        steps[min(known, stop) : stop] = 1
        _mark_strip(masks, strip)
        _advance_strip(across[start:stop], len(strip), masks, steps[start:stop])
        _clear_strip(masks, strip)
        score, known = score + len(strip), stop
        if bottom == rows:
            break
        first = max(bottom - spare, start)
        if prune:
            first, highest = _viable(steps, start, stop, score, bottom + last_diagonal, bound)
            if first > stop:
                return bound + 1
            highest -= bottom
        score += _total(steps[start:first])
        start = first
    return score + _total(steps[start:known]) + columns - known


@inline
def _total(steps: Array) -> int:
    total = 0
    for at in range(len(steps)):
        total += steps[at]
    return total


@inline
def _viable(
    steps: Array, start: int, stop: int, score: int, aim: int, bound: int
) -> tuple[int, int]:
    """The first column of a row from which the end is within `bound`, and the last diagonal.

    `aim` is this row's column on the end's diagonal. The diagonal is given as a column too.
    """
    first, last = start, score
    while score + abs(aim - first) > bound:
        if first == stop:
            return stop + 1, 0
        score, first = score + steps[first], first + 1
    # A step changes a score by one at most, so the last column could reach the furthest.
    last += _total(steps[start:stop])
    while last + abs(aim - stop) > bound:
        last, stop = last - steps[stop - 1], stop - 1
    return first, (bound - last + aim + stop) // 2


@inline
def _advance_strip(letters: Bytes, rows: int, masks: Array, steps: Array) -> None:
    """Myers' recurrence over one strip, turning the steps above it into those below."""
    none = as_key(masks, 0)
    every, last_row = none - 1, (none + 1) << (rows - 1)
    rises, falls = every, none
    is_full = rows == width(none)
    for column in range(len(letters)):
        step = steps[column]
        falls_in, rises_in = int(step < 0), int(step > 0)
        equal = key_at(masks, letters[column]) | falls
        level = ((((equal | falls_in) & rises) + rises) ^ rises) | equal | falls_in
        right_rises, right_falls = falls | (every ^ (level | rises)), rises & level
        if is_full:
            top = width(none) - 1
            steps[column] = low_word(right_rises >> top) - low_word(right_falls >> top)
        else:
            steps[column] = int(right_rises & last_row != 0) - int(right_falls & last_row != 0)
        right_rises, right_falls = right_rises << 1 | rises_in, right_falls << 1 | falls_in
        rises, falls = right_falls | (every ^ (equal | right_rises)), right_rises & equal


@kernel
def indel_distances(firsts: Text, seconds: Text, masks: Array, distances: Ints) -> None:
    """The letters outside a longest common subsequence, by Hyyrö's recurrence."""
    carries = np.empty(max(len(firsts.data), len(seconds.data)), np.bool_)
    every = as_key(masks, 0) - 1
    for row in range(len(distances)):
        down, across = _cores(_row(firsts, row), _row(seconds, row))
        carries[: len(across)] = False
        common = 0
        for top in range(0, len(down), width(every)):
            strip = down[top : top + width(every)]
            _mark_strip(masks, strip)
            unmatched = every
            for column in range(len(across)):
                matched = unmatched & key_at(masks, across[column])
                total = unmatched + matched + int(carries[column])
                carry = (matched | (unmatched & (every ^ total))) >> (width(every) - 1)
                carries[column] = low_word(carry)
                unmatched = total | (unmatched ^ matched)
            _clear_strip(masks, strip)
            for shift in range(0, width(every), 64):
                common += count_ones(low_word((every ^ unmatched) >> shift))
        distances[row] = len(down) + len(across) - 2 * common
