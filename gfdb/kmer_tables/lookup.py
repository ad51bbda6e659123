"""Finding given k-mers in samples and in reads."""

from typing import Annotated, Literal

import numpy as np
import pyarrow as pa

from gfdb.core.declaration import operation
from gfdb.core.engine import query
from gfdb.core.errors import TableError, excerpt, log
from gfdb.core.kmer_codes import column_to_keys, key_dtype, key_words, keys_to_column, kmer_type
from gfdb.core.parameters import Count, Fraction, Takes
from gfdb.core.schemas import TEXT
from gfdb.core.table import Kmers, Reads, Sequences, Table
from gfdb.kernels.arrays import Flags
from gfdb.kernels.kmer_tables.rolling import build_set, count_members
from gfdb.kmer_tables.checked import KmerTable, as_kmers, check_kmers, has_kmers
from gfdb.kmer_tables.counting import KmerLength, count_kmers
from gfdb.kmer_tables.extraction import extract
from gfdb.store.fragments import filter_fragments
from gfdb.store.samples import items_as_samples
from gfdb.store.spill import spool

KmersOrQueries = Annotated[Table, Takes(("kmers", "sequences"), letters=True)]
KmersOrReads = Annotated[Table, Takes(("kmers", "reads"))]


@operation()
def lookup_kmers(kmers: Kmers, queries: KmersOrQueries) -> Table:
    """Give each sample's count of many k-mers at once, 0 where it has none.

    Sequences are cut into k-mers, and each row then says its `query` and `position`.

    Args:
        kmers: A k-mer table.
        queries: Sequences, strings of bases, or a table of k-mers.

    Example:
        lookup_kmers(kmers, genes)
    """
    given = check_kmers(kmers, "sample", "count")
    if has_kmers(queries):
        wanted = check_kmers(queries, k=given.k)
        if wanted.canonical != given.canonical:
            raise TableError("one table has canonical k-mers and the other stranded ones.")
        asked, order = query("SELECT DISTINCT kmer FROM wanted", wanted=wanted.rows), "kmer"
    else:
        asked, order = _positioned_kmers(queries, given), "query, position, kmer"
    found = query(
        f"""
        WITH hits AS (FROM counts SEMI JOIN asked USING (kmer))
        SELECT sample, {order}, coalesce(count, 0) AS count
        FROM (SELECT DISTINCT sample FROM counts) CROSS JOIN asked
            LEFT JOIN hits USING (sample, kmer)
        ORDER BY sample, {order}
        """,
        counts=given.rows,
        asked=spool(asked),
    )
    return given.restore(found)


def _positioned_kmers(queries: Table, like: KmerTable) -> Table:
    name = "name" if "name" in queries.columns else "sequence"
    queries = queries.require("sequences", name, "sequence")
    schema = pa.schema({"query": TEXT, "position": pa.int64(), "kmer": kmer_type(like.k)})

    def cut(batch: pa.RecordBatch) -> pa.RecordBatch:
        keys, offsets, positions = extract(batch["sequence"], like.k, like.canonical, True)
        for row in np.flatnonzero(np.diff(offsets) == 0)[:1]:
            log.warning(f"the query {excerpt(batch[name][row].as_py())} holds no {like.k}-mer.")
        names = batch[name].take(np.repeat(np.arange(len(batch)), np.diff(offsets)))
        return pa.record_batch([names, positions, keys_to_column(keys["key"], like.k)], schema)

    return queries.map(schema, cut)


@operation()
def screen(
    samples: KmersOrReads,
    references: Sequences,
    *,
    k: KmerLength | None = None,
    min_count: Count = 1,
    by: Literal["sample", "sequence"] | None = None,
) -> Table:
    """Give how much of each reference each sample contains: its species, and its contaminants.

    `containment` is the share of the reference's distinct `kmers` that are `shared`; `identity`
    is its k-th root; `depth` is the median count of the shared k-mers; and `abundance` is their
    share of all the k-mers read.

    Args:
        samples: A k-mer table, or reads.
        references: Genomes or other sequences.
        k: The k to count reads with; by default 31.
        min_count: How often a sample must hold a k-mer.
        by: Whether a reference is a sample (a file) or one sequence. By default samples, where
            there are several.

    Example:
        screen(kmers, genome)
    """
    given = as_kmers(samples, "sample", "count", k=k)
    counted = count_kmers(items_as_samples(references, by), k=given.k, canonical=given.canonical)
    return query(
        f"""
        WITH sizes AS (SELECT sample AS reference, count(*) AS kmers FROM known GROUP BY ALL),
            totals AS (SELECT sample, sum(count) AS total FROM counts GROUP BY ALL),
            hits AS (
                SELECT counts.sample, known.sample AS reference, count(*) AS hits,
                    median(counts.count) AS depth, sum(counts.count) AS volume
                FROM counts JOIN known USING (kmer)
                WHERE counts.count >= {min_count}
                GROUP BY ALL
            )
        SELECT sample, reference, kmers, coalesce(hits, 0) AS shared,
            shared / kmers AS containment, containment ^ (1 / {given.k}) AS identity,
            coalesce(depth, 0)::DOUBLE AS depth, coalesce(volume, 0) / total AS abundance
        FROM totals CROSS JOIN sizes LEFT JOIN hits USING (sample, reference)
        ORDER BY sample, containment DESC, reference
        """,
        counts=given.rows,
        known=spool(counted.rename({"stranded_kmer": "kmer"})),
    )


@operation()
def filter_reads_by_kmers(
    reads: Reads,
    kmers: KmersOrQueries,
    *,
    k: KmerLength | None = None,
    min_hits: Count = 1,
    min_fraction: Fraction = 0.0,
    invert: bool = False,
) -> Table:
    """Keep the reads that hold some of the given k-mers, or with `invert` those that do not.

    A pair matches if either mate does, and stays whole.

    Args:
        reads: Reads or sequences. Extra columns are kept.
        kmers: A k-mer table, whose samples are pooled; or sequences, or strings of bases.
        k: The k to cut sequences with; by default 31.
        min_hits: How many of a read's k-mers must be among them.
        min_fraction: The share of a read's k-mers that must be among them.
        invert: Drop the matching reads instead, as for a host or a contaminant.

    Example:
        filter_reads_by_kmers(reads, genes, k=25)
    """
    wanted = as_kmers(kmers, k=k)
    pieces = [column_to_keys(batch[0], wanted.k) for batch in wanted.rows.batches()]
    if not pieces:
        log.warning(f"{kmers.label} holds no {wanted.k}-mer, so no read matches.")
    members = np.concatenate([np.empty(0, key_dtype(key_words(wanted.k))), *pieces])
    if len(members) >= 1 << 32:
        raise TableError(f"{kmers.label} has more than the limit of 4 billion k-mers.")
    slots = build_set(members)

    def judge(batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Flags]:
        keys, offsets, _ = extract(batch["sequence"], wanted.k, wanted.canonical)
        hits = count_members(slots, members, keys, offsets)
        matches = (hits >= min_hits) & (hits >= min_fraction * np.diff(offsets))
        return batch, matches != invert

    combine = np.logical_and if invert else np.logical_or
    return filter_fragments(reads.require("reads", "sequence"), judge, combine)
