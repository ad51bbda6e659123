"""Distances between all pairs of items, from a table and back."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_floats, read_only
from gfdb.core.errors import TableError, excerpt
from gfdb.core.executor import for_each, parallel_map
from gfdb.core.memory import require_memory
from gfdb.core.names import Speller, Triples
from gfdb.core.schemas import TEXT
from gfdb.core.table import Batches, Held, Table
from gfdb.kernels.arrays import Array, Floats, Ints

PAIRS_PER_BATCH = 1 << 18
COLUMNS = ("a", "b", "distance")


@dataclass(frozen=True)
class Distances:
    """`condensed` has each pair once, in scipy's order: (0, 1), (0, 2), ... (1, 2), ...

    The names are in `name_order`. Several tables may share the array, so it is never written to.
    """

    names: pa.Array
    condensed: Floats
    label: str = "the distances"

    def at_least(self, items: int) -> Distances:
        """The distances, if they are enough for a method."""
        if len(self.names) < items:
            holds = f"{len(self.names)} items" if len(self.names) > 1 else "no pair of items"
            raise TableError(f"{self.label} holds {holds}; the method needs at least {items}.")
        return self

    def square(self) -> Floats:
        count = len(self.names)
        require_memory(12 * count**2, f"a square of {count:,} items' distances", "Use fewer items.")
        square = np.zeros((count, count))  # scipy's squareform would take 0.25 s to import
        for item, row in enumerate(np.split(self.condensed, row_starts(count)[1:])[:count]):
            square[item, item + 1 :] = square[item + 1 :, item] = row
        return square

    def pair(self, at: int) -> str:
        """The names of the pair that `condensed[at]` is, for a message."""
        starts = row_starts(len(self.names))
        first = int(np.searchsorted(starts, at, "right")) - 1
        second = first + 1 + at - starts[first]
        return " and ".join(excerpt(self.names[item].as_py()) for item in (first, second))


def row_starts(count: int) -> Ints:
    """Where each item's pairs with later items start in a condensed array; the last is its size."""
    items = np.arange(max(count, 1))
    return items * (2 * count - items - 1) // 2


def empty_pairs(count: int) -> Floats:
    """Room for the distances of `count` items, if there is any."""
    size = count * (count - 1) // 2
    require_memory(8 * size, f"holding all distances of {count:,} items", "Use fewer items.")
    return np.empty(size)


def is_distances(table: Table) -> bool:
    return set(COLUMNS) <= set(table.columns)


def shares_distances(table: Table) -> bool:
    """Whether `load_distances` gives the table's own array, rather than a new one."""
    return isinstance(table.scan, _Pairs)


def writable(distances: Distances) -> Floats:
    """A copy of the condensed array."""
    copy = empty_pairs(len(distances.names))
    for_each(lambda piece: np.copyto(copy[piece], distances.condensed[piece]), _pieces(copy))
    return copy


def too_large(distances: Distances) -> TableError:
    return TableError(f"{distances.label} has distances too large to add up. Scale them down.")


def load_distances(table: Table) -> Distances:
    """Every pair must be there; twice is fine if the two agree, as is an item with itself."""
    if isinstance(table.scan, _Pairs) and is_distances(table):
        return replace(table.scan.distances, label=table.label)
    rows = Triples(table, "distances", COLUMNS, are_alike=True)
    count = len(rows.first_names)
    if rows.count < count * (count - 1) // 2:
        raise _missing_pair(rows, table.label)
    from gfdb.kernels.pairs import place_pairs

    distances = Distances(rows.first_names, empty_pairs(count), table.label)
    condensed = distances.condensed
    for_each(lambda piece: condensed[piece].fill(-1), _pieces(condensed))

    def place(part: tuple[Array, Array, Floats]) -> None:
        first, second, values = part
        at = place_pairs(first, second, read_only(values), count, condensed)
        if at >= 0:
            a, b = (excerpt(distances.names[side[at]].as_py()) for side in (first, second))
            fault = _fault(values[at], first[at] == second[at])
            raise TableError(f"{table.label}: the distance of {a} and {b} is {fault}")

    # With no row to spare, two threads meet at a pair only if another is missing.
    each = parallel_map if rows.count == len(condensed) else map
    list(each(place, rows.parts()))
    if min(parallel_map(lambda piece: condensed[piece].min(), _pieces(condensed)), default=0) < 0:
        raise _no_distance(table.label, distances.pair(int(condensed.argmin())))
    return distances


def _pieces(condensed: Floats) -> list[slice]:
    step = 8 * PAIRS_PER_BATCH
    return [slice(start, start + step) for start in range(0, len(condensed), step)]


def _fault(value: float, is_with_itself: bool) -> str:
    if np.isnan(value):
        return "NULL or NaN."
    if not 0 <= value < np.inf:
        return f"{value}; it must be finite, and 0 or more."
    return (
        f"{value}, not 0. Is the name repeated?" if is_with_itself else "given twice, and differs."
    )


def _missing_pair(rows: Triples, label: str) -> TableError:
    """Found without room for all pairs: a list of neighbours may have very many items."""
    (first, second, _), names = rows.whole(), rows.first_names
    low, high = np.minimum(first, second).astype(np.int64), np.maximum(first, second)
    present = np.unique((row_starts(len(names))[low] + high - low - 1)[low < high])
    at = int(np.count_nonzero(present == np.arange(len(present))))
    return _no_distance(label, Distances(names, np.empty(0)).pair(at))


def _no_distance(label: str, pair: str) -> TableError:
    return TableError(f"{label} has no distance for {pair}. Every pair needs one.")


def distances_table(distances: Distances) -> Table:
    """Each pair once. The next operation takes the array itself."""
    return pairs_table(distances, "distance")


def pairs_table(pairs: Distances, column: str, complement: str | None = None) -> Table:
    """Any number for each pair, with NULL for NaN; and one minus it, if that has a name."""
    numbers = dict.fromkeys(filter(None, [column, complement]), pa.float64())
    schema = pa.schema({"a": TEXT, "b": TEXT} | numbers)
    return Table(schema, _Pairs(pairs, schema.names), is_cheap=True)


@dataclass(frozen=True)
class _Pairs(Held):
    distances: Distances
    columns: list[str]

    @property
    def size(self) -> int:
        return len(self.distances.condensed)

    def __call__(self, columns: list[str]) -> Batches:
        count, spell = len(self.distances.names), Speller(self.distances.names)
        starts, step = row_starts(count), max(PAIRS_PER_BATCH // max(count, 1), 1)
        for start in range(0, count - 1, step):
            rows = np.arange(start, min(start + step, count - 1))
            first = np.repeat(rows, count - 1 - rows)
            second = np.concatenate([np.arange(row + 1, count) for row in rows])
            values = self.distances.condensed[starts[start] :][: len(first)]
            numbers = [values, 1 - values] if self.columns[3:] else [values]
            arrays = [spell(first), spell(second), *map(from_floats, numbers)]
            yield pa.record_batch(arrays, self.columns)
