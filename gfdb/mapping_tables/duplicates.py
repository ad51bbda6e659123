"""Finding the reads and pairs that are copies of one molecule."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from gfdb.core.columns import as_text, from_numbers, replace_column
from gfdb.core.declaration import operation
from gfdb.core.engine import query
from gfdb.core.table import Mappings, Table
from gfdb.kernels import sam_flags
from gfdb.kernels.arrays import Array
from gfdb.kernels.mapping_tables.cigars import clipped_lengths
from gfdb.kernels.mapping_tables.fields import quality_sums
from gfdb.mapping_tables.rows import cigars_of, fragment_keys, hash_text, integers, per_text
from gfdb.store.spill import rereadable

LEAST_SCORED_QUALITY = 15
NOT_AN_END = (
    sam_flags.UNMAPPED | sam_flags.SECONDARY | sam_flags.SUPPLEMENTARY | sam_flags.QC_FAILED
)
_ENDS = pa.schema(dict.fromkeys(["molecule", "place", "score"], pa.int64()))
_COPIES = """
    WITH molecules AS MATERIALIZED (
        SELECT molecule, min(place) AS one, max(place) AS other, count(*) > 1 AS is_pair,
            sum(score)::BIGINT AS score
        FROM ends GROUP BY molecule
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
    optional = [name for name in ("sample", "lane", "quality") if name in mappings.columns]
    columns = ["fragment", "flag", "chrom", "start", "cigar", *optional]
    rows = rereadable(mappings.require("mappings", *columns))
    ends = rows.select(*columns).map(_ENDS, lambda batch: _ends(batch, mappings.label))
    found: Iterator[Array] = (integers(batch[0]) for batch in query(_COPIES, ends=ends).batches())
    copies = np.sort(np.concatenate([np.empty(0, np.int64), *found]))

    def mark(batch: pa.RecordBatch) -> pa.RecordBatch:
        molecules = _molecules(batch)
        is_copy = np.zeros(len(batch), np.bool_)
        if len(copies):
            is_copy = copies.take(np.searchsorted(copies, molecules), mode="clip") == molecules
        flags = integers(batch["flag"]) & ~sam_flags.DUPLICATE
        flags[is_copy & (flags & sam_flags.UNMAPPED == 0)] |= sam_flags.DUPLICATE
        batch = replace_column(batch, "flag", from_numbers(flags))
        return batch.filter(~is_copy) if remove else batch

    return rows.map(rows.schema, mark)


def _in_sample(batch: pa.RecordBatch, keys: Array) -> Array:
    return keys ^ per_text(batch["sample"], hash_text) if "sample" in batch.schema.names else keys


def _molecules(batch: pa.RecordBatch) -> Array:
    return _in_sample(batch, fragment_keys(batch).view(np.int64))


def _ends(batch: pa.RecordBatch, label: str) -> pa.RecordBatch:
    """For each mapped read, a hash of the sample, sequence, strand and position of its 5' end."""
    flags, starts, cigars = (
        integers(batch["flag"]),
        integers(batch["start"]),
        cigars_of(batch, label),
    )
    left, right = clipped_lengths(cigars)
    is_reverse = flags & sam_flags.REVERSE > 0
    ends = np.where(is_reverse, starts + cigars.spans - 1 + right, starts - left)
    chroms = per_text(batch["chrom"], lambda name: hash_text(f"chrom {name}"))
    places = _in_sample(batch, chroms + 2 * ends + is_reverse)
    scores = np.zeros(len(batch), np.int64)
    if "quality" in batch.schema.names:
        scores = quality_sums(as_text(batch["quality"]), LEAST_SCORED_QUALITY)
    kept = (flags & NOT_AN_END == 0) & (starts > 0)
    columns = _molecules(batch), places, scores
    return pa.record_batch([from_numbers(column[kept]) for column in columns], _ENDS)
