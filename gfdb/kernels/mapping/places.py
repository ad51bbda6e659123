"""What the mapper's stages hand on: reads, the reference, and the places where reads may lie."""

from typing import Any, NamedTuple

import numpy as np

from gfdb.kernels.arrays import Bytes, Ints, Text
from gfdb.kernels.jit import inline, kernel, subroutine
from gfdb.kernels.kmer_tables.encoding import base_code, is_base

OTHER_IN_REFERENCE, OTHER_IN_READ = 4, 5  # the codes of letters such as N, which match nothing
NO_CIGAR = -1  # the place has no gaps

# Positions count from 0, in all reference sequences joined and in the read as it is turned.
# Stops are one past the end.
PLACE = np.dtype(
    [
        ("start", "i8"),
        ("stop", "i8"),
        ("diagonal", "i8"),  # where the read's first letter would lie
        ("weight", "f8"),  # the chance that the read is from here
        ("read", "i4"),
        ("chrom", "i4"),
        ("read_start", "i4"),
        ("read_stop", "i4"),
        ("score", "i4"),
        ("edits", "i4"),
        ("columns", "i4"),  # of the alignment
        ("cigar", "i4"),  # a row of the CIGARs without clips
        ("band", "i4"),  # around the diagonal, if it is to be aligned with gaps
        ("promise", "i4"),  # the score that gaps might give it
        ("flag", "i4"),
        ("mapq", "i2"),
        ("is_kept", "i2"),
    ]
)
Place = Any  # one record


class Genome(NamedTuple):
    """Sequence `i` is `codes[starts[i]:starts[i + 1]]`."""

    codes: Bytes
    starts: Ints


class Strands(NamedTuple):
    """The reads' codes, and after them the reverse complement of them all."""

    codes: Bytes
    offsets: Ints
    names: Text  # they seed the choice among equal places


@kernel
def encode(letters: Bytes, other: int, codes: Bytes) -> None:
    for at in range(len(letters)):
        codes[at] = base_code(letters[at]) if is_base(letters[at]) else other


@kernel
def turn_codes(codes: Bytes, turned: Bytes) -> None:
    for at in range(len(codes)):
        code = codes[np.uint64(len(codes) - 1 - at)]
        turned[at] = code if code > 3 else code ^ 3


@inline
def read_span(reads: Strands, read: int, is_reverse: int) -> tuple[int, int]:
    """Where a strand of a read starts among the codes, and its length."""
    start, stop = reads.offsets[read], reads.offsets[read + 1]
    return 2 * reads.offsets[-1] - stop if is_reverse else start, stop - start


@inline
def mixed(value: int) -> int:
    """A hash from 0 to 2 ** 62."""
    for _ in range(2):
        value = (value ^ (value >> 29 & (1 << 35) - 1)) * 0x2545F4914F6CDD1D
    return value >> 2 & (1 << 62) - 1


@subroutine
def luck_of(reads: Strands, read: int, seed: int) -> int:
    """A random number that depends only on the read, and on `seed`."""
    value = seed
    for letter in reads.names.data[reads.names.offsets[read] : reads.names.offsets[read + 1]]:
        value = value * 1_000_003 + letter
    for code in reads.codes[reads.offsets[read] : reads.offsets[read + 1]][:32]:
        value = value * 5 + code
    return mixed(value)
