"""k-mers as Arrow columns (int64, or big-endian binary above k=31) and as kernels' keys."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text, from_numbers, from_rows, from_text, lengths_of, offsets_of
from gfdb.core.errors import TableError, excerpt
from gfdb.core.memory import empty
from gfdb.core.schemas import BLOB
from gfdb.kernels.arrays import Array, Bytes, Ints

DEFAULT_K, LONGEST_SHORT_K, LONGEST_K = 31, 31, 127

_BYTE_BASES = np.arange(256)[:, None] >> np.array([6, 4, 2, 0]) & 3
_BYTE_LETTERS = np.frombuffer(b"ACGT", np.uint8)[_BYTE_BASES].view(np.uint32).ravel()
_MARKERS = 1 << 2 * np.arange(LONGEST_SHORT_K + 1)


def kmer_type(k: int) -> pa.DataType:
    return pa.int64() if k <= LONGEST_SHORT_K else BLOB


def key_words(k: int) -> int:
    return k // 32 + 1


@functools.cache
def key_dtype(words: int, counted: bool = False) -> np.dtype[Any]:
    """Records as `kernels.wide` takes them."""
    return np.dtype([("key", np.uint64, (words,)), *[("count", np.int64)] * counted])


def keys_to_column(keys: Array, k: int) -> pa.Array:
    """From a matrix of words, the lowest first."""
    if k <= LONGEST_SHORT_K:
        return from_numbers(keys[:, 0].view(np.int64))
    width = k // 4 + 1
    rows = empty(len(keys) * width, np.uint8).reshape(len(keys), width)
    for word in reversed(range(key_words(k))):  # the next overwrites what the highest has to spare
        start = width - 8 * (word + 1)
        target = rows[:, max(start, 0) :][:, :8].view(">u8")
        target[:, 0] = keys[:, word] << -8 * start if start < 0 else keys[:, word]
    return from_rows(rows, BLOB)


def column_to_keys(column: pa.Array, k: int) -> Array:
    """Key records from a column whose k-mers all have length `k`."""
    words = key_words(k)
    if k <= LONGEST_SHORT_K:
        return np.array(column.to_numpy()).view(key_dtype(words))
    padded = np.zeros((len(column), 8 * words), np.uint8)
    padded[:, -(k // 4 + 1) :] = as_text(column).data.reshape(len(column), k // 4 + 1)
    return padded.view(">u8")[:, ::-1].astype(np.uint64, order="C").view(key_dtype(words)).ravel()


def kmer_lengths(column: pa.Array) -> Ints:
    """Each k-mer's k. A value that is no k-mer is refused."""
    if column.type == BLOB:
        text = as_text(column)
        sizes = lengths_of(text)
        leading = np.append(text.data, np.uint8(0))[text.offsets[:-1]].astype(np.int64)
        fits = (sizes > 8) & (sizes <= LONGEST_K // 4 + 1)
    else:
        leading, sizes = column.to_numpy(), np.ones(1, np.int64)
        fits = leading > 3
    lengths = np.searchsorted(_MARKERS, leading, side="right") - 1
    fits &= (leading > 0) & (leading >> 2 * lengths == 1)
    if not fits.all():
        value = excerpt(column[int(fits.argmin())].as_py())
        raise TableError(f"{value} is not a k-mer; make k-mers with kmer('ACGT') or count_kmers.")
    return np.asarray(lengths + 4 * (sizes - 1), np.int64)


def kmer_letters(column: pa.Array) -> pa.Array:
    """The bases of k-mers of any lengths; the column has no NULLs."""
    lengths = kmer_lengths(column)
    if column.type == BLOB:
        data, offsets = as_text(column)
    else:
        data, offsets = (
            column.to_numpy().astype(">i8").view(np.uint8),
            np.arange(len(column) + 1) * 8,
        )
    letters: Bytes = _BYTE_LETTERS.take(data).view(np.uint8)
    if len(column) and (lengths == lengths[0]).all():
        return from_rows(letters.reshape(len(column), -1)[:, -lengths[0] :])
    starts = offsets_of(lengths)
    wanted = np.repeat(4 * offsets[1:] - starts[1:], lengths) + np.arange(starts[-1])
    return from_text(letters[wanted], starts)
