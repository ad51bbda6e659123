"""What a method needs of a matrix's values."""

import numpy as np

from gfdb.core.errors import TableError
from gfdb.core.matrices import Matrix
from gfdb.kernels.arrays import Flags

LARGEST_LOGARITHM = 30  # of a thousand million, to the base 2
VALUES_PER_BLOCK = 1 << 16


def _refuse(matrix: Matrix, unfit: Flags, what: str, remedy: str) -> TableError:
    at = int(unfit.argmax())
    return TableError(
        f"{matrix.label} has {what}, such as {matrix.stored[at]:g} at {matrix.cell(at)}. {remedy}"
    )


def finite(matrix: Matrix) -> Matrix:
    """The matrix, if no value is infinite, or so large that its square is. Some may be missing."""
    with np.errstate(all="ignore"):
        if np.isfinite(np.einsum("i,i", matrix.stored, matrix.stored)):
            return matrix
    if (unfit := np.abs(matrix.stored) > 1e150).any():
        raise _refuse(matrix, unfit, "infinite or huge values", "Set them to NULL.")
    return matrix


def has_negatives(matrix: Matrix) -> bool:
    return bool(np.fmin.reduce(matrix.stored, initial=0) < 0)


def non_negative(matrix: Matrix, method: str) -> Matrix:
    if has_negatives(matrix):
        remedy = f"{method} needs counts, or other amounts that are not logged or centred."
        raise _refuse(matrix, matrix.stored < 0, "negative values", remedy)
    return matrix


def is_whole(matrix: Matrix) -> bool:
    starts = range(0, len(matrix.stored), VALUES_PER_BLOCK)
    blocks = (matrix.stored[start : start + VALUES_PER_BLOCK] for start in starts)
    return not any((block > np.floor(block)).any() for block in blocks)


def looks_logged(matrix: Matrix) -> bool:
    """Estimated counts have fractions too, but some of them are large."""
    return not is_whole(matrix) and np.fmax.reduce(matrix.stored) < LARGEST_LOGARITHM


def plausible_counts(matrix: Matrix, method: str, may_be_scaled: bool = False) -> Matrix:
    """The matrix, unless its values are plainly not counts."""
    non_negative(matrix.complete(), method)
    if is_whole(matrix):
        return matrix
    totals = matrix.values.sum(axis=1)
    is_scaled = len(totals) > 1 and np.ptp(totals) < 1e-5 * totals.max() and not may_be_scaled
    if is_scaled or looks_logged(matrix):
        what = "fractions that add up alike in every sample" if is_scaled else "small fractions"
        remedy = f"{method} needs counts, and these look normalised or logged already."
        raise _refuse(matrix, matrix.stored % 1 > 0, what, remedy)
    return matrix
