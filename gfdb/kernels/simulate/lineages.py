"""A tree built backwards in time, by joining two lineages at each step."""

import numpy as np

from gfdb.kernels.arrays import Ints
from gfdb.kernels.jit import kernel


@kernel
def join_lineages(firsts: Ints, seconds: Ints, lineages: Ints, parents: Ints) -> None:
    """Fill `parents`, but for the root's. `lineages` starts as the leaves' numbers, and is spoilt.

    Each step takes out its first lineage, and gives that and its second, of the rest, a new parent.
    """
    leaves = len(lineages)
    for step in range(leaves - 1):
        first, second, node = np.uint64(firsts[step]), np.uint64(seconds[step]), leaves + step
        parents[lineages[first]] = node
        lineages[first] = lineages[leaves - 1 - step]
        parents[lineages[second]] = node
        lineages[second] = node
