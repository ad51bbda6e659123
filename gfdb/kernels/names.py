"""Tells equal names apart in a column of Arrow's 16-byte string views.

A view is two words. The first has the length in its low half. Up to 12 letters lie in the view;
for more, the second word has a buffer's number in its low half, and an offset in its high half.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from gfdb.kernels.arrays import Array, Ints, as_int
from gfdb.kernels.bits import prefetch
from gfdb.kernels.jit import inline, intrinsic, kernel

SLOT_BITS = 17
LONGEST_INLINE = 12
AHEAD = 24  # rows; after a sort or a join, each one's text is a cache miss
STEADY_ROWS = 4  # with one step between their codes, after which the next is guessed
_ODD = 0x1E3779B97F4A7C15
_LOW_HALF = 0xFFFFFFFF


@intrinsic
def _word_at(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = ir.IntType(64)
        return builder.load(builder.inttoptr(values[0], word.as_pointer()), align=1, typ=word)

    return types.int64(types.int64), emit


@inline
def _address(buffers: Ints, high: int) -> int:
    return as_int(buffers[high & _LOW_HALF] + (high >> 32))


@inline
def _mixed(state: int, word: int) -> int:
    product = (state ^ word) * _ODD
    return product ^ product >> 32


@inline
def _is_named(seen: Ints, code: int, low: int, high: int, length: int) -> bool:
    """`high` is the address of the text if there is a `length` of it to compare."""
    if code < 0 or seen[np.uint64(code), 0] != low:
        return False
    other = seen[np.uint64(code), 1]
    if other == high or not length:
        return bool(other == high)
    difference = _word_at(high + length - 8) ^ _word_at(other + length - 8)
    for at in range(4, length - 8, 8):  # the first four letters are in `low`
        difference |= _word_at(high + at) ^ _word_at(other + at)
    return not difference


@inline
def _follow_steps(views: Ints, seen: Ints, row: int, code: int, step: int, codes: Array) -> int:
    """Names come in runs, or again and again in one order. Returns the first row that is news."""
    at, guess = np.uint64(row), np.uint64(code + step)
    while at < np.uint64(len(views)) and guess < np.uint64(len(seen)):
        if views[at, 0] != seen[guess, 0] or views[at, 1] != seen[guess, 1]:
            break
        codes[at] = guess
        at, guess = at + np.uint64(1), guess + np.uint64(step)
    return as_int(at)


@kernel
def number_views(views: Ints, buffers: Ints, by_text: bool, codes: Array, firsts: Ints) -> int:
    """Give each row of `views` a code, and each code its first row. `buffers` are addresses.

    Rows with one code have one name. A name may get several codes: when two share a slot, the
    later one takes it over; and copies of a long one are only known `by_text`. Returns how many
    codes there are.
    """
    slots = np.full(1 << SLOT_BITS, -1, np.int32)
    seen = np.empty((len(views), 2), np.int64)
    count, origin = 0, as_int(buffers.ctypes.data)
    row = code = step = steady = as_int(0)
    while row < len(views):
        low, high, length = views[row, 0], views[row, 1], as_int(0)
        before, state, last = code, _mixed(as_int(0), low), high
        if by_text and low & _LOW_HALF > LONGEST_INLINE:
            length, high = low & _LOW_HALF, _address(buffers, high)
            coming = min(row + AHEAD, len(views) - 1)
            if views[coming, 0] & _LOW_HALF > LONGEST_INLINE:
                prefetch(buffers, _address(buffers, views[coming, 1]) - origin >> 3)
            for at in range(4, length - 8, 8):
                state = _mixed(state, _word_at(high + at))
            last = _word_at(high + length - 8)
        slot = np.uint64(_mixed(state, last) * _ODD) >> np.uint64(64 - SLOT_BITS)
        code = as_int(slots[slot])
        if not _is_named(seen, code, low, high, length):
            other = slot ^ np.uint64(1)  # a second chance keeps two common names from feuding
            code = as_int(slots[other])
            if not _is_named(seen, code, low, high, length):
                code = slots[slot if slots[slot] < 0 else other] = count
                seen[count, 0], seen[count, 1], firsts[count] = low, high, row
                count += 1
        codes[row], steady, step = code, (steady + 1) * (code - before == step), code - before
        row += 1
        if steady > STEADY_ROWS and not by_text:
            row = _follow_steps(views, seen[:count], row, code, step, codes)
            code = as_int(codes[row - 1])
    return count
