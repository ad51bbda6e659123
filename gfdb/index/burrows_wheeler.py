"""The Burrows-Wheeler transform of single strings."""

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text, from_text, lengths_of, read_only
from gfdb.core.declaration import scalar
from gfdb.core.errors import TableError, excerpt
from gfdb.core.schemas import TEXT
from gfdb.index.collection import check_letters, join, with_end_marks, without_end_marks
from gfdb.index.suffix_sorting import gathered, sort_suffixes
from gfdb.kernels.arrays import Array, Bytes, Text
from gfdb.kernels.index.burrows_wheeler import deal_out, invert_rows


def letters_before(text: Bytes, order: Array) -> Bytes:
    """The transform of a whole text, from its suffix array."""
    return gathered(np.roll(text, 1), order)


@scalar({TEXT: TEXT})
def bwt(sequence: pa.Array) -> pa.Array:
    """The Burrows-Wheeler transform: the letter before each suffix, in the suffixes' order.

    The end mark `$` sorts first. Letter case counts.

    Args:
        sequence: Any ASCII text without `$`.

    Example:
        bwt('banana')
    """
    # Sorted all together, each row's suffixes are still in their own order.
    text, starts = join(sequence, "bwt")
    order = sort_suffixes(text)
    rows = np.repeat(np.arange(len(sequence), dtype=order.dtype), np.diff(starts))
    deal_out(letters_before(text, order), gathered(rows, order), starts.copy(), text)
    return from_text(with_end_marks(text), starts)


@scalar({TEXT: TEXT})
def inverse_bwt(transform: pa.Array) -> pa.Array:
    """The text that has this Burrows-Wheeler transform.

    Args:
        transform: A result of `bwt`, with its one `$`.

    Example:
        inverse_bwt('annb$aa')
    """
    check_letters(transform, "inverse_bwt")
    given = as_text(transform)
    rows = Text(read_only(without_end_marks(given.data)), given.offsets)
    marks = np.diff(np.searchsorted(np.flatnonzero(rows.data == 0), rows.offsets))
    letters = np.empty(len(rows.data), np.uint8)
    if (marks != 1).any():
        unfit, cause = int((marks != 1).argmax()), "it must have exactly one $"
    else:
        earlier = np.empty(lengths_of(rows).max(initial=0), np.int64)
        unfit, cause = invert_rows(rows, earlier, letters), "no text gives it"
    if unfit >= 0:
        value = excerpt(transform[unfit].as_py())
        raise TableError(f"inverse_bwt: {value} is no Burrows-Wheeler transform: {cause}.")
    return from_text(letters, rows.offsets - np.arange(len(rows.offsets)))
