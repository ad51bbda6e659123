"""The search for a shorter unrooted binary tree, by pruning and regrafting subtrees (SPR).

A branch has two ends, and `across[end]` is its other one. Leaf `i` has the end `4 * i`, and inner
node `i` the three after that. Row `end` of the planes holds the sets of the subtree behind that
end, so trying a subtree on any branch needs no pass over the tree.
"""

from typing import NamedTuple

import numpy as np

from gfdb.kernels.arrays import Flags, Ints
from gfdb.kernels.jit import inline, kernel, subroutine
from gfdb.kernels.phylogeny.fitch import Planes, added_changes, join

ENDS = 4  # for each taxon
ROWS = 6  # likewise: those of the ends, and one for each branch that a subtree is tried on
EVERYWHERE = 1e9  # as slack
WAKE = 15  # how many of the branches nearest to each end of a move are tried again


class Search(NamedTuple):
    """A tree, and room to work on it. Each array has a cell for each end."""

    across: Ints
    queue: Ints
    near_rows: Ints
    is_awake: Flags
    is_disturbed: Flags  # by the last call of `shorten`; the next starts there


@inline
def _is_inner(end: int) -> bool:
    return end & 3 != 0


@inline
def _turn(end: int) -> int:
    """An inner node's next end."""
    return end - 2 if end & 3 == 3 else end + 1


@inline
def _behind(across: Ints, end: int) -> tuple[int, int]:
    """The far ends of an inner node's two other branches."""
    return across[np.uint64(_turn(end))], across[np.uint64(_turn(_turn(end)))]


@inline
def _link(across: Ints, one: int, other: int) -> None:
    across[one], across[other] = other, one


@kernel
def shorten(planes: Planes, search: Search, order: Ints, reach: int, slack: float) -> int:
    """Move subtrees until none that was tried helps, and return the tree's number of changes.

    It tries the `reach` branches nearest to taxon `order[0]`, and those near any move. A tree
    whose ends are all -1 is first built by adding the taxa in `order`, each where it costs least.
    """
    across, _, _, is_awake, is_disturbed = search
    if across[0] < 0:
        _add_taxa(planes, search, order)
    changes = _fill_rows(planes, across, search.queue, ENDS * order[0])
    for end in range(len(across)):
        is_awake[end], is_disturbed[end] = is_disturbed[end], False
    for end in search.queue[: min(reach, 2 * len(order) - 3)]:
        is_awake[end] = True
    before = -1
    while changes != before:
        before = changes
        for taxon in order:
            for end in range(ENDS * taxon, ENDS * taxon + ENDS):
                if is_awake[end]:
                    is_awake[end] = is_awake[across[end]] = False
                    changes -= _regraft(planes, search, end, slack)
                    changes -= _regraft(planes, search, across[end], slack)
    return changes


@inline
def _add_taxa(planes: Planes, search: Search, order: Ints) -> None:
    _link(search.across, ENDS * order[0], ENDS * order[1])
    for count in range(2, len(order)):
        end = ENDS * (count - 2) + 1
        _link(search.across, end, ENDS * order[count])
        _graft(planes, search, end, ENDS * order[count - 1])
        _regraft(planes, search, end, EVERYWHERE)


@inline
def _fill_rows(planes: Planes, across: Ints, queue: Ints, leaf: int) -> int:
    """Work out the inner rows and count the changes. `queue` gets the branches, from `leaf` out."""
    queue[0], at, count = across[leaf], 0, 1
    while at < count:
        if _is_inner(queue[at]):
            queue[count], queue[count + 1] = _behind(across, queue[at])
            count += 2
        at += 1
    for at in range(count - 1, -1, -1):
        if _is_inner(queue[at]):
            _update(planes, across, queue[at])
    changes = _between(planes, leaf, across[leaf])
    for end in queue[:count]:
        if _is_inner(end):
            first, second = _behind(across, end)
            changes += _between(planes, first, second)
            _update(planes, across, _turn(end))
            _update(planes, across, _turn(_turn(end)))
    return changes


@subroutine
def _between(planes: Planes, first: int, second: int) -> int:
    """The changes that it takes to join two subtrees."""
    return added_changes(planes, first, first, second)


@subroutine
def _update(planes: Planes, across: Ints, end: int) -> bool:
    first, second = _behind(across, end)
    return join(planes, end, first, second)


@subroutine
def _regraft(planes: Planes, search: Search, end: int, slack: float) -> int:
    """Move what lies across from `end` to where it costs least, and return the changes saved.

    It is tried ever further off, until it costs about `slack` standard deviations more than now.
    """
    across, queue, near_rows = search.across, search.queue, search.near_rows
    pruned = across[end]
    cost = _between(planes, end, pruned) if _is_inner(end) else 0
    if cost == 0:
        return 0
    limit, least, target = cost + int(slack * np.sqrt(cost + 4)), cost, -1
    left, right = _behind(across, end)
    queue[0], near_rows[0], queue[1], near_rows[1], at, count = left, right, right, left, 0, 2
    while at < count:
        if _is_inner(queue[at]):
            far, beside = _behind(across, queue[at])
            for _ in range(2):
                # Only the sets on the side of the cut differ from the whole tree's.
                near = len(across) + count
                join(planes, near, near_rows[at], beside)
                tried = added_changes(planes, far, near, pruned)
                if tried < least:
                    least, target = tried, far
                if tried <= limit:
                    queue[count], near_rows[count] = far, near
                    count += 1
                far, beside = beside, far
        at += 1
    if target >= 0:
        _link(across, left, right)
        _graft(planes, search, end, target)
        _spread(planes, search, left)
        _spread(planes, search, right)
    return cost - least


@subroutine
def _graft(planes: Planes, search: Search, end: int, target: int) -> None:
    """Put the node of `end` on the branch of `target`."""
    opposite, first, second = search.across[target], _turn(end), _turn(_turn(end))
    _link(search.across, first, target)
    _link(search.across, second, opposite)
    for relinked in target, opposite, first, second:
        _spread(planes, search, relinked)


@subroutine
def _spread(planes: Planes, search: Search, end: int) -> None:
    """Update the rows that depend on that of `end`, as far as they change."""
    across, queue = search.across, search.queue
    queue[0], at, count = end, 0, 1
    while at < count:
        reached = across[queue[at]]
        if at < WAKE:
            search.is_awake[reached] = search.is_disturbed[reached] = True
        if _is_inner(reached):
            for onward in _turn(reached), _turn(_turn(reached)):
                if _update(planes, across, onward):
                    queue[count] = onward
                    count += 1
        at += 1
