"""The largest component as nodes are removed, by putting them back (Newman and Ziff)."""

from gfdb.kernels.arrays import Ints
from gfdb.kernels.jit import kernel
from gfdb.kernels.sparse import SparseRows


@kernel
def largest_components(graph: SparseRows, order: Ints, parents: Ints, largest: Ints) -> None:
    """`largest[i]` is the size without the first `i` nodes of `order`; its last place stays 0.

    `parents` comes as zeros, for absent. Then it is the parent plus 1, or a root's size negated.
    """
    for removed in range(len(order) - 1, -1, -1):
        root = node = order[removed]
        parents[node] = -1
        for at in range(graph.starts[node], graph.starts[node + 1]):
            other = graph.columns[at] + 0
            while parents[other] > 0:
                other = parents[other] - 1
            if parents[other] and other != root:
                if parents[other] < parents[root]:
                    root, other = other, root
                parents[root] += parents[other]
                parents[other] = root + 1
        largest[removed] = max(largest[removed + 1], -parents[root])
