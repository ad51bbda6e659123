"""CIGAR strings as numbers, and the stretches of the reference that they align."""

from typing import NamedTuple

import numpy as np

from gfdb.kernels.arrays import Array, Ints, Text
from gfdb.kernels.jit import kernel

# Bits that say what an operation does. An operation is `length << KIND_BITS | kind`.
USES_READ, USES_REFERENCE, IS_CLIP, IS_SKIP = 1, 2, 4, 8
KIND_BITS, KIND_MASK = 4, 15
MATCH, INSERTION, DELETION = USES_READ | USES_REFERENCE, USES_READ, USES_REFERENCE
LONGEST_OPERATION = (1 << 28) - 1  # as in BAM

_KINDS = np.full(256, -1, np.int64)
_KINDS[list(b"M=X")] = MATCH
_KINDS[list(b"IDNP")] = INSERTION, DELETION, USES_REFERENCE | IS_SKIP, 0
_KINDS[list(b"SH")] = USES_READ | IS_CLIP, IS_CLIP
_ZERO = ord("0")


class Cigars(NamedTuple):
    """Row `i` has `operations[offsets[i]:offsets[i + 1]]`."""

    operations: Ints
    offsets: Ints
    spans: Ints  # on the reference
    lengths: Ints  # of the read, without hard clips


@kernel
def parse_cigars(text: Text, cigars: Cigars) -> int:
    """Fill `cigars`, which has room for an operation per two letters. Returns a bad row, or -1."""
    count = cigars.offsets[0] = 0
    for row in range(len(cigars.spans)):
        span = read_length = length = digits = 0
        for at in range(text.offsets[row], text.offsets[row + 1]):
            letter = text.data[np.uint64(at)]
            if _ZERO <= letter < _ZERO + 10 and length <= LONGEST_OPERATION:
                length, digits = 10 * length + letter - _ZERO, digits + 1
                continue
            kind = _KINDS[letter]
            if kind < 0 or digits == 0 or length > LONGEST_OPERATION:
                return row
            if length:
                cigars.operations[count] = length << KIND_BITS | kind
                count += 1
            span += length if kind & USES_REFERENCE else 0
            read_length += length if kind & USES_READ else 0
            length = digits = 0
        if digits:
            return row
        cigars.offsets[row + 1], cigars.spans[row], cigars.lengths[row] = count, span, read_length
    return -1


@kernel
def aligned_blocks(cigars: Cigars, starts: Ints, blocks: Array) -> int:
    """Write the row, start and end of each gapless block to the three rows of `blocks`.

    Ends are exclusive, and rows with a negative start are left out. Returns the number of blocks.
    """
    count = 0
    for row in range(len(starts)):
        at = starts[row]
        for index in range(cigars.offsets[row], cigars.offsets[row + 1] if at >= 0 else 0):
            kind = cigars.operations[index] & KIND_MASK
            length = cigars.operations[index] >> KIND_BITS
            if kind == MATCH:
                blocks[0, count], blocks[1, count], blocks[2, count] = row, at, at + length
                count += 1
            at += length if kind & USES_REFERENCE else 0
    return count


@kernel
def clipped_lengths(cigars: Cigars) -> Array:
    """How many bases are clipped, softly or hard, at the left and at the right of each row."""
    clipped = np.zeros((2, len(cigars.spans)), np.int64)
    for row in range(len(cigars.spans)):
        side = 0
        for index in range(cigars.offsets[row], cigars.offsets[row + 1]):
            if cigars.operations[index] & IS_CLIP:
                clipped[side, row] += cigars.operations[index] >> KIND_BITS
            else:
                side = 1
    return clipped
