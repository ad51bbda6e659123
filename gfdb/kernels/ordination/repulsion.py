"""t-SNE's repulsion between all points, in up to three axes, by the method of Barnes and Hut.

A node of the tree that looks small from a group of points acts on them as one heavy point. The
tree's shape may be some steps old: its boxes are fitted anew, so that only costs time.
"""

from typing import Any, NamedTuple

import numpy as np

from gfdb.kernels.arrays import Array, Floats, as_int
from gfdb.kernels.float_vectors import multiply_add
from gfdb.kernels.jit import inline, kernel, subroutine
from gfdb.kernels.ordination.conversions import LANES
from gfdb.kernels.simd import fill, load, store

LEAF, GROUP = 4, 64  # the most points in each
BLUR = np.float32(0.25)  # similarity is so flat at first that nothing looks nearer than this
_XYZ = np.float32, (3,)
# Nodes are in preorder: the first child follows its parent, and `after` follows the whole subtree.
NODE = np.dtype(
    [
        *((name, np.int32) for name in ("first", "stop", "after")),
        *((name, *_XYZ) for name in ("low", "high", "center")),
        ("diagonal", np.float32),  # squared
    ]
)


class Tree(NamedTuple):
    nodes: Array
    order: Array  # int32: a node has the points from `order[first]` to before `order[stop]`
    axes: Array  # float32: the three coordinates in that order, and a vector's worth of padding
    groups: Array  # int32: the largest nodes of at most `GROUP` points

    @classmethod
    def with_room(cls, count: int) -> Tree:
        axes, order = np.zeros((3, count + LANES), np.float32), np.arange(count, dtype=np.int32)
        return cls(np.empty(2 * count, NODE), order, axes, np.empty_like(order))

    def grown(self, positions: Array) -> Tree:
        """A tree in this room, whose boxes are yet to be fitted."""
        nodes, groups = _grow(self, positions, np.empty_like(self.order))
        return self._replace(nodes=self.nodes[:nodes], groups=self.groups[:groups])


@inline
def _take_positions(tree: Tree, positions: Array) -> None:
    for at in range(len(tree.order)):
        point = np.uint64(tree.order[at])
        tree.axes[0, at], tree.axes[1, at] = positions[0, point, 0], positions[0, point, 1]
        tree.axes[2, at] = positions[1, point, 0] if len(positions) > 1 else 0


@inline
def _fit_box(node: Any, axes: Array) -> None:
    for axis in range(3):
        values = axes[axis, node["first"] : node["stop"]]
        low, high, total = values[0], values[0], np.float32(0)
        for at in range(len(values)):
            low, high, total = min(low, values[at]), max(high, values[at]), total + values[at]
        node["low"][axis], node["high"][axis] = low, high
        node["center"][axis] = total / np.float32(len(values))


@inline
def _split(tree: Tree, node: Any) -> int:
    """Order a node's points about the middle of its longest side. Gives the first beyond it."""
    longest, order, axes = 0, tree.order, tree.axes
    for axis in range(3):
        if node["high"][axis] - node["low"][axis] > node["high"][longest] - node["low"][longest]:
            longest = axis
    middle, cut = (node["low"][longest] + node["high"][longest]) / 2, np.uint64(node["first"])
    for at in range(np.uint64(node["first"]), np.uint64(node["stop"])):
        if axes[longest, at] < middle:
            order[at], order[cut] = order[cut], order[at]
            for axis in range(3):
                axes[axis, at], axes[axis, cut] = axes[axis, cut], axes[axis, at]
            cut += np.uint64(1)
    is_divided = node["first"] < as_int(cut) < node["stop"]
    return as_int(cut) if is_divided else (node["first"] + node["stop"]) // 2


@kernel
def _grow(tree: Tree, positions: Array, stops: Array) -> tuple[int, int]:
    """Gives the numbers of nodes and of groups. `stops` is room for a stack."""
    _take_positions(tree, positions)
    count = groups = first = grouped = 0
    stops[0], waiting = len(tree.order), 1
    while waiting:
        node = tree.nodes[count]
        node["first"], node["stop"] = first, stops[waiting - 1]
        if first >= grouped and node["stop"] - first <= GROUP:
            tree.groups[groups], grouped = count, node["stop"]
            groups += 1
        count += 1
        if node["stop"] - first > LEAF:
            _fit_box(node, tree.axes)
            stops[waiting] = _split(tree, node)
            waiting += 1
        else:
            first, waiting = node["stop"], waiting - 1
    return count, groups


