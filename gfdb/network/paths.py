"""Shortest paths between nodes, and the nodes near some."""

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.columns import from_lists, from_numbers, offsets_of, read_only
from gfdb.core.declaration import operation
from gfdb.core.edge_columns import end_columns
from gfdb.core.executor import parallel_map
from gfdb.core.graphs import Directed, Edges
from gfdb.core.memory import require_memory
from gfdb.core.names import Speller
from gfdb.core.parameters import Within
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.kernels.arrays import Floats, Ints
from gfdb.kernels.network.paths import TIE, list_paths
from gfdb.network.measures import component_labels, new_search, rows_of
from gfdb.network.samples import REAL, Length, Network, Networks
from gfdb.simulate.randomness import spans

CELLS_PER_BATCH = 1 << 17
BYTES_PER_PAIR = 40
FEWER = "Name fewer sources and targets."


class Neighborhood(NamedTuple):
    nodes: Table
    edges: Table


class _Reach(NamedTuple):
    """A cell for each of some sources and each node of its component."""

    sources: Ints
    nodes: Ints
    distances: Floats  # infinite without a path
    previous: Ints  # the cell before on a shortest path; -1 for none


@operation()
def shortest_paths(
    edges: Edges,
    *,
    source: Sequence[str] | None = None,
    target: Sequence[str] | None = None,
    directed: Directed = False,
    length: Length = None,
    paths: bool | None = None,
) -> Table:
    """Give the `distance` from `a` to `b` along the shortest path, and that path.

    A pair that no path joins has no row. For all pairs of an undirected graph, each is there once,
    so those of a connected one are a distances table.

    Args:
        source: The nodes to start from; by default all.
        target: The nodes to end at; by default all.
        paths: Whether to list in `path` the nodes of one shortest path, both ends included. By
            default, only if there is a `target`.

    Example:
        shortest_paths(edges, source='cell1', target=['cell2', 'cell3'])
    """
    networks = Networks(edges, directed, length)
    networks.require_nodes(source, target)
    has_paths = target is not None if paths is None else paths
    is_backward = source is None and target is not None  # far fewer searches
    starts, ends = (target, None) if is_backward else (source, target)

    def rows(network: Network) -> Iterator[list[Any]]:
        graph, spell = network.graph, Speller(network.graph.names)
        is_end = np.full(len(graph), ends is None)
        is_end[network.places(ends or ())] = True

        def columns(reach: _Reach) -> list[Any]:
            is_wanted = (np.not_equal if directed or starts else np.less)(*reach[:2])
            cells = np.flatnonzero(is_wanted & is_end[reach.nodes] & (reach.distances < np.inf))
            pair = [spell(reach.sources[cells]), spell(reach.nodes[cells])]
            found = [*(pair[::-1] if is_backward else pair), reach.distances[cells]]
            return [*found, _paths(reach, cells, graph.names, is_backward)] if has_paths else found

        sources = np.arange(len(graph)) if starts is None else network.places(starts)
        searched = network._replace(graph=graph.reversed()) if is_backward else network
        return _search(searched, sources, int(is_end.sum()), columns)

    columns = {"a": TEXT, "b": TEXT, "distance": REAL}
    return networks.table(columns | {"path": pa.large_list(TEXT)} if has_paths else columns, rows)


