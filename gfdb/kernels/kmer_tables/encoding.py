"""The k-mer code, `(1 << 2k) | bases`: A=0, C=1, G=2, T=3, and the first base highest."""

from typing import Any

from gfdb.kernels.jit import inline
from gfdb.kernels.wide import reverse_pairs, width


@inline
def base_code(letter: int) -> int:
    """The two-bit code of one of ACGTU, in either case."""
    return ((letter >> 1) ^ (letter >> 2)) & 3


@inline
def is_base(letter: int) -> bool:
    # No branches and no table, so that loops over this become vector code.
    upper = letter & 0xDF
    is_t_or_u = upper | 1 == ord("U")
    return (upper == ord("A")) | (upper == ord("C")) | (upper == ord("G")) | is_t_or_u


@inline
def reverse_complement(bases: Any, length: int) -> Any:
    """The other strand of the lowest `length` bases of a wide integer; higher bits are ignored."""
    return reverse_pairs((bases ^ bases) - 1 - bases) >> (width(bases) - 2 * length)
