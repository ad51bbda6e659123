"""Average linkage by the nearest-neighbour chain, in quadratic time."""

import numpy as np

from gfdb.kernels.arrays import Floats, Ints
from gfdb.kernels.jit import kernel


@kernel
def average_linkage(distances: Floats) -> Ints:
    """The merges, children first, as two items each; the merged cluster goes on as the first.

    `distances` is square and symmetric, and is overwritten.
    """
    count = len(distances)
    merges, chain = np.empty((count - 1, 2), np.int64), np.zeros(count, np.int64)
    sizes = np.ones(count)
    last = 0
    for merge in range(count - 1):
        while True:
            # The way back wins a tie, so that the chain cannot circle.
            tip = chain[last]
            nearest = chain[last - 1] if last else -1
            for other in range(count):
                is_nearer = nearest < 0 or distances[tip, other] < distances[tip, nearest]
                if other != tip and sizes[other] and is_nearer:
                    nearest = other
            if last and nearest == chain[last - 1]:
                break
            last += 1
            chain[last] = nearest
        kept, gone = min(tip, nearest), max(tip, nearest)
        for other in range(count):
            total = sizes[kept] * distances[kept, other] + sizes[gone] * distances[gone, other]
            distances[kept, other] = distances[other, kept] = total / (sizes[kept] + sizes[gone])
        sizes[kept], sizes[gone] = sizes[kept] + sizes[gone], 0
        merges[merge, 0], merges[merge, 1] = kept, gone
        last = max(last - 2, 0)
        chain[0] *= sizes[chain[0]] > 0  # item 0 is never merged away
    return merges
