"""The k-mers of sequences, in the order that they occur."""

from typing import Annotated, NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text, from_lists
from gfdb.core.declaration import scalar
from gfdb.core.kmer_codes import LONGEST_K, LONGEST_SHORT_K, key_dtype, key_words, keys_to_column
from gfdb.core.memory import empty
from gfdb.core.parameters import Within
from gfdb.core.schemas import BLOB, TEXT
from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.kmer_tables.rolling import roll_kmers
from gfdb.kernels.kmer_tables.short_kmers import LANES, roll_short_kmers


class Extracted(NamedTuple):
    keys: Array
    offsets: Ints  # each row's k-mers are `keys[offsets[row]:offsets[row + 1]]`
    positions: Ints | None


def extract(sequence: pa.Array, k: int, canonical: bool, with_positions: bool = False) -> Extracted:
    text = as_text(sequence)
    keys = empty(len(text.data) + LANES, key_dtype(key_words(k)))
    positions = empty(len(text.data), np.int64) if with_positions else None
    if k <= LONGEST_SHORT_K and not with_positions:
        offsets = roll_short_kmers(text, k, canonical, keys.view(np.uint64))
    else:
        offsets = roll_kmers(text, k, canonical, keys, positions)
    used = offsets[-1]
    return Extracted(keys[:used], offsets, None if positions is None else positions[:used])


def _as_lists(sequence: pa.Array, k: int, canonical: bool) -> pa.Array:
    keys, offsets, _ = extract(sequence, k, canonical)
    return from_lists(keys_to_column(keys["key"], k), offsets)


@scalar({TEXT: pa.large_list(pa.int64())})
def kmers(
    sequence: pa.Array,
    *,
    k: Annotated[int, Within(1, LONGEST_SHORT_K)] = 31,
    canonical: bool = True,
) -> pa.Array:
    """The list of a sequence's k-mers, skipping those with a letter other than ACGTU.

    Args:
        sequence: DNA or RNA.
        k: Their length; above 31, use `long_kmers`.
        canonical: Whether either strand gives the same value.

    Example:
        kmers('GATTNACA', k=3)
    """
    return _as_lists(sequence, k, canonical)


@scalar({TEXT: pa.large_list(BLOB)})
def long_kmers(
    sequence: pa.Array,
    *,
    k: Annotated[int, Within(LONGEST_SHORT_K + 1, LONGEST_K)] = 63,
    canonical: bool = True,
) -> pa.Array:
    """As `kmers`, for k from 32 to 127.

    Args:
        sequence: DNA or RNA.
        k: Their length.
        canonical: Whether either strand gives the same value.

    Example:
        long_kmers('GATTACAGATTACAGATTACAGATTACAGATTACA', k=33)
    """
    return _as_lists(sequence, k, canonical)
