"""Triangles at each node."""

import numpy as np

from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.jit import kernel


@kernel
def count_triangles(
    starts: Ints, targets: Array, first: int, stop: int, is_near: Array, counts: Ints
) -> None:
    """Add the triangles whose lowest corner is in `first:stop`. `is_near` is zeros, and is left so.

    Each edge is listed only at its end of lower degree, so no list is longer than sqrt(2 edges).
    """
    for node in range(first, stop):
        near = targets[starts[node] : starts[node + 1]]
        for other in near:
            is_near[np.uint32(other)] = 1
        for other in near:
            shared = 0
            for at in range(np.uint64(starts[other]), np.uint64(starts[other + 1])):
                third = np.uint32(targets[at])
                closes = is_near[third]
                counts[third] += closes
                shared += closes
            counts[node] += shared
            counts[other] += shared
        for other in near:
            is_near[np.uint32(other)] = 0
