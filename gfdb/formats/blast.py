"""Search hits in BLAST's tabular format (`-outfmt 6`), which has no header."""

import pyarrow as pa

from gfdb.core.engine import query
from gfdb.core.errors import TableError
from gfdb.core.table import Table

_SPANS = ("query_start", "query_stop", "target_start", "target_stop")
_COLUMNS = """
    WITH measured AS (
        SELECT *,
            list_sum(regexp_extract_all(cigar, '[0-9]+')::BIGINT[])::BIGINT AS length,
            query_stop - query_start + target_stop - target_start + 2 - length AS paired
        FROM hits
    )
    SELECT query, target, printf('%.3f', 100 * identity) AS percent, length,
        paired - round(identity * length)::BIGINT AS mismatches,
        len(regexp_extract_all(cigar, '[ID]')) AS gaps,
        query_start, query_stop,
        if(strand = '-', target_stop, target_start) AS first,
        if(strand = '-', target_start, target_stop) AS last,
        printf('%.3g', evalue::DOUBLE) AS evalue, printf('%.1f', bits::DOUBLE) AS bits
    FROM measured
"""


def check_hits(hits: Table) -> Table:
    if not {"bits", "evalue"} <= set(hits.columns):
        raise TableError(f"{hits.label} lacks the columns bits and evalue, which search gives.")
    return hits.require("alignments", "query", "target", *_SPANS, "strand", "cigar", "identity")


def blast_columns(hits: pa.RecordBatch) -> pa.RecordBatch:
    return pa.concat_batches(query(_COLUMNS, hits=Table.of(hits)).batches())
