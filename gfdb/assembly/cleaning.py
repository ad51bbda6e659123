"""Tells the segments that are errors or second alleles, and removes them."""

from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np

from gfdb.alignment.scalars import edit_distance
from gfdb.assembly.graph import Graph
from gfdb.kernels.arrays import Flags, Floats, Ints
from gfdb.kernels.assembly.junctions import NONE

Step = Callable[[Graph], Flags]  # which segments to remove

SHORT = 3  # times k: errors make segments of about k k-mers
# A branch is weak below a share of the best other one's depth. The nearer it is to the typical
# depth, the smaller that share, since it may then be one copy of a repeat.
RARE, SHALLOW = 0.2, 0.4  # of the typical depth
WEAK_SHARES = 0.4, 0.03, 0.003  # for a rare branch, a shallow one, and any other
LONGEST_BUBBLE, MOST_BUBBLE_EDITS = 5000, 0.1


def cleaned(graph: Graph, steps: Mapping[str, Step]) -> tuple[Graph, Counter[str], Counter[str]]:
    """Repeat the steps until none finds more. Also gives the segments and k-mers each removed."""
    segments, kmers = Counter[str](), Counter[str]()
    while True:
        before = len(graph)
        for name, step in steps.items():
            if (is_removed := step(graph)).any():
                segments[name] += int(is_removed.sum())
                kmers[name] += int(graph.kmers[is_removed].sum())
                graph = graph.only(~is_removed).joined()
        if len(graph) == before:
            return graph, segments, kmers


def spurs(graph: Graph) -> Flags:
    """Short dead ends beside a better branch."""
    is_spur = (graph.out_degrees == 0) & np.repeat(graph.kmers <= SHORT * graph.k, 2)
    depths = np.repeat(graph.depths, 2)
    rivals = _better_branches(graph, ~is_spur, depths)
    return _either_side(is_spur & (rivals != NONE) & (depths <= 2 * depths[rivals]))


def weak_branches(graph: Graph, rare: float = RARE) -> Flags:
    """Short branches of far less depth than another from the same vertex."""
    depths = np.repeat(graph.depths, 2)
    rivals = _better_branches(graph, depths)
    levels = np.digitize(depths, np.array([rare, SHALLOW]) * graph.typical_depth)
    is_less = (rivals != NONE) & (depths < np.take(WEAK_SHARES, levels) * depths[rivals])
    is_weak = _either_side(is_less) & (graph.kmers <= SHORT * graph.k)
    # The way into a repeat of many copies is weak too, but what comes before has no better one.
    is_reached = np.isin(graph.sources, graph.targets[np.repeat(~is_weak, 2)])
    return is_weak & ~_either_side(is_reached & (rivals == NONE) & (levels > 0))


def islands(graph: Graph) -> Flags:
    """Short, shallow segments that are linked to nothing."""
    is_small = (graph.kmers <= SHORT * graph.k) & (graph.depths < RARE * graph.typical_depth)
    return is_small & ~_either_side(graph.out_degrees > 0)


def bubbles(graph: Graph, most_depth: float = np.inf) -> Flags:
    """Segments like a deeper one between the same vertices.

    Both together must be at most `most_depth` times as deep as is typical.
    """
    sides = np.flatnonzero(np.repeat(graph.kmers <= LONGEST_BUBBLE, 2))
    keys = sides, -graph.depths[sides >> 1], graph.targets[sides], graph.sources[sides]
    order = np.lexsort(keys)
    is_best = (np.diff(keys[2][order], prepend=-1) != 0) | (
        np.diff(keys[3][order], prepend=-1) != 0
    )
    bests, sides = sides[order][is_best][np.cumsum(is_best) - 1], sides[order]
    together = graph.depths[bests >> 1] + graph.depths[sides >> 1]
    is_tried = (bests >> 1 != sides >> 1) & (together / most_depth <= graph.typical_depth)
    bests, sides = bests[is_tried], sides[is_tried]
    is_removed = np.zeros(len(graph), np.bool_)
    if len(sides):
        each = np.arange(len(sides) + 1)
        edits = edit_distance(graph.spell(bests, each), graph.spell(sides, each)).to_numpy()
        is_removed[sides[edits <= MOST_BUBBLE_EDITS * graph.lengths[bests >> 1] + 10] >> 1] = True
    return is_removed


def _better_branches(graph: Graph, *merits: Floats | Flags) -> Ints:
    """The best side from each side's vertex, or NONE if that is itself. The first merit leads."""
    sides = np.arange(2 * len(graph))
    order = np.lexsort((-sides, graph.kmers[sides >> 1], *merits[::-1], graph.sources))
    lasts = np.searchsorted(graph.sources[order], graph.sources, "right") - 1
    return np.where(order[lasts] >> 1 == sides >> 1, NONE, order[lasts])


def _either_side(of_sides: Flags) -> Flags:
    return np.asarray(of_sides[::2] | of_sides[1::2])
