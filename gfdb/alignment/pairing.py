"""Which queries are aligned with which targets."""

from collections.abc import Callable, Iterator
from typing import Annotated

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_numbers
from gfdb.core.errors import TableError, excerpt, log
from gfdb.core.parameters import Takes
from gfdb.core.table import Table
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


def _matches(asked: list[pa.Array], known: list[pa.Array]) -> Ints:
    """Every pair of a row asked for and a known row with equal keys, in the order of both."""
    keys = [f"key_{at}" for at in range(len(asked))]
    left, right = (
        pa.table([*columns, from_numbers(np.arange(len(columns[0])))], [*keys, side])
        for columns, side in ((asked, "asked"), (known, "known"))
    )
    joined = left.join(right, keys, join_type="inner", use_threads=False)
    pairs: Ints = np.stack([joined["asked"].to_numpy(), joined["known"].to_numpy()], axis=1)
    return pairs[np.argsort(pairs[:, 0] * len(right) + pairs[:, 1], kind="stable")]


def _equal_names(queries: Table, targets: pa.RecordBatch) -> Iterator[Piece]:
    # A join hashes the targets anew, so take about as many queries at a time.
    seen = matched = 0
    for rows in _at_least(queries, len(targets) // 4):
        pairs = _matches([rows["name"]], [targets["name"]])
        seen += len(rows)
        matched += int(np.count_nonzero(np.diff(pairs[:, 0], prepend=-1)))
        yield rows, pairs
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
        # Among the distinct keys only, as repeated names would multiply the pairs.
        rows = pa.table([*known, from_numbers(np.arange(len(sequences)))], [*key, "row"])
        rows = rows.group_by(list(key), use_threads=False).aggregate(
            [("row", "min"), ("row", "count")]
        )
        asked, found = _matches([listed[name] for name in key], [rows[name] for name in key]).T
        counts = np.zeros(len(listed), np.int64)
        counts[asked] = rows["row_count"].to_numpy()[found]
        for row in np.flatnonzero(counts != 1)[:1]:
            problem = f"there are {counts[row]}" if counts[row] else "there is none"
            name = excerpt(listed[side][row].as_py())
            raise TableError(f"{pairs.label} needs one {side} named {name}; {problem}.")
        firsts: Ints = rows["row_min"].to_numpy()[found]
        return firsts

    return find("query", queries), find("target", targets)
