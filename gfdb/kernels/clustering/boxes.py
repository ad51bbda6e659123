"""The nearest point outside a point's component, by a k-d tree that many points descend at once.

Distances are squared, and no less than either point's core distance.
"""

from typing import Any, NamedTuple

import numpy as np

from gfdb.kernels.arrays import Array, Floats, Ints, as_int
from gfdb.kernels.float_vectors import lane_minimum, multiply_add
from gfdb.kernels.jit import inline, kernel, subroutine
from gfdb.kernels.simd import VECTOR_BYTES, fill, load

LANES = VECTOR_BYTES // 8
PACKET = 4 * LANES  # the points that descend together
DEEPEST = 64


class Boxes(NamedTuple):
    """Node `i` has the children `2i` and `2i + 1`. The later half are leaves, all of one size."""

    lows: Floats
    highs: Floats
    points: Floats  # leaf by leaf


class Marks(NamedTuple):
    """What all points of a node share, or else those of each point."""

    cores: Floats  # the least
    components: Array  # -1 for several


@inline
def _added(sums: Any, packet: Floats, at: int, low: Any, high: Any, is_box: bool) -> Any:
    values = load(packet, at)
    gaps = values - (min(max(values, low), high) if is_box else low)
    return multiply_add(gaps, gaps, sums)


@inline
def _least(packet: Floats, lows: Floats, highs: Floats, row: int, is_box: bool) -> float:
    """From a packet to a box or a point. A packet has its points' cores, then each axis."""
    a = b = c = d = fill(packet, 0.0)
    for axis in range(lows.shape[1]):
        low, high = (
            fill(packet, lows[np.uint64(row), axis]),
            fill(packet, highs[np.uint64(row), axis]),
        )
        at = (axis + 1) * PACKET
        a = _added(a, packet, at, low, high, is_box)
        b = _added(b, packet, at + LANES, low, high, is_box)
        c = _added(c, packet, at + 2 * LANES, low, high, is_box)
        d = _added(d, packet, at + 3 * LANES, low, high, is_box)
    a, b = max(a, load(packet, 0)), max(b, load(packet, LANES))
    c, d = max(c, load(packet, 2 * LANES)), max(d, load(packet, 3 * LANES))
    least: float = lane_minimum(min(min(a, b), min(c, d)))
    return least


@inline
def _nearest_lane(packet: Floats, point: Floats) -> int:
    best, least = 0, np.inf
    for lane in range(PACKET):
        square = 0.0
        for axis in range(len(point)):
            gap = packet[(axis + 1) * PACKET + lane] - point[axis]
            square += gap * gap
        if max(square, packet[lane]) < least:
            best, least = lane, max(square, packet[lane])
    return best


@subroutine
def _descend(
    boxes: Boxes, nodes: Marks, each: Marks, own: int, bound: float, packet: Floats, stack: Floats
) -> tuple[int, float]:
    """The point outside `own` that is nearest to the packet, if below the bound, and how near."""
    leaves = len(boxes.lows) // 2
    size, found, floor = len(boxes.points) // leaves, as_int(-1), np.inf
    stack[0], stack[1], top = 1, 0, as_int(2)  # a node, and then its distance
    while top:
        top -= 2
        node = as_int(stack[top])
        if stack[top + 1] >= bound:
            floor = min(floor, stack[top + 1])
        elif node >= leaves:
            for point in range((node - leaves) * size, (node - leaves + 1) * size):
                if each.components[point] != own:
                    apart = _least(packet, boxes.points, boxes.points, point, False)
                    apart = max(apart, each.cores[point])
                    floor = min(floor, apart)
                    if apart < bound:
                        bound, found = apart, point
        else:
            base = top
            for child in range(2 * node, 2 * node + 2):
                if nodes.components[child] != own:
                    near = _least(packet, boxes.lows, boxes.highs, child, True)
                    to = base if top > base and near > stack[base + 1] else top  # nearer on top
                    stack[top], stack[top + 1] = stack[base], stack[base + 1]
                    stack[to], stack[to + 1], top = child, max(near, nodes.cores[child]), top + 2
    return found, floor


@kernel
def search_outside(
    boxes: Boxes, nodes: Marks, each: Marks, asking: Ints, lengths: Floats, partners: Ints
) -> None:
    """Seek edges shorter than the `lengths` of the points `asking`, which come by component.

    An edge that is its component's shortest so far goes into `partners` and `lengths`. The other
    points get a length that none of their edges is below.
    """
    width = boxes.points.shape[1]
    packet, stack = np.empty((width + 1) * PACKET), np.empty(2 * DEEPEST)
    first, own, bound = as_int(0), as_int(-1), np.inf
    while first < len(asking):
        if each.components[asking[first]] != own:
            own, bound = as_int(each.components[asking[first]]), lengths[first]
        stop = first + 1
        while stop < min(first + PACKET, len(asking)) and each.components[asking[stop]] == own:
            stop += 1
        for lane in range(PACKET):
            point = asking[min(first + lane, stop - 1)]
            packet[lane] = each.cores[point]
            for axis in range(width):
                packet[(axis + 1) * PACKET + lane] = boxes.points[point, axis]
        found, floor = _descend(boxes, nodes, each, own, bound, packet, stack)
        for at in range(first, stop):
            lengths[at] = floor
        if found >= 0:
            partners[first + _nearest_lane(packet, boxes.points[found])], bound = found, floor
        first = stop
