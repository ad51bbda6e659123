"""Room for results whose number is not known beforehand."""

import numpy as np

from gfdb.kernels.arrays import Array
from gfdb.kernels.bits import move
from gfdb.kernels.jit import kernel


@kernel
def grown(rows: Array, used: int, needed: int) -> Array:
    """The first `used` rows, in an array with twice the `needed` ones."""
    larger = np.empty((2 * needed,) + rows.shape[1:], rows.dtype)  # noqa: RUF005
    move(larger, 0, rows, 0, used * (larger.size // len(larger)))
    return larger
