"""The steps of the Louvain and Leiden methods. Nodes and their labels are int32.

A node gains `weight - rate * strength * total` by being in a group that it has that weight of
edges to, and whose other nodes have that total strength.
"""

from typing import NamedTuple

import numpy as np

from gfdb.kernels.arrays import Array, Flags, Floats, Ints, as_int
from gfdb.kernels.bits import prefetch
from gfdb.kernels.jit import inline, kernel

LEAST_GAIN = 1e-10  # of a node's strength, so that rounding moves none back and forth
AHEAD = 4  # nodes, by which their edges are fetched early


class Level(NamedTuple):
    """A node's edges are from its start up to its stop; its strength counts those within it too."""

    starts: Ints
    stops: Ints
    targets: Array
    weights: Floats  # all above 0
    strengths: Floats


class Tally(NamedTuple):
    """The weight to each group, which is 0 between uses, and a list of the groups that have any."""

    sums: Floats
    met: Array


@inline
def _add_edges(level: Level, node: int, labels: Array, tally: Tally, count: int) -> int:
    """Returns the new length of the list, which was `count`."""
    for edge in range(np.uint64(level.starts[node]), np.uint64(level.stops[node])):
        group = np.uint32(labels[np.uint32(level.targets[edge])])
        before = tally.sums[group]
        tally.met[np.uint64(count)], tally.sums[group] = group, before + level.weights[edge]
        count += before == 0
    return count


@inline
def _best_group(
    level: Level, node: int, labels: Array, totals: Floats, rate: float, tally: Tally
) -> int:
    count, strength = _add_edges(level, node, labels, tally, as_int(0)), level.strengths[node]
    best, rate = np.uint32(labels[node]), rate * strength
    most = tally.sums[best] - rate * (totals[best] - strength) + LEAST_GAIN * strength
    for at in range(count):
        group = np.uint32(tally.met[at])
        gain, tally.sums[group] = tally.sums[group] - rate * totals[group], 0
        best, most = group if gain > most else best, max(gain, most)
    return as_int(best)


@inline
def _fetch(level: Level, nodes: Array, at: int) -> None:
    if at + 2 * AHEAD < len(nodes):
        far, near = np.uint32(nodes[at + 2 * AHEAD]), np.uint32(nodes[at + AHEAD])
        prefetch(level.starts, far)
        prefetch(level.stops, far)
        prefetch(level.strengths, near)
        for line in range(4):
            prefetch(level.weights, level.starts[near] + 8 * line)
            prefetch(level.targets, level.starts[near] + 8 * line)


@inline
def _relabel(node: int, group: int, strength: float, labels: Array, totals: Floats) -> None:
    totals[labels[node]] -= strength
    totals[group] += strength
    labels[node] = group


@kernel
def move_nodes(
    level: Level, rate: float, nodes: Array, labels: Array, totals: Floats, tally: Tally, due: Flags
) -> None:
    """Move each node to its best community, and mark as `due` the neighbours that it leaves out."""
    for at in range(len(nodes)):
        _fetch(level, nodes, at)
        node = as_int(nodes[at])
        best, due[node] = _best_group(level, node, labels, totals, rate, tally), False
        if best != labels[node]:
            _relabel(node, best, level.strengths[node], labels, totals)
            for edge in range(np.uint64(level.starts[node]), np.uint64(level.stops[node])):
                other = np.uint32(level.targets[edge])
                due[other] |= labels[other] != best


@kernel
def refine(
    level: Level, rate: float, bounds: Ints, nodes: Array, tally: Tally, leaders: Array
) -> None:
    """Within each community, the `nodes` between two bounds, let lone nodes join their best group.

    A group is connected, and `leaders` gets the place in `nodes` of the node that it began with.
    """
    # Groups are numbered from 1 in each community. Other nodes are in a group 0 that none joins.
    labels, totals = np.zeros(len(nodes), np.int32), np.empty(len(nodes) + 1)
    is_joined, totals[0] = np.empty(len(nodes) + 1, np.bool_), np.inf
    for community in range(len(bounds) - 1):
        before, stop = bounds[community] - 1, bounds[community + 1]
        for at in range(before + 1, stop):
            own = at - before
            labels[nodes[at]], totals[own], is_joined[own] = own, level.strengths[nodes[at]], False
        for at in range(before + 1, stop):
            _fetch(level, nodes, at)
            if not is_joined[at - before]:
                node = as_int(nodes[at])
                best = _best_group(level, node, labels, totals, rate, tally)
                _relabel(node, best, level.strengths[node], labels, totals)
                is_joined[best] = True
        for at in range(before + 1, stop):
            leaders[at], labels[nodes[at]] = before + labels[nodes[at]], 0


@kernel
def contract(
    level: Level, groups: Array, bounds: Ints, nodes: Array, tally: Tally, coarse: Level
) -> None:
    """Give each group, the `nodes` between two bounds, its edges, from `coarse.starts[0]` on."""
    to = np.uint64(coarse.starts[0])
    for place in range(len(bounds) - 1):
        count, own, coarse.starts[place] = as_int(0), groups[nodes[bounds[place]]], to
        for at in range(bounds[place], bounds[place + 1]):
            _fetch(level, nodes, at)
            count = _add_edges(level, as_int(nodes[at]), groups, tally, count)
        for at in range(count):
            group = np.uint32(tally.met[at])
            coarse.targets[to], coarse.weights[to], tally.sums[group] = group, tally.sums[group], 0
            to += np.uint64(group != own)
        coarse.stops[place] = to


@kernel
def sort_by_label(nodes: Array, labels: Array, starts: Ints, ordered: Array) -> None:
    """Stably. Each label's start moves on to its stop."""
    for node in nodes:
        label = np.uint32(labels[np.uint32(node)])
        ordered[np.uint64(starts[label])] = node
        starts[label] += 1
