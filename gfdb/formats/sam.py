"""SAM, BAM and CRAM files as a mappings table."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from gfdb.core.columns import from_text, offsets_of, repeated
from gfdb.core.declaration import operation
from gfdb.core.errors import FormatError, GfdbError, TableError, excerpt, listing
from gfdb.core.executor import parallel_map
from gfdb.core.parameters import Paths
from gfdb.core.progress import progress
from gfdb.core.sam_headers import header_for, header_records, merge_headers, sequence_lengths
from gfdb.core.schemas import TEXT, kinds
from gfdb.core.table import DEFAULT_SAMPLE, Batches, Mappings, Sample, Sequences, Table
from gfdb.formats.cram import CRAM_MAGIC, cram_blocks, cram_header
from gfdb.formats.cuts import WHOLE, estimated_length, runs
from gfdb.formats.files import (
    MAPPING_FORMATS,
    SAM,
    TSV,
    file_size,
    find_files,
    format_by_suffix,
    opened,
    sample_names,
    shown,
)
from gfdb.formats.sam_columns import Columns
from gfdb.formats.sam_records import (
    BAM_MAGIC,
    Block,
    Header,
    bam_blocks,
    bam_header,
    inflated,
    sam_blocks,
    sam_header,
)
from gfdb.store.copies import Pool
from gfdb.store.spill import rereadable


@operation(lazy=True)
def read_sam(
    source: Paths, *, reference: Sequences | None = None, sample: str | None = None
) -> Table:
    """Read SAM, BAM or CRAM files as a mappings table.

    They need no index, and may be in any order. Each file is a sample, named by its stem, unless
    its read groups name several samples. `lane` is the read group.

    Args:
        source: Files, globs, folders, or `-` for standard input.
        reference: The reference sequences, for CRAM, or for SAM without a header.
        sample: One sample name for all the files.

    Example:
        read_sam('reads.bam')
    """
    return sam_table(find_files(source, MAPPING_FORMATS), listing(source, 2), reference, sample)


@operation()
def add_sam_header(mappings: Mappings, reference: Sequences) -> Table:
    """Give mappings the SAM header that a frame or a query has dropped, as export needs it.

    Args:
        mappings: A mappings table.
        reference: The sequences that they were mapped to, or mappings whose header is to be copied.

    Example:
        add_sam_header('reads.bam', genome)
    """
    mappings = rereadable(mappings.require("mappings", "flag"))
    samples = {DEFAULT_SAMPLE}
    if "sample" in mappings.columns:
        batches = mappings.require("mappings", "sample").batches(["sample"])
        samples = {name for batch in batches for name in batch[0].unique().to_pylist()} or samples
    copied = reference.sam_headers
    common = merge_headers(copied.values()) if copied else _header_of(reference)
    headers = {name: copied.get(name, common) for name in sorted(samples)}
    return replace(mappings, sam_headers=headers, samples=lambda: None)


def _header_of(reference: Table) -> str:
    import pyarrow.compute as pc

    lengths: dict[str, int] = {}
    for batch in reference.require("sequences", "name", "sequence").batches(["name", "sequence"]):
        sizes = pc.binary_length(batch["sequence"]).to_pylist()
        for name, size in zip(batch["name"].to_pylist(), sizes, strict=True):
            if name in lengths:
                raise TableError(f"{reference.label} has two sequences named {excerpt(name)}.")
            lengths[name] = size
    if not lengths:
        raise TableError(f"{reference.label} holds no sequences.")
    return header_for(lengths)


class _File(NamedTuple):
    path: Path
    sample: str  # of the records that `pooled` does not name one for
    magic: bytes = b""
    header: Header = Header("", [])
    pooled: dict[str, str] | None = None  # each read group's sample, in a file of several
    fault: GfdbError | None = None


def sam_table(
    paths: list[Path],
    label: str,
    reference: Table | None = None,
    sample: str | None = None,
    fail_late: bool = False,
) -> Table:
    """With `fail_late`, a file with a bad header is refused only when its rows are read."""

    def open_file(named: tuple[str, Path]) -> _File:
        name, path = named
        try:
            return _open(_File(path, name if sample is None else sample), reference, sample is None)
        except GfdbError as error:
            if not fail_late:
                raise
            return _File(path, name if sample is None else sample, fault=error)

    def table(files: list[_File], run: range = WHOLE) -> Table:
        def scan(columns: list[str]) -> Batches:
            blocks = itertools.islice(_blocks(files, reference, label), run.start, run.stop)
            return filter(None, parallel_map(lambda block: _batch(*block, columns), blocks))

        headers = defaultdict(list)
        for file in files:
            for name in dict.fromkeys([*(file.pooled or {}).values(), file.sample]):
                headers[name].append(file.header.text)
        merged = {name: merge_headers(texts) for name, texts in headers.items()}
        return Table(kinds()["mappings"].schema, scan, label, merged)

    def length(file: _File) -> int:
        blocks = _blocks([file], reference, label)
        return estimated_length(file.path, ((1, block.file_bytes) for *_, block in blocks))

    def sample_of(name: str, own: list[_File]) -> Sample:
        sources = tuple(file.path for file in own)
        sizes = list(map(file_size, sources))

        def cuts(count: int) -> list[Table]:
            return [table([file], run) for file, run in runs(own, sizes, count, length)]

        return Sample(name, table(own), sum(sizes), {"": sources}, cuts)

    files = list(parallel_map(open_file, sorted(zip(sample_names(paths), paths, strict=True))))
    if any(file.pooled for file in files):
        pool = sample_of(label, files)
        return replace(pool.table, scan=Pool(pool))
    by_sample = itertools.groupby(files, lambda file: file.sample)
    samples = [sample_of(name, list(own)) for name, own in by_sample]
    return replace(table(files), samples=lambda: samples)


def _open(file: _File, reference: Table | None, may_pool: bool) -> _File:
    with opened(file.path) as (stream, _):
        magic = stream.read(4)
    named = format_by_suffix(file.path)
    if magic in (BAM_MAGIC, CRAM_MAGIC):
        header = bam_header(file.path) if magic == BAM_MAGIC else cram_header(file.path)
    elif named in MAPPING_FORMATS and named != SAM and not magic.startswith(b"@"):
        raise FormatError(f"{shown(file.path)} is {'not ' + named.name if magic else 'empty'}.")
    elif named and named not in (*MAPPING_FORMATS, TSV):
        raise FormatError(f"{shown(file.path)} is {named.name}, not SAM, BAM or CRAM.")
    elif not (header := sam_header(file.path)).chroms and reference:
        text = merge_headers([header.text, _header_of(reference)])
        header = Header(text, list(sequence_lengths(text)))
    groups = header_records(header.text, "RG")
    pooled = {group["ID"]: group["SM"] for group in groups if "ID" in group and group.get("SM")}
    is_pool = may_pool and len(set(pooled.values())) > 1
    return file._replace(magic=magic, header=header, pooled=pooled if is_pool else None)


def _blocks(
    files: Sequence[_File], reference: Table | None, label: str
) -> Iterator[tuple[_File, pa.Array, Block]]:
    sizes = [file_size(file.path) for file in files]
    with progress(f"reading {label}", sum(sizes)) as report:
        for file, before in zip(files, itertools.accumulate(sizes, initial=0), strict=False):
            if file.fault:
                raise file.fault
            if file.magic == BAM_MAGIC:
                blocks = bam_blocks(inflated(file.path), file.path)
            elif file.magic == CRAM_MAGIC:
                blocks = cram_blocks(file.path, file.header, reference)
            else:
                blocks = sam_blocks(file.path, file.header)
            chroms = _text_array(file.header.chroms)
            for block in blocks:
                yield file, chroms, block
                report(before + block.file_bytes)


def _text_array(values: Sequence[str]) -> pa.Array:
    """As `pyarrow.array`, which would import pandas."""
    encoded = [value.encode() for value in values]
    return from_text(b"".join(encoded), offsets_of(list(map(len, encoded))))  # type: ignore[arg-type]


def _batch(file: _File, chroms: pa.Array, block: Block, names: list[str]) -> pa.RecordBatch | None:
    if len((records := block.load()).offsets) == 1:
        return None
    columns = Columns(records, chroms, file.path)

    def column(name: str) -> pa.Array:
        if name == "comment":
            return pa.nulls(columns.count, TEXT)
        if name != "sample":
            return getattr(columns, name)()
        if not file.pooled:
            return repeated(file.sample, columns.count)
        lanes = columns.lane().dictionary_encode()
        samples = [file.pooled.get(lane, file.sample) for lane in lanes.dictionary.to_pylist()]
        return _text_array(samples).take(lanes.indices)

    return pa.record_batch(list(map(column, names)), names)
