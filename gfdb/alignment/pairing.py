"""Which queries are aligned with which targets."""

from collections.abc import Callable, Iterator
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.errors import TableError, excerpt, log
from gfdb.core.parameters import Takes
from gfdb.core.table import Table
from gfdb.index.results import spread
from gfdb.kernels.arrays import Ints

Pairing = Annotated[Table | str, Takes(words=("all", "name"))]
Piece = tuple[pa.RecordBatch, Ints]  # some queries, and all their pairs as rows of query and target

PAIRS_PER_PIECE = 1 << 18


def paired(
    queries: Table, targets: pa.RecordBatch, pairing: Table | str
) -> Callable[[], Iterator[Piece]]:
    """A function that streams the queries with their pairs, in the order of both."""
    if pairing == "all":
        return lambda: _all_pairs(queries, len(targets))
    if pairing == "name":
        return lambda: _equal_names(queries, targets)
    assert isinstance(pairing, Table)
    rows = queries.collect().combine_chunks()
    pairs = np.stack(listed_rows(pairing, rows, targets), axis=1)
    return lambda: ((batch, np.unique(pairs, axis=0)) for batch in rows.to_batches())


def _all_pairs(queries: Table, targets: int) -> Iterator[Piece]:
    step = PAIRS_PER_PIECE // max(targets, 1) + 1
    for batch in queries.batches():
        for start in range(0, len(batch), step):
            rows = batch.slice(start, step)
            yield rows, np.stack(np.divmod(np.arange(len(rows) * targets), max(targets, 1)), axis=1)


def _matches(asked: list[pa.Array], known: list[pa.Array]) -> tuple[Ints, Ints, Ints]:
    """The known rows, grouped by key; and for each row asked for, its group's start and size."""
    size = len(asked[0])
    codes, is_known = np.zeros(size + len(known[0]), np.int64), np.ones(size, np.bool_)
    for wanted, held in zip(asked, known, strict=True):  # Arrow's join is slow on large_string
        both = pa.concat_tables(pa.table({"key": side}) for side in (wanted, held))["key"]
        firsts = pc.index_in(both, held, skip_nulls=True).fill_null(-1).to_numpy()
        codes, is_known = codes * (len(held) + 1) + firsts, is_known & (firsts[:size] >= 0)
    order = np.argsort(codes[size:], kind="stable")
    ordered = codes[size:][order]
    starts = ordered.searchsorted(codes[:size])
    return order, starts, (ordered.searchsorted(codes[:size], "right") - starts) * is_known


def _equal_names(queries: Table, targets: pa.RecordBatch) -> Iterator[Piece]:
    # Each match hashes the targets anew, so take as many queries at a time.
    seen = matched = 0
    for rows in _at_least(queries, len(targets)):
        order, starts, counts = _matches([rows["name"]], [targets["name"]])
        seen, matched = seen + len(rows), matched + int(np.count_nonzero(counts))
        asked, numbers = spread(counts)
        yield rows, np.stack([asked, order[starts[asked] + numbers]], axis=1)
    if matched < seen:
        log.warning(f"{seen - matched:,} of {seen:,} queries have no target of their name.")


def _at_least(table: Table, rows: int) -> Iterator[pa.RecordBatch]:
    pending: list[pa.RecordBatch] = []
    for batch in table.batches():
        pending.append(batch)
        if sum(map(len, pending)) >= rows:
            yield pa.concat_batches(pending) if pending[1:] else batch
            pending = []
    if pending:
        yield pa.concat_batches(pending)


def listed_rows(
    pairs: Table, queries: pa.Table | pa.RecordBatch, targets: pa.Table | pa.RecordBatch
) -> tuple[Ints, Ints]:
    """For each row of a table of pairs, the one query and the one target that it names."""
    samples = [name for name in ("query_sample", "target_sample") if name in pairs.columns]
    columns = ["query", "target", *samples]
    listed = pairs.require("alignments", *columns).select(*columns).collect()

    def find(side: str, sequences: pa.Table | pa.RecordBatch) -> Ints:
        key = {side: "name"} | ({f"{side}_sample": "sample"} if f"{side}_sample" in samples else {})
        known = [sequences[name] for name in key.values()]
        order, starts, counts = _matches([listed[name] for name in key], known)
        for row in np.flatnonzero(counts != 1)[:1]:
            problem = f"there are {counts[row]}" if counts[row] else "there is none"
            name = excerpt(listed[side][row].as_py())
            raise TableError(f"{pairs.label} needs one {side} named {name}; {problem}.")
        return order[starts]

    return find("query", queries), find("target", targets)
