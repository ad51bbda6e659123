"""The paths through a graph that reads, and pairs with what lies between them, are sure to take."""

import functools
import itertools
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from gfdb.assembly.graph import Graph
from gfdb.assembly.read_runs import Runs, Shares, Threader
from gfdb.core.columns import run_starts
from gfdb.kernels.arrays import Ints

Path = tuple[int, ...]  # of sides

LONGEST_INSERT = 2000
LEAST_PAIRS = 50  # to learn insert sizes from
USUAL_SHARE = 0.998  # of the insert sizes
MOST_STEPS = 500  # of the search for the ways from one mate to the other


class Pair(NamedTuple):
    """Both mates' paths on one strand. The fragment is `size` bases plus what lies between them."""

    first: Path
    second: Path
    size: int


def fragment_paths(graph: Graph, reads: Shares) -> Counter[Path]:
    paths, pairs = Counter[Path](), Counter[Pair]()
    sizes = np.zeros(LONGEST_INSERT + 1, np.int64)
    for found in Threader(graph).over(functools.partial(_describe, graph), reads):
        paths.update(found.paths)
        pairs.update(found.pairs)
        sizes += found.sizes
    if (total := sizes[:-1].sum()) < LEAST_PAIRS:
        return paths
    shares = np.array([1 - USUAL_SHARE, 1 + USUAL_SHARE]) / 2
    least, most = np.searchsorted(np.cumsum(sizes), shares * total).tolist()
    for start, own in itertools.groupby(sorted(pairs, key=_last_side), _last_side):
        if (ways := _ways(graph, most, start)) is None:
            continue
        for pair in own:
            first, second, size = pair
            options = [(first + way + second, size + length) for way, length in ways[second[0]]]
            options += _overlaps(graph, first, second, size)
            fitting = [path for path, length in options if least <= length <= most]
            if len(fitting) == 1:
                paths[fitting[0]] += pairs[pair]
                for mate in first, turned(second):  # they would vote twice
                    paths[mate] -= pairs[pair]
    return +paths


def _last_side(pair: Pair) -> int:
    return pair.first[-1]


def turned(path: Path) -> Path:
    return tuple(side ^ 1 for side in reversed(path))


class _Found(NamedTuple):
    paths: list[Path]
    pairs: list[Pair]
    sizes: Ints  # how many pairs within one segment have each insert size


def _describe(graph: Graph, runs: Runs) -> _Found:
    """A read's path is its longest stretch without an error."""
    firsts = np.flatnonzero(np.append(True, ~runs.goes_on)[: len(runs.read)])
    stops = np.append(firsts[1:], len(runs.read))[: len(firsts)]
    spans = (runs.start + runs.length)[stops - 1] - runs.start[firsts]
    order = np.lexsort((-spans, runs.read[firsts]))
    best = order[run_starts(runs.read[firsts][order])]
    firsts, stops = firsts[best], stops[best]
    reads, sides = runs.read[firsts], runs.side[firsts]

    def path(at: int) -> Path:
        return tuple(runs.side[firsts[at] : stops[at]].tolist())

    # The k-mers from the fragment's end to the far end of the read's path.
    totals = np.append(0, np.cumsum(graph.kmers[runs.side >> 1]))
    reach = totals[stops] - totals[firsts] - runs.offset[firsts] + runs.start[firsts]
    ones = np.flatnonzero(runs.has_mate[reads[:-1]] & (np.diff(reads) == 1))
    sizes = reach[ones] + reach[ones + 1] + graph.k - 1
    is_plain = stops - firsts == 1
    is_inside = is_plain[ones] & is_plain[ones + 1] & (sides[ones] == sides[ones + 1] ^ 1)
    inserts = (sizes - graph.kmers[sides[ones] >> 1])[is_inside]
    inserts = np.where(inserts > 0, inserts, LONGEST_INSERT).clip(max=LONGEST_INSERT)
    return _Found(
        [path(at) for at in np.flatnonzero(~is_plain).tolist()],
        [
            Pair(path(at), turned(path(at + 1)), size)
            for at, size in zip(ones[~is_inside].tolist(), sizes[~is_inside].tolist(), strict=True)
        ],
        np.bincount(inserts, minlength=LONGEST_INSERT + 1),
    )


def _ways(graph: Graph, most: int, start: int) -> dict[int, list[tuple[Path, int]]] | None:
    """What lies between a side and each other, up to `most` k-mers; None if too many paths do."""
    found: dict[int, list[tuple[Path, int]]] = defaultdict(list)
    waiting: list[tuple[int, Path, int]] = [(start, (), 0)]
    for _ in range(MOST_STEPS):
        if not waiting:
            return found
        last, path, length = waiting.pop()
        for side in graph.successors[last]:
            found[side].append((path, length))
            if (longer := length + int(graph.kmers[side >> 1])) <= most:
                waiting.append((side, (*path, side), longer))
    return None


def _overlaps(graph: Graph, first: Path, second: Path, size: int) -> list[tuple[Path, int]]:
    """The fragments in which the mates' paths share their last and first sides."""
    return [
        (first + second[shared:], size - sum(graph.kmers[side >> 1] for side in second[:shared]))
        for shared in range(1, min(len(first), len(second)) + 1)
        if first[-shared:] == second[:shared]
    ]
