"""Scalar functions of Phred+33 quality text."""

import numpy as np
import pyarrow as pa

from gfdb.core.columns import (
    as_text,
    from_floats,
    from_lists,
    from_numbers,
    lengths_of,
    read_only,
    row_at,
)
from gfdb.core.declaration import scalar
from gfdb.core.errors import TableError, excerpt
from gfdb.core.schemas import TEXT
from gfdb.kernels.arrays import Floats, Text
from gfdb.kernels.sequence.qualities import OFFSET, SCORES, sum_by_letter

_SCORES = np.arange(256) - OFFSET
# NaN for the bytes that are no qualities, so that a sum shows them at no cost.
PROBABILITIES = read_only(
    np.where((_SCORES >= 0) & (_SCORES < SCORES), 10 ** (-_SCORES / 10), np.nan)
)


def quality_text(quality: pa.Array) -> Text:
    """The text of a quality column, checked."""
    text = as_text(quality)
    if len(text.data) and (text.data.min() < OFFSET or text.data.max() >= OFFSET + SCORES):
        row = row_at(text, int(np.isnan(PROBABILITIES[text.data]).argmax()))
        raise TableError(
            f"the quality {excerpt(quality[row].as_py())} is not Phred+33 text, which has only "
            "the characters '!' to '~'."
        )
    return text


def _error_sums(quality: pa.Array) -> Floats:
    sums = np.empty(len(quality))
    sum_by_letter(as_text(quality), PROBABILITIES, sums)
    if np.isnan(sums).any():
        quality_text(quality)
    return sums


@scalar({TEXT: pa.float64()})
def mean_quality(quality: pa.Array) -> pa.Array:
    """The Phred value of a read's mean error probability.

    A few bad bases lower it far more than they lower the mean of the scores.

    Args:
        quality: Phred+33 text.

    Example:
        mean_quality('IIII#')
    """
    with np.errstate(all="ignore"):
        means = 10 * np.log10(lengths_of(as_text(quality)) / _error_sums(quality))
    # Rounded, so that a read of Q30 bases passes `>= 30`.
    return from_floats(means.round(10))


@scalar({TEXT: pa.float64()})
def expected_errors(quality: pa.Array) -> pa.Array:
    """The sum of a read's error probabilities.

    Args:
        quality: Phred+33 text.

    Example:
        expected_errors('II+5')
    """
    return from_numbers(_error_sums(quality))


@scalar({TEXT: pa.large_list(pa.int32())})
def phred_scores(quality: pa.Array) -> pa.Array:
    """The list of a read's Phred scores.

    Args:
        quality: Phred+33 text.

    Example:
        phred_scores('I5!')
    """
    text = quality_text(quality)
    return from_lists(from_numbers(np.subtract(text.data, OFFSET, dtype=np.int32)), text.offsets)


@scalar({pa.float64(): pa.float64()})
def error_probability(score: pa.Array) -> pa.Array:
    """The chance that a base is wrong, `10 ^ (-score / 10)`.

    Args:
        score: A Phred score, such as one of `phred_scores`.

    Example:
        error_probability(30)
    """
    if score.to_numpy().min(initial=0) < 0:
        raise TableError("error_probability: a Phred score cannot be negative.")
    return from_numbers(10 ** (score.to_numpy() / -10))
