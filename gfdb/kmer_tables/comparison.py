"""k-mers across samples."""

import pyarrow as pa

from gfdb.core.declaration import operation
from gfdb.core.engine import query
from gfdb.core.kmer_codes import kmer_letters
from gfdb.core.parameters import Count
from gfdb.core.schemas import kinds
from gfdb.core.table import Kmers, Table
from gfdb.kmer_tables.checked import check_kmers


@operation()
def shared_kmers(kmers: Kmers, *, min_samples: Count | None = None, min_count: Count = 1) -> Table:
    """Give the k-mers that samples share, with the number of `samples` and their total `count`.

    Args:
        kmers: A k-mer table.
        min_samples: How many samples must hold a k-mer; by default, all.
        min_count: How often a sample must hold it.

    Example:
        shared_kmers(kmers, min_count=2)
    """
    given = check_kmers(kmers, "sample", "count")
    sql = f"FROM shared_kmers(counts, {min_samples or 'NULL'}, {min_count})"
    return given.restore(query(sql, counts=given.rows))


@operation()
def private_kmers(kmers: Kmers, *, min_count: Count = 1) -> Table:
    """Give the k-mers that only one sample holds.

    Args:
        kmers: A k-mer table.
        min_count: How often that sample must hold it. The others must not hold it even once.

    Example:
        private_kmers(kmers, min_count=5)
    """
    given = check_kmers(kmers, "sample", "count")
    return given.restore(query(f"FROM private_kmers(counts, {min_count})", counts=given.rows))


@operation()
def kmer_matrix(kmers: Kmers, *, min_samples: Count = 1, min_count: Count = 1) -> Table:
    """Make a matrix of counts whose features are k-mers, written as bases.

    Args:
        kmers: A k-mer table.
        min_samples: Keep the k-mers that at least this many samples hold.
        min_count: How often a sample must hold a k-mer to be one of those.

    Example:
        kmer_matrix(kmers, min_samples=2)
    """
    rows = check_kmers(kmers, "sample", "count").rows
    if min_samples > 1 or min_count > 1:
        rows = query(
            f"""
            WITH kept AS (SELECT kmer FROM shared_kmers(counts, {min_samples}, {min_count})),
                cells AS (FROM counts SEMI JOIN kept USING (kmer))
            FROM cells
            UNION ALL BY NAME
            -- A sample with none of them keeps one row.
            SELECT DISTINCT sample, first AS kmer, 0 AS count
            FROM counts, (SELECT min(kmer) AS first FROM kept)
            WHERE first IS NOT NULL AND sample NOT IN (SELECT sample FROM cells)
            ORDER BY sample, kmer
            """,
            counts=rows,
        )
    schema = kinds()["matrix"].schema

    def cells(batch: pa.RecordBatch) -> pa.RecordBatch:
        values = batch["count"].cast(pa.float64(), safe=False)
        return pa.record_batch([batch["sample"], kmer_letters(batch["kmer"]), values], schema)

    return rows.map(schema, cells)
