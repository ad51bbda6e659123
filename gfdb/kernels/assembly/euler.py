"""Walks that use every edge. The edges of node `n` are those from `offsets[n]` to the next."""

from gfdb.kernels.arrays import Ints
from gfdb.kernels.jit import inline, kernel


@kernel
def walk_edges(
    cursors: Ints, offsets: Ints, targets: Ints, mirrors: Ints, uses: Ints, walk: Ints
) -> None:
    """Fill `walk` with nodes, from the one at `walk[0]` (Hierholzer 1873). There must be a walk.

    Each step spends one of its edge's `uses`, and one of the mirror edge's if there are mirrors.
    `cursors` start as `offsets`. The stack grows from the front, and the result from the back.
    """
    top, done = 0, len(walk)
    while top >= 0:
        node = walk[top]
        edge = cursors[node]
        if edge == offsets[node + 1]:
            done, top = done - 1, top - 1
            walk[done] = node
        elif uses[edge] <= 0:
            cursors[node] += 1
        else:
            uses[edge] -= 1
            if len(mirrors):
                uses[mirrors[edge]] -= 1
            top += 1
            walk[top] = targets[edge]


@kernel
def count_components(sources: Ints, targets: Ints, parents: Ints) -> int:
    """`parents` start as each node's own number."""
    count = len(parents)
    for edge in range(len(sources)):
        one, other = _root(parents, sources[edge]), _root(parents, targets[edge])
        parents[one] = other
        count -= one != other
    return count


@inline
def _root(parents: Ints, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node
