"""What the reads that lie on a draft say about each of its positions."""

from gfdb.kernels.arrays import Array, Ints, Text
from gfdb.kernels.jit import kernel
from gfdb.kernels.kmer_tables.encoding import base_code, is_base
from gfdb.kernels.mapping_tables.cigars import (
    DELETION,
    INSERTION,
    KIND_BITS,
    KIND_MASK,
    MATCH,
    USES_READ,
    USES_REFERENCE,
    Cigars,
)

GAP = 4  # the column of `votes` after those of the bases
RANK_BITS = 10


@kernel
def cast_votes(cigars: Cigars, reads: Text, starts: Ints, votes: Array, inserted: Ints) -> int:
    """Add to `votes[position]`, and list the inserted bases; returns their number.

    Each is `(the position before << RANK_BITS | its rank in the insertion) << 2 | code`.
    """
    count = 0
    for row in range(len(starts)):
        position, at = starts[row], reads.offsets[row]
        for operation in cigars.operations[cigars.offsets[row] : cigars.offsets[row + 1]]:
            kind, length = operation & KIND_MASK, operation >> KIND_BITS
            if kind == MATCH:
                for step in range(length):
                    letter = reads.data[at + step]
                    votes[position + step, base_code(letter)] += is_base(letter)
            elif kind == DELETION:
                for step in range(length):
                    votes[position + step, GAP] += 1
            elif kind == INSERTION and position > starts[row]:
                for step in range(min(length, 1 << RANK_BITS)):
                    place = position - 1 << RANK_BITS | step
                    inserted[count] = place << 2 | base_code(reads.data[at + step])
                    count += 1
            position += length if kind & USES_REFERENCE else 0
            at += length if kind & USES_READ else 0
    return count
