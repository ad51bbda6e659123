"""The short insertions and deletions in reads, each moved as far left as it goes."""

import numpy as np

from gfdb.kernels.arrays import Array, Bytes, Ints
from gfdb.kernels.jit import inline, kernel
from gfdb.kernels.mapping_tables.cigars import (
    DELETION,
    INSERTION,
    KIND_BITS,
    KIND_MASK,
    USES_READ,
    USES_REFERENCE,
)
from gfdb.kernels.mapping_tables.pileup import BASE_CODES, LETTERS, Reads, core_of, quality_at

LONGEST_INSERTION = 60
LONGEST_REPEAT = 1000  # beyond this, no short read spans it
INDEL = np.dtype(
    [
        ("key", np.uint64, (1,)),  # the position before it
        ("change", np.int32),  # of the length: negative for a deletion
        ("bases", np.uint8, (LONGEST_INSERTION,)),
        ("slack", np.int32),  # how far to the right it could lie as well
        ("weight", np.int32),
    ]
)
# Polymerases slip in repeats: the Phred-scaled chance of a false indel falls with their length.
PLAIN_WEIGHT, WEIGHT_PER_REPEAT, LEAST_WEIGHT = 45, 3, 15
ABOVE_BASE_QUALITY = 10


@inline
def _letter(reads: Reads, reference: Bytes, change: int, at: int, base: int, step: int) -> int:
    """Letter `step` of an endless repeat of the bases that an indel adds or removes."""
    if change < 0:
        return int(reference[at + step % -change])
    return int(LETTERS[BASE_CODES[reads.sequence.data[base + step % change]]])


@kernel
def find_indels(reads: Reads, origins: Ints, reference: Bytes, indels: Array) -> int:
    """Fill zeroed `indels` from the reads' cores. `origins` has each row's sequence's start."""
    count, cigars = 0, reads.cigars
    for row in range(len(reads.starts)):
        at, base = reads.starts[row], reads.sequence.offsets[row]
        core_start, core_end = core_of(reads, row)
        for index in range(cigars.offsets[row], cigars.offsets[row + 1] if at >= 0 else 0):
            kind = cigars.operations[index] & KIND_MASK
            length = cigars.operations[index] >> KIND_BITS
            change = length if kind == INSERTION else -length if kind == DELETION else 0
            behind = at + max(-change, 0)
            if change and change <= LONGEST_INSERTION and core_start < at and behind <= core_end:
                left = right = 0
                while at - left - 1 > origins[row] and reference[at - left - 1] == _letter(
                    reads, reference, change, at, base, -left - 1
                ):
                    left += 1
                while (
                    right < LONGEST_REPEAT
                    and behind + right < reads.limits[row]
                    and reference[behind + right]
                    == _letter(reads, reference, change, at, base, right)
                ):
                    right += 1
                indel = indels[count]
                indel["key"][0], indel["change"] = at - left - 1, change
                for step in range(change):
                    indel["bases"][step] = _letter(reads, reference, change, at, base, step - left)
                indel["slack"] = min(left + right, LONGEST_REPEAT)
                quality = quality_at(reads, row, base - reads.sequence.offsets[row])
                weight = PLAIN_WEIGHT - WEIGHT_PER_REPEAT * ((left + right) // length)
                weight = min(max(weight, LEAST_WEIGHT), quality + ABOVE_BASE_QUALITY)
                indel["weight"] = min(weight, reads.mapqs[row])
                count += 1
            at += length if kind & USES_REFERENCE else 0
            base += length if kind & USES_READ else 0
    return count
