"""A k-mer table that an operation can trust: real k-mers of one k, each once in a sample."""

import itertools
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.engine import query
from gfdb.core.errors import TableError, listing
from gfdb.core.executor import parallel_map
from gfdb.core.kmer_codes import DEFAULT_K, LONGEST_SHORT_K, kmer_lengths
from gfdb.core.schemas import BLOB, KMER_COLUMNS
from gfdb.core.table import Table
from gfdb.store.ordering import is_in_order
from gfdb.store.spill import rereadable, spool


class KmerTable(NamedTuple):
    """`rows` always calls its column `kmer`; `restore` gives a result the right name again."""

    rows: Table
    k: int
    canonical: bool

    def restore(self, result: Table) -> Table:
        return result if self.canonical else result.rename({"kmer": "stranded_kmer"})


def has_kmers(table: Table) -> bool:
    return any(name in table.columns for name in KMER_COLUMNS)


def check_kmers(table: Table, *columns: str, k: int | None = None) -> KmerTable:
    """`columns` are those wanted beside the k-mer; `k` is the length that it must have.

    Rows of one sample and k-mer, as a UNION ALL makes, are summed.
    """
    if not has_kmers(table):
        raise TableError(
            f"{table.label} has no column kmer; count_kmers makes a k-mer table from reads. "
            f"Its columns are {listing(table.columns, 12)}."
        )
    canonical = "kmer" in table.columns
    rows = table if canonical else table.rename({"stranded_kmer": "kmer"})
    rows = rereadable(rows.require("kmers", "kmer", *columns).select("kmer", *columns))
    if table.is_sorted:
        found = set().union(*map(_lengths, itertools.islice(rows.batches(["kmer"]), 1)))
    else:
        found = set().union(*parallel_map(_lengths, rows.batches(["kmer"])))
        if "count" in columns and not is_in_order(rows, ["sample"], ["kmer"]):
            merged = "SELECT sample, kmer, sum(count) AS count FROM rows GROUP BY ALL ORDER BY ALL"
            rows = spool(query(merged, rows=rows))
    if len(found) > 1:
        raise TableError(f"{table.label} mixes k-mers of k = {listing(sorted(found))}; keep one k.")
    if found and k is not None and found != {k}:
        raise TableError(f"{table.label} has k = {found.pop()}, where k = {k} is needed.")
    usual = LONGEST_SHORT_K + 1 if rows.schema.field("kmer").type == BLOB else DEFAULT_K
    return KmerTable(rows, min(found, default=k or usual), canonical)


def as_kmers(table: Table, *columns: str, k: int | None) -> KmerTable:
    """A k-mer table as it is, or else the counted k-mers of reads or sequences."""
    if has_kmers(table) or "sequence" not in table.columns:
        return check_kmers(table, *columns, k=k)
    from gfdb.kmer_tables.counting import count_kmers

    return check_kmers(count_kmers(table, k=k or DEFAULT_K), *columns, k=k or DEFAULT_K)


def _lengths(batch: pa.RecordBatch) -> set[int]:
    column = batch[0]
    if column.type != BLOB:
        # Between two k-mers of one length, every value is such a k-mer.
        values = column.to_numpy()
        column = column.take(np.array([values.argmin(), values.argmax()]))
    return set(np.unique(kmer_lengths(column)).tolist())
