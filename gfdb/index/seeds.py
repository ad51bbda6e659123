"""What a read with some errors is sure to hold, for choosing seeds."""

import pyarrow as pa

from gfdb.core.declaration import scalar
from gfdb.core.engine import evaluate


@scalar({pa.int64(): pa.int64()}, is_macro=True)
def seed_length(read_length: pa.Array, errors: pa.Array) -> pa.Array:
    """The longest exact seed that a read must hold: `read_length // (errors + 1)`.

    Args:
        read_length: The read's length.
        errors: How many errors it may have.

    Example:
        seed_length(150, 4)
    """
    return evaluate("seed_length(n, e)", {"n": read_length, "e": errors})


@scalar({pa.int64(): pa.int64()}, is_macro=True)
def error_free_kmers(read_length: pa.Array, errors: pa.Array, k: pa.Array) -> pa.Array:
    """The least number of a read's k-mers without an error: `read_length - k + 1 - k * errors`.

    It is 0 where the errors could spoil them all.

    Args:
        read_length: The read's length.
        errors: How many errors it may have.
        k: The k-mers' length.

    Example:
        error_free_kmers(150, 4, 21)
    """
    return evaluate("error_free_kmers(n, e, k)", {"n": read_length, "e": errors, "k": k})
