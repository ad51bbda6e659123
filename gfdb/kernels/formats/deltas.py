"""Parquet's encodings by differences: DELTA_BINARY_PACKED, and the parts of DELTA_BYTE_ARRAY."""

import numpy as np

from gfdb.kernels.arrays import Array, Bytes, Ints, as_int
from gfdb.kernels.bits import bit_length, move, trailing_zeros
from gfdb.kernels.jit import inline, kernel, subroutine
from gfdb.kernels.simd import VECTOR_BYTES, bitmask, load, store

MINIBLOCKS, MINIBLOCK = 4, 64  # so a miniblock has as many words as each of its numbers has bits
BLOCK = MINIBLOCKS * MINIBLOCK
_ONE = np.uint64(1)


@kernel
def pack_deltas(values: Ints, packed: Bytes) -> int:
    """Encode one value or more, and return the size: at most 9 bytes for each, and a block's more.

    A block has the least of its differences, and each one's excess in as few bits as its miniblock
    needs.
    """
    size = _put_varint(packed, _put_varint(packed, as_int(0), as_int(BLOCK)), as_int(MINIBLOCKS))
    size = _put_varint(packed, _put_varint(packed, size, len(values)), _zigzag(values[0]))
    excesses, words = np.empty(BLOCK, np.int64), np.empty(MINIBLOCK + 1, np.uint64)
    for top in range(0, len(values) - 1, BLOCK):
        own = values[top : top + BLOCK + 1]
        least = _minus(own[1], own[0])
        for at in range(len(own) - 1):
            least = min(least, _minus(own[at + 1], own[at]))
        for at in range(len(own) - 1):
            excesses[at] = _minus(_minus(own[at + 1], own[at]), least)
        for at in range(len(own) - 1, BLOCK):
            excesses[at] = 0
        widths = _put_varint(packed, size, _zigzag(least))
        size = widths + MINIBLOCKS
        for part in range(MINIBLOCKS):
            bits = packed[widths + part] = _pack_bits(excesses[part * MINIBLOCK :], words)
            move(packed, size, words, 0, 8 * bits)
            size += 8 * bits
    return size


@inline
def _minus(value: int, other: int) -> int:
    """Wraps around, as the format says; signed overflow would be undefined."""
    return as_int(np.uint64(value) - np.uint64(other))


@inline
def _zigzag(value: int) -> int:
    return value << 1 ^ value >> 63


@subroutine
def _put_varint(packed: Bytes, size: int, value: int) -> int:
    rest = np.uint64(value)
    while rest > 127:
        packed[size], rest, size = rest | np.uint64(128), rest >> np.uint64(7), size + 1
    packed[size] = rest
    return size + 1


@inline
def _pack_bits(numbers: Ints, words: Array) -> int:
    """Put a miniblock's numbers side by side, from the lowest bit on; return the bits of each."""
    union = as_int(0)
    for at in range(MINIBLOCK):
        union |= numbers[at]
    bits, word, place = bit_length(union), np.uint64(0), np.uint64(0)
    for at in range(MINIBLOCK if bits else 0):
        number, shift = np.uint64(numbers[at]), place & np.uint64(63)
        words[place >> np.uint64(6)] = word = word | number << shift
        overhang = number >> _ONE >> (np.uint64(63) - shift)
        word = overhang if shift + np.uint64(bits) > np.uint64(63) else word
        place += np.uint64(bits)
    return as_int(bits)


@kernel
def split_prefixes(keys: Bytes, width: int, shared: Ints, suffixes: Bytes) -> int:
    """For keys of one width, how many bytes each shares with the one before, and its other bytes.

    Returns the size of `suffixes`, or -1 if the keys are out of order. Both arrays of bytes need
    room for a key and a vector more.
    """
    size = 0
    for row in range(len(shared)):
        start, common = row * width, 0
        while row and common < width:
            stops = bitmask(load(keys, start + common) != load(keys, start - width + common))
            common += min(trailing_zeros(stops), VECTOR_BYTES)
            if stops:
                break
        shared[row] = common = min(common, width)
        at = np.uint64(start + common)
        if row and common < width and keys[at] < keys[at - np.uint64(width)]:
            return -1
        for step in range(0, width, VECTOR_BYTES):
            store(suffixes, size + step, load(keys, start + common + step))
        size += width - common
    return size