@kernel
def fit_tree(tree: Tree, positions: Array) -> None:
    _take_positions(tree, positions)
    for at in range(len(tree.nodes) - 1, -1, -1):
        node = tree.nodes[at]
        if node["stop"] - node["first"] <= LEAF:
            node["after"] = at + 1
            _fit_box(node, tree.axes)
        else:
            left = tree.nodes[at + 1]
            right = tree.nodes[left["after"]]
            node["after"] = right["after"]
            share = np.float32(left["stop"] - left["first"]) / np.float32(_size(node))
            for axis in range(3):
                node["low"][axis] = min(left["low"][axis], right["low"][axis])
                node["high"][axis] = max(left["high"][axis], right["high"][axis])
                apart = left["center"][axis] - right["center"][axis]
                node["center"][axis] = right["center"][axis] + share * apart
        node["diagonal"] = 0
        for axis in range(3):
            node["diagonal"] += (node["high"][axis] - node["low"][axis]) ** 2


@inline
def _size(node: Any) -> int:
    return as_int(node["stop"] - node["first"])


@subroutine
def _list_sources(tree: Tree, group: Any, sharpness: Any, sources: Array) -> int:
    """Fill rows with the coordinates and mass of what acts on a group; gives their number."""
    at, count = np.uint64(0), np.uint64(0)
    while at < np.uint64(len(tree.nodes)):
        node, square = tree.nodes[at], BLUR
        for axis in range(3):
            center = sources[count, axis] = node["center"][axis]
            square += (center - min(max(center, group["low"][axis]), group["high"][axis])) ** 2
        if node["diagonal"] * sharpness <= square:
            sources[count, 3] = _size(node)
            at, count = np.uint64(node["after"]), count + np.uint64(1)
            continue
        at += np.uint64(1)
        if _size(node) <= LEAF:
            for point in range(np.uint64(node["first"]), np.uint64(node["stop"])):
                for axis in range(3):
                    sources[count, axis] = tree.axes[axis, point]
                sources[count, 3] = 1
                count += np.uint64(1)
    return as_int(count)


@inline
def _repel(axes: Array, top: int, sources: Array, is_flat: bool, sums: Array) -> None:
    """The three forces on a vector's worth of points, and their sums of similarities."""
    own = load(axes[0], top), load(axes[1], top), load(axes[2], top)
    across = down = deep = total = fill(axes, 0)
    for at in range(len(sources)):
        x, y, z = own[0] - sources[at, 0], own[1] - sources[at, 1], own[2] - sources[at, 2]
        square = multiply_add(x, x, multiply_add(y, y, fill(axes, 1)))
        similarity = 1.0 / (square if is_flat else multiply_add(z, z, square))
        heavy = similarity * sources[at, 3]
        total, strength = total + heavy, heavy * similarity
        across, down = multiply_add(x, strength, across), multiply_add(y, strength, down)
        if not is_flat:
            deep = multiply_add(z, strength, deep)
    for row, values in enumerate((across, down, deep, total)):
        store(sums, row * LANES, values)


@kernel
def set_pushes(
    tree: Tree, first: int, stop: int, sharpness: Any, sources: Array, pushes: Array, totals: Floats
) -> None:
    """For some groups: the repulsion, yet to be divided by the sum of all groups' `totals`.

    A node is one point if its squared diagonal, times `sharpness`, is within its squared distance.
    """
    sums, is_flat = np.empty((4, LANES), np.float32), len(pushes) == 1
    for at in range(first, stop):
        group, total = tree.nodes[tree.groups[at]], 0.0
        acting = sources[: _list_sources(tree, group, sharpness, sources)]
        for top in range(group["first"], group["stop"], LANES):
            _repel(tree.axes, as_int(top), acting, is_flat, sums)
            for lane in range(min(LANES, group["stop"] - top)):
                point = np.uint64(tree.order[top + lane])
                pushes[0, point, 0], pushes[0, point, 1] = sums[0, lane], sums[1, lane]
                if not is_flat:
                    pushes[1, point, 0] = sums[2, lane]
                total += sums[3, lane] - 1  # less the point's similarity to itself
        totals[at] = total
