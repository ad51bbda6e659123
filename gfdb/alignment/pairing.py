"""Which queries are aligned with which targets."""

from collections.abc import Callable, Iterator
from typing import Annotated

import numpy as np
import pyarrow as pa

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


def _equal_names(queries: Table, targets: pa.RecordBatch) -> Iterator[Piece]:
    import polars as pl

    known = pl.DataFrame({"name": targets["name"]}).with_row_index("target")
    # A join hashes the targets anew, so take about as many queries at a time.
    seen = matched = 0
    for rows in _at_least(queries, len(targets) // 4):
        asked = pl.DataFrame({"name": rows["name"]}).with_row_index("query")
        pairs = asked.join(known, "name", maintain_order="left_right").select("query", "target")
        seen, matched = seen + len(rows), matched + pairs["query"].n_unique()
        yield rows, np.ascontiguousarray(pairs.to_numpy(), np.int64)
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
    import polars as pl

    samples = [name for name in ("query_sample", "target_sample") if name in pairs.columns]
    columns = ["query", "target", *samples]
    listed = pl.DataFrame(pairs.require("alignments", *columns).select(*columns).collect())

    def find(side: str, sequences: pa.Table | pa.RecordBatch) -> Ints:
        key = {side: "name"} | ({f"{side}_sample": "sample"} if f"{side}_sample" in samples else {})
        known = pl.DataFrame(
            {own: sequences[theirs] for own, theirs in key.items()}
        ).with_row_index("row")
        rows = known.group_by(list(key)).agg(pl.first("row"), pl.len())
        found = listed.join(rows, list(key), "left", maintain_order="left")
        for row in found.filter(pl.col("len").fill_null(0) != 1).head(1).iter_rows(named=True):
            problem = f"there are {row['len']}" if row["len"] else "there is none"
            raise TableError(
                f"{pairs.label} needs one {side} named {excerpt(row[side])}; {problem}."
            )
        return found["row"].to_numpy().astype(np.int64)

    return find("query", queries), find("target", targets)
