"""Shared neighbours, and the quasi-cliques of SNN-Cliq. Nodes are int32."""

from typing import NamedTuple

import numpy as np

from gfdb.kernels.arrays import Array, Flags, Ints
from gfdb.kernels.jit import kernel
from gfdb.kernels.sparse import SparseRows


class Shared(NamedTuple):
    """Pairs of items, how many neighbours they share, and the least sum of one's two ranks."""

    first: Array
    second: Array
    counts: Array
    ranks: Array


@kernel
def find_shared(lists: Array, hosts: SparseRows, top: int, stop: int, pairs: Shared) -> int:
    """Pair some items with later ones. `hosts` has who lists each item, rising, and its rank."""
    places, count = np.zeros(len(lists), np.int32), 0  # of each item's latest pair, from 1
    for item in range(top, stop):
        earlier = count
        for rank in range(lists.shape[1]):
            shared = lists[item, rank]
            at = hosts.starts[shared + 1] - 1
            while hosts.columns[at] > item:  # the item itself is a host
                other = hosts.columns[at]
                if places[other] <= earlier:
                    pairs.first[count], pairs.second[count] = item, other
                    pairs.counts[count], pairs.ranks[count] = 0, 2 * lists.shape[1]
                    count += 1
                    places[other] = count
                pair = places[other] - 1
                pairs.counts[pair] += 1
                pairs.ranks[pair] = min(pairs.ranks[pair], rank + np.int64(hosts.values[at]))
                at -= 1
    return count


@kernel
def find_cliques(graph: SparseRows, density: float, top: int, stop: int, is_kept: Flags) -> None:
    """Mark the edges from each node to the others of its quasi-clique.

    Of the node and its neighbours, the one with the fewest edges within them drops out, until each
    has edges to a share `density` of them.
    """
    starts, targets = graph.starts, graph.columns
    degrees, is_in = np.zeros(len(starts), np.int32), np.zeros(len(starts), np.bool_)
    for node in range(top, stop):
        members = targets[starts[node] : starts[node + 1]]
        for member in members:
            is_in[member] = True
        for member in members:
            degree = 1
            for edge in range(np.uint64(starts[member]), np.uint64(starts[member + 1])):
                degree += is_in[np.uint32(targets[edge])]
            degrees[member] = degree
        size = len(members) + 1
        while size > 2:
            weakest, least = 0, size
            for member in members:
                if is_in[np.uint32(member)] & (degrees[np.uint32(member)] < least):
                    weakest, least = member, degrees[member]
            if least >= density * size:
                break
            is_in[weakest], size = False, size - 1
            for edge in range(np.uint64(starts[weakest]), np.uint64(starts[weakest + 1])):
                degrees[np.uint32(targets[edge])] -= 1
        for edge in range(starts[node], starts[node + 1]):
            is_kept[edge], is_in[targets[edge]] = is_in[targets[edge]] and size > 2, False


@kernel
def absorb(sets: SparseRows, holders: SparseRows, overlap: float, owners: Ints) -> None:
    """In turn each set, largest first, takes in those that have over a share of their nodes in it.

    `holders` has the sets of each node. `owners` starts as -1, and gets the set that took each in.
    """
    has_node, has_count = np.zeros(len(holders.starts), np.int64), np.zeros(len(owners), np.int64)
    shared, stack = np.zeros(len(owners), np.int64), np.zeros(len(owners), np.int64)
    for owner in range(len(owners)):
        if owners[owner] >= 0:
            continue
        owners[owner], stack[0], depth, stamp = owner, owner, 1, owner + 1
        while depth:
            depth -= 1
            for node in sets.columns[sets.starts[stack[depth]] : sets.starts[stack[depth] + 1]]:
                if has_node[node] == stamp:
                    continue
                has_node[node] = stamp
                for other in holders.columns[holders.starts[node] : holders.starts[node + 1]]:
                    shared[other] = 1 + shared[other] * (has_count[other] == stamp)
                    has_count[other], size = stamp, sets.starts[other + 1] - sets.starts[other]
                    if owners[other] < 0 and (
                        shared[other] > overlap * size or shared[other] == size
                    ):
                        owners[other], stack[depth], depth = owner, other, depth + 1
