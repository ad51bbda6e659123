"""The Burrows-Wheeler transform of each row of a text, and its inverse. A 0 ends each row."""

import numpy as np

from gfdb.kernels.arrays import Array, Bytes, Ints, Text
from gfdb.kernels.jit import kernel
from gfdb.kernels.sorting import counts_to_starts

ASCII = 128


@kernel
def deal_out(values: Bytes, rows: Array, places: Ints, target: Bytes) -> None:
    """Append each value to its row, at `target[places[row]]`, and advance that."""
    for index in range(len(values)):
        target[places[rows[index]]] = values[index]
        places[rows[index]] += 1


@kernel
def invert_rows(transforms: Text, earlier: Ints, target: Bytes) -> int:
    """Write the rows' texts end to end. Returns the first row that is no transform, or -1.

    Each row is ASCII with exactly one 0, and `earlier` is as long as the longest.
    """
    data, offsets = transforms
    heads = np.empty(ASCII, np.int64)
    for row in range(len(offsets) - 1):
        letters = data[offsets[row] : offsets[row + 1]]
        heads[:] = 0
        for letter in letters:
            heads[letter] += 1
        counts_to_starts(heads, ASCII)
        for rank, letter in enumerate(letters):
            earlier[rank] = heads[letter] * ASCII + letter  # one read gives both
            heads[letter] += 1
        rank = 0
        for at in range(offsets[row + 1] - row - 2, offsets[row] - row - 1, -1):
            rank, target[at] = divmod(earlier[rank], ASCII)
            if rank == 0:
                return row
    return -1
