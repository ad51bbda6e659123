"""The reads behind a mappings table: its primary records, as they were sequenced."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.columns import as_text, from_text, read_only
from gfdb.core.complements import COMPLEMENTS
from gfdb.core.engine import query, query_rows
from gfdb.core.errors import TableError
from gfdb.core.executor import parallel_map
from gfdb.core.memory import empty
from gfdb.core.schemas import TEXT, kinds
from gfdb.core.table import Batches, Sample, Table
from gfdb.core.tasks import once
from gfdb.kernels.arrays import Bytes, Flags
from gfdb.kernels.sam_flags import REVERSE, SECONDARY, SUPPLEMENTARY
from gfdb.store.fragments import KEY

_COMPLEMENTS = read_only(np.where(COMPLEMENTS, COMPLEMENTS, ord("N")).astype(np.uint8))
_REPEATS = f"SELECT 1 FROM reads GROUP BY {', '.join(KEY)} HAVING count(*) > 1 LIMIT 1"


def as_reads(table: Table) -> Table:
    """Any other table is given back as it is. Columns that the user has added are kept."""
    if not {"flag", "sequence"} <= kinds()["mappings"].columns_in(table.schema).keys():
        return table
    mappings = table.require("mappings", "flag").with_text("sequence", "quality")
    dropped = kinds()["mappings"].columns.keys() - kinds()["reads"].columns.keys()
    schema = pa.schema([field for field in mappings.schema if field.name not in dropped])

    def primaries(columns: list[str]) -> Batches:
        needed = dict.fromkeys([*columns, "flag", *["sequence"] * ("quality" in columns)])
        return parallel_map(_turn_back, mappings.batches(list(needed)))

    reads = Table(mappings.schema, primaries, table.label)

    @once
    def has_repeats() -> bool:
        is_keyed = {*KEY, "name"} <= set(table.columns)
        return is_keyed and bool(query_rows(_REPEATS, reads=reads.select(*KEY)))

    def scan(columns: list[str]) -> Batches:
        is_parted = "fragment" in columns and has_repeats()
        return _parted(reads).batches(columns) if is_parted else primaries(columns)

    def samples() -> list[Sample] | None:
        known = table.samples()
        return known and [
            Sample(one.name, as_reads(one.table), one.size, one.sources) for one in known
        ]

    return replace(reads, schema=schema, scan=scan, samples=samples, is_cheap=table.is_cheap)


def _parted(reads: Table) -> Table:
    """Reads of one name have one fragment in SAM: give the later ones their own.

    Mates have their two places in common, and so come in the same turn.
    """
    has_places = {"start", "mate_start"} <= set(reads.columns)
    places = "least(start, mate_start), greatest(start, mate_start), " * has_places
    turn = f"row_number() OVER (PARTITION BY {', '.join(KEY)} ORDER BY name, {places} sequence)"
    fragment = "if(_turn = 1, fragment, (hash(fragment, _turn) >> 2)::BIGINT) AS fragment"
    sql = f"SELECT * REPLACE ({fragment}) FROM (SELECT *, {turn} AS _turn FROM reads)"
    return query(sql, reads=reads)


def _turn_back(batch: pa.RecordBatch) -> pa.RecordBatch:
    is_primary = batch["flag"].to_numpy() & (SECONDARY | SUPPLEMENTARY) == 0
    batch = batch if is_primary.all() else batch.filter(is_primary)
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    is_reverse = batch["flag"].to_numpy() & REVERSE > 0
    for name in columns.keys() & {"sequence", "quality"}:
        column = batch[name]
        if batch["sequence"].null_count:  # SAM has no other way to write an empty read
            column = pc.if_else(batch["sequence"].is_null(), pa.scalar("", TEXT), column)
        columns[name] = turned(column, is_reverse, name == "sequence")
    return pa.record_batch(columns)


def turned(column: pa.Array, is_reverse: Flags, are_bases: bool) -> pa.Array:
    """Bases or qualities, with some rows as they are on the other strand."""
    if not is_reverse.any():
        return column
    from gfdb.kernels.sequence.letters import turn_rows
    from gfdb.kernels.simd import VECTOR_BYTES

    text = as_text(column)
    if not are_bases and text.data.max(initial=0) > ord("~"):  # turned, it would be no text
        raise TableError("column quality has characters beyond ~, so is not Phred+33.")
    result: Bytes = empty(len(text.data) + VECTOR_BYTES, np.uint8)
    turn_rows(text, is_reverse, _COMPLEMENTS if are_bases else _COMPLEMENTS[:0], result)
    valid = column.is_valid().to_numpy(zero_copy_only=False) if column.null_count else None
    return from_text(result, text.offsets, valid)
