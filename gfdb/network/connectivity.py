"""How many nodes or edges must go to break a network."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gfdb.core.columns import offsets_of
from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError
from gfdb.core.graphs import Directed, Edges, Graph
from gfdb.core.names import Speller
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.kernels.arrays import Array, Flags, Ints
from gfdb.kernels.network.flows import Arcs, least_flow
from gfdb.network.measures import component_labels
from gfdb.network.samples import WHOLE, Network, Networks

Pair = tuple[int, int]


class Connectivity(NamedTuple):
    connectivity: Table
    cut_nodes: Table
    cut_edges: Table


class _Cut(NamedTuple):
    size: int
    members: Ints = np.empty(0, np.int64)  # nodes, or places in the graph's `targets`


@operation()
def connectivity(
    edges: Edges,
    *,
    source: str | None = None,
    target: str | None = None,
    directed: Directed = False,
) -> Connectivity:
    """Find the fewest nodes, and the fewest edges, whose removal disconnects a network.

    Both are 0 if it is disconnected already. `cut_nodes` and `cut_edges` give one such set each. No
    nodes part a complete graph, which counts as its nodes less one; an edge from `source` to
    `target` counts as one node. Weights are ignored.

    Args:
        source: With `target`, cut only the paths from this node to that one.
        target: The node to cut off from `source`.

    Example:
        connectivity(edges)
    """
    if (source is None) != (target is None) or (source is not None and source == target):
        raise OptionError("connectivity takes two different nodes as source and target, or none.")
    ends = [name for name in (source, target) if name is not None]
    networks = Networks(edges, directed)
    networks.require_nodes(ends)

    def cuts_of(network: Network) -> tuple[_Cut, _Cut]:
        graph, places = network.graph, [network.places([name]) for name in ends]
        if not ends and len(graph) > 1 and not component_labels(graph, strong=True).any():
            return _node_cut(graph), _edge_cut(graph)
        if ends and all(map(len, places)):
            pair = places[0].item(), places[1].item()
            return _node_cut(graph, pair), _edge_cut(graph, pair)
        return _Cut(0), _Cut(0)

    def cut_nodes(network: Network) -> list[list[Any]]:
        return [[Speller(network.graph.names)(cuts[network.sample][0].members)]]

    def cut_edges(network: Network) -> list[list[Any]]:
        graph, members = network.graph, cuts[network.sample][1].members
        return [[Speller(graph.names)(side[members]) for side in (graph.sources, graph.targets)]]

    cuts = {network.sample: cuts_of(network) for network in networks.all}
    sizes = {"node_connectivity": WHOLE, "edge_connectivity": WHOLE}
    return Connectivity(
        networks.summary(sizes, lambda network: [cut.size for cut in cuts[network.sample]]),
        networks.table({"item": TEXT}, cut_nodes),
        networks.table({"a": TEXT, "b": TEXT}, cut_edges),
    )


def _ranks(graph: Graph, first: Sequence[int] | Array) -> Ints:
    """Each node's turn: these first, the rest at random, so that earlier ones lie all about."""
    keys = np.random.default_rng(0).permutation(len(graph))
    keys[np.asarray(first, np.int64)] = np.arange(-len(first), 0)
    return np.argsort(np.argsort(keys))


def _directions(graph: Graph, ranks: Ints, pair: Pair | None) -> list[tuple[Ints, Ints]]:
    ends = ranks[graph.sources], ranks[graph.targets]
    return [ends, ends[::-1]] if graph.directed and not pair else [ends]


def _least_flow(
    count: int, tails: Ints, heads: Ints, capacities: Ints, jobs: Array, bound: int
) -> tuple[int, Flags]:
    tails, heads = np.r_[tails, heads], np.r_[heads, tails]
    order, places = np.argsort(tails, kind="stable"), np.empty(len(tails), np.int64)
    places[order] = np.arange(len(order))
    arcs = Arcs(
        starts=offsets_of(np.bincount(tails, minlength=count)),
        heads=heads[order],
        mates=np.roll(places, len(capacities))[order],
        capacities=np.r_[capacities, np.zeros_like(capacities)][order],
    )
    is_inside = np.zeros(count, np.bool_)
    return least_flow(arcs, np.ascontiguousarray(jobs), bound, is_inside), is_inside


def _edge_cut(graph: Graph, pair: Pair | None = None) -> _Cut:
    """Any cut parts some node from all those before it."""
    ranks = _ranks(graph, pair[::-1] if pair else [])
    later = np.arange(1, 2 if pair else len(graph))
    jobs = np.column_stack([later, 0 * later, later - 1])
    best = _Cut(int(graph.degrees[pair[0]] if pair else graph.degrees.min()) + 1)
    for tails, heads in _directions(graph, ranks, pair):
        size, inside = _least_flow(len(graph), tails, heads, np.ones_like(tails), jobs, best.size)
        if size < best.size:
            best = _Cut(size, np.flatnonzero(inside[tails] & ~inside[heads]))
    return best


def _node_cut(graph: Graph, pair: Pair | None = None) -> _Cut:
    """Even's method: a cut of under k nodes parts two of the first k, or one from all before it.

    The node of rank `i` is an entrance `count + i` and an exit `i`, with room for one path between.
    """
    count, start = len(graph), pair[0] if pair else int(graph.degrees.argmin())
    near = graph.targets[graph.starts[start] : graph.starts[start + 1]]
    ranks, nodes = _ranks(graph, pair or np.r_[start, near]), np.arange(count)
    bound = len(near) + 1
    best = _Cut(bound if pair else min(bound, count - 1))
    for tails, heads in _directions(graph, ranks, pair):
        if pair:
            jobs = np.array([[0, count + 1, count + 1]])
            room = np.where((tails == 0) & (heads == 1), 1, bound)
        else:
            jobs, room = _node_jobs(count, bound, tails, heads), np.full(len(tails), bound)
        arcs = np.r_[count + nodes, tails], np.r_[nodes, count + heads], np.r_[nodes * 0 + 1, room]
        size, inside = _least_flow(2 * count, *arcs, jobs, best.size)
        if size < best.size:
            best = _Cut(size, np.flatnonzero((inside[count:] & ~inside[:count])[ranks]))
    return best


def _node_jobs(count: int, first: int, tails: Ints, heads: Ints) -> Ints:
    is_apart, among = np.tri(first, k=-1, dtype=np.bool_), (tails < first) & (heads < first)
    is_apart[tails[among], heads[among]] = False
    (sources, sinks), later = np.nonzero(is_apart), np.arange(first, count)
    pairs, fans = [sources, count + sinks, count + sinks], [later, 0 * later, later - 1]
    return np.vstack([np.column_stack(pairs), np.column_stack(fans)])
