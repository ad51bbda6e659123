"""Sankoff's least cost for each column, with the states in a vector's lanes."""

from typing import NamedTuple

import numpy as np

from gfdb.kernels.arrays import Array, Bytes, Floats, Ints
from gfdb.kernels.bits import trailing_zeros
from gfdb.kernels.jit import inline, kernel
from gfdb.kernels.simd import bitmask, fill, lanes_of, load, store

LETTERS = 128
TIE = 1 + 1e-12  # sums that differ by rounding alone are equal


class Costs(NamedTuple):
    """Rows of one width in whole vectors, with infinity in the lanes that are no state."""

    leaving: Floats  # a row for each state, of going to each other
    entering: Floats  # and of coming from it
    letters: Floats  # a row for each letter: 0 for the states that it may be


@kernel
def least_costs(
    parents: Ints,
    taxa: Ints,
    columns: Bytes,
    costs: Costs,
    room: Floats,
    scores: Floats,
    chosen: Bytes,
    possible: Array,
) -> None:
    """Score each row of `columns` on a tree in preorder, whose inner nodes have -1 in `taxa`.

    Unless they are empty, `chosen` gets each node's state in one cheapest history, and `possible`
    a bit for its state in any. `room` is two tables with a row for each letter and each node.
    """
    states, width = costs.leaving.shape
    below, above, lanes = room[0], room[1], lanes_of(room)
    for letter in range(LETTERS):
        for lane in range(0, width, lanes):
            store(below, letter * width + lane, load(costs.letters, letter * width + lane))
        _climb(costs, below, above, letter * width)
    for column in range(len(columns)):
        letters = columns[column]
        for at in range(LETTERS * width, len(below), lanes):
            store(below, at, 0.0)
        for node in range(len(parents) - 1, 0, -1):
            row, target = _row(taxa, letters, node) * width, (LETTERS + parents[node]) * width
            if taxa[node] < 0:
                _climb(costs, below, above, row)
            for lane in range(0, width, lanes):
                store(below, target + lane, load(below, target + lane) + load(above, row + lane))
        root, least, best = _row(taxa, letters, 0) * width, np.inf, 0
        for state in range(states):
            least = min(least, below[root + state])
        scores[column] = least
        if len(chosen) and least < np.inf:
            for lane in range(0, width, lanes):
                best |= bitmask(load(below, root + lane) <= least * TIE) << lane
            chosen[column, 0], possible[column, 0] = trailing_zeros(best), best
            _descend(parents, taxa, letters, costs, room, chosen[column], possible[column])


@inline
def _row(taxa: Ints, letters: Bytes, node: int) -> int:
    return LETTERS + node if taxa[node] < 0 else int(np.int64(letters[np.uint64(taxa[node])]))


@inline
def _climb(costs: Costs, below: Floats, above: Floats, row: int) -> None:
    """From a subtree's cost for each state of its top, that for each state of its parent."""
    states, width = costs.entering.shape
    for lane in range(0, width, lanes_of(below)):
        least = fill(below, np.inf)
        for state in range(states):
            step = load(costs.entering, state * width + lane)
            least = min(least, step + below[np.uint64(row + state)])
        store(above, row + lane, least)


@inline
def _descend(
    parents: Ints,
    taxa: Ints,
    letters: Bytes,
    costs: Costs,
    room: Floats,
    chosen: Bytes,
    possible: Array,
) -> None:
    """Of equally cheap states, a node is given its parent's, or else the first."""
    below, above, width = room[0], room[1], costs.leaving.shape[1]
    for node in range(1, len(parents)):
        row, parent = _row(taxa, letters, node) * width, np.uint64(parents[node])
        left, every = np.int64(possible[parent]), 0
        while left:
            state, best = trailing_zeros(left), 0
            left &= left - 1
            for lane in range(0, width, lanes_of(below)):
                totals = load(costs.leaving, state * width + lane) + load(below, row + lane)
                best |= bitmask(totals <= above[np.uint64(row + state)] * TIE) << lane
            every |= best
            if state == chosen[parent]:
                chosen[node] = state if best >> state & 1 else trailing_zeros(best)
        possible[node] = every
