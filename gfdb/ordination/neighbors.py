"""Each item's nearest others: the one neighbour search."""

from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_numbers
from gfdb.core.declaration import operation
from gfdb.core.executor import parallel_map
from gfdb.core.matrices import By, Columns, Matrix, Rows
from gfdb.core.memory import require_memory
from gfdb.core.names import Speller
from gfdb.core.pairs import Distances
from gfdb.core.parameters import Count, Seed
from gfdb.core.schemas import kinds
from gfdb.core.sparse import csr
from gfdb.core.table import Table
from gfdb.distance.points import DistancesOrPoints, Metric
from gfdb.kernels.arrays import Array, Floats
from gfdb.kernels.distance.sums import SQUARED
from gfdb.ordination.affinities import memberships
from gfdb.ordination.block_search import search_blocks
from gfdb.ordination.cell_search import MOST_COLUMNS, search_cells
from gfdb.ordination.coordinates import load_items, names_of
from gfdb.ordination.spaces import Space, space_of

Search = Literal["exact", "approximate"]

# Up to either of these, an exact search is hardly slower.
MOST_EXACT_ITEMS, MOST_EXACT_COLUMNS = 10_000, 10
EDGES_PER_BATCH = 1 << 16


class Neighbors(NamedTuple):
    """Row `i` has item `i`'s nearest others, nearest first: never itself."""

    indices: Array  # int32
    distances: Floats


@operation()
def nearest_neighbors(
    points: DistancesOrPoints,
    *,
    neighbors: Count = 15,
    metric: Metric = "euclidean",
    method: Search | None = None,
    by: By = "sample",
    rows: Rows = None,
    columns: Columns = None,
    seed: Seed = 0,
) -> Table:
    """Give each item's nearest others, as the edges of a graph.

    `b` is the neighbour of `a` with that `rank`, at that `distance`. The `weight` is UMAP's: 1 for
    the nearest, and falling so that an item's weights sum to log2(`neighbors` + 1).

    Args:
        points: A matrix, an embedding, or distances.
        neighbors: How many for each item; all the others, if there are fewer.
        method: `approximate` finds at least 95% of the true neighbours. It is the default for
            over 10,000 items, unless they are distances or Euclidean points of up to 10 axes.
        seed: Seeds an approximate search.

    Example:
        nearest_neighbors(points, neighbors=5)
    """
    items = load_items(points, by, rows, columns)
    indices, distances = find_neighbors(items, neighbors, metric, method, seed)
    spell, (count, each) = Speller(names_of(items)), indices.shape

    def edges(top: int) -> pa.RecordBatch:
        some = slice(top, min(top + step, count))
        own = np.arange(some.start, some.stop)
        numbers = memberships(distances[some]).astype(np.float64), distances[some]
        values = *(array.ravel() for array in numbers), np.tile(np.arange(1, each + 1), len(own))
        names = spell(own.repeat(each)), spell(indices[some].ravel())
        return pa.record_batch([*names, *map(from_numbers, values)], schema.names)

    schema, step = kinds()["neighbors"].schema, EDGES_PER_BATCH // each + 1
    return Table.stream(schema, lambda: parallel_map(edges, range(0, count, step)))


def find_neighbors(
    items: Matrix | Distances,
    neighbors: int,
    metric: str = "euclidean",
    method: Search | None = None,
    seed: int = 0,
) -> Neighbors:
    """So many neighbours of each item, or all the others where there are fewer.

    Of others at one distance, an exact search takes the first by name.
    """
    return neighbors_in(space_of(items, metric), neighbors, method, seed)


def neighbors_in(
    space: Space, neighbors: int, method: Search | None = None, seed: int = 0
) -> Neighbors:
    shape, points = (space.size, max(min(neighbors, space.size - 1), 0)), space.points
    job = f"finding {shape[1]:,} neighbours for each of {space.size:,} items"
    held = 0 if points is None else 1.3 * points.rows.nbytes
    require_memory(12 * shape[0] * shape[1] + held, job, "Ask for fewer neighbors.")
    found = Neighbors(np.zeros(shape, np.int32), np.full(shape, np.inf))
    if not shape[1]:
        return found
    is_small = not method and space.size <= MOST_EXACT_ITEMS
    is_exact, random = method == "exact" or is_small or points is None, np.random.default_rng(seed)
    if (
        points is None
        or points.recipe.core != SQUARED
        or points.recipe.needs_totals
        or points.rows.shape[1] > MOST_COLUMNS
    ):
        search_blocks(space, *found, is_exact, random)
        return found
    is_exact |= not method and points.rows.shape[1] <= MOST_EXACT_COLUMNS
    search_cells(points.rows, *found, is_exact, random)
    return found._replace(distances=points.recipe.finish(found.distances, None))


def links_to(indices: Array, weights: Array | None = None) -> Any:
    """A `csr_array` in whose row `i` are the weights of item `i`'s neighbours."""
    count, each = indices.shape
    entries = np.ones(indices.size) if weights is None else weights.flatten()
    return csr(np.arange(count + 1) * each, indices.flatten(), entries, count)
