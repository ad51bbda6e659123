"""One graph for each sample of an edges table, and one table from all their results."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.columns import from_floats, from_numbers, repeated
from gfdb.core.edge_columns import end_columns
from gfdb.core.errors import TableError
from gfdb.core.graphs import Graph, load_graph, load_lengths, load_strengths
from gfdb.core.names import places_of
from gfdb.core.parameters import About
from gfdb.core.schemas import TEXT
from gfdb.core.table import Batches, Table
from gfdb.kernels.arrays import Ints
from gfdb.store.samples import samples_of
from gfdb.store.spill import rereadable

Length = (
    Annotated[
        str,
        About(
            "The column of the edges' lengths, such as `distance`; or `1/weight`, to make strong "
            "edges short. By default each edge is one step."
        ),
    ]
    | None
)
WHOLE, REAL = pa.int64(), pa.float64()
LONGEST = 1e300


class Network(NamedTuple):
    """If it `is_weighted`, its graph's weights are lengths; otherwise they are strengths."""

    sample: str | None
    rows: Table
    graph: Graph
    is_weighted: bool

    def places(self, names: Sequence[str]) -> Ints:
        """Those of these nodes that it has, in order and each once."""
        found = pc.index_in(pa.array(names, TEXT), self.graph.names).drop_null()
        return np.unique(np.asarray(found)).astype(np.int64)


class Networks:
    def __init__(self, edges: Table, directed: bool = False, length: str | None = None) -> None:
        end_columns(edges)
        self._label = edges.label
        self._has_samples = "sample" in edges.columns
        parts: list[tuple[str | None, Table]] = [(None, edges)]
        if self._has_samples:
            parts = [(one.name, one.table) for one in samples_of(edges, edges.columns)]
        tables = ((sample, rereadable(rows)) for sample, rows in parts)
        loaded = (
            Network(sample, rows, _load(rows, directed, length), length is not None)
            for sample, rows in tables
        )
        self.all = [network for network in loaded if len(network.graph)]

    def require_nodes(self, *lists: Sequence[str] | None) -> None:
        """Each must be in some sample's graph."""
        wanted = pa.array([name for names in lists for name in names or ()], TEXT)
        if len(wanted) and self.all:
            names = pa.concat_arrays([network.graph.names for network in self.all])
            places_of(wanted, names, f"{self._label} has no node named")

    def table(
        self, columns: Mapping[str, pa.DataType], work: Callable[[Network], Iterable[Sequence[Any]]]
    ) -> Table:
        """`work` gives batches, each a sequence of arrays or lists. NaN becomes NULL."""
        schema = pa.schema({"sample": TEXT} | dict(columns) if self._has_samples else columns)

        def batches() -> Batches:
            for network in self.all:
                for values in work(network):
                    arrays = list(map(_column, values, columns.values(), strict=True))
                    if network.sample is not None:
                        arrays.insert(0, repeated(network.sample, len(arrays[0])))
                    yield pa.record_batch(arrays, schema.names)

        return Table.stream(schema, batches)

    def summary(
        self, columns: Mapping[str, pa.DataType], work: Callable[[Network], Sequence[Any]]
    ) -> Table:
        """A table of one row for each sample."""
        return self.table(columns, lambda network: [[[value] for value in work(network)]])


def _column(values: Any, type: pa.DataType) -> pa.Array:
    if isinstance(values, pa.Array):
        return values
    if not isinstance(values, np.ndarray):
        return pa.array([value if value == value else None for value in values], type)
    if type == REAL:
        return from_floats(values.astype(np.float64, copy=False))
    return from_numbers(values.astype(np.int64, copy=False))


def _load(rows: Table, directed: bool, length: str | None) -> Graph:
    if length is None:
        return load_graph(rows, directed, signed=True)
    top, slash, column = (part.strip() for part in length.partition("/"))
    if (top, slash) == ("1", "/"):
        strengths = load_strengths(rows, column, directed, signed=True)
        with np.errstate(over="ignore"):
            graph = strengths.weighted(1 / strengths.weights)
    else:
        graph = load_lengths(rows, length, directed)
    if graph.weights.max(initial=0) > LONGEST / max(len(graph), 1) ** 2:
        raise TableError(f"{rows.label}: {length} gives lengths too large to add up. Rescale them.")
    return graph
