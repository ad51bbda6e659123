"""Search in an FM-index (Ferragina and Manzini 2000).

Letters are codes from 1, in their order; 0 ends a sequence. `tallies[rank // 64, code]` is a pair:
a running count, and a bit for each of those 64 ranks whose suffix has that letter before it. The
count starts from the first rank of the suffixes that begin with the letter, so one read gives a
step back in the text. In place of code 0 stand the ranks whose positions are sampled.

Both searches advance many states in turn, so that their reads from memory overlap.
"""

from typing import NamedTuple

import numpy as np

from gfdb.kernels.arrays import Bytes, Ints, Text
from gfdb.kernels.bits import count_ones, move, prefetch
from gfdb.kernels.growing import grown
from gfdb.kernels.jit import inline, kernel, subroutine

SAMPLE_STEP = 16  # every 16th position of a sequence is kept, from its first on
SAMPLED = 0
IN_FLIGHT = 32
# A state: the pattern, its letters left to match, the ranks that match the rest, and at what cost.
STATE_FIELDS = 5


class Tables(NamedTuple):
    codes: Bytes  # the transform
    tallies: Ints
    positions: Ints  # of the sampled ranks, in their order


@kernel
def tally_codes(codes: Bytes, sampled_ranks: Ints, tallies: Ints) -> None:
    """Fill `tallies`, from zeros."""
    for rank in range(len(codes)):
        tallies[rank >> 6, codes[rank], 1] |= int(codes[rank] != 0) << (rank & 63)
    for rank in sampled_ranks:
        tallies[rank >> 6, SAMPLED, 1] |= 1 << (rank & 63)
    total = len(codes)
    for code in range(tallies.shape[1] - 1, -1, -1):
        if code == SAMPLED:
            total = len(sampled_ranks)
        for block in range(len(tallies) - 1, -1, -1):
            total -= count_ones(tallies[block, code, 1])
            tallies[block, code, 0] = total


@inline
def _step_back(tallies: Ints, rank: int, code: int) -> int:
    block, column = np.uint64(rank >> 6), np.uint64(code)
    earlier = tallies[block, column, 1] & ~(-1 << (rank & 63))
    return int(tallies[block, column, 0] + count_ones(earlier))


@inline
def _fetch(tallies: Ints, rank: int, code: int) -> None:
    prefetch(tallies, ((rank >> 6) * tallies.shape[1] + code) * 2)


@kernel
def bound_mismatches(index: Tables, patterns: Text, least: Bytes) -> None:
    """For each letter, a lower bound on the mismatches in its pattern before it.

    Each stretch that the index lacks holds one (Li and Durbin 2009). `least` starts as zeros.
    """
    data, offsets = patterns
    for pattern in range(len(offsets) - 1):
        low, high, end = 0, len(index.codes), offsets[pattern + 1]
        for at in range(end - 1, offsets[pattern] - 1, -1):
            low = _step_back(index.tallies, low, data[at])
            high = _step_back(index.tallies, high, data[at])
            if data[at] == 0 or low == high:
                least[end - 1] = 1
                low, high, end = 0, len(index.codes), at
        absent = 0
        for at in range(offsets[pattern], offsets[pattern + 1]):
            least[at], absent = min(absent, 255), absent + least[at]


@inline
def _push(states: Ints, count: int, state: tuple[int, int, int, int, int]) -> int:
    for field in range(STATE_FIELDS):
        states[np.uint64(count), field] = state[field]
    return count + 1


@subroutine
def _advance(
    tallies: Ints, patterns: Text, least: Bytes, allowed: int, state: Ints, stack: Ints, top: int
) -> int:
    """Push the states that one more letter leads to. Returns the new top."""
    pattern, left, low, high, mismatches = state[0], state[1], state[2], state[3], state[4]
    at = patterns.offsets[pattern] + left - 1
    wanted, spare = patterns.data[at], allowed - mismatches - least[at]
    if spare < 0:
        return top
    first, last = 1 if spare else max(wanted, 1), tallies.shape[1] - 1 if spare else wanted
    following = patterns.data[max(at - 1, 0)]
    for code in range(first, last + 1):
        start, stop = _step_back(tallies, low, code), _step_back(tallies, high, code)
        if start < stop:
            _fetch(tallies, start, following)
            _fetch(tallies, stop, following)
            top = _push(stack, top, (pattern, left - 1, start, stop, mismatches + (code != wanted)))
    return top


@kernel
def search(index: Tables, patterns: Text, least: Bytes, allowed: int) -> Ints:
    """The finished states: one for each distinct string that is near enough to a pattern.

    A 0 in a pattern matches nothing, and an empty pattern is not found.
    """
    found = np.empty((IN_FLIGHT, STATE_FIELDS), np.int64)
    stack, turn = np.empty_like(found), np.empty_like(found)
    finished = top = pattern = 0
    count = len(patterns.offsets) - 1
    while top or pattern < count:
        if top + IN_FLIGHT * index.tallies.shape[1] > len(stack):
            stack = grown(stack, top, top + IN_FLIGHT * index.tallies.shape[1])
        if finished + IN_FLIGHT > len(found):
            found = grown(found, finished, finished + IN_FLIGHT)
        while top < IN_FLIGHT and pattern < count:
            length = patterns.offsets[pattern + 1] - patterns.offsets[pattern]
            if length:
                top = _push(stack, top, (pattern, length, 0, len(index.codes), 0))
            pattern += 1
        taken = min(top, IN_FLIGHT)
        top -= taken
        move(turn, 0, stack, top * STATE_FIELDS, taken * STATE_FIELDS)
        for row in range(taken):
            if turn[row, 1]:
                top = _advance(index.tallies, patterns, least, allowed, turn[row], stack, top)
            else:
                move(found, finished * STATE_FIELDS, turn, row * STATE_FIELDS, STATE_FIELDS)
                finished += 1
    return found[:finished]


@kernel
def find_positions(index: Tables, ranks: Ints, positions: Ints) -> bool:
    """Step back from each rank to a sampled one; false if none comes. `ranks` is used up."""
    codes, tallies, sampled = index
    waiting = np.arange(len(ranks))
    count = len(ranks)
    for steps in range(SAMPLE_STEP):
        kept = 0
        for at in range(count):
            coming = ranks[min(at + IN_FLIGHT, count - 1)]
            prefetch(codes, coming)
            _fetch(tallies, coming, SAMPLED)
            _fetch(tallies, coming, tallies.shape[1] - 1)
            rank = ranks[at]
            if tallies[rank >> 6, SAMPLED, 1] >> (rank & 63) & 1:
                positions[waiting[at]] = sampled[_step_back(tallies, rank, SAMPLED)] + steps
            elif codes[rank] == 0:
                return False
            else:
                ranks[kept], waiting[kept] = _step_back(tallies, rank, codes[rank]), waiting[at]
                kept += 1
        count = kept
    return count == 0
