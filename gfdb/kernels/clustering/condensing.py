"""HDBSCAN's condensed tree: the clusters that appear and vanish as the radius shrinks."""

from typing import NamedTuple

from gfdb.kernels.arrays import Floats, Ints, as_int
from gfdb.kernels.jit import kernel


class Condensed(NamedTuple):
    """Cluster 0 has all items, and parents come before their children."""

    parents: Ints
    births: Floats  # the radius at which a cluster parts from its sibling
    sizes: Floats
    homes: Ints  # for each item, and then each merge: the last cluster that it is in
    exits: Floats  # and the radius at which it drops out, or -1 for a merge that does not


@kernel
def condense(merges: Floats, min_size: int, tree: Condensed) -> int:
    """From scipy's linkage matrix, into a tree that has only its root. Returns its clusters."""
    items, count = len(merges) + 1, 1
    for merge in range(len(merges) - 1, -1, -1):
        home, left, radius = tree.homes[items + merge], tree.exits[items + merge], merges[merge, 2]
        first = as_int(merges[merge, 0])
        size = merges[first - items, 3] if first >= items else 1.0
        splits = min(size, merges[merge, 3] - size) >= min_size and radius > 0
        for side in range(2):
            node = as_int(merges[merge, side])
            tree.homes[node], tree.exits[node] = home, left
            if splits:
                tree.parents[count], tree.births[count], tree.sizes[count] = home, radius, size
                tree.homes[node], count = count, count + 1
            elif size < min_size and left < 0:
                tree.exits[node] = radius
            size = merges[merge, 3] - size
    return count
