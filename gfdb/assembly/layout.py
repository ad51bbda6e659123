"""Overlap assembly: reduce the string graph, clear what errors made, and spell its paths."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from gfdb.assembly.contigs import Contigs
from gfdb.assembly.read_sets import Overlaps, pair_keys
from gfdb.assembly.string_graph import StringGraph
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.kernels.arrays import Ints
from gfdb.kernels.assembly.layout import NONE, mark_transitive
from gfdb.kernels.assembly.overlaps import BASES_PER_MISMATCH

NO_CONTIGS = Contigs(pa.array([], TEXT), np.empty(0), np.empty(0, np.bool_))
LONG_SLACK, SHORT_SLACK = 1000, 5  # by how many bases two routes between reads may differ
TIP_READS, TIP_LENGTHS = 4, 1.5  # a tip has few reads, or the length of few
LONGEST_BUBBLE, NARROW_SEARCH, WIDEST_SEARCH = 200, 8, 300  # in reads
LEAST_DEPTH = 1.25  # of a read that joins no other; below it, too few lie within to confirm it
WEAK_SHARES = 0.5, 0.7, 0.85  # of the best overlap at both ends, in turn


def overlap_contigs(reads: Table, min_overlap: int | None) -> Contigs:
    """One sample's contigs. They end where repeats that no read spans make the graph branch."""
    if (graph := StringGraph.of(reads, min_overlap)) is None:
        return NO_CONTIGS
    slack = LONG_SLACK if graph.reads.is_long else SHORT_SLACK
    layout = _Layout(graph, _reduced(graph, slack), slack)
    layout.tidy()
    for share in WEAK_SHARES:
        layout.drop_weak_edges(share)
        layout.tidy()
    layout.drop_scraps()
    # A few bases past a repeat pass for errors, so at a branch they may be from any copy.
    following, nodes = layout.following(), np.arange(len(graph.starts))
    unsure = 2 * layout.sizes // BASES_PER_MISMATCH * ((following == NONE) & (layout.degrees > 0))
    graph = graph._replace(starts=graph.starts + unsure[nodes ^ 1], stops=graph.stops - unsure)
    return graph.contigs(following, layout.is_kept, LEAST_DEPTH)


def _offsets(graph: StringGraph, edges: Overlaps) -> Ints:
    return np.searchsorted(edges.a, np.arange(len(graph.starts) + 1))


def _reduced(graph: StringGraph, slack: int) -> Overlaps:
    edges, direct = graph.edges, np.full(len(graph.starts), NONE)
    targets, is_implied = edges.b.astype(np.int64), np.zeros(len(edges.a), np.bool_)
    mark_transitive(_offsets(graph, edges), targets, graph.shifts(edges), slack, direct, is_implied)
    return edges.take(~(is_implied | is_implied[_mirrors(edges)]))


def _mirrors(edges: Overlaps) -> Ints:
    """The row of each edge on the other strand."""
    return np.argsort(pair_keys(edges.b ^ 1, edges.a ^ 1))


