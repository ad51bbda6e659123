"""Graphs as each node's neighbours, from a table of edges and back.

A weight is a strength, and 0 means no edge. An edge that is listed several times, or both ways in
an undirected graph, is one edge with the largest of its weights. A loop only names its node.
"""

import functools
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_numbers, offsets_of, read_only
from gfdb.core.edge_columns import end_columns, weight_column
from gfdb.core.errors import TableError, excerpt, listing, suggestion
from gfdb.core.executor import for_each
from gfdb.core.memory import empty
from gfdb.core.names import Speller, Triples, coded, shown_names
from gfdb.core.parameters import About, Takes
from gfdb.core.schemas import TEXT, kinds
from gfdb.core.table import Batches, Held, Table
from gfdb.kernels.arrays import Array, Floats, Ints

Edges = Annotated[Table, Takes(("edges",)), About("A table of edges.")]
Directed = Annotated[bool, About("Whether an edge leads only from `a` to `b`.")]

EDGES_PER_BATCH = 1 << 18
COLUMNS = ("a", "b", "weight")


@dataclass(frozen=True)
class Graph:
    """Node `i` leads to `targets[starts[i]:starts[i + 1]]`: in order, each once, and never itself.

    An undirected edge is there from both its ends. The names are in `name_order`, and the arrays
    are read-only.
    """

    names: pa.Array
    starts: Ints
    targets: Array  # int32
    weights: Floats
    directed: bool = False
    label: str = "the graph"

    @classmethod
    def of(
        cls,
        names: pa.Array,
        first: Array,
        second: Array,
        weights: Floats | None = None,
        directed: bool = False,
    ) -> Graph:
        """From edges in any order, with loops and repeats, whose ends are places in `names`."""
        weights = np.ones(len(first)) if weights is None else weights.astype(np.float64, copy=False)
        first, second = (side.astype(np.int32, copy=False) for side in (first, second))
        if not (differ := first != second).all():
            first, second, weights = first[differ], second[differ], weights[differ]
        edges = map(read_only, (first, second, weights))
        starts, targets, weights = map(read_only, _adjacency(len(names), directed, *edges))
        return cls(names, starts, targets, weights, directed)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def edge_count(self) -> int:
        return len(self.targets) // (1 if self.directed else 2)

    @functools.cached_property
    def degrees(self) -> Ints:
        """How many edges leave each node."""
        return np.diff(self.starts)

    @functools.cached_property
    def sources(self) -> Array:
        """The node that each of `targets` is reached from."""
        return read_only(np.arange(len(self), dtype=np.int32).repeat(self.degrees))

    def at_least(self, nodes: int) -> Graph:
        """The graph, if it is large enough for a method."""
        if len(self) < nodes:
            holds = f"{len(self) or 'no'} node{'s' * (len(self) != 1)}"
            raise TableError(f"{self.label} holds {holds}; the method needs at least {nodes}.")
        return self

    def sparse(self) -> Any:
        """The weights as scipy's `csr_array`, which shares the arrays."""
        from gfdb.core.sparse import csr

        return csr(self.starts, self.targets, self.weights, len(self))

    def weighted(self, weights: Floats) -> Graph:
        return replace(self, weights=read_only(weights))

    def undirected(self) -> Graph:
        if not self.directed:
            return self
        both = Graph.of(self.names, self.sources, self.targets, self.weights)
        return replace(both, label=self.label)

    def reversed(self) -> Graph:
        if not self.directed:
            return self
        turned = Graph.of(self.names, self.targets, self.sources, self.weights, directed=True)
        return replace(turned, label=self.label)


def _adjacency(count: int, directed: bool, *edges: Array) -> tuple[Ints, Array, Floats]:
    from gfdb.core.sparse import shares
    from gfdb.kernels.graphs import LONGEST_RANKED, list_entries, merge_entries, order_entries
    from gfdb.kernels.sparse import SparseRows

    first, second, weights = edges
    listed, entries = np.zeros(count + 2, np.int64), empty(len(first) * (2 - directed), np.int64)
    list_entries(first, second, directed, listed, entries)
    sizes = np.diff(listed[:-1])
    pieces = shares(sizes)

    def order(piece: slice) -> None:
        for node in (piece.start + np.flatnonzero(sizes[piece] > LONGEST_RANKED)).tolist():
            entries[listed[node] : listed[node + 1]].sort()
        order_entries(listed[piece.start :], entries, sizes[piece])

    def merge(piece: slice) -> None:
        own = merged._replace(starts=starts[piece.start :])
        merge_entries(listed[piece.start : piece.stop + 1], entries, weights, own)

    for_each(order, pieces)
    starts = offsets_of(sizes)
    merged = SparseRows(starts, empty(starts[-1], np.int32), empty(starts[-1], np.float64))
    for_each(merge, pieces)
    return merged


