"""From edges between reads to paths. Node `n ^ 1` is node `n` on the other strand."""

from gfdb.kernels.arrays import Array, Flags, Ints
from gfdb.kernels.jit import kernel

NONE = -1


@kernel
def mark_transitive(
    offsets: Ints, targets: Ints, shifts: Ints, slack: int, direct: Ints, is_implied: Flags
) -> None:
    """Mark the edges that two others add up to (Myers 2005). `direct` is NONE for every node."""
    for node in range(len(offsets) - 1):
        for edge in range(offsets[node], offsets[node + 1]):
            direct[targets[edge]] = edge
        for first in range(offsets[node], offsets[node + 1]):
            for second in range(offsets[targets[first]], offsets[targets[first] + 1]):
                edge = direct[targets[second]]
                if edge != NONE and abs(shifts[first] + shifts[second] - shifts[edge]) <= slack:
                    is_implied[edge] = True
        for edge in range(offsets[node], offsets[node + 1]):
            direct[targets[edge]] = NONE


@kernel
def join_in_turn(sources: Ints, targets: Ints, far_ends: Ints, following: Ints) -> None:
    """Take each edge that joins the free ends of two paths, and note it in `following`.

    For a path's last node, `far_ends` has the last one on the other strand: `n ^ 1` at first.
    """
    for edge in range(len(sources)):
        one, other = sources[edge], targets[edge] ^ 1
        if following[one] == NONE and following[other] == NONE and far_ends[one] != other:
            following[one], following[other] = other ^ 1, one ^ 1
            left, right = far_ends[one], far_ends[other]
            far_ends[left], far_ends[right] = right, left


@kernel
def trace_paths(following: Ints, firsts: Ints, is_seen: Flags, steps: Array) -> int:
    """Write rows of (node, the path's first node) for all reads, from the first of `firsts` on."""
    count = 0
    for first in firsts:
        node = first
        while node != NONE and not is_seen[node >> 1]:
            is_seen[node >> 1], steps[count, 0], steps[count, 1] = True, node, first
            node, count = following[node], count + 1
    return count