class _Layout:
    """A graph that loses edges and reads on both strands at once. Only its branches cost time."""

    def __init__(self, graph: StringGraph, edges: Overlaps, slack: int) -> None:
        self.edges, self.mirrors, self.slack = edges, _mirrors(edges), slack
        self.is_kept, self.is_alive = graph.is_kept.copy(), np.ones(len(edges.a), np.bool_)
        self.offsets, self.sizes = _offsets(graph, edges), graph.stops - graph.starts
        self.degrees = np.diff(self.offsets)
        self.targets, self.shifts = edges.b.tolist(), graph.shifts(edges).tolist()

    def following(self) -> Ints:
        """The next node of each, where neither has another choice."""
        a, b = self.edges.a[self.is_alive], self.edges.b[self.is_alive]
        is_sure = (self.degrees[a] == 1) & (self.degrees[b ^ 1] == 1)
        following = np.full(len(self.degrees), NONE)
        following[a[is_sure]] = b[is_sure]
        return following

    def tidy(self) -> None:
        """Remove tips and bubbles until there are none."""
        before, lengths = None, self.edges.matches
        while before != (before := self.is_alive.sum()):
            edges = np.flatnonzero(self.is_alive & (self.degrees[self.edges.a] > 1)).tolist()
            # The worst go first, so that what is left is the best route.
            for edge in sorted(edges, key=lambda edge: lengths[self._branch(edge)].min()):
                fork = int(self.edges.a[edge])
                if self.is_alive[edge] and self.degrees[fork] > 1:
                    self._prune(fork, self._branch(edge))

    def drop_weak_edges(self, share: float) -> None:
        """Short repeats join reads that each have a much longer overlap with another."""
        lengths, best = self.edges.length * self.is_alive, np.zeros(len(self.degrees), np.int32)
        np.maximum.at(best, self.edges.a, lengths)
        is_weak = self.is_alive & (lengths < share * best[self.edges.a])
        for edge in np.flatnonzero(is_weak & is_weak[self.mirrors]).tolist():
            self._remove(edge)

    def drop_scraps(self) -> None:
        """Remove the paths of a few reads that pruning has cut loose from others."""
        a, b, is_kept = self.edges.a, self.edges.b, self.is_kept
        is_cut = ~self.is_alive & is_kept[a >> 1] & is_kept[b >> 1]
        for edge in np.flatnonzero(is_cut).tolist():
            ends = int(a[edge]), int(a[edge]) ^ 1
            nodes = {node for end in ends for node, _ in self._reach(end, NONE, NARROW_SEARCH)}
            reads = {node >> 1 for node in nodes}
            is_plain = all(self.degrees[node ^ 1] <= 1 for node in nodes)
            is_other = b[edge] >> 1 not in reads and is_kept[b[edge] >> 1]
            if len(reads) <= TIP_READS and is_plain and is_other:
                is_kept[list(reads)] = False

    def _edges_from(self, node: int) -> list[int]:
        edges = range(self.offsets[node], self.offsets[node + 1])
        return [edge for edge in edges if self.is_alive[edge]]

    def _branch(self, edge: int) -> list[int]:
        """The edges from this one on, up to a fork, a join or a dead end."""
        edges, node = [edge], self.targets[edge]
        while self.degrees[node] == self.degrees[node ^ 1] == 1 and len(edges) < LONGEST_BUBBLE:
            edges += self._edges_from(node)
            node = self.targets[edges[-1]]
        return edges

    def _prune(self, fork: int, branch: list[int]) -> None:
        nodes = [self.targets[edge] for edge in branch]
        if self.degrees[nodes[-1] ^ 1] > 1:
            is_dead_end = self.degrees[nodes[-1]] == 0 and len(nodes) == 1
            if not (is_dead_end or self._has_detour(fork, branch)):
                return
            nodes.pop()
        elif self.degrees[nodes[-1]] or not self._is_tip(fork, branch):
            return
        for edge in branch:
            self._remove(edge)
        self.is_kept[[node >> 1 for node in nodes]] = False

    def _is_tip(self, fork: int, branch: list[int]) -> bool:
        """Whether a dead end is short, and another branch goes further."""
        length = sum(self.shifts[edge] for edge in branch)
        if len(branch) > TIP_READS and length > TIP_LENGTHS * self.sizes[fork]:
            return False
        return any(
            distance >= length for _, distance in self._reach(fork, branch[0], WIDEST_SEARCH)
        )

    def _has_detour(self, fork: int, branch: list[int]) -> bool:
        """Whether another route of the same length meets the branch's end, or what follows it."""
        length = sum(self.shifts[edge] for edge in branch)
        ahead = dict(self._reach(self.targets[branch[-1]], branch[0], NARROW_SEARCH))
        return any(
            node in ahead and abs(distance - length - ahead[node]) <= self.slack
            for node, distance in self._reach(fork, branch[0], WIDEST_SEARCH)
        )

    def _reach(self, start: int, barred: int, most: int) -> Iterator[tuple[int, int]]:
        """The nearest nodes, and how many bases on each lies."""
        queue, seen = [(start, 0)], {start}
        for node, distance in queue:
            yield node, distance
            for edge in self._edges_from(node) if len(seen) < most else ():
                if edge != barred and (target := self.targets[edge]) not in seen:
                    seen.add(target)
                    queue.append((target, distance + self.shifts[edge]))

    def _remove(self, edge: int) -> None:
        for one in edge, self.mirrors[edge]:
            self.degrees[self.edges.a[one]] -= self.is_alive[one]
            self.is_alive[one] = False
