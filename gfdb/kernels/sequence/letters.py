"""Letter-by-letter work on sequences."""

import numpy as np

from gfdb.kernels.arrays import Bytes, Floats, Ints, Text
from gfdb.kernels.bits import count_ones
from gfdb.kernels.jit import inline, kernel
from gfdb.kernels.simd import VECTOR_BYTES, bitmask, load_until


@kernel
def reverse_rows(text: Text, table: Bytes, result: Bytes) -> int:
    """Reverse each row and map its letters through `table`. Returns the least letter written."""
    data, offsets = text
    least = np.uint8(255)
    for row in range(len(offsets) - 1):
        last = np.uint64(offsets[row + 1] + offsets[row] - 1)
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            letter = table[data[at]]
            result[last - at] = letter
            least = min(least, letter)
    return int(least)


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
