"""Fitch's sets of states, with a bit for each column, so that a vector holds hundreds."""

from typing import Any, NamedTuple

import numpy as np

from gfdb.kernels.arrays import Array, Bytes, Ints
from gfdb.kernels.bits import bit_length
from gfdb.kernels.jit import inline, intrinsic, kernel
from gfdb.kernels.registers import call_llvm
from gfdb.kernels.simd import bitmask, fill, lanes_of, load, store

WORD_BITS = 64
COUNTER_BITS = 32  # enough to count any node's children


class Planes(NamedTuple):
    """Rows of sets. A row is a run of blocks, and a block has a vector for each state.

    A change in a column of word `i` counts `1 << shifts[i]` times. Spare bits have every state.
    """

    words: Ints
    shifts: Ints
    states: int


@intrinsic
def _ones(typing: Any, vector: Any) -> Any:
    """The number of set bits in each lane."""
    return vector(vector), lambda _, builder, __, values: call_llvm(
        builder, "ctpop", vector.llvm, *values
    )


@intrinsic
def _total(typing: Any, vector: Any) -> Any:
    return vector.element(vector), lambda _, builder, __, values: call_llvm(
        builder, "vector.reduce.add", vector.llvm.element, *values
    )


@kernel
def pack(
    letters: Bytes, sets: Array, columns: Ints, spacing: int, planes: Planes, room: Array
) -> None:
    """Write each taxon's `columns`, with -1 for a spare bit, to rows that are `spacing` apart.

    `sets` has each letter's states, and `room` takes a word's; both are uint32.
    """
    words, shifts, states = planes
    lanes = lanes_of(words)
    for taxon in range(len(letters)):
        own = letters[taxon]
        for word in range(len(shifts)):
            for bit in range(WORD_BITS):
                column = columns[np.uint64(word * WORD_BITS + bit)]
                room[bit] = sets[own[np.uint64(column)]] if column >= 0 else -1
            at = (spacing * taxon * len(shifts) + word - word % lanes) * states + word % lanes
            for state in range(states):
                bits = 0
                for bit in range(0, WORD_BITS, lanes_of(room)):
                    bits |= bitmask(load(room, bit) & (1 << state) != 0) << bit
                words[at + state * lanes] = bits


@inline
def join(planes: Planes, row: int, first: int, second: int) -> bool:
    """Set a row to what two others share, or else to their union. Says whether that changed it."""
    if planes.states == 4:  # as a constant, it unrolls the loops
        return _join(planes, 4, row, first, second)
    return _join(planes, planes.states, row, first, second)


@inline
def _join(planes: Planes, states: int, row: int, first: int, second: int) -> bool:
    words, lanes, width = planes.words, lanes_of(planes.words), len(planes.shifts) * states
    row, first, second, changes = row * width, first * width, second * width, fill(words, 0)
    block = 0
    while block < width:
        shared = fill(words, 0)
        for state in range(states):
            at = block + state * lanes
            shared |= load(words, first + at) & load(words, second + at)
        for state in range(states):
            at = block + state * lanes
            one, other = load(words, first + at), load(words, second + at)
            both = one & other | (one | other) & (shared ^ -1)
            changes |= both ^ load(words, row + at)
            store(words, row + at, both)
        block += states * lanes
    return bool(bitmask(changes != 0))


@inline
def added_changes(planes: Planes, first: int, second: int, third: int) -> int:
    """What it costs to hang the subtree of one row, `third`, on the branch between two others."""
    if planes.states == 4:
        return _added_changes(planes, 4, first, second, third)
    return _added_changes(planes, planes.states, first, second, third)


@inline
def _added_changes(planes: Planes, states: int, first: int, second: int, third: int) -> int:
    words, lanes, width = planes.words, lanes_of(planes.words), len(planes.shifts) * states
    first, second, third, changes = first * width, second * width, third * width, fill(words, 0)
    word = 0
    while word < len(planes.shifts):
        shared = with_both = with_either = fill(words, 0)
        for state in range(states):
            at = word * states + state * lanes
            one, other = load(words, first + at), load(words, second + at)
            hung = load(words, third + at)
            shared |= one & other
            with_both |= one & other & hung
            with_either |= (one | other) & hung
        fits = with_both | with_either & (shared ^ -1)
        changes += _ones(fits ^ -1) << load(planes.shifts, word)
        word += lanes
    return int(_total(changes))


@kernel
def count_changes(planes: Planes, taxa: int, children: Ints, starts: Ints, counters: Ints) -> int:
    """The changes on a tree whose inner node `i` has row `taxa + i`, and comes before its children.

    Those have the rows `children[starts[i]:starts[i + 1]]`. A node takes the states that most of
    them have, and the others change (Hartigan 1973). `counters` has COUNTER_BITS vectors a state.
    """
    words, shifts, states = planes
    lanes, width, changes = lanes_of(words), len(shifts) * states, fill(words, 0)
    for node in range(len(starts) - 2, -1, -1):
        own = children[starts[node] : starts[node + 1]]
        digits = bit_length(len(own))
        for word in range(0, len(shifts), lanes):
            block = (taxa + node) * width + word * states
            for state in range(states):
                at = word * states + state * lanes
                _count_up(words, own, width, at, counters, state * COUNTER_BITS * lanes, digits)
                store(words, block + state * lanes, -1)
            changed = fill(words, WORD_BITS * len(own))
            for digit in range(digits - 1, -1, -1):
                reached = _keep_highest(words, block, counters, digit, states)
                changed -= _ones(reached) << digit
            changes += changed << load(shifts, word)
    return int(_total(changes))


@inline
def _count_up(
    words: Ints, rows: Ints, width: int, at: int, counters: Ints, first: int, digits: int
) -> None:
    """Count each bit of a vector over some rows, in binary, with a vector for each digit."""
    lanes = lanes_of(words)
    for digit in range(digits):
        store(counters, first + digit * lanes, 0)
    for row in rows:
        carry = load(words, row * width + at)
        for digit in range(digits):
            before = load(counters, first + digit * lanes)
            store(counters, first + digit * lanes, before ^ carry)
            carry &= before


@inline
def _keep_highest(words: Ints, block: int, counters: Ints, digit: int, states: int) -> Any:
    """In the columns where a state's count has this digit, keep only such states; give those."""
    lanes, reached = lanes_of(words), fill(words, 0)
    for state in range(states):
        has = load(counters, (state * COUNTER_BITS + digit) * lanes)
        reached |= load(words, block + state * lanes) & has
    for state in range(states):
        has, at = load(counters, (state * COUNTER_BITS + digit) * lanes), block + state * lanes
        store(words, at, load(words, at) & (has | reached ^ -1))
    return reached
