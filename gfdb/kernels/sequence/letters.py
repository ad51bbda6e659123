"""Letter-by-letter work on sequences."""

import numpy as np

from gfdb.kernels.arrays import Bytes, Flags, Floats, Ints, Text
from gfdb.kernels.bits import count_ones, move, trailing_zeros
from gfdb.kernels.jit import inline, kernel
from gfdb.kernels.simd import VECTOR_BYTES, bitmask, load, load_until, reverse, store, where

A_TO_T, C_TO_G = ord("A") ^ ord("T"), ord("C") ^ ord("G")


@kernel
def turn_rows(text: Text, chosen: Flags | None, table: Bytes | None, result: Bytes) -> bool:
    """Copy rows; the `chosen` ones, or all, backwards and by the `table` of complements, if any.

    False if the table lacks a letter. `result` needs VECTOR_BYTES of room after the text.
    """
    data, offsets = text
    all_known = True
    for row in range(len(offsets) - 1):
        start, stop = offsets[row], offsets[row + 1]
        if chosen is not None and not chosen[row]:
            move(result, start, data, start, stop - start)
            continue
        for to in range(start, stop, VECTOR_BYTES):
            end = stop - (to - start)
            count = min(end - start, VECTOR_BYTES)
            if end >= VECTOR_BYTES:
                letters = reverse(load(data, end - VECTOR_BYTES))
                if table is None:
                    store(result, to, letters)
                    continue
                lower = letters | 0x20
                is_strong = lower | 4 == ord("g")
                is_weak = (lower == ord("a")) | (lower == ord("t"))
                if trailing_zeros(~bitmask(is_strong | is_weak | (lower == ord("n")))) >= count:
                    others = where(is_strong, letters ^ C_TO_G, letters)
                    store(result, to, where(is_weak, letters ^ A_TO_T, others))
                    continue
            for at in range(count):
                letter = data[end - 1 - at]
                result[to + at] = letter if table is None else table[letter]
                all_known &= result[to + at] != 0
    return all_known


@kernel
def swap_thymine(data: Bytes, result: Bytes) -> None:
    for at in range(len(data)):
        result[at] = data[at] + (data[at] | 0x20 == ord("t"))


@inline
def count_gc(data: Bytes, start: int, stop: int) -> tuple[int, int]:
    """How many letters are surely G or C (G, C, S), and how many surely not (A, T, U, W)."""
    strong = weak = 0
    for at in range(start, stop, VECTOR_BYTES):
        lower = load_until(data, at, stop) | 0x20
        strong += count_ones(bitmask((lower | 4 == ord("g")) | (lower == ord("s"))))
        is_t_or_u = lower | 1 == ord("u")
        weak += count_ones(bitmask((lower == ord("a")) | is_t_or_u | (lower == ord("w"))))
    return strong, weak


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
