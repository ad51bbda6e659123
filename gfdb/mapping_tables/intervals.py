"""Joining tables by position."""

from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.columns import from_numbers, offsets_of, read_only
from gfdb.core.declaration import operation
from gfdb.core.errors import TableError, listing
from gfdb.core.executor import parallel_map
from gfdb.core.memory import empty
from gfdb.core.parameters import Takes
from gfdb.core.schemas import TEXT
from gfdb.core.table import Batches, Table
from gfdb.kernels.arrays import Array, Ints
from gfdb.kernels.mapping_tables.intervals import Intervals, find_overlaps, link_longer
from gfdb.mapping_tables.rows import integers, per_text

Positioned = Annotated[Table, Takes(("features", "mappings"))]

LAST_POSITION = 1 << 36
PAIRS_PER_STEP = 1 << 18
BUCKETS_PER_INTERVAL = 2


class IntervalIndex:
    """Stretches of named sequences. Starts count from 0, and ends are exclusive."""

    def __init__(self, chroms: pa.Array, starts: Ints, ends: Ints) -> None:
        encoded = chroms.dictionary_encode()
        numbers = integers(encoded.indices, -1)
        self.names = {name: at for at, name in enumerate(encoded.dictionary.to_pylist())}
        rows = np.flatnonzero((numbers >= 0) & (starts >= 0))
        # The sequences lie end to end, each a little longer than its intervals. Others come last.
        sizes = np.zeros(len(self.names) + 1, np.int64)
        np.maximum.at(sizes, numbers[rows], ends[rows] + 2)
        self._origins = offsets_of(sizes)
        origins = self._origins[numbers[rows]]
        order = np.argsort(origins + starts[rows], kind="stable")
        self.rows: Ints = rows[order]
        starts, ends = ((origins + side[rows])[order] for side in (starts, ends))
        shift = int(self._origins[-1] // (BUCKETS_PER_INTERVAL * len(rows) + 1)).bit_length()
        directory = np.searchsorted(starts, np.arange((self._origins[-1] >> shift) + 2) << shift)
        self._intervals = Intervals(starts, ends, link_longer(ends), directory, shift)

    def numbers(self, chroms: pa.Array) -> Ints:
        """A number for each sequence; the largest for those without intervals."""
        return per_text(chroms, lambda name: self.names.get(name, len(self.names)))

    def overlaps(self, numbers: Ints, starts: Ints, ends: Ints) -> Iterator[Array]:
        """Pairs of a query and an index into `rows`, as two rows, a step at a time."""
        origins, limits = self._origins[numbers], self._origins[numbers + 1]
        starts, ends = (read_only(np.minimum(origins + side, limits)) for side in (starts, ends))
        query, room = 0, PAIRS_PER_STEP
        while query < len(starts):
            pairs = empty(2 * room, np.int64).reshape(2, -1)
            query, count = find_overlaps(self._intervals, starts, ends, query, pairs)
            if count:
                yield pairs[:, :count]
            else:
                room *= 2


def spans_of(batch: pa.RecordBatch, label: str) -> tuple[Ints, Ints]:
    """The rows' starts from 0 and exclusive ends. Both are negative where a row has no place."""
    names = ["start", "stop"] if "stop" in batch.schema.names else ["position"] * 2
    missing = -LAST_POSITION
    starts, stops = (integers(batch[name], missing) for name in names)
    is_placed = (starts != missing) & (stops != missing)
    is_bad = (starts < 1) | (stops < starts - 1) | (stops > LAST_POSITION)
    for row in np.flatnonzero(is_placed & is_bad)[:1]:
        raise TableError(
            f"{label} has a row from {starts[row]} to {stops[row]}. Positions count from 1 to "
            f"{LAST_POSITION:,}, and start comes before stop."
        )
    return np.where(is_placed, starts - 1, -1), np.where(is_placed, stops, -1)


def check_shared_names(names: set[str], label: str, others: set[str], other_label: str) -> None:
    if names and others and not names & others:
        raise TableError(
            f"{label} and {other_label} share no sequence name: one has "
            f"{listing(sorted(names), 3)} and the other {listing(sorted(others), 3)}. "
            "Rename chrom in one of them."
        )


@operation()
def overlap_intervals(
    left: Positioned,
    right: Positioned,
    *,
    how: Literal["inner", "left", "semi", "anti"] = "inner",
    same_sample: bool = True,
) -> Table:
    """Join the rows of two tables whose positions overlap.

    Each table needs `chrom`, and either `start` and `stop` or `position`. A column of the right
    table whose name is taken gets the suffix `_right`. `overlap` counts the shared bases.

    Args:
        left: Any table with positions. It streams, so make it the larger one.
        right: Another, which is held in memory.
        how: `inner` gives each overlapping pair, and `left` adds the left rows that overlap
            nothing. `semi` gives just the left rows that overlap something, and `anti` the others.
        same_sample: If both tables have `sample`, join only rows of one sample.

    Example:
        overlap_intervals(mappings, features)
    """
    by_sample = same_sample and "sample" in left.columns and "sample" in right.columns
    (left, left_span), (right, right_span) = _positioned(left), _positioned(right)
    is_join = how in ("inner", "left")
    keys = ["sample", "chrom"] if by_sample else ["chrom"]
    whole = (right if is_join else right.select(*keys, *right_span)).collect()
    held = pa.record_batch([column.combine_chunks() for column in whole.columns], whole.schema)
    right_starts, right_ends = spans_of(held.select(right_span), right.label)
    index = IntervalIndex(_joined(held, keys), right_starts, right_ends)
    added = held.drop_columns(keys)
    schema = left.schema
    for field in [*added.schema, pa.field("overlap", pa.int64())] if is_join else []:
        while field.name in schema.names:
            field = field.with_name(f"{field.name}_right")
        schema = schema.append(field)
    seen: dict[str, set[str]] = {key: set() for key in keys}

    def join(batch: pa.RecordBatch) -> Batches:
        starts, ends = spans_of(batch.select(left_span), left.label)
        numbers = np.where(starts < 0, len(index.names), index.numbers(_joined(batch, keys)))
        is_matched = np.zeros(len(batch), np.bool_)
        for rows, hits in index.overlaps(numbers, np.maximum(starts, 0), np.maximum(ends, 0)):
            is_matched[rows] = True
            if is_join:
                order = np.lexsort((hits, rows))
                rows, others = rows[order], index.rows[hits[order]]
                shared = np.minimum(ends[rows], right_ends[others])
                shared -= np.maximum(starts[rows], right_starts[others])
                sides = batch.take(from_numbers(rows)), added.take(from_numbers(others))
                columns = [*sides[0].columns, *sides[1].columns, from_numbers(shared)]
                yield pa.record_batch(columns, schema)
        if how != "inner":
            rest = batch.take(from_numbers(np.flatnonzero(is_matched == (how == "semi"))))
            nulls = [pa.nulls(len(rest), type) for type in schema.types[rest.num_columns :]]
            yield pa.record_batch([*rest.columns, *nulls], schema)

    def started(batch: pa.RecordBatch) -> tuple[pa.RecordBatch | None, Batches]:
        """A thread makes a batch's first step. Any others are made as they are read."""
        for key in keys:
            seen[key].update(batch[key].unique().drop_null().to_pylist())
        steps = join(batch)
        return next(steps, None), steps

    def batches() -> Batches:
        for first, others in parallel_map(started, left.batches()):
            yield from [] if first is None else [first]
            yield from others
        names = {key: set(held[key].unique().drop_null().to_pylist()) for key in keys}
        check_shared_names(seen["chrom"], left.label, names["chrom"], right.label)
        if (
            by_sample
            and seen["sample"]
            and names["sample"]
            and not seen["sample"] & names["sample"]
        ):
            raise TableError(
                f"{left.label} and {right.label} share no sample. "
                "Set same_sample to false to join across samples."
            )

    return Table.stream(schema, batches)


def _positioned(table: Table) -> tuple[Table, list[str]]:
    """The table with checked columns, and the names of those that hold its positions."""
    table = table.require("mappings", "chrom", *["sample"] * ("sample" in table.columns))
    if "position" in table.columns and not {"start", "stop"} <= set(table.columns):
        return table.require("depth", "position"), ["position"]
    return table.require("mappings", "start", "stop"), ["start", "stop"]


def _joined(batch: pa.RecordBatch, keys: list[str]) -> pa.Array:
    return pc.binary_join_element_wise(*batch.select(keys).columns, pa.scalar("\0", TEXT))