def load_graph(table: Table, directed: bool = False, signed: bool = False) -> Graph:
    """One sample's graph. Without weights each is 1; of `signed` ones, the sizes count."""
    held = table.scan.graph if isinstance(table.scan, _Edges) else None
    if held is not None and set(COLUMNS) <= set(table.columns) and directed <= held.directed:
        return replace(held if directed else held.undirected(), label=table.label)
    return load_strengths(table, weight_column(table), directed, signed)


def load_strengths(table: Table, column: str | None, directed: bool, signed: bool) -> Graph:
    """Like `load_graph`, with this column for the weights."""
    names, first, second, weights = _read(table, column, signed)
    if not weights.all():
        first, second, weights = (array[weights != 0] for array in (first, second, weights))
    graph = Graph.of(names, first, second, np.abs(weights) if signed else weights, directed)
    return replace(graph, label=table.label)


def load_lengths(table: Table, column: str, directed: bool) -> Graph:
    """A graph whose `weights` are this column's lengths: the least of repeats, and 0 is an edge."""
    names, first, second, lengths = _read(table, column, signed=False)
    graph = Graph.of(names, first, second, -lengths, directed)
    return replace(graph.weighted(-graph.weights), label=table.label)


def _read(table: Table, column: str | None, signed: bool) -> tuple[pa.Array, Array, Array, Floats]:
    ends = end_columns(table)
    if column is not None and column not in table.columns:  # as in SQL, case does not matter
        column = next((name for name in table.columns if name.lower() == column.lower()), column)
    if column is not None and (column not in table.columns or column in ends):
        hint = suggestion(column, table.columns) or f" It has {listing(table.columns, 12)}."
        raise TableError(f"{table.label} has no column of numbers named {column}.{hint}")
    if column is not None and table.schema.field(column).type == TEXT:
        raise TableError(f"{table.label}: column {column} must hold numbers, not text.")
    _refuse_several_samples(table)
    is_plain = (*ends, column) == COLUMNS
    rows = Triples(table if is_plain else _as_edges(table, ends, column), "edges", COLUMNS, True)
    names, (first, second, values) = rows.first_names, rows.whole()
    is_fit = np.isfinite(values) if signed else (values >= 0) & (values < np.inf)
    if not is_fit.all():
        for row in np.flatnonzero(~is_fit & (first != second))[:1]:
            a, b = (excerpt(names[side[row]].as_py()) for side in (first, second))
            raise TableError(
                f"{table.label}: column {column} is {str(values[row]).replace('nan', 'NULL')} for "
                f"{a} and {b}; it must be finite{'' if signed else ', and 0 or more'}. "
                "Change it, or filter such edges out."
            )
    return names, first, second, values


def _as_edges(table: Table, ends: tuple[str, str], column: str | None) -> Table:
    chosen = dict(zip([*ends, column] if column else ends, COLUMNS, strict=False))
    renamed = table.select(*chosen).rename(chosen)
    if column:
        return renamed

    def batches() -> Batches:
        for batch in table.batches(ends):
            yield pa.record_batch([*batch.columns, from_numbers(np.ones(len(batch)))], COLUMNS)

    schema = renamed.schema.append(pa.field("weight", pa.float64()))
    return Table.stream(schema, batches, label=table.label)


def _refuse_several_samples(table: Table) -> None:
    if "sample" in table.columns:
        found = [
            batch[0].unique() for batch in table.require("reads", "sample").batches(["sample"])
        ]
        samples = coded(pa.chunked_array(found, TEXT).combine_chunks()).names
        if len(samples) > 1:
            raise TableError(
                f"{table.label} holds the graphs of several samples: {shown_names(samples)}. "
                "Keep one, or drop the column sample to pool them."
            )


def edges_table(graph: Graph) -> Table:
    """Each edge once, then a loop of weight 0 for each node without edges."""
    return Table(kinds()["edges"].schema, _Edges(graph), is_cheap=True)


@dataclass(frozen=True)
class _Edges(Held):
    graph: Graph

    @property
    def size(self) -> int:
        return self.graph.edge_count

    def __call__(self, columns: list[str]) -> Batches:
        graph, spell = self.graph, Speller(self.graph.names)
        for start in range(0, len(graph.targets), EDGES_PER_BATCH):
            some = slice(start, start + EDGES_PER_BATCH)
            a, b, weights = graph.sources[some], graph.targets[some], graph.weights[some]
            if not graph.directed:
                a, b, weights = (array[a < b] for array in (a, b, weights))
            yield pa.record_batch([spell(a), spell(b), from_numbers(weights)], COLUMNS)
        is_alone = graph.degrees == 0
        is_alone[graph.targets if graph.directed else []] = False
        alone = spell(np.flatnonzero(is_alone))
        yield pa.record_batch([alone, alone, from_numbers(np.zeros(len(alone)))], COLUMNS)
