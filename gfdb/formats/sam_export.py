"""A table of mappings, or of reads, as SAM text or as a sorted and indexed BAM file."""

import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gfdb.core.columns import as_text, from_numbers
from gfdb.core.engine import query
from gfdb.core.errors import StoreError, TableError, excerpt
from gfdb.core.executor import parallel_map, thread_count
from gfdb.core.sam_headers import sequence_lengths
from gfdb.core.schemas import BLOB, TEXT, kinds
from gfdb.core.table import Batches, Table
from gfdb.formats import bgzf
from gfdb.formats.joining import joined, text
from gfdb.formats.sam_plan import (
    Lane,
    Plan,
    place_keys,
    placed,
    plan_export,
    truthful_header,
    with_order,
)
from gfdb.formats.sam_records import as_binary, chrom_numbers, pack_header, pack_lines, record_heads
from gfdb.kernels import sam_flags
from gfdb.kernels.arrays import Bytes, Text
from gfdb.kernels.formats.sam import LAST_POSITION
from gfdb.store.samples import split_batch
from gfdb.store.spill import rereadable

LAST_BAI_POSITION = 1 << 29
_DEFAULTS = {"lane": "", "mate": 0, "name": "*", "mapq": 255, "template_length": 0}
_UNMAPPED_MATE = sam_flags.PAIRED | sam_flags.UNMAPPED | sam_flags.MATE_UNMAPPED
_FLAGS_OF_READS = np.array(  # by mate
    [
        sam_flags.UNMAPPED,
        _UNMAPPED_MATE | sam_flags.FIRST_MATE,
        _UNMAPPED_MATE | sam_flags.SECOND_MATE,
    ],
    np.int32,
)
_indexing = threading.Lock()  # pysam runs samtools' commands with global state


def as_mappings(table: Table) -> Table:
    """The table with every column that SAM needs. Reads become unmapped records."""
    is_reads = not {"flag", "chrom"} & set(table.columns)
    needed = ["name", "sequence"] if is_reads else ["flag", "chrom", "start", "cigar"]
    schema = kinds()["mappings"].schema
    present = [name for name in schema.names if name in ("sample", *needed, *table.columns)]
    given = rereadable(table.require("mappings", *present).select(*present))
    defaults = _DEFAULTS | {"mapq": 0} if is_reads else _DEFAULTS

    def scan(columns: list[str]) -> Batches:
        for batch in given.batches(
            [name for name in present if name in (*columns, "mate", "sample")]
        ):
            found = dict(zip(batch.schema.names, batch.columns, strict=True))
            for name in {*columns, "mate"} - found.keys():
                found[name] = pa.repeat(
                    pa.scalar(defaults.get(name), schema.field(name).type), len(batch)
                )
            if is_reads:
                found["flag"] = from_numbers(_FLAGS_OF_READS[found["mate"].to_numpy() % 3])
            yield pa.record_batch(found)

    return Table(schema, scan, table.label, table.sam_headers, is_cheap=True)


def _lines(batch: pa.RecordBatch, plan: Plan) -> pa.Array:
    chrom, start, cigar, tags = placed(batch)
    name, group = _names_and_groups(batch, plan)

    def starred(values: pa.Array) -> pa.Array:
        values = _nonempty(values)
        return values.fill_null("*") if values.null_count else values

    def number(values: pa.Array) -> pa.Array:
        return values.fill_null(0).cast(TEXT)

    is_beside = pc.equal(chrom, batch["mate_chrom"]).fill_null(False)
    fields = (
        *(starred(name), number(batch["flag"]), starred(chrom), number(start)),
        *(number(batch["mapq"]), starred(cigar)),
        starred(pc.if_else(is_beside, text("="), batch["mate_chrom"])),
        *(number(batch["mate_start"]), number(batch["template_length"])),
        *(starred(batch["sequence"]), starred(batch["quality"])),
        joined("NM:i:", batch["edits"].cast(TEXT)),
        joined("AS:i:", batch["score"].cast(TEXT)),
        *(_nonempty(tags), joined("RG:Z:", group)),
    )
    return joined(joined(*fields, between="\t", nulls="skip"), "\n")


def _nonempty(values: pa.Array) -> pa.Array:
    is_empty = pc.equal(pc.binary_length(values), 0)
    return pc.if_else(is_empty, text(None), values) if is_empty.true_count else values


