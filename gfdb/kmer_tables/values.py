"""Scalar functions between k-mers and their bases."""

import pyarrow as pa

from gfdb.core.declaration import scalar
from gfdb.core.engine import evaluate
from gfdb.core.kmer_codes import kmer_letters
from gfdb.core.schemas import BLOB, TEXT


@scalar({TEXT: pa.int64()}, is_macro=True)
def kmer(bases: pa.Array) -> pa.Array:
    """The canonical k-mer of 1 to 31 bases: either strand gives the same value.

    As a constant in a filter, it lets a scan skip all row groups but one.

    Args:
        bases: Letters of ACGTU, in either case.

    Example:
        kmer('GATTACA')
    """
    return evaluate("kmer(bases)", {"bases": bases})


@scalar({TEXT: pa.int64()}, is_macro=True)
def stranded_kmer(bases: pa.Array) -> pa.Array:
    """The k-mer of 1 to 31 bases as written, for tables counted with `canonical=false`.

    Args:
        bases: Letters of ACGTU, in either case.

    Example:
        stranded_kmer('TGTAATC')
    """
    return evaluate("stranded_kmer(bases)", {"bases": bases})


@scalar({TEXT: BLOB}, is_macro=True)
def long_kmer(bases: pa.Array, *, canonical: bool = True) -> pa.Array:
    """The k-mer of 32 to 127 bases, as a binary value.

    Compare a column of long k-mers with this: plain text would match nothing.

    Args:
        bases: Letters of ACGTU, in either case.
        canonical: Whether either strand gives the same value.

    Example:
        long_kmer('GATTACAGATTACAGATTACAGATTACAGATTACA')
    """
    return evaluate(f"long_kmer(bases, {canonical})", {"bases": bases})


@scalar({pa.int64(): TEXT, BLOB: TEXT})
def kmer_text(kmer: pa.Array) -> pa.Array:
    """The bases of a k-mer of any length.

    Args:
        kmer: A k-mer, short or long.

    Example:
        kmer_text(25540)
    """
    return kmer_letters(kmer)


@scalar({pa.int64(): pa.int64(), BLOB: pa.int64()}, is_macro=True)
def kmer_length(kmer: pa.Array) -> pa.Array:
    """A k-mer's k, or NULL for a value that is no k-mer.

    Args:
        kmer: A k-mer, short or long.

    Example:
        kmer_length(25540)
    """
    return evaluate("kmer_length(code)", {"code": kmer})
