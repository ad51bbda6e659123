"""The Dynamic Hybrid tree cut (Langfelder, Zhang and Horvath 2008).

Going up the tree, a branch stands on its own if it is large, has a tight core, and joins the rest
well above that core. Otherwise its sibling takes it in.
"""

import itertools
import math
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np

from gfdb.core.clusters import NOISE
from gfdb.core.pairs import Distances, row_starts
from gfdb.core.parameters import About, Within
from gfdb.core.trees import Tree
from gfdb.kernels.arrays import Floats, Ints

DeepSplit = Annotated[
    int, Within(0, 4), About("How readily the dynamic cut splits a cluster, from 0 to 4.")
]

# The method's published settings, as shares of the heights between the floor and the top.
FLOOR_QUANTILE, USUAL_TOP = 0.05, 0.99
MOST_SCATTER = 0.64, 0.73, 0.82, 0.91, 0.95  # for each `deep_split`
GAP_SHARE = 0.75  # of what the scatter leaves


@dataclass
class _Branch:
    """`members` are in the order that they joined. A branch of several clusters has none."""

    members: list[int]
    size: int = 1
    born: int = 0  # the number of its lowest merger


@dataclass
class _Cutter:
    distances: Distances
    min_size: int
    floor: float
    most_scatter: float
    least_gap: float
    clusters: list[_Branch] = field(default_factory=list)
    too_small: list[_Branch] = field(default_factory=list)  # but otherwise sound

    def __post_init__(self) -> None:
        count = len(self.distances.names)
        self._origins = row_starts(count) - np.arange(count) - 1

    def join(self, one: _Branch, other: _Branch, height: float, number: int) -> _Branch:
        small, large = sorted((one, other), key=lambda branch: branch.size)
        size = small.size + large.size
        if size == 2:
            return _Branch(one.members + other.members, size, number)
        if small.size == 1:
            return self._absorb(large, small)
        for weak, strong in (small, large), (large, small):
            if weak.members:
                scatter = self._scatter(weak)
                is_loose = scatter > self.most_scatter or height - scatter < self.least_gap
                if is_loose or weak.size < self.min_size or height < self.floor:
                    self.too_small += [] if is_loose else [weak]
                    return self._absorb(strong, weak)
        self.finish(small, height)
        self.finish(large, height)
        return _Branch([], size)

    def finish(self, branch: _Branch, height: float) -> None:
        if len(branch.members) >= max(self.min_size, 2):
            scatter = self._scatter(branch)
            if scatter < self.most_scatter and height - scatter > self.least_gap:
                self.clusters.append(branch)

    @staticmethod
    def _absorb(strong: _Branch, weak: _Branch) -> _Branch:
        if strong.members:
            strong.members += weak.members
        strong.size += weak.size
        return strong

    def _scatter(self, branch: _Branch) -> float:
        """The mean distance within the core: the members that joined first."""
        least = self.min_size / 2 + 1
        core = np.sort(branch.members[: int(least + math.sqrt(max(branch.size - least, 0)))])
        pairs = (self._origins[core, None] + core)[core[:, None] < core]
        return float(self.distances.condensed[pairs].sum() / len(pairs))


def dynamic_hybrid(
    tree: Tree,
    heights: Floats,
    items: Ints,
    distances: Distances,
    min_size: int,
    deep_split: int,
    top: float | None = None,
    pam: bool = True,
) -> Ints:
    """Each item's label, or NOISE. `items` are the places of the tree's leaves in `distances`."""
    labels, inner = np.full(len(items), NOISE), np.flatnonzero(~tree.is_leaf)[::-1]
    if not len(inner):
        return labels
    inner = inner[np.argsort(heights[inner], kind="stable")]
    floor = heights[inner[max(round(FLOOR_QUANTILE * len(inner)), 1) - 1]]
    top = floor + USUAL_TOP * (heights[0] - floor) if top is None else min(top, heights[0])
    scatter, span = MOST_SCATTER[deep_split], top - floor
    limits = floor + scatter * span, GAP_SHARE * (1 - scatter) * span
    cutter = _Cutter(distances, min_size, floor, *limits)

    growing = {leaf: _Branch([item]) for leaf, item in zip(tree.leaves, items, strict=True)}
    for number, node in enumerate(inner[heights[inner] <= top]):
        branch, child = growing.pop(node + 1), node + 1
        while (child := child + tree.sizes[child]) < node + tree.sizes[node]:
            branch = cutter.join(branch, growing.pop(child), heights[node], number)
        growing[node] = branch
    for branch in growing.values():
        cutter.finish(branch, top)
    for label, branch in enumerate(cutter.clusters):
        labels[branch.members] = label
    if pam and cutter.clusters and (labels == NOISE).any():
        _adopt(labels, cutter.too_small, distances, top)
    return labels


def _adopt(labels: Ints, groups: list[_Branch], distances: Distances, top: float) -> None:
    """The PAM stage: each leftover item, or small branch as one, joins the nearest cluster.

    That must be nearer, on average, than `top` or than the cluster's own farthest member is.
    """
    sums, sizes = _sums_by_cluster(distances, labels), np.bincount(labels[labels != NOISE])
    members, leftovers = np.flatnonzero(labels != NOISE), np.flatnonzero(labels == NOISE)
    reach, own = np.full(len(sizes), top), labels[members]
    np.maximum.at(reach, own, sums[own, members] / (sizes[own] - 1))
    parties = np.arange(len(labels))
    for number, group in enumerate(sorted(groups, key=lambda group: group.born), len(labels)):
        parties[group.members] = number
    _, parties, counts = np.unique(parties[leftovers], return_inverse=True, return_counts=True)
    means = np.array([np.bincount(parties, row[leftovers]) for row in sums]) / counts
    means /= sizes[:, None]
    nearest = means.argmin(axis=0)
    labels[leftovers] = np.where(means.min(axis=0) < reach[nearest], nearest, NOISE)[parties]


def _sums_by_cluster(distances: Distances, labels: Ints) -> Floats:
    """Clusters by items: the sum of an item's distances to a cluster's members.

    All pairs are at hand, and one pass in their order is far quicker than the silhouettes' blocks.
    """
    shifted, count = labels - NOISE, labels.max() + 1 - NOISE
    sums = np.zeros((count, len(labels)))
    for item, (start, stop) in enumerate(itertools.pairwise(row_starts(len(labels)))):
        later = distances.condensed[start:stop]
        sums[shifted[item], item + 1 :] += later
        sums[:, item] += np.bincount(shifted[item + 1 :], later, count)
    return sums[-NOISE:]