@operation()
def neighborhood(
    edges: Edges,
    *,
    nodes: Sequence[str],
    radius: Annotated[float, Within(0)] = 1,
    direction: Literal["both", "out", "in"] = "both",
    length: Length = None,
) -> Neighborhood:
    """Find the nodes within some distance of given ones, and the edges among them.

    The result `nodes` has each `center`, itself included, with each `item` near it. `edges` has the
    table's own rows, with all their columns, whose two ends are both among those items.

    Args:
        nodes: The nodes at the centre.
        radius: The greatest distance: so many steps, unless there is a `length`.
        direction: Follow edges both ways, only `out` from `a` to `b`, or only back `in`.

    Example:
        neighborhood(edges, nodes='cell1', radius=2)
    """
    networks = Networks(edges, direction != "both", length)
    networks.require_nodes(nodes)

    def near(reach: _Reach) -> list[Any]:
        cells = np.flatnonzero(reach.distances <= radius * TIE)
        cells = cells[np.lexsort((reach.distances[cells], reach.sources[cells]))]
        return [reach.sources[cells], reach.nodes[cells], reach.distances[cells]]

    found = {}
    for network in networks.all:
        graph = network.graph.reversed() if direction == "in" else network.graph
        parts = _search(network._replace(graph=graph), network.places(nodes), 0, near)
        found[network.sample] = list(parts)

    def members(network: Network) -> Iterator[list[Any]]:
        spell = Speller(network.graph.names)
        for centers, items, distances in found[network.sample]:
            yield [spell(centers), spell(items), distances]

    def among(network: Network) -> Iterator[list[Any]]:
        places = np.concatenate([np.empty(0, int), *(part[1] for part in found[network.sample])])
        names = network.graph.names.take(from_numbers(np.unique(places)))
        for batch in network.rows.batches(list(kept)):
            is_near = (pc.is_in(batch[end].cast(TEXT), names) for end in end_columns(edges))
            yield batch.filter(pc.and_(*is_near)).columns

    kept = {field.name: field.type for field in edges.schema if field.name != "sample"}
    columns = {"center": TEXT, "item": TEXT, "distance": REAL}
    return Neighborhood(networks.table(columns, members), networks.table(kept, among))


def _search(
    network: Network, sources: Ints, most_each: int, use: Callable[[_Reach], list[Any]]
) -> Iterator[list[Any]]:
    """Search from some sources at a time, if there is room for up to `most_each` rows of each."""
    graph, labels = network.graph, component_labels(network.graph)
    members, firsts = np.argsort(labels, kind="stable"), offsets_of(np.bincount(labels))
    places = np.empty(len(graph), np.int64)
    places[members] = np.arange(len(graph)) - firsts[labels[members]]
    sizes = np.diff(firsts)[labels[sources]]
    pairs = int(np.minimum(sizes, most_each).sum())
    require_memory(BYTES_PER_PAIR * pairs, f"listing the paths of {pairs:,} pairs", FEWER)

    def search(some: Ints) -> list[Any]:
        own, starts = read_only(sources[some]), offsets_of(sizes[some])
        nodes = members[spans(firsts[labels[own]], sizes[some])]
        distances, previous = np.full(len(nodes), np.inf), np.full(len(nodes), -1)
        room = new_search(graph, network.is_weighted)
        list_paths(
            rows_of(graph), network.is_weighted, own, room, starts, places, distances, previous
        )
        return use(_Reach(own.repeat(sizes[some]), nodes, distances, previous))

    breaks = np.flatnonzero(np.diff(offsets_of(sizes)[:-1] // CELLS_PER_BATCH)) + 1
    return parallel_map(search, np.split(np.arange(len(sources)), breaks))


def _paths(reach: _Reach, cells: Ints, names: pa.Array, is_backward: bool) -> pa.Array:
    """All the paths are walked back together, a step at a time."""

    def walk() -> Iterator[tuple[Ints, Ints]]:
        rows, at = np.arange(len(cells)), cells
        while len(rows):
            yield rows, at
            at = reach.previous[at]
            rows, at = rows[at >= 0], at[at >= 0]

    sizes = np.zeros(len(cells), np.int64)
    for rows, _ in walk():
        sizes[rows] += 1
    offsets = offsets_of(sizes)
    require_memory(BYTES_PER_PAIR * offsets[-1], f"listing {offsets[-1]:,} steps of paths", FEWER)
    nodes = np.empty(offsets[-1], np.int64)
    for step, (rows, at) in enumerate(walk()):
        places = offsets[rows] + step if is_backward else offsets[rows + 1] - 1 - step
        nodes[places] = reach.nodes[at]
    return from_lists(names.take(from_numbers(nodes)), offsets)
