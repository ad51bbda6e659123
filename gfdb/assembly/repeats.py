"""Resolves repeats: joins the single-copy segments on either side that fragments connect."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from gfdb.assembly.fragment_paths import Path, turned
from gfdb.assembly.graph import Graph
from gfdb.core.columns import offsets_of
from gfdb.kernels.arrays import Flags

SINGLE_COPY = 1.5  # times the typical depth, at most
SURELY_SINGLE = 20_000  # k-mers; few repeats are as long, whatever the depth says
LEAST_MAJORITY = 0.85
THIN_DEPTH = 12  # above it, a path that only one fragment takes is likely an error
MOST_SIDES = 200  # in a bridge


def resolve_repeats(graph: Graph, paths: Counter[Path]) -> Graph:
    """A bridge is built where the walks from both its ends agree."""
    is_anchor = (graph.depths < SINGLE_COPY * graph.typical_depth) | (graph.kmers > SURELY_SINGLE)
    onwards: dict[int, Counter[Path]] = defaultdict(Counter)
    for path, count in paths.items():
        for own in path, turned(path):
            for at, side in enumerate(own[:-1]):
                if is_anchor[side >> 1]:
                    onwards[side][own[at + 1 : at + 1 + MOST_SIDES]] += count
    walks = {side: _walk(graph, side, seen) for side, seen in onwards.items()}
    walks |= {
        side: _walk(graph, side, Counter())
        for side in {side ^ 1 for walk in walks.values() for side in walk} - walks.keys()
        if is_anchor[side >> 1]
    }
    proposals = [
        (start, *walk[: at + 1])
        for start, walk in walks.items()
        for at, end in enumerate(walk)
        if walks.get(end ^ 1, ())[: at + 1] == turned((start, *walk[:at]))
    ]
    bridges: dict[int, Path] = {}
    for path in sorted(proposals, key=lambda path: (len(path), path)):
        if path[0] not in bridges and path[-1] ^ 1 not in bridges and path[0] != path[-1] ^ 1:
            bridges[path[0]], bridges[path[-1] ^ 1] = path[1:], turned(path)[1:]
    return _rebuilt(graph, bridges)


def _walk(graph: Graph, start: int, seen: Counter[Path]) -> Path:
    """The way on from a side, for as long as there is one or its fragments agree."""
    walk: list[int] = []
    least_votes = 1 + (graph.typical_depth > THIN_DEPTH)
    while len(walk) < MOST_SIDES:
        votes = Counter[int]()
        for path, count in seen.items():
            votes[path[len(walk)]] += count
        if not (options := graph.successors[walk[-1] if walk else start]):
            break
        best = max(options, key=votes.__getitem__)
        if len(options) > 1 and votes[best] < max(least_votes, LEAST_MAJORITY * votes.total()):
            break
        walk.append(best)
        seen = Counter(
            {p: n for p, n in seen.items() if len(p) > len(walk) and p[len(walk) - 1] == best}
        )
    return tuple(walk)


def _rebuilt(graph: Graph, bridges: dict[int, Path]) -> Graph:
    """Each chain of bridged anchors becomes one segment, with its own copy of the repeats."""
    chains, is_chained = [], np.zeros(len(graph), np.bool_)
    open_ends = [side for side in sorted(bridges) if side ^ 1 not in bridges]
    for start in [*open_ends, *sorted(bridges)]:
        chain = [start]
        while not is_chained[chain[-1] >> 1]:
            is_chained[chain[-1] >> 1] = True
            chain += bridges.get(chain[-1], ())
        if len(chain) > 1:
            chains.append(chain[:-1] if chain[-1] == start else chain)  # a ring has its start once
    if not chains:
        return graph
    sides, others = np.concatenate(chains), np.flatnonzero(~is_chained)
    copies = np.bincount(sides >> 1, minlength=len(graph))
    # Each copy takes its share of a repeat's depth, and leaves the rest to the copies not bridged.
    left = np.maximum(graph.depths - copies * graph.typical_depth, graph.typical_depth)
    shares = replace(graph, depths=np.where(is_chained, graph.depths, graph.depths / (copies + 1)))
    sizes = np.array([*map(len, chains), *[1] * len(others)])
    merged = shares.of_paths(np.append(sides, 2 * others), offsets_of(sizes))
    merged.depths[len(chains) :] = np.where(copies > 0, left, graph.depths)[others]
    return _without_spent(merged, np.append(np.zeros(len(chains), np.bool_), copies[others] > 0))


def _without_spent(graph: Graph, is_copied: Flags) -> Graph:
    """A repeat is spent once no way leads through it but along other copied segments."""
    tails, heads = graph.links()
    is_reached = np.repeat(~is_copied, 2)
    while not is_reached[fresh := heads[is_reached[tails]]].all():
        is_reached[fresh] = True
    return graph.only(is_reached[::2] & is_reached[1::2]).joined()
