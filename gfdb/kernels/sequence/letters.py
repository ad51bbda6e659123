"""Letter-by-letter work on sequences."""

from typing import Any

import numpy as np

from gfdb.kernels.arrays import Bytes, Flags, Floats, Ints, Text
from gfdb.kernels.bits import count_ones, move
from gfdb.kernels.jit import inline, kernel
from gfdb.kernels.simd import (
    VECTOR_BYTES,
    bitmask,
    first_lanes,
    load,
    load_until,
    reverse,
    store,
    where,
)

A_TO_T, C_TO_G = ord("A") ^ ord("T"), ord("C") ^ ord("G")


@kernel
def turn_rows(text: Text, chosen: Flags, table: Bytes, result: Bytes) -> bool:
    """Copy rows; the `chosen` ones backwards, and by the `table` of complements unless empty.

    False if the table lacks a letter. `result` needs VECTOR_BYTES of room after the text.
    """
    data, offsets = text
    all_known, pair = True, len(table) > 0
    for row in range(len(offsets) - 1):
        start, stop = offsets[row], offsets[row + 1]
        if not chosen[row]:
            move(result, start, data, start, stop - start)
            continue
        to = start
        while to < stop:
            to = _turn_common(data, start + stop, to, stop, pair, result)
            for at in range(to, min(to + VECTOR_BYTES, stop)):
                letter = data[start + stop - 1 - at]
                result[at] = table[letter] if pair else letter
                all_known &= result[at] != 0
            to += VECTOR_BYTES
    return all_known


@inline
def _turn_common(data: Bytes, mirror: int, to: int, stop: int, pair: bool, result: Bytes) -> int:
    """Fill `result` from `to` on, up to a vector with a letter other than ACGTN. Returns where."""
    stop = min(stop, mirror - VECTOR_BYTES + 1)
    while to < stop:
        letters = reverse(load(data, mirror - VECTOR_BYTES - to))
        if pair:
            lower = letters | 0x20
            is_strong, is_weak = lower | 4 == ord("g"), (lower == ord("a")) | (lower == ord("t"))
            if bitmask(is_strong | is_weak | (lower == ord("n"))) != first_lanes(VECTOR_BYTES):
                break
            none = letters ^ letters
            letters ^= where(is_strong, C_TO_G, none) | where(is_weak, A_TO_T, none)
        store(result, to, letters)
        to += VECTOR_BYTES
    return to


@kernel
def swap_thymine(data: Bytes, result: Bytes) -> None:
    for at in range(len(data)):
        result[at] = data[at] + (data[at] | 0x20 == ord("t"))


@inline
def count_gc(data: Bytes, start: int, stop: int) -> tuple[int, int]:
    """How many letters are surely G or C (G, C, S), and how many surely not (A, T, U, W)."""
    strong = weak = 0
    while start + VECTOR_BYTES < stop:
        some_strong, some_weak = _count_vector(load(data, start))
        strong, weak, start = strong + some_strong, weak + some_weak, start + VECTOR_BYTES
    last_strong, last_weak = _count_vector(load_until(data, start, stop))
    return strong + last_strong, weak + last_weak


@inline
def _count_vector(letters: Any) -> tuple[int, int]:
    lower = letters | 0x20
    is_strong = (lower | 4 == ord("g")) | (lower == ord("s"))
    is_weak = (lower == ord("a")) | (lower | 1 == ord("u")) | (lower == ord("w"))
    return count_ones(bitmask(is_strong)), count_ones(bitmask(is_weak))


@kernel
def gc_fractions(text: Text, fractions: Floats) -> None:
    """Each row's share of G and C; NaN where no letter tells."""
    for row in range(len(fractions)):
        strong, weak = count_gc(text.data, text.offsets[row], text.offsets[row + 1])
        fractions[row] = strong / (strong + weak)


@kernel
def total_gc(data: Bytes) -> tuple[int, int]:
    return count_gc(data, 0, len(data))


@kernel
def translate_rows(
    text: Text, frame: int, base_sets: Bytes, amino_acids: Bytes, result: Bytes, starts: Ints
) -> None:
    """Translate from `frame` (0 to 2). A codon is three four-bit sets of possible bases."""
    data, offsets = text
    for row in range(len(offsets) - 1):
        at = np.uint64(offsets[row] + frame)
        for place in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            first, second = base_sets[data[at]], base_sets[data[at + np.uint64(1)]]
            third = base_sets[data[at + np.uint64(2)]]
            result[place] = amino_acids[np.uint64(first << 8 | second << 4 | third)]
            at += np.uint64(3)