def _names_and_groups(batch: pa.RecordBatch, plan: Plan) -> tuple[pa.Array, pa.Array]:
    lanes: list[Lane] = []
    codes = np.empty(len(batch), np.int64)
    numbered = batch.select(["sample", "lane"]).append_column(
        "row", from_numbers(np.arange(len(batch)))
    )
    for key, rows in split_batch(numbered, ["sample", "lane"]):
        codes[rows["row"].to_numpy()] = len(lanes)
        lanes.append(plan.lanes[key])
    name = batch["name"]
    is_marked = np.array([lane.is_marked for lane in lanes])[codes] & (batch["mate"].to_numpy() > 0)
    if is_marked.any():
        name = pc.if_else(is_marked, pc.binary_replace_slice(name, -2, 1 << 30, ""), name)
    return name, pa.array([lane.group for lane in lanes], TEXT).take(codes)


def _encoder(plan: Plan, label: str) -> Callable[[pa.RecordBatch], tuple[Bytes, Text]]:
    """Gives a batch as lines and as BAM records; making those checks the lines."""
    lengths = sequence_lengths(plan.header)
    for name in [name for name, length in lengths.items() if length > LAST_POSITION][:1]:
        raise TableError(
            f"{label}: {excerpt(name)} is over SAM's limit of 2^31 - 1 bases; split it."
        )
    chroms = chrom_numbers(list(lengths))

    def refuse(_: int, problem: str) -> TableError:
        return TableError(f"{label} cannot be written as SAM: {problem}")

    def encode(batch: pa.RecordBatch) -> tuple[Bytes, Text]:
        lines = as_text(_lines(batch, plan)).data
        records = pack_lines(lines, chroms, refuse)
        if len(records.offsets) != len(batch) + 1 or (lines == ord("\r")).any():
            raise refuse(0, "a row holds a line break.")
        if not as_text(batch["name"]).data.all():
            raise refuse(0, "a name holds NUL.")
        return lines, records

    return encode


def sam_text(table: Table) -> tuple[bytes, Batches, Callable[[pa.RecordBatch], Bytes]]:
    """The header, the rows, and what encodes them."""
    mappings = as_mappings(table)
    plan = plan_export(mappings)
    encode = _encoder(plan, table.label)
    header = truthful_header(plan, mappings)
    return header.encode(), mappings.batches(), lambda batch: encode(batch)[0]


def write_bam(table: Table, path: Path) -> str:
    """Write a new file and its index. Returns what the index adds to the file's name."""
    mappings = as_mappings(table)
    plan = plan_export(mappings)
    encode = _encoder(plan, table.label)
    reach = [*sequence_lengths(plan.header).values(), 0]

    def keyed(numbered: tuple[int, pa.RecordBatch]) -> pa.RecordBatch:
        number, batch = numbered
        records = encode(batch)[1]
        heads = record_heads(records)
        reach.append(max(int(heads["position"].max()), pc.max(batch["stop"]).as_py() or 0))
        places = place_keys(heads["chrom"], heads["position"].astype(np.int64) + 1)
        turns = np.arange(len(batch)) + (number << 32)  # the sort keeps equal places in order
        return pa.record_batch(
            [from_numbers(places), from_numbers(turns), as_binary(records)], schema
        )

    def batches() -> Iterator[Any]:
        return parallel_map(keyed, enumerate(mappings.batches()))

    schema = pa.schema({"place": pa.int64(), "turn": pa.int64(), "record": BLOB})
    rows = Table.stream(schema, batches)
    if len(reach) > 1:
        rows = query("SELECT record FROM rows ORDER BY place, turn", rows=rows)
    with path.open("xb") as file:
        file.write(bgzf.compress(pack_header(with_order(plan.header, "coordinate"))))
        ordered = rows.batches(["record"])
        file.writelines(parallel_map(lambda batch: bgzf.compress(as_text(batch[0]).data), ordered))
        file.write(bgzf.END)
    return _index(path, ".bai" if max(reach) < LAST_BAI_POSITION else ".csi")


def _index(path: Path, suffix: str) -> str:
    import pysam

    options = "-b" if suffix == ".bai" else "-c", "-@", str(thread_count())
    try:
        with _indexing:
            pysam.index(*options, str(path.absolute()))
    except pysam.SamtoolsError as error:
        raise StoreError(f"cannot index the BAM file: {error.value}") from None
    return suffix
