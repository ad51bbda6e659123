"""Finding the reads and pairs that are copies of one molecule."""

from functools import partial

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text, from_numbers, replace_column
from gfdb.core.declaration import operation
from gfdb.core.engine import query
from gfdb.core.executor import parallel_map
from gfdb.core.table import Batches, Mappings, Table
from gfdb.kernels import sam_flags
from gfdb.kernels.arrays import Array
from gfdb.kernels.mapping_tables.cigars import clipped_lengths
from gfdb.kernels.mapping_tables.fields import quality_sums
from gfdb.mapping_tables.rows import (
    cigars_of,
    fragment_keys,
    hash_text,
    integers,
    numbered,
    per_text,
)
from gfdb.store.spill import rereadable

LEAST_SCORED_QUALITY = 15
NOT_AN_END = (
    sam_flags.UNMAPPED | sam_flags.SECONDARY | sam_flags.SUPPLEMENTARY | sam_flags.QC_FAILED
)
_OPTIONAL = ("sample", "lane", "quality", "mate_start")
_ENDS = pa.schema(
    dict.fromkeys(["row", "molecule", "mate", "starts", "place", "score"], pa.int64())
)
# From SAM, reads of one name are one fragment. The later ones become molecules of their own; mates
# have the sum of their starts in common, and so come in the same turn.
_NAMESAKES = """
    WITH repeated AS (SELECT molecule FROM ends GROUP BY molecule, mate HAVING count(*) > 1)
    SELECT row, (hash(molecule, turn) >> 1)::BIGINT AS own FROM (
        SELECT row, molecule, row_number() OVER (
            PARTITION BY molecule, mate ORDER BY starts, score, place, row
        ) AS turn
        FROM ends SEMI JOIN repeated USING (molecule)
    ) WHERE turn > 1 ORDER BY row
"""
_COPIES = """
    WITH molecules AS MATERIALIZED (
        SELECT coalesce(own, ends.molecule) AS molecule, min(place) AS one, max(place) AS other,
            count(*) > 1 AS is_pair, sum(score)::BIGINT AS score
        FROM ends LEFT JOIN namesakes USING (row) GROUP BY 1
    ), crowded AS (
        SELECT one, other, is_pair, max((score, molecule)) AS best
        FROM molecules GROUP BY ALL HAVING count(*) > 1
    )
    SELECT molecule FROM molecules JOIN crowded USING (one, other, is_pair)
    WHERE (score, molecule) < best
    UNION ALL
    SELECT molecule FROM molecules
    WHERE NOT is_pair AND one IN (SELECT unnest([one, other]) FROM molecules WHERE is_pair)
"""


@operation()
def mark_duplicates(mappings: Mappings, *, remove: bool = False) -> Table:
    """Set the duplicate flag of reads and pairs that repeat another of their sample.

    As in Picard and `samtools markdup`, copies have the same strands and the same 5' ends,
    clipped bases included. The one with the best base qualities stays unmarked, and a pair beats
    a single read. All rows of a fragment get the same mark, and older marks are dropped.

    Args:
        mappings: A mappings table. Its order and its extra columns are kept.
        remove: Leave the duplicates out instead.

    Example:
        mark_duplicates(mappings)
    """
    optional = [name for name in _OPTIONAL if name in mappings.columns]
    columns = ["fragment", "flag", "chrom", "start", "cigar", *optional]
    rows = rereadable(mappings.require("mappings", *columns))
    find_ends = partial(_ends, label=mappings.label)
    ends = rereadable(Table.stream(_ENDS, lambda: parallel_map(find_ends, numbered(rows, columns))))
    namesakes = query(_NAMESAKES, ends=ends).collect()
    parted_rows, parted = (integers(column.combine_chunks()) for column in namesakes.columns)
    found = query(_COPIES, ends=ends, namesakes=Table.of(namesakes)).collect()
    copies = np.sort(integers(found[0].combine_chunks()))

    def mark(numbered_batch: tuple[int, pa.RecordBatch]) -> pa.RecordBatch:
        first, batch = numbered_batch
        molecules = _molecules(batch)
        own = slice(*np.searchsorted(parted_rows, [first, first + len(batch)]))
        molecules[parted_rows[own] - first] = parted[own]
        is_copy = np.zeros(len(batch), np.bool_)
        if len(copies):
            is_copy = copies.take(np.searchsorted(copies, molecules), mode="clip") == molecules
        flags = integers(batch["flag"]) & ~sam_flags.DUPLICATE
        flags[is_copy & (flags & sam_flags.UNMAPPED == 0)] |= sam_flags.DUPLICATE
        batch = replace_column(batch, "flag", from_numbers(flags))
        return batch.filter(~is_copy) if remove else batch

    def batches() -> Batches:
        return parallel_map(mark, numbered(rows, rows.columns))

    return Table.stream(rows.schema, batches, label=rows.label, sam_headers=rows.sam_headers)


def _in_sample(batch: pa.RecordBatch, keys: Array) -> Array:
    return keys ^ per_text(batch["sample"], hash_text) if "sample" in batch.schema.names else keys


def _molecules(batch: pa.RecordBatch) -> Array:
    return _in_sample(batch, fragment_keys(batch).view(np.int64))


def _ends(numbered_batch: tuple[int, pa.RecordBatch], label: str) -> pa.RecordBatch:
    """For each mapped read, a hash of the sample, sequence, strand and position of its 5' end."""
    first, batch = numbered_batch
    flags, starts = integers(batch["flag"]), integers(batch["start"])
    cigars = cigars_of(batch, label)
    left, right = clipped_lengths(cigars)
    is_reverse = flags & sam_flags.REVERSE > 0
    ends = np.where(is_reverse, starts + cigars.spans - 1 + right, starts - left)
    chroms = per_text(batch["chrom"], lambda name: hash_text(f"chrom {name}"))
    places = _in_sample(batch, chroms + 2 * ends + is_reverse)
    scores = np.zeros(len(batch), np.int64)
    if "quality" in batch.schema.names:
        scores = quality_sums(as_text(batch["quality"]), LEAST_SCORED_QUALITY)
    kept = (flags & NOT_AN_END == 0) & (starts > 0)
    mates = (flags & sam_flags.SECOND_MATE).astype(np.int64)
    both = starts + integers(batch["mate_start"]) if "mate_start" in batch.schema.names else starts
    columns = first + np.arange(len(batch)), _molecules(batch), mates, both, places, scores
    return pa.record_batch([from_numbers(column[kept]) for column in columns], _ENDS)
