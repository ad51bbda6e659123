"""From places in joined sequences to the sequences that hold them."""

import numpy as np

from gfdb.kernels.arrays import Ints
from gfdb.kernels.jit import kernel


@kernel
def find_rows(starts: Ints, places: Ints, rows: Ints) -> None:
    """The last of the rising `starts` at or before each place.

    All searches halve together: no branch depends on a place, and the loop becomes vector code.
    """
    rows[:] = 0
    size = len(starts)
    while size > 1:
        half = size >> 1
        for at in range(len(places)):
            rows[at] += half * (starts[np.uint64(rows[at] + half)] <= places[at])
        size -= half
